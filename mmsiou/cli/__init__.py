"""The `mmsiou` command. Each subcommand parses arguments, calls `mmsiou.apis`, and prints.

A subcommand is a module with `add_arguments` and `run_command`, whose docstring is its help text.
It imports nothing slow at its top, because every invocation imports all of them.
"""

import argparse
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .. import __version__
from ..errors import InputError
from . import (
    calibrate,
    check,
    demo,
    doctor,
    eval,
    explain,
    merge,
    predict,
    prepare,
    reproduce,
    test,
    train,
    tune_nms,
)
from .output import print_error

_COMMAND_MODULES = (
    demo,
    prepare,
    train,
    test,
    predict,
    reproduce,
    explain,
    calibrate,
    tune_nms,
    merge,
    eval,
    check,
    doctor,
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, by default the process's.

    Returns:
        The exit status: 0 on success, 1 on invalid input or a failure, and 130 after Ctrl-C.
    """
    args = build_parser().parse_args(argv)
    try:
        with _suppress_library_noise():
            return args.run_command(args)
    except (InputError, OSError) as error:
        print_error(str(error))
    except KeyboardInterrupt:
        return 130
    return 1


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of all subcommands. Its result's `run_command` is the selected one."""
    parser = argparse.ArgumentParser(
        prog="mmsiou", description="Constrained-SIoU and FeatureNMS for detecting rotated objects."
    )
    parser.add_argument("--version", action="version", version=f"mmsiou {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in _COMMAND_MODULES:
        name = module.__name__.rpartition(".")[2].replace("_", "-")
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        subparser.set_defaults(run_command=module.run_command)
        module.add_arguments(subparser)
    return parser


@contextmanager
def _suppress_library_noise() -> Iterator[None]:
    """Change the global logging and warning settings for one command, and then restore them."""
    raise_exceptions = logging.raiseExceptions
    logging.raiseExceptions = False  # otherwise a full disk prints a traceback for each log line
    try:
        with warnings.catch_warnings():
            # MMRotate's rotation transform triggers this in every data loader worker.
            warnings.filterwarnings("ignore", "The `clip` function does nothing")
            yield
    finally:
        logging.raiseExceptions = raise_exceptions
