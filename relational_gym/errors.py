"""The error for input that a user can fix, and the checks that raise it."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, cast


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and the valid values."""


def one_of(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        valid = f"choose from {', '.join(options)}" if options else "there is none to choose from"
        raise InputError(f"unknown {name} {value!r}; {valid}")
    return value


def whole_number(name: str, value: Any, low: int, high: float = math.inf) -> int:
    """An int from `low` to `high`. A float that holds one exactly, as 1e4 does, is taken too."""
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer() and abs(value) <= 2**53)
    if isinstance(value, bool) or not is_whole or not low <= int(value) <= high:
        valid = f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise InputError(f"{name} must be a whole number {valid}, not {value!r}")
    return int(value)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, exclusive: bool = False) -> float:
    """A finite number between `low` and `high`, which `exclusive` leaves out."""
    if not isinstance(value, bool) and isinstance(value, Real) and -1e300 < cast(float, value) < 1e300:
        result = float(value)
        if low < result < high or (not exclusive and result in (low, high)):
            return result
    opening = "(" if exclusive or low == -math.inf else "["
    closing = ")" if exclusive or high == math.inf else "]"
    raise InputError(f"{name} must be a number in {opening}{low:g}, {high:g}{closing}, not {value!r}")


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return value


def mapping(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{name} must hold keys and values, not {value!r:.40}")
    return value
