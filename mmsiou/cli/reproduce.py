"""Train and test the rows of one of the paper's tables, or any configs. Run it again to resume."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from .. import apis
from ..analysis.paper import EXPERIMENTS
from .output import print_error
from .run_options import add_cfg_options, parse_cfg_options

if TYPE_CHECKING:
    from ..apis.reproduction import TrialStatus


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `mmsiou reproduce`."""
    add = parser.add_argument
    add("experiments", nargs="+", help=f"{', '.join(EXPERIMENTS)}, or configs")
    add("--seeds", type=int, nargs="+", default=[0], help="default: 0")
    add("--lam", type=float, nargs="+", default=[], help="run each config with each of these λ")
    add("--amp", action="store_true", help="as in `mmsiou train`")
    add("--work-dir", type=Path, default=Path("work_dirs/reproduce"), help="default: %(default)s")
    add_cfg_options(parser)


def run_command(args: Namespace) -> int:
    """Print the results of `apis.reproduce`, and return 1 if a trial fails."""
    rows, table, output_paths = apis.reproduce(
        args.experiments,
        seeds=args.seeds,
        lams=args.lam,
        amp=args.amp,
        work_dir=args.work_dir,
        options=parse_cfg_options(args),
        on_start=_print_start,
        on_failure=_print_failure,
    )
    print(f"\n{table}\nWritten: {', '.join(map(str, output_paths))}")
    if any(not metrics for row in rows for metrics in row.results):
        print("Runs with an unlabeled test split have no AP. Their zips are in their directories.")
    return 1 if any(row.failure_count for row in rows) else 0


def _print_start(trial: "TrialStatus") -> None:
    position = f"[{trial.number}/{trial.trial_count}]"
    state = "finished earlier" if trial.is_cached else "running"
    print(f"{position} {trial.title}, seed {trial.seed}: {state}", flush=True)


def _print_failure(trial: "TrialStatus", message: str) -> None:
    print_error(f"{trial.title}, seed {trial.seed} failed: {message}")
