import os

import pytest

from mmsiou.utils.atomic import replace_atomically, write_atomically


def test_failed_write_keeps_the_previous_content_and_no_temporary_file(tmp_path):
    write_atomically(destination := tmp_path / "a", b"previous")
    with pytest.raises(OSError, match="full"), replace_atomically(destination) as temporary_path:
        temporary_path.write_text("partial")
        raise OSError("full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["previous"]


def test_symbolic_link_is_followed(tmp_path):
    (link := tmp_path / "link").symlink_to(tmp_path / "target")
    write_atomically(link, b"text")
    assert link.is_symlink()
    assert (tmp_path / "target").read_text() == "text"


def test_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    descriptor = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_atomically(pipe, b"text")
    assert pipe.is_fifo()
    assert os.read(descriptor, 9) == b"text"
    os.close(descriptor)


def test_write_removes_the_stale_temporary_files_of_its_destination_only(tmp_path):
    for name in (".a[1].77.partial", ".a[1].txt.77.partial"):
        (tmp_path / name).touch()
    write_atomically(tmp_path / "a[1]", b"text")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".a[1].txt.77.partial", "a[1]"]
