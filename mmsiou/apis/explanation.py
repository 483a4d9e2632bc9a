"""Writes the HTML report on a config's anchor assignment."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mmengine import Config

from ..analysis import advice, anchor_setup, assignment_stats, report, resized_samples
from ..utils.atomic import make_writable_directory, write_atomically
from .arguments import get_config_name, resolve_config


class Explanation(NamedTuple):
    """The HTML report's path, and its advice on the anchors, λ and the thresholds."""

    report_path: Path
    advice: list[str]


def explain(
    config: str | Path | Config,
    *,
    work_dir: str | Path | None = None,
    options: Mapping[str, Any] | None = None,
) -> Explanation:
    """Report which anchors are assigned to each training object, as `mmsiou explain` does.

    Args:
        config: A config file, the name of a built-in config, or a `Config`, which is not modified.
        work_dir: For `explain.html`. By default the config's, or else `work_dirs/CONFIG`.
        options: Config overrides by dotted key, as in `--cfg-options`.

    Returns:
        The report's path and its advice.
    """
    cfg = resolve_config(config, options, work_dir)
    setup, dataset = anchor_setup.AnchorSetup(cfg), resized_samples.read_resized_samples(cfg)
    report_path = Path(cfg.work_dir, "explain.html")
    make_writable_directory(report_path.parent)
    stats = assignment_stats.compute_assignment_stats(setup, dataset.samples)
    suggestions = advice.generate_advice(setup, stats)
    html = report.render_report(get_config_name(cfg), setup, dataset, stats, suggestions)
    write_atomically(report_path, html.encode(errors="replace"))
    return Explanation(report_path, suggestions)
