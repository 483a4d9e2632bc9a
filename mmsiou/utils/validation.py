"""Validates parameters, with messages that name the parameter and its value."""

from collections.abc import Sequence
from math import isfinite
from numbers import Real
from typing import Any

from ..errors import InputError


def check_choice(name: str, value: object, choices: Sequence) -> None:
    """Raise `InputError` unless `value`, of the parameter `name`, is one of `choices`."""
    if value not in choices:
        raise InputError(
            f"{name}={value!r} is unknown. Use one of {', '.join(map(repr, choices))}."
        )


def is_finite_number(value: Any) -> bool:
    """Return whether `value` is a real number other than NaN and infinity."""
    return isinstance(value, Real) and isfinite(value)


def check_iou(name: str, value: Any) -> None:
    """Raise `InputError` unless `value`, of the parameter `name`, is a number in [0, 1]."""
    if not (is_finite_number(value) and 0 <= value <= 1):
        raise InputError(f"{name}={value!r} is not valid. Use a number from 0 to 1.")


def check_positive(name: str, value: Any) -> None:
    """Raise `InputError` unless `value`, of the parameter `name`, is finite and above 0."""
    if not (is_finite_number(value) and value > 0):
        raise InputError(f"{name}={value!r} is not valid. Use a number above 0.")
