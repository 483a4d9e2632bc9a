"""Tests a checkpoint, with the options of MMRotate's `tools/test.py`."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.evaluator import DumpResults
from mmengine.logging import print_log
from mmengine.runner import Runner

from ..datasets.registered import has_objects, list_image_paths
from ..engine.builder import build_test_runner
from ..errors import InputError
from ..evaluation.metrics.dota_metric import DOTAMetric
from ..evaluation.metrics.rotated_ap import RotatedAP
from ..utils.atomic import make_writable_directory, write_atomically
from ..utils.config import translate_config_errors
from .arguments import resolve_config


class _AtomicDumpResults(DumpResults):
    """mmengine's `DumpResults`, with an atomic write."""

    default_prefix = "dump"

    def compute_metrics(self, results: list) -> dict:
        """Pickle the results, and return no metrics."""
        path = Path(self.out_file_path)
        write_atomically(path, pickle.dumps(results))
        print_log(f"Saved the detections in {path}", "current")
        return {}


@translate_config_errors()
def test(
    config: str | Path | Config,
    checkpoint: str | Path,
    *,
    work_dir: str | Path | None = None,
    options: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    submission: str | Path | None = None,
    overwrite: bool = False,
    allow_training_scenes: bool = False,
    show: bool = False,
    show_dir: str | Path | None = None,
    wait_time: float = 2,
) -> dict[str, float]:
    """Run a checkpoint on the config's test split, as `mmsiou test` does.

    Args:
        config: A config file, the name of a built-in config, or a `Config`, which is not modified.
        checkpoint: The path or URL of the trained weights.
        work_dir: For logs. By default the config's, or else `work_dirs/CONFIG`.
        options: Config overrides by dotted key, as in `--cfg-options`.
        out: A `.pkl` file for the detections.
        submission: The directory for DOTA's zips. A split without labels defaults to
            `WORK_DIR/submission`.
        overwrite: Replace existing zips, and an existing `out`.
        allow_training_scenes: Score the split even if the checkpoint was trained on its scenes.
        show: Show the detections in a window.
        show_dir: Save images of the detections in `WORK_DIR/TIMESTAMP/SHOW_DIR`.
        wait_time: Seconds to show each image.

    Returns:
        The metrics by prefixed name, such as "dota/AP50_voc07", from 0 to 1.
    """
    cfg = resolve_config(config, options, work_dir)
    if out is not None and not str(out).endswith((".pkl", ".pickle")):
        raise InputError(f"--out {out} is not a pickle file. End its name with .pkl.")
    if out is not None:
        if Path(out).exists() and not (overwrite and Path(out).is_file()):
            raise InputError(f"{out} exists. Choose another --out, or add --overwrite.")
        make_writable_directory(Path(out).parent)
    if show or show_dir:
        _enable_visualization(cfg, show, show_dir, wait_time)
    runner = build_test_runner(cfg, str(checkpoint), allow_training_scenes)
    _configure_submission(runner, submission, overwrite)
    if out is not None:
        runner.test_evaluator.metrics.append(_AtomicDumpResults(str(out)))
    elif not (show or show_dir):
        _check_has_labels(runner)
    return runner.test()


def _enable_visualization(
    cfg: Config, show: bool, show_dir: str | Path | None, wait_time: float
) -> None:
    hook_cfg = cfg.get("default_hooks", {}).get("visualization")
    if hook_cfg is None:
        raise InputError(
            "--show and --show-dir need a visualization hook. Add "
            "visualization=dict(type='mmdet.DetVisualizationHook') to default_hooks."
        )
    hook_cfg.update(draw=True)
    if show:
        hook_cfg.update(show=True, wait_time=wait_time)
    if show_dir:
        hook_cfg.update(test_out_dir=str(show_dir))


def _configure_submission(runner: Runner, directory: str | Path | None, overwrite: bool) -> None:
    """Enable zips if `directory` is set or the split has no labels, and check their directory."""
    metrics = [metric for metric in runner.test_evaluator.metrics if isinstance(metric, DOTAMetric)]
    if directory is not None and not metrics:
        raise InputError("--submission needs test_evaluator = dict(type='mmsiou.DOTAMetric').")
    for metric in metrics:
        if directory is not None:
            metric.out_dir = Path(directory).expanduser()
        metric.overwrite |= overwrite
        image_paths = list_image_paths(runner.test_dataloader.dataset)
        if not metric.check_inputs(
            image_paths, fallback_directory=Path(runner.work_dir, "submission")
        ):
            runner.logger.info(
                "The test split has no labels of whole scenes, so no AP. If you have them, add "
                "--cfg-options test_evaluator.scene_labels=DIR, or run `mmsiou eval` on a zip."
            )


def _check_has_labels(runner: Runner) -> None:
    """Raise before inference if AP is the only output and the split has no ground truth."""
    is_ap_only = all(
        isinstance(metric, RotatedAP) and not isinstance(metric, DOTAMetric)
        for metric in runner.test_evaluator.metrics
    )
    if is_ap_only and not has_objects(runner.test_dataloader.dataset):
        raise InputError(
            "The test split has no labeled objects, so no AP. Save the detections with "
            "--out FILE.pkl, or choose a labeled split with "
            "--cfg-options test_dataloader.dataset.split=NAME."
        )
