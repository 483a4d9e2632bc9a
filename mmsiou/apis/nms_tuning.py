"""Compares NMS methods on a trained detector, and tunes their thresholds."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mmengine import Config

from ..analysis import nms_tuning
from ..analysis.raw_outputs import RawOutputs, collect_raw_outputs
from ..engine.builder import build_test_runner
from ..models.layers.nms import PostProcessor
from ..utils.atomic import make_writable_directory
from ..utils.progress import track_progress
from ..visualization import plots
from .arguments import resolve_config


class TunedMethod(NamedTuple):
    """One NMS method with its best settings.

    Attributes:
        title: The method's name, such as "Soft-NMS".
        nms: The post-processor with those settings.
        settings: The settings as keyword arguments in text, such as "iou_threshold=0.3".
        aps: AP50 on the held-out images, from 0 to 1, by AP rule such as "voc07".
    """

    title: str
    nms: PostProcessor
    settings: str
    aps: dict[str, float]


class NMSComparison(NamedTuple):
    """The result of `tune_nms`.

    Attributes:
        methods: The compared methods.
        tuning_image_count: The images on which the settings were chosen.
        held_out_image_count: The other images, on which the APs were measured.
        has_embeddings: Whether the head predicts embeddings, which FeatureNMS needs.
        config_snippet: Config code that selects the best method on the tuning images.
        chart_paths: The saved charts.
    """

    methods: list[TunedMethod]
    tuning_image_count: int
    held_out_image_count: int
    has_embeddings: bool
    config_snippet: str
    chart_paths: list[Path]


def tune_nms(
    config: str | Path | Config,
    checkpoint: str | Path,
    *,
    work_dir: str | Path | None = None,
    options: Mapping[str, Any] | None = None,
    allow_training_scenes: bool = False,
) -> NMSComparison:
    """Tune and compare NMS methods on the config's test split, as `mmsiou tune-nms` does.

    Args:
        config: A config file, the name of a built-in config, or a `Config`, which is not modified.
        checkpoint: The path or URL of the trained weights.
        work_dir: Charts go in its `tune-nms/`. By default the config's, or `work_dirs/CONFIG`.
        options: Config overrides by dotted key, as in `--cfg-options`.
        allow_training_scenes: Use the split even if the checkpoint was trained on its scenes.

    Returns:
        Each method's best settings and held-out AP.
    """
    options = {"launcher": "none", "log_level": "ERROR", **(options or {})}
    cfg = resolve_config(config, options, work_dir)
    chart_directory = Path(cfg.work_dir, "tune-nms")
    make_writable_directory(chart_directory)
    runner = build_test_runner(cfg, str(checkpoint), allow_training_scenes)
    runner.load_or_resume()
    return compare_nms_methods(collect_raw_outputs(runner), chart_directory)


def compare_nms_methods(outputs: RawOutputs, chart_directory: Path) -> NMSComparison:
    """Tune each method on a detector's outputs before NMS, save charts, and return the result."""
    tuning = nms_tuning.tune_nms_methods(outputs, _track_settings)
    has_embeddings = nms_tuning.has_embeddings(outputs)
    curves = {result.title: result.curves for result in tuning.results}
    charts = {chart_directory / "precision-recall.png": plots.plot_method_comparison(curves)}
    if has_embeddings:
        distances = nms_tuning.compute_embedding_distances(outputs)
        charts[chart_directory / "distances.png"] = plots.plot_embedding_distances(*distances)
    for path, figure in charts.items():
        plots.save_figure(figure, path)
    methods = [
        TunedMethod(
            result.title, result.nms, nms_tuning.format_nms_settings(result.nms), result.aps
        )
        for result in tuning.results
    ]
    config_snippet = nms_tuning.format_nms_config(tuning.best_nms, outputs.is_two_stage)
    return NMSComparison(
        methods, *tuning.image_counts, has_embeddings, config_snippet, list(charts)
    )


def _track_settings(settings: Sequence) -> Iterable:
    return track_progress(settings, f"Trying {len(settings)} settings", len(settings))
