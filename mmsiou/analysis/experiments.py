"""Expands experiments and λ sweeps into trials, and tabulates their metrics."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError
from ..ops import Metric
from ..utils.builtin_configs import find_config
from ..utils.config import load_config, walk_config
from .paper import EXPERIMENTS, Experiment
from .trials import Trial


@dataclass
class ExperimentRow:
    """One row of the result table: a config at one λ, with a trial for each seed.

    Attributes:
        name: The config's name.
        lam: The center constraint's λ, or None for the config's value.
        reported_ap: The AP50 (VOC07) that the paper reports, in percent, if any.
        trials: By seed.
        results: The metrics of each completed trial, in percent, by name without the prefix.
        failure_count: The number of failed trials.
    """

    name: str
    lam: float | None
    reported_ap: float | None
    trials: dict[int, Trial]
    results: list[dict[str, float]] = field(default_factory=list)
    failure_count: int = 0

    @property
    def title(self) -> str:
        """The config's name, with λ in a sweep."""
        return self.name if self.lam is None else f"{self.name}, λ {self.lam:g}"

    def add_metrics(self, metrics: dict[str, float]) -> None:
        """Append a trial's test metrics, which have prefixed names and values from 0 to 1."""
        self.results.append({key.rpartition("/")[2]: 100 * value for key, value in metrics.items()})

    def get_values(self, metric_name: str) -> list[float]:
        """Return a metric's value in percent, for each completed trial that has it."""
        return [result[metric_name] for result in self.results if metric_name in result]


def plan_experiments(
    names: Sequence[str],
    seeds: Sequence[int],
    lams: Sequence[float],
    options: dict,
    amp: bool,
    work_dir: Path,
) -> list[ExperimentRow]:
    """Read and validate every config, and plan its trials. Nothing runs.

    Args:
        names: Keys of `EXPERIMENTS`, config files, or names of built-in configs.
        seeds: Each row gets a trial for each of these.
        lams: The values of λ to sweep. If empty, the experiment's sweep or the config's λ applies.
        options: Config overrides by dotted key.
        amp: Whether to train with mixed precision.
        work_dir: The parent of the trials' `CONFIG/seedN` directories.

    Returns:
        A row for each distinct config and λ, without results.
    """
    for value in lams:
        Metric(lam=value)  # raises if it is invalid
    rows: dict[str, ExperimentRow] = {}
    for name in names:
        experiment = EXPERIMENTS.get(name) or Experiment({name: None})
        experiment_options = experiment.options | options
        sweep: Sequence[float | None] = lams or experiment.lams or (None,)
        for config, paper_ap in experiment.reported_aps.items():
            path = Path(find_config(config))
            lam_keys = _find_lam_keys(load_config(config, experiment_options).get("model"))
            if lams and not lam_keys:
                raise InputError(f"{config} has no center constraint. Leave out --lam.")
            for lam in sweep:
                lam_options = {} if lam is None else dict.fromkeys(lam_keys, lam)
                directory_name = path.stem if lam is None else f"{path.stem}_lam{lam:g}"
                trials = {
                    seed: Trial(
                        str(path),
                        experiment_options | lam_options | {"randomness.seed": seed},
                        amp,
                        work_dir / directory_name / f"seed{seed}",
                    )
                    for seed in seeds
                }
                row = ExperimentRow(path.stem, lam, paper_ap if lam is None else None, trials)
                if rows.setdefault(directory_name, row).trials != trials:
                    raise InputError(f"Two of the configs are named {path.stem}. Rename one.")
    return list(rows.values())


def _find_lam_keys(model_cfg: dict | None) -> list[str]:
    """Return the dotted key of `lam` in each assigner or calculator with a center constraint."""
    return [
        f"{key}.lam"
        for key, node in walk_config(model_cfg, "model")
        if "ConstrainedSIoU" in str(node.get("type")) and node.get("constraint", "soft")
    ]


def list_metric_names(rows: Sequence[ExperimentRow]) -> list[str]:
    """Return the metric names in the rows' results, with the paper's AP50_voc07 first."""
    names = dict.fromkeys(name for row in rows for result in row.results for name in result)
    return sorted(names, key=lambda name: name != "AP50_voc07")


def format_markdown_table(rows: Sequence[ExperimentRow]) -> str:
    """Return a table in percent, with the mean and standard deviation over the seeds."""
    metric_names, has_paper_aps = list_metric_names(rows), any(row.reported_ap for row in rows)
    header = ["Config", "Runs", *metric_names, *(["Paper's AP50_voc07"] if has_paper_aps else [])]
    lines = [header, ["---"] * len(header)]
    for row in rows:
        title = row.title.replace("|", r"\|").replace("`", "'")
        failures = f", {row.failure_count} failed" if row.failure_count else ""
        cells = [f"`{title}`", f"{len(row.results)}{failures}"]
        cells += [_format_mean(row.get_values(name)) for name in metric_names]
        if has_paper_aps:
            cells.append(f"{row.reported_ap:.2f}" if row.reported_ap else "")
        lines.append(cells)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def _format_mean(values: list[float]) -> str:
    deviation = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{deviation}" if values else ""
