"""Checks of users' arguments. Each returns the value in its plain form, or raises `InputError`."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

from .errors import InputError, listing


def by_name(what: str, given: object) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{what} must be a dictionary by name, but is {given!r:.200}.")
    return dict(given or {})


def require_known(names: Iterable[object], known: Iterable[str], what: str) -> None:
    choices = list(known)
    for name in names:
        if name not in choices:
            raise InputError(f"Unknown {what} {name!r}; choose from {listing(choices)}.")


def real_number(name: str, value: object, low: float, high: float) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, but is {value!r}.")
    if not low <= float(value) <= high:
        raise InputError(f"{name} must lie between {low:g} and {high:g}, but is {value}.")
    return float(value)


def whole_number(name: str, value: object, low: int, high: int) -> int:
    """Accept 1e6 as well as 1_000_000."""
    if not isinstance(value, numbers.Real) or isinstance(value, bool) or value % 1 != 0:
        raise InputError(f"{name} must be a whole number, but is {value!r}.")
    whole = int(value)  # type: ignore[call-overload]
    if not low <= whole <= high:
        raise InputError(f"{name} must lie between {low:,} and {high:,}, but is {value}.")
    return whole


def open_probability(name: str, value: object) -> float:
    probability = real_number(name, value, 0, 1)
    if probability in (0, 1):
        raise InputError(f"{name} must lie strictly between 0 and 1, but is {value}.")
    return probability
