import pytest
from samples import make_square, write_rows

from mmsiou.apis import evaluate
from mmsiou.errors import InputError


def test_evaluate_refuses_a_split_with_an_image_that_has_no_label_file(tmp_path):
    detections = write_rows(tmp_path / "detections", Task1_ship=[["a", 0.9, *make_square(0)]])
    labels = write_rows(tmp_path / "val/labelTxt", a=[[*make_square(0), "ship", 0]])
    (tmp_path / "val/images").mkdir()
    for name in ("a.png", "b.png"):
        (tmp_path / "val/images" / name).touch()
    with pytest.raises(InputError, match="has no label file for b"):
        evaluate(detections, tmp_path / "val")
    (labels / "b.txt").touch()
    assert evaluate(detections, tmp_path / "val").scene_count == 2
