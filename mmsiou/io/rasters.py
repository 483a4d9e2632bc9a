"""Opens image files and arrays as scenes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio
from numpy import ndarray
from rasterio import windows
from rasterio.enums import ColorInterp, MaskFlags

from ..errors import InputError
from .bands import BandConfig
from .decoding import (
    MAX_DECODED_PIXELS,
    RasterReader,
    read_exif_orientation,
    read_image,
    translate_decoder_errors,
)
from .georeference import Georeference
from .scenes import Scene, UnmaskedArrayScene, Window

_GDAL_DRIVERS = ["GTiff", "PNG", "JPEG", "BMP"]  # others, such as VRT, can refer to further files
_GDAL_OPTIONS = dict(
    GDAL_CACHEMAX=128 << 20,  # bytes; the default is 5% of the machine's memory
    GDAL_PNG_WHOLE_IMAGE_OPTIM="NO",  # that fast path reports no error for a truncated file
)


class _RasterScene(Scene):
    """A scene that GDAL reads from its file window by window."""

    def __init__(self, path: Path, raster: RasterReader, band_config: BandConfig) -> None:
        self.name, self.block_shape = path, raster.block_shapes[0]
        band_tags = [
            {color.name, (description or "").lower()}
            for color, description in zip(raster.colorinterp, raster.descriptions, strict=True)
        ]
        self._palette = None  # (4, color_count) uint8 RGBA
        if raster.colorinterp[0] == ColorInterp.palette:
            colormap = raster.colormap(1)
            self._palette = np.array([colormap[index] for index in sorted(colormap)], np.uint8).T
        self._is_inverted = raster.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") == "YES"
        self._bit_depth = int(
            raster.tags(1, "IMAGE_STRUCTURE").get("NBITS", 8 * _get_dtype(raster).itemsize)
        )
        super().__init__(raster, raster.shape, band_tags, band_config)
        # GDAL's masks use an alpha band only in 8- and 16-bit files of two or four bands.
        self._alpha_bands = [
            band
            for band, tags in enumerate(band_tags, 1)
            if "alpha" in tags and band not in self.bands
        ]
        if raster.driver == "GTiff":
            # Reading the last pixel detects most truncated files before any work is done.
            last_pixel = slice(self.height - 1, self.height), slice(self.width - 1, self.width)
            self._read_window(last_pixel)

    @property
    def dtype(self) -> np.dtype:
        """See `Scene.dtype`."""
        return _get_dtype(self.source) if self._palette is None else self._palette.dtype

    def _read_window(self, window: Window) -> tuple[ndarray, ndarray | bool]:
        raster_window = windows.Window.from_slices(*window)
        with translate_decoder_errors(self.name), rasterio.Env(**_GDAL_OPTIONS):
            values = self.source.read(self.bands, window=raster_window)
            valid_mask = self._read_valid_mask(raster_window, values)
        if self._palette is not None:
            colors = self._palette.take(values[0], 1, mode="clip")
            return colors[:3], valid_mask & (colors[3] > 0)
        max_value = (1 << self._bit_depth) - 1
        if self._is_inverted:
            values = max_value - values if values.dtype.kind == "u" else -1 - values
        if self._bit_depth < 8:
            values = (values * (255 / max_value)).round().astype(np.uint8)
        return values, valid_mask

    def _read_valid_mask(self, window: windows.Window, values: ndarray) -> ndarray | bool:
        """Combine the mask, the alpha bands and the no-data value, for (C, H, W) stored values."""
        raster = self.source
        mask_flags = raster.mask_flag_enums[self.bands[0] - 1]
        valid_mask: ndarray | bool = True
        if MaskFlags.per_dataset in mask_flags and MaskFlags.alpha not in mask_flags:
            valid_mask = raster.read_masks(self.bands[0], window=window) > 0
        for band in self._alpha_bands:
            valid_mask &= raster.read(band, window=window) > 0
        # A no-data color has a value for each band, and is already in the mask.
        has_nodata_color = {MaskFlags.per_dataset, MaskFlags.nodata} <= set(mask_flags)
        if raster.nodata is not None and not has_nodata_color:
            is_data = values != raster.nodata
            if values.dtype.kind == "f" and raster.nodata and not np.isnan(raster.nodata):
                is_data &= raster.read_masks(self.bands, window=window) > 0  # has a tolerance
            # One band may equal the no-data value by chance if it is 8-bit or the value is 0.
            needs_all_bands = self.has_high_bit_depth and raster.nodata
            valid_mask &= is_data.all(0) if needs_all_bands else is_data.any(0)
        return valid_mask


def _get_dtype(raster: RasterReader) -> np.dtype:
    return np.dtype("complex64" if raster.dtypes[0] == "complex_int16" else raster.dtypes[0])


def make_array_scene(array: ndarray, band_config: BandConfig) -> Scene:
    """Return a scene that reads from a numeric array, without copying it.

    Args:
        array: (H, W), (H, W, C) or (C, H, W) values. The band axis is the shorter of the first and
            the last. In a masked array, pixels that are masked in all selected bands are no-data.
        band_config: The bands and the value range to use.
    """
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "uifc":
        raise InputError(
            f"The array has shape {array.shape} and dtype {array.dtype}. Pass a non-empty numeric "
            "array of shape (height, width, bands)."
        )
    if array.ndim == 2:
        array = array[..., None]
    elif array.shape[0] < array.shape[2]:
        array = array.transpose(1, 2, 0)
    scene_type = Scene if np.ma.isMaskedArray(array) else UnmaskedArrayScene
    return scene_type(array, array.shape[:2], [set()] * array.shape[2], band_config)


@contextmanager
def open_scene(path: Path, band_config: BandConfig) -> Iterator[Scene]:
    """Open a PNG, JPEG, TIFF or BMP file as a scene, which is valid inside the context.

    An 8-bit PNG, JPEG or BMP without transparency is decoded whole, to the same pixels as mmcv's
    image loader. Other files are read window by window.

    Raises:
        InputError: If the file cannot be read, or lacks a band in `band_config`.
    """
    with _open_raster(path) as raster:
        with translate_decoder_errors(path):
            georeference = Georeference.from_raster(raster)
        scene: Scene
        if _should_decode_whole(path, raster, band_config, georeference is not None):
            with read_image(path, raster.width * raster.height) as pixels:
                scene = UnmaskedArrayScene(pixels, pixels.shape[:2], [set()] * 3, band_config)
                scene.georeference = georeference
                yield scene
        else:
            scene = _RasterScene(path, raster, band_config)
            scene.georeference = georeference
            yield scene


def read_image_size(path: Path) -> tuple[int, int]:
    """Return `(width, height)` in pixels after EXIF rotation, reading only the header."""
    with _open_raster(path) as raster:
        height, width = raster.shape
    is_transposed = read_exif_orientation(path, width * height) >= 5
    return (height, width) if is_transposed else (width, height)


def has_high_bit_depth(path: Path) -> bool:
    """Return whether the image's data type is not uint8, reading only the header."""
    with _open_raster(path) as raster:
        return raster.dtypes[0] != "uint8"


def _open_raster(path: Path) -> RasterReader:
    with rasterio.Env(**_GDAL_OPTIONS), translate_decoder_errors(path):
        path.stat()  # only a local file passes, so GDAL never interprets the name as a URL
        return RasterReader(path.absolute(), driver=_GDAL_DRIVERS)


def _should_decode_whole(
    path: Path, raster: RasterReader, band_config: BandConfig, is_georeferenced: bool
) -> bool:
    pixel_count = raster.width * raster.height
    if raster.dtypes[0] != "uint8" or pixel_count > MAX_DECODED_PIXELS:
        return False
    if not all(1 <= band <= min(raster.count, 3) for band in band_config.bands or ()):
        return False
    if read_exif_orientation(path, pixel_count) > 1:
        # Only whole decoding applies the rotation, and a georeference refers to unrotated pixels.
        return not is_georeferenced
    return raster.driver != "GTiff" and not _declares_no_data(raster)


def _declares_no_data(raster: RasterReader) -> bool:
    if raster.colorinterp[0] == ColorInterp.palette:
        return any(alpha == 0 for *_, alpha in raster.colormap(1).values())
    return MaskFlags.all_valid not in raster.mask_flag_enums[0]
