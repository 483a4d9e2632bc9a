"""Matches class names regardless of letter case and Unicode normalization form."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from unicodedata import normalize

from ..errors import InputError


@lru_cache(maxsize=4096)
def _fold_name(name: str) -> str:
    return normalize("NFC", name).casefold()  # macOS writes decomposed (NFD) names


class _CaseInsensitiveIndex(dict[str, int]):
    def __missing__(self, name: str) -> int:
        return self.get(_fold_name(name), -1)


@lru_cache(maxsize=8)
def build_class_index(classes: tuple[str, ...]) -> dict[str, int]:
    """Return a mapping from class name to index in `classes`. It is cached: do not modify it.

    Subscripting tries an exact match, then a case-insensitive one, and otherwise returns -1.
    """
    exact = {name: index for index, name in enumerate(classes)}
    return _CaseInsensitiveIndex({_fold_name(name): index for name, index in exact.items()} | exact)


def deduplicate_classes(names: Iterable[str]) -> list[str]:
    """Return one spelling of each class, sorted case-insensitively."""
    spellings = {_fold_name(name): name for name in sorted(names)}
    return [spellings[key] for key in sorted(spellings)]


def validate_classes(classes: Sequence[str]) -> tuple[str, ...]:
    """Return `classes` as a tuple.

    Raises:
        InputError: If `classes` is not a non-empty sequence of strings.
    """
    if isinstance(classes, str):
        raise InputError(f"classes={classes!r} is a string: write ({classes!r},), with the comma.")
    if (
        not isinstance(classes, Sequence)
        or not classes
        or not all(isinstance(name, str) for name in classes)
    ):
        raise InputError(f"classes={classes!r} is not a list of names: write ('car', 'bus').")
    return tuple(classes)
