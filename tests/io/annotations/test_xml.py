import numpy as np
import oracles
import pytest
import shapely

from mmsiou.errors import InputError
from mmsiou.io.annotations.reader import read_labels


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<HRSC_Image>\n<HRSC_Objects>", "not valid XML.*line 2"),
        ("<isd/>", "has the root element <isd>"),
        ("<annotation>" + "<a>" * 300, "not valid XML.*depth"),
        ("<HRSC_Image><HRSC_Object/></HRSC_Image>", "line 1: <mbox_cx>"),
    ],
)
def test_error_names_the_invalid_file(tmp_path, text, message):
    (path := tmp_path / "a.xml").write_text(text)
    with pytest.raises(InputError, match=f"a.xml.*{message}"):
        read_labels(path)


def test_real_hrsc_box_has_the_annotated_area_and_angle(real_data):
    (ship,) = read_labels(real_data / "label-samples/hrsc/100000006.xml")
    polygon = oracles.make_polygon(ship.qbox)
    assert polygon.area == pytest.approx(778.4297 * 178.2595, rel=1e-7)
    # The file also annotates the ship's bow, which confirms the sign of the angle.
    assert polygon.distance(shapely.Point(143, 776)) < 10


def test_rolabelimg_and_hrsc_use_the_same_angle_convention(real_data):
    (ship,) = read_labels(real_data / "label-samples/rolabelimg/demo4.xml")
    hrsc_labels = read_labels(real_data / "hrsc/FullDataSet/Annotations/100000002.xml")
    # Both files label the same image, which is downscaled in our copy of HRSC2016.
    polygon = oracles.make_polygon(np.multiply(ship.qbox, 800 / 1146))
    assert (
        max(oracles.compute_iou(polygon, oracles.make_polygon(label.qbox)) for label in hrsc_labels)
        > 0.7
    )
