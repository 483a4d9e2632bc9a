"""Check that a zip is a valid submission for the DOTA server, and list its problems."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .. import apis
from .dota_options import add_protocol_options


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `mmsiou check`."""
    parser.add_argument("zip", type=Path, help="the submission for one task")
    add_protocol_options(parser, "the best match for the file names")


def run_command(args: Namespace) -> int:
    """Print the result of `apis.check_submission`, and return 1 if the zip is invalid."""
    task, protocol, problems = apis.check_submission(args.zip, dota=args.dota, classes=args.classes)
    for problem in problems:
        print(problem)
    status = "not ready" if problems else "ready"
    print(f"{args.zip} is {status} to submit: {protocol.name}, Task {task}.")
    return 1 if problems else 0
