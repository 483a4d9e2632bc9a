"""Score a trained detector on the test split, or write its DOTA submission."""

from argparse import ArgumentParser, Namespace

from .. import apis
from .run_options import (
    add_checkpoint_options,
    add_config_options,
    add_launcher_options,
    apply_launcher_options,
    parse_cfg_options,
)


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `mmsiou test`."""
    add_config_options(parser)
    add_checkpoint_options(parser)
    add_launcher_options(parser)
    add = parser.add_argument
    add("--out", help="a .pkl file for the detections")
    add(
        "--submission",
        metavar="DIR",
        help="the directory for DOTA's zips (default without labels: WORK_DIR/submission)",
    )
    add("--overwrite", action="store_true", help="replace existing zips and --out")
    add("--show", action="store_true", help="show the detections in a window")
    add("--show-dir", help="a directory for images of the detections, under WORK_DIR/TIMESTAMP")
    add("--wait-time", type=float, default=2, help="seconds to show each image")


def run_command(args: Namespace) -> int:
    """Call `apis.test`, which logs to stdout, and return the exit status."""
    options = apply_launcher_options(args) | parse_cfg_options(args)
    apis.test(
        args.config,
        args.checkpoint,
        work_dir=args.work_dir,
        options=options,
        out=args.out,
        submission=args.submission,
        overwrite=args.overwrite,
        allow_training_scenes=args.allow_training_scenes,
        show=args.show,
        show_dir=args.show_dir,
        wait_time=args.wait_time,
    )

    from ..engine.distributed import leave_process_group

    leave_process_group()
    return 0
