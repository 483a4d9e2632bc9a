"""Split scenes and their labels into tiles. Run it again to resume."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from .. import apis
from .band_options import add_band_options
from .output import print_error

if TYPE_CHECKING:
    from ..apis.preparation import PreparedSplit


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `mmsiou prepare`."""
    add = parser.add_argument
    add("source", type=Path, help="a split with images/ and any labels, or a directory of splits")
    add("out", type=Path, help="the directory for the tiles")
    add("--size", type=int, default=1024, help="the tile size in pixels (default: 1024)")
    add("--overlap", type=int, default=200, help="in pixels (default: 200)")
    add("--scales", type=float, nargs="+", default=[1.0], help="such as 0.5 1 1.5 (default: 1)")
    add("--labels", metavar="NAME", help="each split's label directory, such as labelTxt-v1.5")
    add("--jpeg", type=int, metavar="QUALITY", help="write lossy JPEG instead of PNG")
    add_band_options(parser)
    add("--workers", type=int, help="scenes processed in parallel (default: one for each core)")


def run_command(args: Namespace) -> int:
    """Print the result of `apis.prepare`, and return 1 if a scene fails."""
    splits = apis.prepare(
        args.source,
        args.out,
        size=args.size,
        overlap=args.overlap,
        scales=args.scales,
        labels=args.labels,
        jpeg_quality=args.jpeg,
        bands=args.bands,
        value_range=args.range,
        normalization=args.normalization,
        workers=args.workers,
        on_estimate=lambda estimate: print(f"{estimate}.", flush=True),
    )
    for split in splits:
        _print_split(split)
    failures = [message for split in splits for message in split.failures.values()]
    for message in failures:
        print_error(message)
    if failures:
        print_error(
            f"Scenes left out: {len(failures)}. Correct or remove them, and run this again."
        )
    return 1 if failures else 0


def _print_split(split: "PreparedSplit") -> None:
    objects = "unlabeled" if split.object_count is None else f"{split.object_count:,} objects"
    print(f"{split.directory}: {split.scene_count:,} scenes, {split.tile_count:,} tiles, {objects}")
    if count := split.untiled_object_count:
        print(f"  Objects under 70% inside every tile, and so used only in scoring: {count:,}")
    for warning in split.warnings:
        print(f"  {warning}")
