"""Merge the detections of tiles into the detections of their scenes."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .. import apis
from .dota_options import add_protocol_options, add_task_option


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `mmsiou merge`."""
    add = parser.add_argument
    add("tile_detections", type=Path, help="a directory or zip of Task1_CLASS.txt files")
    add("out", type=Path, help="a directory, or a .zip file to submit")
    add(
        "--method",
        choices=["between-tiles", "devkit"],
        default="between-tiles",
        help="the default keeps overlapping detections that one tile kept; devkit is plain NMS",
    )
    add("--iou", type=float, default=0.1, help="the IoU threshold of a duplicate (default: 0.1)")
    add("--overwrite", action="store_true", help="replace existing results in OUT")
    add_task_option(parser)
    add_protocol_options(parser, "one with all of the files' classes, if they are most of its own")


def run_command(args: Namespace) -> int:
    """Print the result of `apis.merge`, and return the exit status."""
    result = apis.merge(
        args.tile_detections,
        args.out,
        method=args.method,
        iou=args.iou,
        overwrite=args.overwrite,
        task=args.task,
        dota=args.dota,
        classes=args.classes,
    )
    print(
        f"Merged {result.tile_detection_count:,} detections in {result.tile_count:,} tiles "
        f"into {result.scene_detection_count:,} in {result.scene_count:,} scenes: {args.out}"
    )
    if result.protocol:
        print(f"Class files: {len(result.protocol.classes)}, for {result.protocol.name}")
    return 0
