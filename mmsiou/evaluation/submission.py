"""Writes and validates the zip files that the DOTA evaluation server accepts."""

import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..io.layouts import IMAGE_SUFFIXES
from ..io.task_files import (
    COORDINATE_COUNTS,
    FILE_NAME_PATTERN,
    PLACEHOLDER_DETECTIONS,
    NameIndex,
    SourceFile,
    format_task_files,
    open_zip_members,
    parse_line,
    parse_valid_lines,
)
from ..structures.boxes import Detections, replace_whitespace
from ..structures.protocols import RELEASES, Protocol
from ..structures.tiles import is_tile_name
from ..utils.atomic import make_writable_directory, replace_atomically
from ..utils.messages import find_nearest_name, format_truncated_list

MAX_PROBLEMS_PER_FILE = 5


class ZipCheckResult(NamedTuple):
    """The result of `check_zip`.

    Attributes:
        task: 1 (oriented boxes) or 2 (horizontal boxes), from the file names.
        protocol: The protocol that the zip was checked against.
        problems: One message for each problem. Empty if the server would accept the zip.
    """

    task: int
    protocol: Protocol
    problems: list[str]


def write_zips(detections: Detections, protocol: Protocol, paths: Mapping[int, Path]) -> None:
    """Write and validate one zip per task. No file is replaced unless all of them are valid.

    Args:
        detections: Detections of whole scenes, in scene pixels.
        protocol: Gives the classes, each of which gets a file.
        paths: The output path of each task, 1 or 2.

    Raises:
        InputError: There is no scene, or a zip fails `check_zip`.
    """
    detections = detections.remap_classes(protocol.classes)
    if not detections.images:
        raise InputError(
            "There are no detections, and a submission must name at least one scene. Lower the "
            "score threshold."
        )
    first_scene = replace_whitespace(detections.images[0])
    with ExitStack() as temporary_files:
        for task, path in paths.items():
            make_writable_directory(path.parent)
            temporary_path = temporary_files.enter_context(replace_atomically(path))
            placeholder = f"{first_scene} {PLACEHOLDER_DETECTIONS[task]}\n"
            with zipfile.ZipFile(
                temporary_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1
            ) as archive:
                for name, text in format_task_files(detections, task):
                    archive.writestr(name, text or placeholder)
            if problems := check_zip(temporary_path, protocol).problems:
                raise InputError(problems[0].replace(str(temporary_path), f"Did not write {path}"))


def check_zip(path: Path, protocol: Protocol | None = None) -> ZipCheckResult:
    """Find the problems for which the server would reject a submission.

    Args:
        path: The zip file of one task.
        protocol: By default the DOTA release that has the most of the zip's classes.

    Returns:
        The task, the protocol and the problems, with at most `MAX_PROBLEMS_PER_FILE` from the
        content of each file.

    Raises:
        InputError: The file is not a readable zip, or exceeds the size limits.
    """
    with open_zip_members(path) as members:
        task_files = [
            (member, int(match[1]), match[2])
            for member in members
            if (match := FILE_NAME_PATTERN.fullmatch(member.name.rpartition("/")[2]))
        ]
        task = max((1, 2), key=[file_task for _, file_task, _ in task_files].count)
        protocol = protocol or _find_closest_release({name for _, _, name in task_files})
        expected_names = [f"Task{task}_{name}.txt" for name in protocol.classes]
        problems = list(_find_layout_problems(path, members, expected_names))
        for member, file_task, _ in task_files:
            file_problems = list(
                islice(_find_content_problems(member, file_task), MAX_PROBLEMS_PER_FILE + 1)
            )
            if len(file_problems) > MAX_PROBLEMS_PER_FILE:
                file_problems[-1] = f"{member.location} has more such problems."
            problems += file_problems
    return ZipCheckResult(task, protocol, problems)


def _find_closest_release(classes: set[str]) -> Protocol:
    return max(RELEASES.values(), key=lambda release: len(classes.intersection(release.classes)))


def _find_layout_problems(
    path: Path, members: list[SourceFile], expected_names: list[str]
) -> Iterator[str]:
    if nested_names := [member.name for member in members if "/" in member.name]:
        directories = dict.fromkeys(repr(name.partition("/")[0]) for name in nested_names)
        yield (
            f"{path} contains a directory: {format_truncated_list(directories)}. Put the files at "
            "the top level of the zip."
        )
    seen_names: set[str] = set()
    for member in members:
        name = member.name.rpartition("/")[2]
        if name == member.name and name not in expected_names:
            yield (
                f"{member.location} is unexpected; the nearest valid name is "
                f"{find_nearest_name(name, expected_names)}. Include only the class files of one "
                "task."
            )
        elif name in seen_names and name in expected_names:
            yield f"{member.location} occurs twice. Remove one."
        seen_names.add(name)
    if missing_names := [name for name in expected_names if name not in seen_names]:
        yield f"{path} is missing {', '.join(missing_names)}. Add a file for every class."


def _find_content_problems(member: SourceFile, task: int) -> Iterator[str]:
    lines: list[str] = []
    try:
        for first_line_number, lines in member.read_line_blocks("utf-8"):
            if _are_lines_valid(lines, task):
                continue
            for line_number, line in enumerate(lines, first_line_number):
                try:
                    _check_submission_line(line, task)
                except InputError as error:
                    yield f"{member.location}, line {line_number}: {error}"
    except InputError as error:
        yield str(error)
        return
    if not lines:
        yield f"{member.location} is empty. Add the line: SCENE {PLACEHOLDER_DETECTIONS[task]}"


def _are_lines_valid(lines: list[str], task: int) -> bool:
    """Return whether all lines would pass `_check_submission_line`. This is the fast path."""
    text, scenes = "".join(lines), NameIndex()
    expected_space_count = len(lines) * (1 + COORDINATE_COUNTS[task])
    if not text.strip() or not text.isprintable() or text.count(" ") != expected_space_count:
        return False
    values = parse_valid_lines(lines, task, scenes)
    if values is None or len(values) != len(lines):
        return False
    return not any(map(_find_scene_name_problem, scenes))


def _check_submission_line(line: str, task: int) -> None:
    """Raise unless the server would parse the line. It is stricter than `read_detections`."""
    fields = line.split()
    if not fields:
        raise InputError("is blank. Remove it.")
    if fields != line.strip().split(" "):
        raise InputError("has a tab or consecutive spaces. Use single spaces.")
    parse_line(fields, task)
    if problem := _find_scene_name_problem(fields[0]):
        raise InputError(problem)


def _find_scene_name_problem(name: str) -> str | None:
    if name.startswith("\ufeff"):
        return "starts with a byte-order mark. Save the file as UTF-8 without one."
    if is_tile_name(name):
        return f"{name[:80]!r} is a tile, not a scene. Run `mmsiou merge` first."
    if name.lower().endswith(IMAGE_SUFFIXES):
        return f"{name[:80]!r} is a file name. Remove the extension."
    return None
