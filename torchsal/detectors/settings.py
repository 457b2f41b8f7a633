"""Checks for constructor arguments. Each returns the value, or raises an error that names it."""

import math
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any, TypeVar

T = TypeVar("T")


def integer(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """A whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be an integer {bounds}, got {value!r}")
    return int(value)


def finite(name: str, value: Any) -> float:
    """Any finite number."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, got {value!r}")
    return float(value)


def positive(name: str, value: Any) -> float:
    """A finite number above zero."""
    if finite(name, value) <= 0:
        raise ValueError(f"{name} must be positive, got {value!r}")
    return float(value)


def choice(name: str, value: T, options: Iterable[Any]) -> T:
    """One of `options`."""
    if value not in (options := tuple(options)):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}")
    return value


def flag(name: str, value: bool) -> bool:
    """True or False, so that a string such as "no" does not pass for True."""
    return bool(choice(name, value, (True, False)))


def several(
    name: str, values: Any, check: Callable[[str, Any], T], lengths: tuple[int, ...] = ()
) -> tuple[T, ...]:
    """One or more values that each pass `check`, from a number, sequence, array or tensor."""
    items = values.reshape(-1).tolist() if hasattr(values, "reshape") else values
    items = tuple(items) if isinstance(items, list | tuple | range) else (items,)
    if not items or (lengths and len(items) not in lengths):
        expected = " or ".join(map(str, lengths)) or "one or more"
        raise ValueError(f"{name} must have {expected} values, got {values!r}")
    return tuple(check(f"each value of {name}={values!r}", item) for item in items)
