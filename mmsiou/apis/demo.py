"""Trains and evaluates a tiny detector on synthetic scenes."""

import re
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..analysis.nms_tuning import apply_nms
from ..analysis.raw_outputs import collect_raw_outputs, iter_predictions
from ..datasets.synthetic.crowds import CROWDS
from ..datasets.synthetic.generator import SceneGenerator
from ..datasets.synthetic.harbors import HARBORS, write_scenes
from ..engine.builder import build_runner
from ..engine.checkpoints import find_last_checkpoint, read_checkpoint
from ..engine.work_directory import reserve_work_directory
from ..utils.builtin_configs import CONFIG_DIRECTORY
from ..utils.progress import ProgressCallback, show_progress_bar, track_progress
from ..visualization.drawing import draw_detection_panel, make_image_grid
from .arguments import resolve_config
from .nms_tuning import NMSComparison, compare_nms_methods

_IMAGE_NAME = "detections.png"
_DRAWN_SCENE_COUNT = 6


class Demo(NamedTuple):
    """A built-in config's file name, its scene generator, and the scene count of each split."""

    config: str
    generator: SceneGenerator
    scene_counts: dict[str, int]


HARBOR_DEMO = Demo("demo.py", HARBORS, {"train": 400, "test": 60})
CROWD_DEMO = Demo("demo_crowds.py", CROWDS, {"train": 2000, "test": 800})


class DemoResult(NamedTuple):
    """The result of `run_demo`.

    Attributes:
        image_path: Test scenes, with the ground truth in white and the detections in orange.
        metrics: The harbor demo's test metrics, as `test` returns them. Empty for crowds.
        nms_comparison: The crowd demo's comparison of NMS methods. None for harbors.
    """

    image_path: Path
    metrics: dict[str, float]
    nms_comparison: NMSComparison | None


class _ProgressHook(Hook):
    """Reports each training iteration to a progress bar."""

    def __init__(self, update_progress: ProgressCallback) -> None:
        self.update_progress = update_progress

    def after_train_iter(self, runner: Runner, **_: Any) -> None:
        """See `mmengine.hooks.Hook`."""
        self.update_progress(runner.iter + 1, runner.max_iters)


def run_demo(
    *,
    crowds: bool = False,
    work_dir: str | Path | None = None,
    options: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> DemoResult:
    """Train on synthetic scenes, evaluate, and draw the detections, as `mmsiou demo` does.

    Args:
        crowds: Compare NMS methods on overlapping aircraft, instead of detecting ships.
        work_dir: By default `work_dirs/demo`, or `work_dirs/demo-crowds`.
        options: Config overrides by dotted key, as in `--cfg-options`.
        overwrite: Delete the checkpoints of any earlier run in `work_dir`. By default, only those
            of the same demo are replaced.

    Returns:
        The path of the drawing, with the metrics or the NMS comparison.
    """
    directory = Path(work_dir or ("work_dirs/demo-crowds" if crowds else "work_dirs/demo"))
    runner = train_demo(CROWD_DEMO if crowds else HARBOR_DEMO, directory, options, overwrite)
    return (_evaluate_crowd_demo if crowds else _evaluate_harbor_demo)(runner, directory)


def train_demo(
    demo: Demo, work_dir: Path, options: Mapping[str, Any] | None = None, overwrite: bool = False
) -> Runner:
    """Generate a demo's scenes in `work_dir/scenes`, train, and return the runner."""
    data_root = work_dir / "scenes"
    options = {"data_root": data_root, "log_level": "ERROR", **(options or {})}
    cfg = resolve_config(CONFIG_DIRECTORY / demo.config, options, work_dir)
    with reserve_work_directory(cfg, overwrite or _has_demo_run(demo, work_dir)) as cleanup_hook:
        splits = track_progress(
            demo.scene_counts.items(), "Generating splits", len(demo.scene_counts)
        )
        for seed, (split, scene_count) in enumerate(splits):
            write_scenes(data_root / split, scene_count, seed, demo.generator)
        runner = build_runner(cfg)
        runner.register_hook(cleanup_hook)
        with show_progress_bar("Training") as update_progress:
            runner.register_hook(_ProgressHook(update_progress))
            runner.train()
    return runner


def _has_demo_run(demo: Demo, work_dir: Path) -> bool:
    """Return whether the last checkpoint in `work_dir` is from `demo` on its generated scenes."""
    if not (checkpoint_path := find_last_checkpoint(work_dir)):
        return False
    meta = read_checkpoint(checkpoint_path).get("meta", {})
    is_demo_config = re.match(rf"{Path(demo.config).stem}_\d", meta.get("experiment_name", ""))
    uses_scenes = re.search(r"^data_root = '(.*/)?scenes'$", meta.get("cfg", ""), re.MULTILINE)
    return bool(is_demo_config and uses_scenes and (work_dir / "scenes").is_dir())


def _evaluate_harbor_demo(runner: Runner, work_dir: Path) -> DemoResult:
    metrics = runner.test()
    images = islice(iter_predictions(runner), _DRAWN_SCENE_COUNT)
    panels = [draw_detection_panel(image.detections, image.ground_truth) for image in images]
    make_image_grid(panels, columns=3).save(work_dir / _IMAGE_NAME)
    return DemoResult(work_dir / _IMAGE_NAME, metrics, None)


def _evaluate_crowd_demo(runner: Runner, work_dir: Path) -> DemoResult:
    outputs = collect_raw_outputs(runner)
    comparison = compare_nms_methods(outputs, work_dir)
    panels = [
        draw_detection_panel(apply_nms(image, method.nms), image.ground_truth, method.title)
        for image in outputs.images[1::2][:_DRAWN_SCENE_COUNT]  # odd indices are held out
        for method in comparison.methods
        if method.title in ("Classical NMS", "FeatureNMS")
    ]
    make_image_grid(panels, columns=4).save(work_dir / _IMAGE_NAME)
    return DemoResult(work_dir / _IMAGE_NAME, {}, comparison)
