"""The evaluation protocols of DOTA's releases."""

from collections.abc import Iterable
from typing import NamedTuple

from ..utils.validation import check_choice
from .classes import build_class_index


class Protocol(NamedTuple):
    """The evaluation rules that differ between data sets.

    Attributes:
        name: The display name.
        classes: The class names, in order.
        counts_difficult: Whether difficult objects are scored like all others, or ignored.
    """

    name: str
    classes: tuple[str, ...]
    counts_difficult: bool

    def __str__(self) -> str:
        return f"{self.name} (difficult objects {'count' if self.counts_difficult else 'ignored'})"

    def includes_classes(self, classes: Iterable[str]) -> bool:
        """Return whether each of `classes` is one of the protocol's, ignoring letter case."""
        class_index = build_class_index(self.classes)
        return all(class_index[name] >= 0 for name in classes)


_V1_CLASSES = (
    "plane", "baseball-diamond", "bridge", "ground-track-field", "small-vehicle", "large-vehicle",
    "ship", "tennis-court", "basketball-court", "storage-tank", "soccer-ball-field", "roundabout",
    "harbor", "swimming-pool", "helicopter",
)  # fmt: skip
RELEASES = {
    "1.0": Protocol("DOTA-v1.0", _V1_CLASSES, False),
    "1.5": Protocol("DOTA-v1.5", (*_V1_CLASSES, "container-crane"), True),
    "2.0": Protocol("DOTA-v2.0", (*_V1_CLASSES, "container-crane", "airport", "helipad"), True),
}


def get_release(version: str | float) -> Protocol:
    """Return the protocol of DOTA `version` 1.0, 1.5 or 2.0. Any other raises `InputError`."""
    check_choice("version", str(version), list(RELEASES))
    return RELEASES[str(version)]


def make_custom_protocol(classes: Iterable[str]) -> Protocol:
    """Return a protocol for `classes`, without duplicates, that ignores difficult objects."""
    return Protocol("custom classes", tuple(dict.fromkeys(classes)), False)


def select_protocol(
    classes: Iterable[str], *, version: str | None = None, has_dota_header: bool = False
) -> Protocol:
    """Return the protocol for data with `classes`.

    Args:
        classes: The class names of the data.
        version: The DOTA release that the user chose. Its rules also apply to other classes.
        has_dota_header: Whether the label files start with DOTA's header lines.

    Returns:
        Without `version`, the earliest release that includes all `classes`, if they are more than
        half of its classes or `has_dota_header` is true. Otherwise a custom protocol.
    """
    custom = make_custom_protocol(classes)
    if version is not None:
        release = get_release(version)
        if release.includes_classes(custom.classes):
            return release
        return release._replace(
            name=f"custom classes, {release.name} rules", classes=custom.classes
        )
    for release in RELEASES.values():
        has_most_classes = 2 * len(custom.classes) > len(release.classes)
        if (has_dota_header or has_most_classes) and release.includes_classes(custom.classes):
            return release
    return custom
