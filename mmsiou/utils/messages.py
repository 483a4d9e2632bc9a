"""Formats values for error messages."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice


def get_first_line(error: BaseException) -> str:
    """Return the first line of an exception's message, or its class name if that is empty."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def format_truncated_list(names: Collection[object], max_count: int = 5) -> str:
    """Join the first `max_count` names and count the rest, as in 'a, b and 3 more'."""
    text = ", ".join(map(str, islice(names, max_count)))
    return text if len(names) <= max_count else f"{text} and {len(names) - max_count:,} more"


def find_nearest_name(name: str, choices: Iterable[str]) -> str:
    """Return the element of `choices`, which must not be empty, that is most similar to `name`."""
    return get_close_matches(name, list(choices), n=1, cutoff=0)[0]
