"""Reads and writes the DOTA server's result format: a `Task<task>_<class>.txt` file per class.

Each line has an image name, a score, and a qbox (Task 1) or an hbox (Task 2).
"""

import io
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy import ndarray

from ..errors import InputError
from ..ops import polygons
from ..ops.formulas import MAX_COORDINATE
from ..structures.boxes import Detections, replace_whitespace
from ..utils.atomic import make_writable_directory, replace_atomically
from ..utils.messages import format_truncated_list, get_first_line
from .text import parse_finite_numbers

COORDINATE_COUNTS = {1: 8, 2: 4}  # per line, by task
FILE_NAME_PATTERN = re.compile(r"Task([12])_(.+)\.txt", re.IGNORECASE)
MAX_ZIP_BYTES = 2 * 2**30  # uncompressed bytes
MAX_ZIP_MEMBERS = 10_000
# The server rejects an empty file. A one-pixel box with score 0 leaves the class's AP at 0.
PLACEHOLDER_DETECTIONS = {1: "0 0 0 1 0 1 1 0 1", 2: "0 0 0 1 1"}  # by task
_BLOCK_LENGTH = 2**20  # characters per read
_MAX_LINE_LENGTH = 2**12  # characters
_SCORE_PATTERN = re.compile(r"0?\.\d+|1\.0+|\d(\.\d+)?e-\d+")
# For an archive that is truncated, corrupt, encrypted or compressed by an unsupported method.
_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError


class NameIndex(dict[str, int]):
    """Maps names to consecutive IDs from 0. Subscripting with a new name adds it."""

    def __missing__(self, name: str) -> int:
        return self.setdefault(name, len(self))


class SourceFile(NamedTuple):
    """A file in a directory or a zip archive.

    Attributes:
        name: Its path relative to the directory or archive.
        location: Its printable location, for error messages.
        open: Opens it for binary reading.
    """

    name: str
    location: str
    open: Callable[[], IO[bytes]]

    def read_line_blocks(self, encoding: str) -> Iterator[tuple[int, list[str]]]:
        """Yield `(first_line_number, lines)` for blocks of about 1 MiB. Numbers start at 1."""
        try:
            with io.TextIOWrapper(self.open(), encoding) as file:
                line_number = 1
                while text := file.read(_BLOCK_LENGTH) + file.readline(_MAX_LINE_LENGTH):
                    lines = text.removesuffix("\n").split("\n")
                    yield line_number, lines
                    line_number += len(lines)
        except UnicodeDecodeError:
            raise InputError(f"{self.location} is not UTF-8 text. Save it as UTF-8.") from None
        except _ZIP_ERRORS as error:
            raise InputError(f"{self.location} cannot be read: {get_first_line(error)}.") from None


@contextmanager
def open_zip_members(path: Path) -> Iterator[list[SourceFile]]:
    """Yield a zip archive's members, which can be read inside the context.

    Raises:
        InputError: If the archive is unreadable, or exceeds the size or member limit.
    """
    try:
        archive = zipfile.ZipFile(path)
    except _ZIP_ERRORS as error:
        cause = getattr(error, "strerror", None) or get_first_line(error)
        raise InputError(f"{path} cannot be read as a zip: {cause}.") from None
    with archive:
        entries = archive.infolist()
        if len(entries) > MAX_ZIP_MEMBERS:
            raise InputError(
                f"{path} has {len(entries):,} members, and the limit is {MAX_ZIP_MEMBERS:,}. "
                "Include only one file per class."
            )
        if (byte_count := sum(entry.file_size for entry in entries)) > MAX_ZIP_BYTES:
            raise InputError(
                f"{path} unpacks to {byte_count / 2**30:.1f} GiB, and the limit is "
                f"{MAX_ZIP_BYTES >> 30} GiB. Keep fewer detections."
            )
        yield [
            SourceFile(
                entry.filename,
                f"{path}: {_escape_name(entry.filename)}",
                partial(archive.open, entry),
            )
            for entry in entries
        ]


def _escape_name(name: str) -> str:
    return name if name.isprintable() else repr(name)


def parse_line(tokens: list[str], task: int) -> list[float]:
    """Parse the whitespace-separated `tokens` of one line of a file for `task`, 1 or 2.

    Returns:
        The score, followed by the coordinates.

    Raises:
        InputError: If the line is invalid. The caller prefixes the message with the location.
    """
    coordinate_count = COORDINATE_COUNTS[task]
    if len(tokens) != 2 + coordinate_count:
        raise InputError(
            f"has {len(tokens)} columns, but Task {task} needs {2 + coordinate_count}: the scene, "
            f"the score and {coordinate_count} coordinates, separated by spaces."
        )
    values = parse_finite_numbers(tokens[1:])
    if task == 2 and (values[3] < values[1] or values[4] < values[2]):
        raise InputError("a maximum is below its minimum. Write xmin ymin xmax ymax.")
    return values


def parse_valid_lines(lines: list[str], task: int, image_ids: NameIndex) -> ndarray | None:
    """Parse many lines at once, much faster than `parse_line`.

    Args:
        lines: Lines of a file for `task`. At least one is not blank.
        task: 1 or 2.
        image_ids: Receives the first token of each line, even if the result is None.

    Returns:
        An (N, 2 + coordinate_count) float array with the image ID, score and coordinates of each
        non-blank line, or None if any line would fail `parse_line`.
    """
    try:
        records = np.loadtxt(
            lines, comments=None, converters={0: image_ids.__getitem__}, ndmin=2, encoding=None
        )
    except ValueError:
        return None
    is_valid = (
        records.shape[1] == 2 + COORDINATE_COUNTS[task]
        and np.abs(records).max() < MAX_COORDINATE
        and (task == 1 or (records[:, 4:] >= records[:, 2:4]).all())
    )
    return records if is_valid else None


def read_detections(source: Path, task: int | None = None) -> tuple[Detections, int]:
    """Read the Task files in a directory or zip archive.

    A file whose only line is the task's placeholder detection counts as empty.

    Args:
        source: The directory or archive.
        task: 1 or 2. By default, the lowest task that `source` has files for.

    Returns:
        The detections, and the task that was read.
    """
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if source.is_dir():
        paths = sorted(source.iterdir())
        members = [SourceFile(path.name, str(path), partial(io.FileIO, path)) for path in paths]
        return _read_members(source, members, task)
    with open_zip_members(source) as members:
        return _read_members(source, members, task)


def _read_members(
    source: Path, members: list[SourceFile], task: int | None
) -> tuple[Detections, int]:
    members_by_task = _group_members(members)
    task = task or min(members_by_task, default=1)
    if not (class_members := members_by_task.get(task)):
        raise InputError(f"{source} holds no file named Task{task}_CLASS.txt.")
    image_ids = NameIndex()
    # The empty first block gives the result its shape if there are no detections.
    blocks, block_class_ids = [np.zeros((0, 2 + COORDINATE_COUNTS[task]))], [0]
    for class_id, member in enumerate(class_members.values()):
        for first_line_number, lines in member.read_line_blocks("utf-8-sig"):
            is_placeholder = (
                first_line_number == len(lines) == 1
                and lines[0].partition(" ")[2] == PLACEHOLDER_DETECTIONS[task]
            )
            if not is_placeholder and any(map(str.strip, lines)):
                blocks.append(_parse_block(member, first_line_number, lines, task, image_ids))
                block_class_ids.append(class_id)
    records = np.concatenate(blocks)
    detections = Detections(
        images=list(image_ids),
        classes=list(class_members),
        image_ids=records[:, 0].astype(int),
        class_ids=np.repeat(block_class_ids, list(map(len, blocks))),
        qboxes=polygons.convert_to_qboxes(records[:, 2:]),
        scores=records[:, 1],
    )
    return detections, task


def _group_members(members: list[SourceFile]) -> dict[int, dict[str, SourceFile]]:
    """Return the Task files among `members`, keyed by task and then by class name."""
    members_by_task: dict[int, dict[str, SourceFile]] = defaultdict(dict)
    first_members: dict[tuple[int, str], SourceFile] = {}
    for member in members:
        if match := FILE_NAME_PATTERN.fullmatch(member.name.rpartition("/")[2]):
            task, class_name = int(match[1]), match[2]
            first = first_members.setdefault((task, class_name.casefold()), member)
            if first is not member:
                raise InputError(
                    f"{first.location} and {member.location} are for the same class. Remove one."
                )
            members_by_task[task][class_name] = member
    return members_by_task


def _parse_block(
    member: SourceFile, first_line_number: int, lines: list[str], task: int, image_ids: NameIndex
) -> ndarray:
    """Like `parse_valid_lines`, with a fallback that allows spaces in names and locates errors."""
    previous_image_count = len(image_ids)
    if (block := parse_valid_lines(lines, task, image_ids)) is not None:
        return block
    while len(image_ids) > previous_image_count:  # these may be only the first tokens of names
        image_ids.popitem()
    records = []
    for line_number, line in enumerate(lines, first_line_number):
        try:
            if tokens := _join_name_tokens(line.split(), task):
                values = parse_line(tokens, task)
                records.append([image_ids[tokens[0]], *values])
        except InputError as error:
            raise InputError(f"{member.location}, line {line_number}: {error}") from None
    return np.array(records)


def _join_name_tokens(tokens: list[str], task: int) -> list[str]:
    """Join the tokens before the score into one name, unless the second looks like a score."""
    *name_tokens, score = tokens[: -COORDINATE_COUNTS[task]] or [""]
    if (
        len(name_tokens) > 1
        and _SCORE_PATTERN.fullmatch(score)
        and not _SCORE_PATTERN.fullmatch(name_tokens[1])
    ):
        return [replace_whitespace(" ".join(name_tokens)), *tokens[len(name_tokens) :]]
    return tokens


def check_names(images: Iterable[str], classes: Iterable[str]) -> None:
    """Raise `InputError` for image or class names that Task files cannot represent."""
    original_names: dict[str, str] = {}
    for name in images:
        first_name = original_names.setdefault(replace_whitespace(name), name)
        if first_name != name or not name.strip():
            raise InputError(
                f"Task files have no spaces in names, so cannot tell {name!r} from {first_name!r}. "
                "Rename one."
            )
    invalid = [repr(name) for name in classes if not name.isprintable() or set(name) & set("/\\")]
    if invalid:
        raise InputError(
            "Class names are used in file names, so they cannot contain slashes or non-printable "
            f"characters. Rename {format_truncated_list(invalid)}."
        )


def format_task_files(detections: Detections, task: int) -> Iterator[tuple[str, str]]:
    """Yield `(file_name, text)` for each class. Numbers have enough digits to round-trip."""
    check_names(detections.images, detections.classes)
    image_names = np.array(list(map(replace_whitespace, detections.images)), object)
    line_format = "%s" + " %r" * (1 + COORDINATE_COUNTS[task]) + "\n"
    for class_id, class_name in enumerate(detections.classes):
        selected = detections.take(np.flatnonzero(detections.class_ids == class_id))
        boxes = selected.qboxes if task == 1 else polygons.convert_to_hboxes(selected.qboxes)
        names, scores = image_names[selected.image_ids].tolist(), selected.scores.tolist()
        records = zip(names, scores, *boxes.T.tolist(), strict=True)
        yield f"Task{task}_{class_name}.txt", "".join(map(line_format.__mod__, records))


def list_task_files(directory: Path, task: int) -> list[Path]:
    """Return the sorted paths of the directory's `Task<task>_*.txt` files."""
    return sorted(directory.glob(f"Task{task}_*.txt"))


def write_task_files(detections: Detections, task: int, output_directory: Path) -> None:
    """Replace the directory's files for `task`. No file changes until all have been written."""
    make_writable_directory(output_directory)
    stale_paths = set(list_task_files(output_directory, task))
    with ExitStack() as replacements:
        for file_name, text in format_task_files(detections, task):
            path = output_directory / file_name
            temporary_path = replacements.enter_context(replace_atomically(path))
            temporary_path.write_bytes(text.encode())
            stale_paths.discard(path)
    for path in stale_paths:
        path.unlink()
