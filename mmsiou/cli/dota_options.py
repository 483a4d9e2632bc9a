"""The options of the subcommands that read DOTA's detection files."""

from argparse import ArgumentParser

from ..structures.protocols import RELEASES


def add_task_option(parser: ArgumentParser) -> None:
    """Add `--task`."""
    parser.add_argument(
        "--task",
        type=int,
        choices=[1, 2],
        help="1 for rotated boxes, 2 for horizontal boxes (default: 1 if present)",
    )


def add_protocol_options(parser: ArgumentParser, default_release: str) -> None:
    """Add `--dota` and `--classes`. `default_release` describes the default in the help."""
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--dota",
        choices=list(RELEASES),
        help=f"the release (default: {default_release})",
    )
    group.add_argument("--classes", nargs="+", metavar="NAME", help="custom class names")
