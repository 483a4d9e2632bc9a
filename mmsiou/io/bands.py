"""The settings that select and normalize bands to the 8-bit RGB that models take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import InputError

NORMALIZATIONS = "robust", "percentile"


@dataclass(frozen=True, kw_only=True)
class BandConfig:
    """The user's settings for converting a scene to 8-bit RGB.

    Args:
        bands: 1-based band indices: one for grayscale, or three for red, green and blue. By
            default they are inferred from the file's metadata.
        value_range: The values that map to 0 and 255. By default 8-bit values are unchanged, and
            the range of other values is estimated from the scene.
        normalization: How that range is estimated. "percentile" maps the 0.1th to the 99.9th
            percentile linearly, as mmsiou 0.3.0 did. "robust" also excludes fill values and bright
            outliers, and converts linear radar power to decibels.
    """

    bands: Sequence[int] | None = None
    value_range: Sequence[float] | None = None
    normalization: str = "robust"

    def __post_init__(self) -> None:
        for name in ("bands", "value_range"):
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, tuple(values))
        if self.bands is not None and len(self.bands) not in (1, 3):
            raise InputError(
                f"bands={self.bands} has {len(self.bands)} items. Give one, or red, green and blue."
            )
        bounds = self.value_range
        if bounds is not None and not (
            len(bounds) == 2 and -math.inf < bounds[0] < bounds[1] < math.inf
        ):
            raise InputError(
                f"value_range={bounds} is not valid. Pass two finite values in increasing order."
            )
        if self.normalization not in NORMALIZATIONS:
            raise InputError(
                f"normalization={self.normalization!r} is not valid. Pass 'robust' or 'percentile'."
            )

    def select_bands(self, source_name: object, band_tags: Sequence[set[str]]) -> tuple[int, ...]:
        """Return the 1-based indices of the one or three bands to read.

        They are `bands` if it is set, or else the bands tagged red, green and blue, or else the
        first three, or else the first.

        Args:
            source_name: The name of the file or array, for error messages.
            band_tags: For each band of the source, its tags, such as "red" or "alpha".
        """
        band_count = len(band_tags)
        if self.bands is not None:
            if invalid := [band for band in self.bands if not 1 <= band <= band_count]:
                raise InputError(f"{source_name} has no band {invalid[0]}. Use 1 to {band_count}.")
            return tuple(self.bands)

        def find_bands(tag: str) -> list[int]:
            return [band for band, tags in enumerate(band_tags, 1) if tag in tags]

        if all(color_bands := [find_bands(color) for color in ("red", "green", "blue")]):
            return tuple(bands[0] for bands in color_bands)
        return (1, 2, 3) if band_count - len(find_bands("alpha")) >= 3 else (1,)
