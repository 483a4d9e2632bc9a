import numpy as np
from samples import make_square

from mmsiou.structures.boxes import Detections
from mmsiou.structures.tiles import Tile
from mmsiou.visualization.preview import Preview


def test_the_tiles_of_a_large_scene_are_downscaled_and_pasted_at_their_positions():
    preview = Preview(8192, 4096)
    preview.paste(Tile(400, 800, 100), np.full((40, 100, 3), 255, np.uint8))
    assert preview.image.size == (2048, 1024)
    assert preview.image.getbbox() == (100, 200, 125, 210)


def test_a_small_scene_is_not_enlarged_and_a_thin_scene_keeps_one_pixel():
    assert Preview(300, 200).image.size == (300, 200)
    assert Preview(100_000, 2).image.size == (2048, 1)


def test_the_first_detection_is_on_top_and_a_low_score_gets_a_thin_line():
    qboxes = np.array(
        [make_square(100, 100, 40), make_square(100, 100, 40), make_square(200, 100, 40)]
    )
    class_ids, scores = np.array([1, 0, 0]), np.array([0.9, 0.8, 0.1])
    detections = Detections(["a"], ["ship", "car"], np.zeros(3, int), class_ids, qboxes, scores)
    scanline = np.asarray(Preview(300, 200).draw_detections(detections))[120]
    cyan, orange = [0, 255, 255], [255, 165, 0]
    assert scanline[scanline.any(1)].tolist() == [cyan] * 4 + [orange] * 2
