"""Atomic file writes: a reader sees the old content or the new, never a partial file."""

import glob
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError

TEMPORARY_PATTERN = ".*.partial"  # the glob of temporary files, which are `.NAME.PID.partial`


@contextmanager
def replace_atomically(path: Path, *, is_reproducible: bool = False) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds.

    Args:
        path: The destination. A symbolic link is followed. A special file, such as /dev/stdout
            or a pipe, cannot be replaced, so it is yielded itself.
        is_reproducible: Whether a rerun can recreate the file. If so, two slow steps are skipped:
            removing the file's stale temporary files before the block, and `fsync` after it.

    Yields:
        The path to write to, in the destination's directory.
    """
    if path.exists() and not path.is_file():
        yield path
        return
    path = path.resolve() if path.is_symlink() else path
    temporary_path = path.with_name(TEMPORARY_PATTERN.replace("*", f"{path.name}.{os.getpid()}"))
    if not is_reproducible:
        remove_temporary_files(path.parent, glob.escape(path.name))
    try:
        yield temporary_path
        if not is_reproducible:
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def remove_temporary_files(directory: Path, pattern: str = "*") -> None:
    """Delete the temporary files that killed processes left in `directory`.

    Args:
        directory: The directory to clean. Its subdirectories are not searched.
        pattern: A glob of the destinations' file names, such as '*.pth'.
    """
    for temporary_path in directory.glob(TEMPORARY_PATTERN.replace("*", f"{pattern}.[0-9]*")):
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, *, is_reproducible: bool = False) -> None:
    """Write `content` to `path` through `replace_atomically`, which describes the arguments."""
    with replace_atomically(path, is_reproducible=is_reproducible) as temporary_path:
        temporary_path.write_bytes(content)


def make_writable_directory(directory: Path) -> None:
    """Create `directory` and test that it is writable, so that a long job fails before it starts.

    Raises:
        InputError: If the directory, or a file in it, cannot be created.
    """
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise InputError(
            f"Cannot write in {directory}: {error.strerror}. Choose another directory."
        ) from None
