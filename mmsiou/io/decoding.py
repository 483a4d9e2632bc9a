"""Decodes whole 8-bit images, to the same pixels as mmcv's image loader. Thread-safe."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from threading import Lock

import numpy as np
import rasterio
from numpy import ndarray
from PIL import ExifTags, Image, ImageOps
from rasterio.io import DatasetReader

from ..errors import InputError
from ..utils.messages import get_first_line

MAX_DECODED_PIXELS = 2**30  # in one array; DOTA-v2.0's largest scene has 0.8 billion
_PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "TIFF")
_LARGE_IMAGE_PIXELS = 10**8  # only one image above this size is in memory at a time
_large_image_lock = Lock()


class RasterReader(DatasetReader):
    """A rasterio reader that does not warn about images without a georeference."""

    def _has_gcps_or_rpcs(self) -> bool:
        # rasterio calls this only to decide whether to issue NotGeoreferencedWarning. Filtering
        # the warning instead would modify global state, which is not thread-safe.
        return True


class _PillowLimitOverride:
    """Raises `Image.MAX_IMAGE_PIXELS` only while an image that exceeds it is being read.

    Pillow's default is smaller than some DOTA scenes, and it has no per-call limit: the JPEG and
    TIFF plugins check the global even when they are constructed without `Image.open`.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._reader_count = 0
        self._original_limit: int | None = None

    @contextmanager
    def allow_pixels(self, pixel_count: int) -> Iterator[None]:
        """Let Pillow open an image of `pixel_count` pixels, up to `MAX_DECODED_PIXELS`."""
        with self._lock:
            if self._reader_count == 0:
                self._original_limit = Image.MAX_IMAGE_PIXELS
            exceeds_limit = self._original_limit is not None and pixel_count > self._original_limit
            if exceeds_limit:
                self._reader_count += 1
                Image.MAX_IMAGE_PIXELS = MAX_DECODED_PIXELS
        try:
            yield
        finally:
            if exceeds_limit:
                with self._lock:
                    self._reader_count -= 1
                    if self._reader_count == 0:
                        Image.MAX_IMAGE_PIXELS = self._original_limit


_pillow_limit = _PillowLimitOverride()


@contextmanager
def translate_decoder_errors(path: object) -> Iterator[None]:
    """Re-raise any exception in the block as an `InputError` that names `path`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # decoders have no common exception type
        raise InputError(
            f"{path} cannot be read ({get_first_line(error.__cause__ or error)}). Replace it with "
            "a valid PNG, JPEG, TIFF or BMP file."
        ) from error


@contextmanager
def read_image(path: Path, pixel_count: int) -> Iterator[ndarray]:
    """Decode an 8-bit image, and apply its EXIF orientation.

    To bound memory use, a thread that reads a large image blocks until no other thread is inside
    this context with one.

    Args:
        path: A PNG, JPEG, BMP or TIFF file.
        pixel_count: Its width times its height, at most `MAX_DECODED_PIXELS`.

    Yields:
        (H, W, 3) uint8 RGB pixels.
    """
    with translate_decoder_errors(path), _open_image(path, pixel_count) as header:
        is_rgb_png = (header.format, header.mode) == ("PNG", "RGB") and "exif" not in header.info
    with _large_image_lock if pixel_count > _LARGE_IMAGE_PIXELS else nullcontext():
        with translate_decoder_errors(path):
            pixels = _decode_png_with_gdal(path) if is_rgb_png else None
            if pixels is None:
                pixels = _decode_with_pillow(path, pixel_count)
        yield pixels


def read_exif_orientation(path: Path, pixel_count: int) -> int:
    """Return the EXIF orientation: 1 is unrotated, and 5 to 8 swap the width and the height.

    Args:
        path: The image file. The result is 1 if it has no such tag or `read_image` cannot read it.
        pixel_count: Its width times its height.
    """
    if pixel_count > MAX_DECODED_PIXELS:
        return 1
    try:
        with _open_image(path, pixel_count) as header:
            has_exif = header.format == "TIFF" or "exif" in header.info
            return int(header.getexif().get(ExifTags.Base.Orientation, 1)) if has_exif else 1
    except (OSError, SyntaxError, TypeError, ValueError, Image.DecompressionBombError):
        return 1  # for example a multispectral TIFF, which only GDAL reads


@contextmanager
def _open_image(path: Path, pixel_count: int) -> Iterator[Image.Image]:
    with (
        _pillow_limit.allow_pixels(pixel_count),
        Image.open(path, formats=_PILLOW_FORMATS) as image,
    ):
        yield image


def _decode_with_pillow(path: Path, pixel_count: int) -> ndarray:
    with _open_image(path, pixel_count) as image:
        image.verify()  # decoding alone does not check a PNG's CRCs
    with _open_image(path, pixel_count) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _decode_png_with_gdal(path: Path) -> ndarray | None:
    """Return an RGB PNG's (H, W, 3) pixels, or None if the file may be truncated.

    GDAL is twice as fast as Pillow. Its JPEG pixels differ from mmcv's, so it decodes only PNG.
    """
    with rasterio.Env(), RasterReader(path.absolute(), driver="PNG") as raster:
        pixels = np.zeros((*raster.shape, 3), np.uint8)
        raster.read(out=pixels.transpose(2, 0, 1))
    # For a truncated file, GDAL raises no error and leaves the missing rows at zero.
    return pixels if pixels[-1].any() else None
