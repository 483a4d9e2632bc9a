import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from PIL import Image
from samples import make_square, write_rows

from mmsiou.io import task_files
from mmsiou.structures.protocols import RELEASES

VALID_LINE = "P0006 0.9 0 0 10 0 10 10 0 10\n"
SHIP_FILE = "Task1_ship.txt"


def write_zip(path, version="1.0", **changes):
    """Write a valid zip, with each file in `changes` replaced, or omitted if it is None."""
    files = {f"Task1_{name}.txt": VALID_LINE for name in RELEASES[version].classes} | changes
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            if text is not None:
                archive.writestr(name, text)
    return path


@pytest.mark.parametrize("version", RELEASES)
def test_a_valid_zip_of_each_release_is_accepted(run, tmp_path, version):
    path = write_zip(
        tmp_path / "a.zip",
        version,
        **{SHIP_FILE: VALID_LINE.replace("\n", "\r\n") + VALID_LINE.strip()},
    )
    assert run("check", path) == (0, f"{path} is ready to submit: DOTA-v{version}, Task 1.\n")
    assert run("check", path, "--dota", "1.5")[0] == (version != "1.5")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({SHIP_FILE: ""}, "Task1_ship.txt is empty"),
        ({SHIP_FILE: None}, "is missing Task1_ship.txt"),
        ({SHIP_FILE: None, f"out/{SHIP_FILE}": VALID_LINE}, "contains a directory: 'out'"),
        ({"__MACOSX/": ""}, "contains a directory: '__MACOSX'"),
        ({"readme.txt": "hi"}, "readme.txt is unexpected"),
        ({"Task2_ship.txt": "P1 1 0 0 1 1"}, "Task2_ship.txt is unexpected"),
        ({"\x1b[2J": ""}, r"'\x1b[2J' is unexpected"),
        ({SHIP_FILE: VALID_LINE + "\n"}, "Task1_ship.txt, line 2: is blank"),
        (
            {SHIP_FILE: VALID_LINE + VALID_LINE.replace("P0006", "P0006__1__0___0")},
            "line 2: 'P0006__1__0___0' is a tile",
        ),
        (
            {SHIP_FILE: VALID_LINE.replace("P0006", "P0006.png")},
            "line 1: 'P0006.png' is a file name",
        ),
        ({SHIP_FILE: VALID_LINE + "P1 0.5 1 2 3 4"}, "line 2: has 6 columns"),
        ({SHIP_FILE: VALID_LINE.replace(" ", ",")}, "line 1: has 1 columns"),
        ({SHIP_FILE: VALID_LINE.replace(" ", "  ", 1)}, "line 1: has a tab or consecutive spaces"),
        ({SHIP_FILE: VALID_LINE.replace(" ", "\t")}, "line 1: has a tab"),
        (
            {SHIP_FILE: VALID_LINE * 2 + VALID_LINE.replace("0.9", "nan")},
            "line 3: 'nan' is not a finite number",
        ),
        (
            {SHIP_FILE: VALID_LINE.replace(" 10\n", " 1e999")},
            "line 1: '1e999' is not a finite number",
        ),
        ({SHIP_FILE: "\ufeff" + VALID_LINE}, "line 1: starts with a byte-order mark"),
        ({SHIP_FILE: VALID_LINE.encode("utf-16")}, "Task1_ship.txt is not UTF-8"),
    ],
)
def test_each_problem_is_reported_once(run, tmp_path, changes, message):
    status, output = run("check", write_zip(tmp_path / "a.zip", **changes))
    assert status == 1
    assert message in output
    assert output.count("\n") == 2


def test_the_problems_of_one_file_are_limited_to_five(run, tmp_path):
    status, output = run("check", write_zip(tmp_path / "a.zip", **{SHIP_FILE: "\n" * 10**7}))
    assert status == 1
    assert output.count("is blank") == 5
    assert output.count("more such problems") == 1


def test_a_corrupt_member_is_reported(run, tmp_path):
    path = write_zip(tmp_path / "a.zip")
    path.write_bytes(path.read_bytes().replace(b"0.9", b"0.8", 1))
    status, output = run("check", path)
    assert status == 1
    assert "Task1_plane.txt cannot be read: Bad CRC" in output


def test_an_oversized_zip_is_reported(run, tmp_path, monkeypatch):
    monkeypatch.setattr(task_files, "MAX_ZIP_BYTES", 100)
    status, output = run("check", write_zip(tmp_path / "a.zip"))
    assert status == 1
    assert "the limit is" in output


def test_a_truncated_zip_is_reported(run, tmp_path):
    path = write_zip(tmp_path / "a.zip")
    path.write_bytes(path.read_bytes()[:-30])
    status, output = run("check", path)
    assert status == 1
    assert "cannot be read as a zip" in output


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "check a.zip",
        "eval a.zip . --dota 1.0 --plots plots",
        "merge a.zip out",
        "prepare . tiles",
    ],
)
def test_file_commands_import_neither_torch_nor_the_stack(tmp_path, command):
    write_zip(write_rows(tmp_path, P0006=[[*make_square(0), "ship"]]) / "a.zip")
    Image.new("RGB", (50, 50)).save(write_rows(tmp_path / "images") / "P0006.png")
    program = [sys.executable, "-X", "importtime", Path(sys.executable).with_name("mmsiou")]
    result = subprocess.run(
        [*program, *command.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0
    assert "argparse\n" in result.stderr
    assert not re.search(r"\| +(torch|numba|mmcv|mmdet|mmengine|mmrotate)\n", result.stderr)
