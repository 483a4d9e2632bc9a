"""An exclusive lock on a directory, which the operating system releases when its process exits."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError
from .atomic import make_writable_directory
from .log import log_warning


@contextmanager
def lock_directory(directory: Path, lock_name: str) -> Iterator[None]:
    """Create `directory`, and lock its file `lock_name` against other processes during the block.

    Raises:
        InputError: If another process holds the lock, or `directory` is not writable.
    """
    make_writable_directory(directory)
    with (directory / lock_name).open("a") as lock_file:
        try:
            # Unlike `flock`, this lock is not inherited by forked data loader workers, which can
            # outlive a killed run.
            fcntl.lockf(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise InputError(
                f"Another run is using {directory}. Wait until it ends, or choose another "
                "--work-dir."
            ) from None
        except OSError as error:  # some cluster file systems are mounted without lock support
            log_warning(f"Cannot lock {directory} ({error.strerror}). Start no other run in it.")
        yield
