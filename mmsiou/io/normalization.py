"""Estimates the value range of a scene, and maps its values to 8 bits."""

import math

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

# Close to the extremes, because the objects may be the only bright pixels in a scene.
_CLIP_PERCENTILES = 0.1, 99.9
_QUANTILE_COUNT = 2001  # at which gaps in the histogram are searched
_MIN_FILL_GAP = 0.25  # below negative fill values, relative to the range of the other values
_BLOCK_SIZE = 16  # pixels; a bright region contains at least one block
_MAX_REGION_RATIO = 0.4  # of the valid pixels; larger bright regions are the scene's content
_REGION_THRESHOLDS = 0.5 ** np.arange(1, 10, 0.25)  # relative to the value range
_MIN_POWER_RATIO = 8  # of the 99.9th percentile to the median, for a conversion to decibels
_MAX_NOISE_RATIO = 1.2  # of the relative noise in dark areas to that in brighter ones, for speckle
_MIN_RUN_COUNT = 100  # of runs of _BLOCK_SIZE pixels, to measure the noise


class Normalizer:
    """Maps values of type `dtype` from [low, high] to [0, 255], clipping the rest.

    The mapping is linear in the values, or in their logarithm if `in_decibels`.
    """

    def __init__(self, low: float, high: float, dtype: np.dtype, in_decibels: bool = False) -> None:
        self.low, self.high, self.in_decibels = low, high, in_decibels
        self._lookup_table = None
        if dtype.kind == "u" and dtype.itemsize <= 2:
            self._lookup_table = self._scale_values(np.arange(1 << 8 * dtype.itemsize))

    def __call__(self, values: ndarray) -> ndarray:
        """Return a uint8 array with the shape of `values`."""
        if self._lookup_table is None:
            return self._scale_values(values)
        return self._lookup_table[values]

    def _scale_values(self, values: ndarray) -> ndarray:
        low, high = self.low, self.high
        with np.errstate(all="ignore"):  # no-data values may be NaN or overflow; callers mask them
            if self.in_decibels:
                values, low, high = np.log(np.maximum(values / low, 1)), 0, math.log(high / low)
            scaled = (values - low) * (255 / (high - low)) + 0.5
            return scaled.clip(0, 255, out=scaled).astype(np.uint8)


def estimate_normalizer(values: ndarray, valid_mask: ndarray, normalization: str) -> Normalizer:
    """Return one mapping for all bands, which preserves the color balance.

    Args:
        values: (C, H, W) real values of the scene, or of a mosaic of samples from it.
        valid_mask: (H, W) bool, False for no-data.
        normalization: See `BandConfig`.
    """
    sample = _Sample(values, valid_mask)
    if normalization == "robust" and valid_mask.any():
        sample = _exclude_bright_regions(_exclude_separated_values(sample))
        if _is_linear_power(sample):
            positive_values = sample.sorted_values[sample.sorted_values > 0]
            return Normalizer(*_compute_value_range(positive_values), values.dtype, True)
    return Normalizer(*_compute_value_range(sample.sorted_values), values.dtype)


class _Sample:
    """(C, H, W) `values`, their (H, W) `valid_mask`, and the valid values in ascending order."""

    def __init__(self, values: ndarray, valid_mask: ndarray) -> None:
        self.values, self.valid_mask = values, valid_mask
        self.sorted_values = np.concatenate([band[valid_mask] for band in values])
        self.sorted_values.sort()


def _compute_percentiles(sorted_values: ndarray, percentiles: ArrayLike) -> ndarray:
    """Return `np.percentile` in float64, in constant time."""
    positions = np.divide(percentiles, 100) * (len(sorted_values) - 1)
    lower, upper = (
        sorted_values[f(positions).astype(int)].astype(float) for f in (np.floor, np.ceil)
    )
    weights, gaps = positions % 1, upper - lower
    return np.where(weights < 0.5, lower + gaps * weights, upper - gaps * (1 - weights))


def _compute_value_range(sorted_values: ndarray) -> tuple[float, float]:
    """Return `(low, high)` with `low < high`."""
    if not len(sorted_values):
        return 0.0, 1.0
    for percentiles in (_CLIP_PERCENTILES, (0, 100)):
        low, high = _compute_percentiles(sorted_values, percentiles).tolist()
        if low < high:
            return low, high
    return low, low + max(abs(low), 1.0)


def _has_contrast(values: ndarray, mask: ndarray) -> bool:
    """Return whether the pixels of (C, H, W) `values` in `mask` are more than uniform noise.

    If they are not, the brighter pixels outside `mask` are the objects, and not outliers.
    """
    if not mask.any():
        return False
    brightness = np.sort(values.max(0)[mask])
    lower, median, upper, high, peak = _compute_percentiles(brightness, (25, 50, 75, 99.9, 100))
    return bool(high > 1.5 * median > 0 or peak - median > 6 * (upper - lower) > 0)


def _exclude_separated_values(sample: _Sample) -> _Sample:
    """Exclude the values beyond a wide gap in the histogram, such as an undeclared fill."""
    values, sorted_values = sample.values, sample.sorted_values
    indices = np.linspace(0, len(sorted_values) - 1, _QUANTILE_COUNT).astype(int)
    quantiles = sorted_values[indices[1:-1]].astype(float)
    below, above = quantiles[:-1], quantiles[1:]
    gaps, ranges_below, ranges_above = above - below, below - quantiles[0], quantiles[-1] - above
    ratios_below = np.linspace(0, 1, len(gaps))
    is_low_gap = (ranges_above > 0) & np.where(
        (below < 0) & (ranges_below == 0),
        gaps > _MIN_FILL_GAP * ranges_above,
        (gaps > ranges_above) & (ratios_below < _MAX_REGION_RATIO),
    )
    is_high_gap = (ranges_below > 0) & (gaps > ranges_below)
    is_high_gap &= (ranges_above == 0) | (1 - ratios_below < _MAX_REGION_RATIO)
    midpoints = below + gaps / 2
    for midpoint in midpoints[is_high_gap]:
        if _has_contrast(values, mask := sample.valid_mask & (values < midpoint).all(0)):
            return _exclude_separated_values(_Sample(values, mask))
    for midpoint in midpoints[is_low_gap]:
        if (mask := sample.valid_mask & (values > midpoint).all(0)).any():
            return _exclude_separated_values(_Sample(values, mask))
    return sample


def _exclude_bright_regions(sample: _Sample) -> _Sample:
    """Exclude solid regions, such as clouds, that at least double the value range.

    For a threshold, the regions are the blocks that are entirely above it, and their neighbors.
    The lowest threshold that bounds the range of the remaining pixels is used.
    """
    values, valid_mask = sample.values, sample.valid_mask
    if min(valid_mask.shape) < 2 * _BLOCK_SIZE:
        return sample
    low, high = _compute_value_range(sample.sorted_values)
    brightness = values.max(0)
    block_minima = _reduce_blocks(
        np.minimum, np.where(valid_mask, brightness, sample.sorted_values[0])
    )
    block_counts = _reduce_blocks(np.add, valid_mask.astype(np.uint16))
    result = sample
    for threshold in low + (high - low) * _REGION_THRESHOLDS:
        block_mask = sliding_window_view(np.pad(block_minima > threshold, 2), (5, 5)).any((2, 3))
        if not block_mask.any():
            continue
        if block_counts[block_minima > threshold].sum() > _MAX_REGION_RATIO * block_counts.sum():
            break
        region_mask = block_mask.repeat(_BLOCK_SIZE, 0).repeat(_BLOCK_SIZE, 1)
        mask = valid_mask & ~region_mask[: valid_mask.shape[0], : valid_mask.shape[1]]
        bright_count = np.count_nonzero(mask & (brightness > threshold))
        if bright_count > (1 - _CLIP_PERCENTILES[1] / 100) * np.count_nonzero(mask):
            break
        if not _has_contrast(values, mask):
            break
        result = _Sample(values, mask)
    return result


def _reduce_blocks(operation: np.ufunc, image: ndarray) -> ndarray:
    """Reduce each block of an (H, W) image to one value. The last blocks may be smaller."""
    for axis in (1, 0):
        image = operation.reduceat(image, np.arange(0, image.shape[axis], _BLOCK_SIZE), axis)
    return image


def _is_linear_power(sample: _Sample) -> bool:
    """Return whether the values are distributed like radar power, which decibels represent better.

    Dark optical scenes are also skewed, but a logarithm would amplify their noise. They differ in
    that their background is clipped, or spans many decibels compared with the objects' contrast,
    or has additive noise.
    """
    percentiles = 1, 10, 50, _CLIP_PERCENTILES[1]
    floor, low, median, high = _compute_percentiles(sample.sorted_values, percentiles).tolist()
    if low <= max(floor, 0):  # `floor` may be negative after thermal noise removal
        return False
    # Integers and three-band images are usually optical, so they need twice as many decibels.
    is_single_float_band = sample.values.dtype.kind == "f" and len(sample.values) == 1
    min_ratio = _MIN_POWER_RATIO ** (1 if is_single_float_band else 2)
    is_skewed = high / median > min_ratio and math.sqrt(high / median) > median / low
    return is_skewed and not _has_additive_noise(sample)


def _has_additive_noise(sample: _Sample) -> bool:
    """Return whether the darkest areas have more relative noise than the others, unlike speckle."""
    values = np.where(sample.valid_mask, sample.values, np.nan)
    runs = values[..., : values.shape[2] // _BLOCK_SIZE * _BLOCK_SIZE].reshape(-1, _BLOCK_SIZE)
    runs = runs[runs.mean(1) > 0]
    if len(runs) < _MIN_RUN_COUNT:
        return False
    means = runs.mean(1)
    relative_noise = np.abs(np.diff(runs)).mean(1) / means
    darkest, _, brighter, _ = np.array_split(relative_noise[means.argsort()], 4)
    return bool(np.median(darkest) > _MAX_NOISE_RATIO * np.median(brighter))
