"""Score the detections of whole scenes as the DOTA server does."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from .. import apis
from ..utils.messages import format_truncated_list
from .dota_options import add_protocol_options, add_task_option

if TYPE_CHECKING:
    from ..apis.evaluation import EvaluationResult


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `mmsiou eval`."""
    add = parser.add_argument
    add("detections", type=Path, help="a directory or zip of Task1_CLASS.txt or Task2_CLASS.txt")
    add("labels", type=Path, help="a directory of label files, or a raw or prepared split")
    add("--iou", type=float, default=0.5, help="the IoU threshold of a match (default: 0.5)")
    add(
        "--ap",
        choices=["voc07", "voc12"],
        default="voc07",
        help="the 11-point AP (default), or the area under the curve",
    )
    add("--json", type=Path, metavar="FILE", help="save the result")
    add("--plots", type=Path, metavar="DIR", help="save PR curves and the confusion matrix")
    add("--min-score", type=float, default=0.3, help="for the confusion matrix (default: 0.3)")
    add("--overwrite", action="store_true", help="replace an existing JSON file or plots")
    add_task_option(parser)
    add_protocol_options(parser, "recognized from the labels' header lines and classes")


def run_command(args: Namespace) -> int:
    """Print the result of `apis.evaluate`, and return the exit status."""
    result = apis.evaluate(
        args.detections,
        args.labels,
        iou=args.iou,
        ap=args.ap,
        task=args.task,
        dota=args.dota,
        classes=args.classes,
        json_path=args.json,
        plot_directory=args.plots,
        min_score=args.min_score,
        overwrite=args.overwrite,
    )
    protocol = result.protocol
    print(f"{protocol}, {result.scene_count:,} scenes, {result.title}")
    _print_table(result)
    if empty_classes := [name for name in protocol.classes if name not in result.classes]:
        print(f"Excluded from mAP, with no objects: {format_truncated_list(empty_classes)}")
    if args.plots:
        print(f"Charts: {args.plots}")
    return 0


def _print_table(result: "EvaluationResult") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE, show_footer=True, show_edge=False)
    table.add_column("Class", "mAP", overflow="fold")
    for header in ("Objects", "Detections", "Recall, %"):
        table.add_column(header, justify="right")
    table.add_column("AP, %", f"{100 * result.mean_ap:.2f}", justify="right")
    for name, scores in result.classes.items():
        counts = f"{scores.object_count:,}", f"{scores.detection_count:,}"
        table.add_row(name, *counts, f"{100 * scores.recall:.2f}", f"{100 * scores.ap:.2f}")
    Console(markup=False, emoji=False, highlight=False).print(table)
