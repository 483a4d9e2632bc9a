"""Find the thresholds that give as many positive and negative anchors as IoU. Needs only labels."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from .. import apis
from .run_options import add_config_options, parse_cfg_options

if TYPE_CHECKING:
    from ..apis.calibration import CalibrationResult


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `mmsiou calibrate`."""
    add_config_options(parser)


def run_command(args: Namespace) -> int:
    """Print the result of `apis.calibrate`, and return the exit status."""
    options = parse_cfg_options(args)
    result = apis.calibrate(args.config, options=options)
    print(f"{result.object_count:,} objects in {result.image_count:,} images.", *result.notes)
    _print_table(result)
    if result.is_two_stage:
        print("These are for the first stage. Later stages assign the network's proposals.")
    print(f"For your config:\n{result.config_snippet}")
    return 0


def _print_table(result: "CalibrationResult") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table("", box=box.SIMPLE, show_edge=False)
    for header in ("pos_iou_thr", "neg_iou_thr", "Positives", "Negatives"):
        table.add_column(header, justify="right")
    rows = {"IoU": result.iou, "This metric": result.uncalibrated, "Calibrated": result.calibrated}
    for title, values in rows.items():
        table.add_row(title, *(f"{value:,}" for value in values))
    Console(width=100, highlight=False).print(table)
