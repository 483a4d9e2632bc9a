"""Renders the assignment report of `mmsiou explain` as one self-contained HTML page."""

import base64
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np
from numpy import ndarray
from PIL import Image

from .. import ops
from ..visualization import plots
from .anchor_crops import draw_anchor_crops
from .anchor_setup import AnchorSetup
from .assignment_stats import HISTOGRAM_MIN_IOU, MAX_SUBSET_SIZE, AssignmentStats
from .resized_samples import ResizedDataset

MAX_LISTED_OBJECTS = 50
MAX_EXAMPLES = 4
_OVERLAP_TITLES = dict(
    siou="SIoU", iou="IoU", giou="GIoU", diou="DIoU", ciou="CIoU", skew="SkewIoU"
)


class _GroupSummary(NamedTuple):
    """One table row. Each list has the value under plain IoU, then under the config's assigner."""

    name: str
    object_count: int
    mean_positive_counts: list[float]
    unmatched_ratios: list[float]


class _Example(NamedTuple):
    """One object, with (metric title, positive count, image URL) for each metric."""

    image_name: str
    class_name: str
    panels: list[tuple[str, int, str]]


def render_report(
    config_name: str,
    setup: AnchorSetup,
    dataset: ResizedDataset,
    stats: AssignmentStats,
    advice: list[str],
) -> str:
    """Return the report's HTML, with all images embedded as data URLs.

    Args:
        config_name: The name to show in the title.
        setup: The config's anchors and assigner.
        dataset: The samples that `stats` was computed from.
        stats: The result of `compute_assignment_stats`.
        advice: The paragraphs of the last section. Text in backticks is shown as code.
    """
    (unmatched_indices,) = (stats.config_matches.positive_counts == 0).nonzero()
    largest_first = np.argsort(-stats.sizes[unmatched_indices], kind="stable")
    largest_unmatched = [
        (
            dataset.samples[stats.sample_indices[index]].source.name,
            dataset.classes[stats.class_ids[index]],
            stats.sizes[index],
            stats.aspect_ratios[index],
        )
        for index in unmatched_indices[largest_first[:MAX_LISTED_OBJECTS]]
    ]
    figure = plots.plot_siou_iou_histogram(stats.siou_iou_histogram, setup.iou_rules.pos_iou_thr)
    figure.savefig(histogram_png := io.BytesIO(), format="png")
    source = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    return jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        config_name=config_name,
        setup=setup,
        assigner_title=_format_metric(setup.metric) + (", ATSS" if setup.is_atss else ""),
        image_count=len(dataset.samples),
        notes=dataset.notes,
        total=_summarize_group("All", stats.sizes > 0, stats),
        breakdowns=_build_breakdowns(dataset.classes, stats),
        unmatched_count=len(unmatched_indices),
        largest_unmatched=largest_unmatched,
        matches_by_lam=stats.matches_by_lam,
        subset_size=min(MAX_SUBSET_SIZE, len(dataset.samples)),
        histogram_min_iou=HISTOGRAM_MIN_IOU,
        histogram_url=_encode_data_url(histogram_png, "png"),
        examples=_draw_examples(setup, dataset, stats),
        advice=advice,
    )


def _format_metric(metric: ops.Metric) -> str:
    constraint = f", {metric.constraint}, λ = {metric.lam:g}" if metric.constraint else ""
    return _OVERLAP_TITLES[metric.overlap] + constraint


def _build_breakdowns(
    classes: Sequence[str], stats: AssignmentStats
) -> dict[str, list[_GroupSummary]]:
    """Return the non-empty groups of each table, by the table's heading."""
    masks_by_heading: dict[str, Iterable[tuple[str, ndarray]]] = {
        "By class": ((name, stats.class_ids == index) for index, name in enumerate(classes)),
        "By size (square root of the area)": _iter_bin_masks(
            stats.sizes, [0, 8, 16, 32, 64, 128, 256], " px"
        ),
        "By aspect ratio": _iter_bin_masks(stats.aspect_ratios, [1, 1.5, 2, 3, 5, 8], ""),
        "By angle between the long side and the x axis": _iter_bin_masks(
            stats.angles, [0, 15, 30, 45, 60, 75], "°"
        ),
    }
    return {
        heading: [_summarize_group(name, mask, stats) for name, mask in masks if mask.any()]
        for heading, masks in masks_by_heading.items()
    }


def _iter_bin_masks(
    values: ndarray, edges: Sequence[float], unit: str
) -> Iterator[tuple[str, ndarray]]:
    """Yield each bin's name and its mask over `values`. The last bin has no upper bound."""
    for low, high in pairwise(edges):
        yield f"{low:g} to {high:g}{unit}", (values >= low) & (values < high)
    yield f"{edges[-1]:g}{unit} or more", values >= edges[-1]


def _summarize_group(name: str, mask: ndarray, stats: AssignmentStats) -> _GroupSummary:
    positive_counts = [
        matches.positive_counts[mask] for matches in (stats.iou_matches, stats.config_matches)
    ]
    return _GroupSummary(
        name,
        int(mask.sum()),
        [counts.mean() for counts in positive_counts],
        [(counts == 0).mean() for counts in positive_counts],
    )


def _draw_examples(
    setup: AnchorSetup, dataset: ResizedDataset, stats: AssignmentStats
) -> list[_Example]:
    """Draw up to `MAX_EXAMPLES` objects, each from a different image file."""
    # The metrics differ most on elongated objects near 45°. Small objects are hard to see.
    priorities = (
        stats.aspect_ratios.clip(max=5)
        * np.sin(np.radians(2 * stats.angles))
        * stats.sizes.clip(max=48)
    )
    examples: dict[Path, _Example] = {}
    for index in np.argsort(-priorities, kind="stable"):
        sample_index = stats.sample_indices[index]
        sample = dataset.samples[sample_index]
        if (image_path := sample.source.image_path) is None or image_path in examples:
            continue
        gt_index = int(index - np.searchsorted(stats.sample_indices, sample_index))
        panels = [
            (_format_metric(crop.metric), crop.positive_count, _encode_jpeg_url(crop.image))
            for crop in draw_anchor_crops(setup, sample, gt_index)
        ]
        class_name = dataset.classes[stats.class_ids[index]]
        examples[image_path] = _Example(sample.source.name, class_name, panels)
        if len(examples) == MAX_EXAMPLES:
            break
    return list(examples.values())


def _encode_jpeg_url(image: Image.Image) -> str:
    image.save(buffer := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    return _encode_data_url(buffer, "jpeg")


def _encode_data_url(buffer: io.BytesIO, image_format: str) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(buffer.getvalue()).decode()}"
