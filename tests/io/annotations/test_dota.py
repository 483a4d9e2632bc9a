import pytest

from mmsiou.errors import InputError
from mmsiou.io.annotations.dota import format_dota_labels
from mmsiou.io.annotations.reader import read_labels
from mmsiou.structures.labels import Label
from mmsiou.structures.protocols import RELEASES

CLASSES = ("ship", "oil tank")
VALID_TEXT = "1 2 9 2 9 6.5 1 6.5 ship 0\n0 0 4 0 4 4 0 4 oil tank 1\n"
EXPECTED_LABELS = [
    Label([1, 2, 9, 2, 9, 6.5, 1, 6.5], "ship", 0),
    Label([0, 0, 4, 0, 4, 4, 0, 4], "oil tank", 1),
]


@pytest.mark.parametrize(
    "text",
    [
        VALID_TEXT,
        "\ufeffimagesource:GoogleEarth\r\ngsd:null\r\n" + VALID_TEXT.replace("\n", "\r\n"),
        "\n" + VALID_TEXT.replace("\n", "  \n\n").replace(" ", "\t"),
        VALID_TEXT.replace("ship 0", "Ship").rstrip(),
        VALID_TEXT.replace(" ", ",").replace("oil,", "oil "),
        VALID_TEXT.replace(" ", ", ").replace("oil,", "oil").replace("\n", ",\n"),
    ],
)
def test_headers_separators_and_line_endings_are_accepted(tmp_path, text):
    (path := tmp_path / "a.txt").write_bytes(text.encode())
    assert read_labels(path, CLASSES) == EXPECTED_LABELS


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2 3 4 ship", "expected eight coordinates"),
        ("0 0.1 0.2 0.9 0.2 0.9 0.6 0.1 0.6", "expected eight coordinates"),
        ("1 2 9 2 9 6,5 1 6,5 ship 0", ".* seems to have decimal commas"),
        ("0 0 4 4 4 0 0 4 ship", "the polygon intersects itself"),
        ("1 2 9 2 9 nan 1 6 ship 0", "'nan' is not a finite number"),
        ("1 2 9 2 9 6 1 6 shp 0", "class 'shp' is unknown; the nearest is 'ship'"),
    ],
)
def test_error_names_the_invalid_line(tmp_path, line, message):
    (path := tmp_path / "a.txt").write_text(VALID_TEXT + line)
    with pytest.raises(InputError, match=f"a.txt, line 3: {message}"):
        read_labels(path, CLASSES)


@pytest.mark.parametrize(
    ("line_end", "classes", "expected"),
    [
        ("car 1.0", None, ("car", 1)),
        ("car 10", ["car"], ("car", 10)),
        ("Boeing 737", None, ("Boeing 737", 0)),
        ("type 2", ["type", "type 2"], ("type 2", 0)),
    ],
)
def test_trailing_number_is_a_difficulty_or_part_of_the_name(tmp_path, line_end, classes, expected):
    (path := tmp_path / "a.txt").write_text(f"1 1 5 1 5 3 1 3 {line_end}")
    (label,) = read_labels(path, classes)
    assert (label.name, label.difficulty) == expected


@pytest.mark.parametrize("classes", [None, ["car"], ["type", "type 2"]])
def test_trailing_score_is_rejected(tmp_path, classes):
    (path := tmp_path / "a.txt").write_text("1 1 5 1 5 3 1 3 car 0.93")
    with pytest.raises(InputError, match=r"line 1: 0\.93 looks like a score"):
        read_labels(path, classes)


def test_normalized_coordinates_are_rejected(tmp_path):
    (path := tmp_path / "a.txt").write_text("0.1 0.1 0.5 0.1 0.5 0.3 0.1 0.3 ship 0")
    with pytest.raises(InputError, match="line 1: all coordinates are 1 or less"):
        read_labels(path)


def test_real_release_has_the_expected_counts_and_round_trips(real_data, tmp_path):
    paths = sorted(real_data.glob("dota/*/labelTxt/*.txt"))
    scene_labels = [read_labels(path, RELEASES["1.0"].classes) for path in paths]
    assert len(scene_labels) == 1869
    assert sum(map(len, scene_labels)) == 127_843
    assert scene_labels.count([]) == 4
    assert sum(label.difficulty for labels in scene_labels for label in labels) == 7403
    (copy_path := tmp_path / "a.txt").write_text(format_dota_labels(scene_labels[0]))
    assert read_labels(copy_path) == scene_labels[0]


@pytest.mark.parametrize(
    ("tool", "file_count", "classes"),
    [
        ("devkit-tiles", 4, RELEASES["1.0"].classes),
        ("roboflow", 4, None),
        ("x-anylabeling", 1, None),
    ],
)
def test_real_files_from_other_tools_have_one_label_per_line(real_data, tool, file_count, classes):
    paths = list((real_data / "label-samples" / tool).iterdir())
    assert len(paths) == file_count
    for path in paths:
        assert len(read_labels(path, classes)) == len(path.read_text().splitlines())
