import numpy as np
import pytest
from PIL import Image, ImageDraw
from samples import make_square

from mmsiou.structures.instances import ImageDetections, ImageGroundTruth
from mmsiou.visualization import drawing

BLACK, WHITE, ORANGE = (0, 0, 0), (255, 255, 255), (255, 165, 0)


@pytest.mark.parametrize(
    ("box", "inset", "expected"),
    [
        ([10, 10, 30, 30], False, [10, 11, 12, 28, 29, 30]),
        (make_square(10, 10, 20), True, [10, 11, 12, 28, 29, 30]),
        (make_square(10, 10, 20), False, [9, 10, 11, 29, 30, 31]),
    ],
)
def test_all_four_edges_are_drawn_inside_the_box_or_centered_on_it(box, inset, expected):
    image = Image.new("RGB", (40, 40))
    drawing.draw_box(ImageDraw.Draw(image), box, "white", width=3, inset=inset)
    is_drawn = np.asarray(image).any(2)
    assert np.flatnonzero(is_drawn[20]).tolist() == expected
    assert np.flatnonzero(is_drawn[:, 20]).tolist() == expected


@pytest.mark.parametrize(("title", "center_color"), [("", BLACK), ("NMS", ORANGE)])
def test_ground_truth_and_confident_detections_are_drawn_at_twice_the_size(
    tmp_path, title, center_color
):
    Image.new("RGB", (100, 60)).save(path := tmp_path / "a.png")
    ground_truth = ImageGroundTruth(
        path, np.zeros(1, int), np.array([make_square(5, 30, 20)]), np.zeros(1, bool)
    )
    qboxes = np.array([make_square(35, 30, 20), make_square(65, 30, 20)])
    detections = ImageDetections(path, np.zeros(2, int), qboxes, np.array([0.3, 0.29]))
    image = drawing.draw_detection_panel(detections, ground_truth, title)
    assert image.size == (200, 120)
    assert [image.getpixel((x, 80)) for x in (10, 70, 130)] == [WHITE, ORANGE, BLACK]
    assert image.getpixel((90, 80)) == center_color


def test_a_grid_is_filled_in_row_major_order_with_gaps():
    images = [Image.new("RGB", (10, 20), (red, 0, 0)) for red in (1, 2, 3)]
    grid = drawing.make_image_grid(images, columns=2)
    assert grid.size == (26, 46)
    assert [grid.getpixel(xy)[0] for xy in ((0, 0), (16, 0), (0, 26), (16, 26))] == [1, 2, 3, 255]
