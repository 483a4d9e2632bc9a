"""Train a detector."""

from argparse import ArgumentParser, Namespace

from .. import apis
from .run_options import (
    add_config_options,
    add_launcher_options,
    apply_launcher_options,
    parse_cfg_options,
)


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `mmsiou train`."""
    add_config_options(parser)
    add_launcher_options(parser)
    add = parser.add_argument
    add("--amp", action="store_true", help="use mixed precision even on a CPU or an older GPU")
    add("--auto-scale-lr", action="store_true", help="scale the learning rate with the batch size")
    add("--resume", action="store_true", help="continue from the last checkpoint in --work-dir")
    add("--overwrite", action="store_true", help="delete an earlier run's checkpoints")


def run_command(args: Namespace) -> int:
    """Call `apis.train`, which logs to stdout, and return the exit status."""
    options = apply_launcher_options(args) | parse_cfg_options(args)
    apis.train(
        args.config,
        work_dir=args.work_dir,
        options=options,
        amp=args.amp,
        auto_scale_lr=args.auto_scale_lr,
        resume=args.resume,
        overwrite=args.overwrite,
    )

    from ..engine.distributed import leave_process_group

    leave_process_group()
    return 0
