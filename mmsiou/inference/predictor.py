"""Runs a detector on the sliding windows of a scene, and merges their detections."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray
from rasterio.crs import CRS

from ..errors import InputError
from ..io.georeference import Georeference
from ..io.rasters import make_array_scene, open_scene
from ..io.scenes import Scene
from ..io.tile_images import pad_tile
from ..structures.boxes import Detections
from ..structures.instances import ImageDetections, concatenate_detections
from ..structures.tiles import MIN_TILE_SIZE, Tile
from ..utils.validation import check_iou, check_positive
from ..visualization.preview import Preview
from .prediction import Prediction
from .torch_detector import TorchDetector

_MAX_8_BIT_RANGE = 2 * 255  # a wider `value_range` was not meant for 8-bit scenes
_PREFETCH_BATCH_COUNT = 2


class Predictor:
    """A detector for images of any size. Construct it once, and call it on each image.

    Args:
        config: The path of any MMRotate config, the name of a built-in one, or None for the
            config in the checkpoint.
        checkpoint: The path of the weights.
        score_thr: The minimum score. By default the config's.
        scales: At scale s a window covers 1/s of a training tile's side. By default those of the
            training tiles.
        resolution: Meters per pixel of the model's input. An alternative to `scales`.
        overlap: Overlap of the windows, in scene pixels at scale 1. By default that of the
            training tiles, or else the smaller of 200 and a quarter of the window size.
        bands, value_range, normalization: See `BandConfig`. By default those of the training
            tiles.
        batch_size: Windows per batch. By default 8 on a GPU, and 2 on a CPU.
        device: A torch device. By default a GPU, if one is available.
        options: Config overrides, as in `--cfg-options`.

    Raises:
        InputError: An argument is invalid, or the checkpoint does not fit the config.
    """

    def __init__(
        self,
        config: str | PathLike | None,
        checkpoint: str | PathLike,
        *,
        score_thr: float | None = None,
        scales: Sequence[float] | None = None,
        resolution: float | None = None,
        overlap: int | None = None,
        bands: Sequence[int] | None = None,
        value_range: Sequence[float] | None = None,
        normalization: str | None = None,
        batch_size: int | None = None,
        device: str | None = None,
        options: dict | None = None,
    ) -> None:
        if score_thr is not None:
            check_iou("score_thr", score_thr)
        for name, value in dict(resolution=resolution, batch_size=batch_size).items():
            if value is not None:
                check_positive(name, value)
        if scales and resolution:
            raise InputError(
                f"scales={scales} and resolution={resolution} are mutually exclusive. Remove one."
            )
        self.model = TorchDetector(
            None if config is None else str(config), str(checkpoint), device, score_thr, options
        )
        preprocessing = self.model.preprocessing
        overrides: dict[str, Any] = dict(
            scales=scales or None,
            overlap=overlap,
            bands=bands,
            value_range=value_range,
            normalization=normalization,
        )
        self.tiling = replace(
            preprocessing.tiling,
            **{name: value for name, value in overrides.items() if value is not None},
        )
        self._recorded_range = self.tiling.value_range if value_range is None else None
        self.resolution = resolution
        self.batch_size = batch_size or (2 if self.model.device.type == "cpu" else 8)
        self._max_image_size = 0 if scales or resolution else preprocessing.max_image_size

    def __call__(
        self,
        image: str | PathLike | ndarray,
        *,
        transform: Any = None,
        crs: Any = None,
        preview: bool = False,
        show_progress: Callable[[int, int], None] = lambda completed_count, total_count: None,
    ) -> Prediction:
        """Detect the objects in one image.

        Args:
            image: A file path, or an array with its bands (red first) on the first or last axis,
                whichever is shorter. The mask of a masked array marks no-data pixels.
            transform, crs: An `Affine` from pixels to map coordinates, and their coordinate
                reference system. They replace the file's georeference. Pass both or neither.
            preview: Whether to draw `Prediction.preview`.
            show_progress: Called with the number of completed windows and the total.

        Returns:
            The merged detections, sorted by descending score.

        Raises:
            InputError: The image cannot be read, or its georeference is invalid.
        """
        if (transform is None) != (crs is None):
            raise InputError("A georeference needs both transform and crs. Pass both or neither.")
        scene_context: AbstractContextManager[Scene]
        if isinstance(image, ndarray):
            source, scene_context = "array", nullcontext(make_array_scene(image, self.tiling))
        else:
            source, scene_context = str(image), open_scene(Path(image), self.tiling)
        with scene_context as scene:
            if crs is not None:
                scene.georeference = Georeference(CRS.from_user_input(crs), transform)
            if scene.georeference:
                scene.georeference.check_validity(source, scene.width, scene.height)
            self._check_value_range(scene, source)
            tiles = self._list_tiles(scene)
            canvas = Preview(scene.width, scene.height) if preview else None
            tile_detections = self._detect_in_tiles(scene, tiles, canvas, show_progress)
        detections = self._merge_detections(tile_detections)
        corners, georeference = detections.qboxes.reshape(-1, 4, 2), scene.georeference
        if georeference and not np.isfinite(georeference.to_degrees(corners)).all():
            raise InputError(
                f"{source} lies outside the domain of its coordinate reference system. Correct "
                "its georeference."
            )
        window_summary = f"{len(tile_detections):,} of {len(tiles):,} windows with data"
        return Prediction(
            source=source,
            classes=self.model.classes,
            class_ids=detections.class_ids,
            scores=detections.scores,
            corners=corners,
            georeference=georeference,
            summary=f"{scene.format_summary()}, {window_summary}",
            preview=canvas.draw_detections(detections) if canvas else None,
        )

    def _check_value_range(self, scene: Scene, source: str) -> None:
        """Raise if the checkpoint's `value_range` would make an 8-bit scene black or white."""
        if (
            (bounds := self._recorded_range)
            and scene.dtype == np.uint8
            and not 1 < bounds[1] <= _MAX_8_BIT_RANGE
        ):
            raise InputError(
                f"{source} has 8 bits, but the checkpoint was trained with value_range={bounds}. "
                "To use its values unchanged, add --range 0 255."
            )

    def _is_single_window(self, scene: Scene) -> bool:
        """Return whether the scene is resized as a whole instead of tiled."""
        return max(scene.width, scene.height) <= self._max_image_size

    def _list_tiles(self, scene: Scene) -> list[Tile]:
        if self._is_single_window(scene):
            return [Tile(0, 0, max(scene.width, scene.height, MIN_TILE_SIZE))]
        tiling = self.tiling
        if self.resolution:
            if scene.georeference is None:
                raise InputError(
                    f"resolution={self.resolution} needs a georeference, and {scene.name} has "
                    "none. Use scales instead."
                )
            meters_per_pixel = scene.georeference.compute_resolution(
                scene.width / 2, scene.height / 2
            )
            # `Tiling` truncates size / scale, so derive the scale from a rounded tile size.
            tile_size = round(self.model.input_size * self.resolution / meters_per_pixel)
            tiling = replace(tiling, scales=(tiling.size / (tile_size + 1e-6),))
        return tiling.list_tiles(scene.width, scene.height)

    def _preprocess_tiles(
        self, scene: Scene, tiles: list[Tile], canvas: Preview | None
    ) -> Iterator[tuple[int, dict, str]]:
        """Yield (number of tiles read, model input, tile name) for each tile that has data."""
        for read_count, (tile, pixels, has_data) in enumerate(scene.read_tiles(tiles), 1):
            if has_data:
                if canvas:
                    canvas.paste(tile, pixels)
                window = pixels if self._is_single_window(scene) else pad_tile(pixels, tile.size)
                yield read_count, self.model.preprocess(window), tile.format_name("scene")

    def _detect_in_tiles(
        self,
        scene: Scene,
        tiles: list[Tile],
        canvas: Preview | None,
        show_progress: Callable[[int, int], None],
    ) -> list[ImageDetections]:
        """Return the detections of each tile that has data, in tile pixels."""
        tile_detections: list[ImageDetections] = []
        windows = self._preprocess_tiles(scene, tiles, canvas)
        show_progress(0, len(tiles))
        pool = ThreadPoolExecutor(1)  # prefetches batches while the network runs
        try:
            futures = deque(
                pool.submit(list, islice(windows, self.batch_size))
                for _ in range(_PREFETCH_BATCH_COUNT)
            )
            while batch := futures.popleft().result():
                futures.append(pool.submit(list, islice(windows, self.batch_size)))
                read_counts, inputs, tile_names = zip(*batch, strict=True)
                tile_detections += self.model.detect_batch(inputs, tile_names)
                show_progress(read_counts[-1], len(tiles))
        finally:
            pool.shutdown(cancel_futures=True)
        show_progress(len(tiles), len(tiles))
        return tile_detections

    def _merge_detections(self, tile_detections: list[ImageDetections]) -> Detections:
        # Concatenation needs one element even if no tile has data.
        empty = ImageDetections(Path("scene"), np.zeros(0, int), np.zeros((0, 8)), np.zeros(0))
        detections = concatenate_detections(
            [empty, *tile_detections], self.model.classes, by_name=True
        )
        return self.model.merger(detections).sort_by_score()


def predict(
    config: str | PathLike | None,
    checkpoint: str | PathLike,
    image: str | PathLike | ndarray,
    *,
    transform: Any = None,
    crs: Any = None,
    **settings: Any,
) -> Prediction:
    """Load a model and detect the objects in one image. For several images, use `Predictor`.

    Args:
        config, checkpoint, **settings: See `Predictor`.
        image, transform, crs: See `Predictor.__call__`.

    Returns:
        The merged detections, sorted by descending score.
    """
    return Predictor(config, checkpoint, **settings)(image, transform=transform, crs=crs)
