"""Write an HTML report of the anchors that are assigned to each object. Needs only labels."""

from argparse import ArgumentParser, Namespace

from .. import apis
from .run_options import add_config_options, parse_cfg_options


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `mmsiou explain`."""
    add_config_options(parser)


def run_command(args: Namespace) -> int:
    """Print the result of `apis.explain`, and return the exit status."""
    options = parse_cfg_options(args)
    result = apis.explain(args.config, work_dir=args.work_dir, options=options)
    print(*result.advice, f"Report: {result.report_path}", sep="\n")
    return 0
