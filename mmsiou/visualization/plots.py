"""Matplotlib charts of evaluation and analysis results."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from numpy import ndarray

from ..evaluation.functional.voc import PrecisionRecallCurve
from ..utils.atomic import make_writable_directory, replace_atomically


class ExperimentResult(Protocol):
    """The results of one config at one λ, over all seeds."""

    name: str  # of the config
    lam: float | None  # None outside a λ sweep
    reported_ap: float | None  # the AP50 that the paper reports, in percent

    @property
    def title(self) -> str:
        """The label for the chart's axis."""

    def get_values(self, metric_name: str, /) -> list[float]:
        """Return the metric's value in percent for each run that reported it."""


def plot_precision_recall(
    curves: Mapping[str, PrecisionRecallCurve], aps: Mapping[str, float], title: str
) -> Figure:
    """Plot a precision-recall curve for each class, in a subplot titled with its AP in percent.

    Args:
        curves: By class name.
        aps: By class name, from 0 to 1.
        title: The figure's title.
    """
    figure = _create_precision_recall_grid([f"{name}: {100 * aps[name]:.1f}" for name in curves])
    for axes, curve in zip(figure.axes, curves.values(), strict=True):
        axes.plot(curve.recall, curve.precision)
    figure.suptitle(title)
    return figure


def plot_method_comparison(
    curves_by_method: Mapping[str, Mapping[str, PrecisionRecallCurve]],
) -> Figure:
    """Plot the precision-recall curves of several methods together, in a subplot for each class.

    Args:
        curves_by_method: Each method's curves by class name, all with the same class order.
    """
    figure = _create_precision_recall_grid(list(next(iter(curves_by_method.values()))))
    for method, curves in curves_by_method.items():
        for axes, curve in zip(figure.axes, curves.values(), strict=True):
            axes.plot(curve.recall, curve.precision, label=method, linewidth=1.2)
    figure.legend(handles=figure.axes[0].lines, loc="outside upper center", ncols=2, frameon=False)
    return figure


def _create_precision_recall_grid(titles: Sequence[str]) -> Figure:
    column_count = min(math.ceil(math.sqrt(1.5 * len(titles))), len(titles))
    row_count = math.ceil(len(titles) / column_count)
    size = max(2.6 * column_count, 7), max(2.2 * row_count + 1, 6)
    figure = Figure(figsize=size, layout="constrained")
    for position, title in enumerate(titles, 1):
        axes = figure.add_subplot(row_count, column_count, position, xlim=(0, 1), ylim=(0, 1.02))
        axes.set_title(title, fontsize=10, parse_math=False)
        axes.grid(alpha=0.3)
    figure.supxlabel("Recall")
    figure.supylabel("Precision")
    return figure


def plot_embedding_distances(same_object: ndarray, different_objects: ndarray) -> Figure:
    """Plot two histograms of the L2 distance between unit embeddings, each normalized to sum to 1.

    Args:
        same_object: (N,) distances, from 0 to 2, between detections of the same object.
        different_objects: (M,) distances between detections of different objects.
    """
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot(title="Overlapping pairs of matched detections", xlim=(0, 2))
    axes.set(xlabel="Embedding distance", ylabel="Fraction of the group's pairs")
    for group, distances in ("Same object", same_object), ("Different objects", different_objects):
        counts, edges = np.histogram(distances, 50, (0, 2))
        label = f"{group} ({len(distances):,} pairs)"
        axes.stairs(counts / max(len(distances), 1), edges, fill=True, alpha=0.6, label=label)
    axes.legend()
    return figure


def plot_confusion_matrix(counts: ndarray, classes: Sequence[str], title: str) -> Figure:
    """Plot a confusion matrix, with each cell shaded by its fraction of its row.

    Args:
        counts: (C + 1, C + 1) counts by true class (rows) and predicted class (columns). The last
            row and column are the background. Classes without any count are omitted.
        classes: The C class names.
        title: The figure's title.
    """
    keep_mask = np.append((counts.sum(0) + counts.sum(1))[:-1] > 0, True)
    names = np.array([*classes, "(background)"])[keep_mask]
    counts = counts[keep_mask][:, keep_mask]
    fractions = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    size = min(3.5 + 0.45 * len(names), 40)
    figure = Figure(figsize=(size, size), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel="Predicted class", ylabel="True class")
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    ticks = range(len(names))
    axes.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor", parse_math=False)
    axes.set_yticks(ticks, names, parse_math=False)
    for y, x in np.argwhere(counts):
        color = "white" if fractions[y, x] > 0.55 else "black"
        axes.text(x, y, counts[y, x], c=color, size=8, ha="center", va="center")
    return figure


def plot_siou_iou_histogram(counts: ndarray, pos_iou_thr: float) -> Figure:
    """Plot a 2D histogram of the anchors' scores, on a logarithmic color scale.

    Args:
        counts: (B, B) anchor counts by SIoU (rows) and IoU (columns), in equal bins from 0 to 1.
        pos_iou_thr: The threshold to mark on both axes.
    """
    figure = Figure(figsize=(6, 4.6), layout="compressed")
    axes = figure.add_subplot(xlabel="IoU", ylabel="SIoU")
    norm = LogNorm(1, max(counts.max(), 10))
    image = axes.imshow(counts, "Blues", norm, origin="lower", extent=(0, 1, 0, 1))
    axes.plot([0, 1], [0, 1], ":", color="gray")
    axes.axhline(pos_iou_thr, color="darkorange", linewidth=1)
    axes.axvline(pos_iou_thr, color="darkorange", linewidth=1)
    figure.colorbar(image, label="Anchors")
    return figure


def plot_experiment_results(results: Sequence[ExperimentResult], metric_name: str) -> Figure:
    """Plot one metric with a dot for each run: against λ for a sweep, and otherwise by config.

    Results without a value for `metric_name` are omitted.
    """
    results = [result for result in results if result.get_values(metric_name)]
    is_sweep = all(result.lam is not None for result in results)
    figure = Figure(figsize=(8, 5 if is_sweep else 1.5 + 0.3 * len(results)), layout="constrained")
    axes = figure.add_subplot()
    (_plot_by_lam if is_sweep else _plot_by_config)(axes, results, metric_name)
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def _plot_by_lam(axes: Axes, results: Sequence[ExperimentResult], metric_name: str) -> None:
    for name in dict.fromkeys(result.name for result in results):
        points = sorted(
            (result.lam or 0, result.get_values(metric_name))
            for result in results
            if result.name == name
        )
        means = [(lam, np.mean(values)) for lam, values in points]
        (line,) = axes.plot(*zip(*means, strict=True), label=name.replace("$", r"\$"))
        for lam, values in points:
            axes.plot([lam] * len(values), values, ".", color=line.get_color())
    axes.set(xlabel="λ", ylabel=f"{metric_name}, percent")


def _plot_by_config(axes: Axes, results: Sequence[ExperimentResult], metric_name: str) -> None:
    runs = [
        (value, y) for y, result in enumerate(results) for value in result.get_values(metric_name)
    ]
    axes.plot(*zip(*runs, strict=True), "o", alpha=0.7, label="One run")
    if reported := [
        (result.reported_ap, y) for y, result in enumerate(results) if result.reported_ap
    ]:
        axes.plot(*zip(*reported, strict=True), "kx", label="Reported in the paper")
    axes.set_yticks(range(len(results)), [result.title for result in results], parse_math=False)
    axes.set(xlabel=f"{metric_name}, percent", ylim=(len(results) - 0.5, -0.5))


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` to `path` as a PNG file, atomically. Missing directories are created."""
    make_writable_directory(path.parent)
    with replace_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format="png", dpi=110)
