"""Trains and tests the configs of an experiment, and tabulates the results.

Each trial's process imports this module before it redirects its output to the trial's log, so the
stack is imported only inside the functions.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..analysis.trials import Trial
from ..errors import InputError
from ..utils.atomic import make_writable_directory, write_atomically
from ..utils.stack import import_stack
from .arguments import normalize_options

if TYPE_CHECKING:
    from ..analysis.experiments import ExperimentRow


class TrialStatus(NamedTuple):
    """One trial, as `reproduce` passes it to its callbacks.

    Attributes:
        number: Its position among the trials, from 1.
        trial_count: The number of trials.
        title: Its config's name, with λ in a sweep.
        seed: Its random seed.
        is_cached: Whether an earlier call completed it.
    """

    number: int
    trial_count: int
    title: str
    seed: int
    is_cached: bool


class ReproductionResult(NamedTuple):
    """The result of `reproduce`.

    Attributes:
        rows: One for each config and λ, with each seed's metrics in percent and a failure count.
        table: The results as a Markdown table.
        output_paths: The table's file, followed by the chart's if there are any metrics.
    """

    rows: "list[ExperimentRow]"
    table: str
    output_paths: list[Path]


def reproduce(
    experiments: str | Path | Sequence[str | Path],
    *,
    seeds: Sequence[int] = (0,),
    lams: Sequence[float] = (),
    amp: bool = False,
    work_dir: str | Path = "work_dirs/reproduce",
    options: Mapping[str, Any] | None = None,
    on_start: Callable[[TrialStatus], None] = lambda status: None,
    on_failure: Callable[[TrialStatus, str], None] = lambda status, message: None,
) -> ReproductionResult:
    """Train and test each config with each seed, as `mmsiou reproduce` does.

    A second call skips completed trials, resumes interrupted ones, and tests again those whose
    test data has changed. A failed trial does not raise: it is counted in its row. Trials run in
    spawned processes, so a script must make this call under `if __name__ == "__main__":`.

    Args:
        experiments: One or more of the paper's experiments, such as "table2", or configs.
        seeds: The random seeds.
        lams: Run each config with each of these values of the center constraint's λ.
        amp: As in `train`.
        work_dir: For the table, the chart, and each trial's `CONFIG/seedN` directory.
        options: Config overrides by dotted key, as in `--cfg-options`.
        on_start: Called before each trial, including those that are cached.
        on_failure: Called with each trial that fails, and its error message.

    Returns:
        The metrics of each config, and the table and files that summarize them.
    """
    if isinstance(experiments, str | Path):
        experiments = [experiments]
    names, work_dir = list(map(str, experiments)), Path(work_dir)
    if not (names and seeds):
        raise InputError(f"experiments={names!r} and seeds={seeds!r} must each have an item.")
    import_stack()

    from ..analysis.experiments import plan_experiments

    rows = plan_experiments(names, seeds, lams, normalize_options(options), amp, work_dir)
    make_writable_directory(work_dir)
    data_fingerprints: dict[str, str] = {}
    # Seeds are the outer loop, so that an interrupted call leaves a complete table of fewer seeds.
    schedule = [
        (row, seed, row.trials[seed].read_metrics(data_fingerprints))
        for seed in dict.fromkeys(seeds)
        for row in rows
    ]
    for number, (row, seed, metrics) in enumerate(schedule, 1):
        status = TrialStatus(number, len(schedule), row.title, seed, metrics is not None)
        on_start(status)
        try:
            row.add_metrics(row.trials[seed].run(_train_and_test) if metrics is None else metrics)
        except InputError as error:
            row.failure_count += 1
            on_failure(status, str(error))
    stem = Path(names[0]).stem + ("-and-more" if len(names) > 1 else "") + ("-lam" if lams else "")
    return _write_summary(rows, work_dir, stem)


def _train_and_test(trial: Trial) -> dict[str, float]:
    import_stack()

    from ..engine.builder import build_runner
    from ..engine.checkpoints import find_last_checkpoint
    from .testing import test
    from .training import train

    len(build_runner(trial.load_config()).test_dataloader)  # detects a missing test split early
    train(trial.load_config(), amp=trial.amp, resume=True)
    return test(trial.load_config(), str(find_last_checkpoint(trial.directory)), overwrite=True)


def _write_summary(rows: "list[ExperimentRow]", directory: Path, stem: str) -> ReproductionResult:
    from ..analysis.experiments import format_markdown_table, list_metric_names
    from ..visualization import plots

    table, output_paths = format_markdown_table(rows), [directory / f"{stem}.md"]
    write_atomically(output_paths[0], table.encode())
    if metric_names := list_metric_names(rows):
        output_paths.append(directory / f"{stem}.png")
        plots.save_figure(plots.plot_experiment_results(rows, metric_names[0]), output_paths[1])
    return ReproductionResult(rows, table, output_paths)
