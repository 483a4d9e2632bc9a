"""Splits scenes and their labels into tiles. Imports no torch."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..io.annotations.reader import describe_unmatched_files
from ..tiling.discovery import find_splits
from ..tiling.grid import Tiling
from ..tiling.scheduling import cut_splits
from ..tiling.split import Split
from ..utils.progress import show_progress_bar


class PreparedSplit(NamedTuple):
    """One split's result. The counts include scenes that an earlier call completed.

    Attributes:
        directory: The split's output directory.
        scene_count: The completed scenes.
        tile_count: Their tiles.
        object_count: Their objects, or None if the split has no labels.
        untiled_object_count: The objects that have less than 70% of their area in every tile.
        warnings: Messages about images without label files, and label files without images.
        failures: The error message of each scene that could not be read, by scene name.
    """

    directory: Path
    scene_count: int
    tile_count: int
    object_count: int | None
    untiled_object_count: int
    warnings: list[str]
    failures: dict[str, str]


def prepare(
    source: str | Path,
    out: str | Path,
    *,
    size: int = 1024,
    overlap: int = 200,
    scales: Sequence[float] = (1.0,),
    labels: str | None = None,
    jpeg_quality: int | None = None,
    bands: Sequence[int] | None = None,
    value_range: Sequence[float] | None = None,
    normalization: str | None = None,
    workers: int | None = None,
    on_estimate: Callable[[str], None] = lambda estimate: None,
) -> list[PreparedSplit]:
    """Split scenes into tiles, as `mmsiou prepare` does. A second call skips completed scenes.

    An unreadable scene does not raise: it is skipped, and listed in its split's `failures`.
    Data sets and `evaluate` reject that split until a later call succeeds.

    Args:
        source: A split with `images/` and optional labels, or a directory of splits.
        out: The output directory, which gets the same layout.
        size: The tile size, in pixels.
        overlap: The overlap of adjacent tiles, in pixels.
        scales: At scale s, a tile covers `size / s` pixels.
        labels: The name of each split's label directory, such as "labelTxt-v1.5".
        jpeg_quality: From 1 to 100, to write JPEG instead of PNG.
        bands: One band, or the red, green and blue bands, numbered from 1.
        value_range: The pixel values that map to 0 and 255.
        normalization: "robust" or "percentile": how that range is estimated if it is not given. By
            default that of an earlier run in `out`, or else "robust".
        workers: The number of scenes processed in parallel. By default one for each CPU core.
        on_estimate: Called with a description of the required disk space, before any writing.

    Returns:
        The result of each split.
    """
    if workers is not None and workers < 1:
        raise InputError(f"--workers {workers} is not valid. Use 1 or more.")
    tiling = Tiling(
        size,
        overlap,
        tuple(scales),
        jpeg_quality,
        bands=bands,
        value_range=value_range,
        normalization=normalization or Tiling.normalization,
    )
    splits = find_splits(
        Path(source), Path(out), tiling, labels, keep_normalization=not normalization
    )
    with show_progress_bar("Tiling scenes") as update_progress:
        cut_splits(splits, workers, update_progress, lambda estimate: on_estimate(str(estimate)))
    return [_summarize_split(split) for split in splits]


def _summarize_split(split: Split) -> PreparedSplit:
    manifests, labels = split.scene_manifests.values(), split.label_files
    return PreparedSplit(
        directory=split.output_directory,
        scene_count=len(manifests),
        tile_count=sum(manifest.tiles for manifest in manifests),
        object_count=None if labels is None else sum(manifest.objects for manifest in manifests),
        untiled_object_count=sum(manifest.objects_in_no_tile for manifest in manifests),
        warnings=[]
        if labels is None
        else list(describe_unmatched_files(labels, split.image_files)),
        failures={scene: str(split.failures[scene]) for scene in sorted(split.failures)},
    )
