"""Compare NMS methods on a trained detector, and find their best thresholds."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from .. import apis
from .run_options import add_checkpoint_options, add_config_options, parse_cfg_options

if TYPE_CHECKING:
    from ..apis.nms_tuning import NMSComparison


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `mmsiou tune-nms`."""
    add_config_options(parser)
    add_checkpoint_options(parser)


def run_command(args: Namespace) -> int:
    """Print the result of `apis.tune_nms`, and return the exit status."""
    options = parse_cfg_options(args)
    result = apis.tune_nms(
        args.config,
        args.checkpoint,
        work_dir=args.work_dir,
        options=options,
        allow_training_scenes=args.allow_training_scenes,
    )
    print_nms_comparison(result)
    print(f"For your config:\n{result.config_snippet}")
    return 0


def print_nms_comparison(comparison: "NMSComparison") -> None:
    """Print each method's settings and APs as a table, followed by the paths of the charts."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    print(
        f"AP50 in percent. Settings chosen on {comparison.tuning_image_count:,} images, "
        f"and scored on {comparison.held_out_image_count:,} others."
    )
    table = Table("Method", "Settings", box=box.SIMPLE, show_edge=False)
    for rule in comparison.methods[0].aps:
        table.add_column(rule.upper() if rule.startswith("voc") else "AP", justify="right")
    for method in comparison.methods:
        percentages = (f"{100 * ap:.2f}" for ap in method.aps.values())
        table.add_row(method.title, method.settings, *percentages)
    Console(width=100, highlight=False).print(table)
    if not comparison.has_embeddings:
        print("FeatureNMS is left out, because this head predicts no embeddings.")
    print(f"Charts: {', '.join(map(str, comparison.chart_paths))}")
