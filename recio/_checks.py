"""Checks on arguments, which return the value in its plain form or raise TypeError or ValueError."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Collection
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def integer(name: str, value: Any, least: int | None = None, most: int | None = None) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name}={value!r}: expected an integer")
    number = operator.index(value)
    if least is not None and number < least:
        raise ValueError(f"{name}={value!r}: expected at least {least}")
    if most is not None and number > most:
        raise ValueError(f"{name}={value!r}: expected at most {most}")
    return number


def real(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name}={value!r}: expected a number")
    if not (math.isfinite(value) and least <= float(value) <= most):
        raise ValueError(f"{name}={value!r}: expected a finite number from {least} to {most}")
    return float(value)


def interval(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> tuple[float, float]:
    low, high = (real(name, each, least, most) for each in several(name, value, (2,)))
    if low > high:
        raise ValueError(f"{name}={value!r}: expected low <= high")
    return low, high


def one_of(name: str, value: Any, choices: Collection[T]) -> T:
    for choice in choices:
        if isinstance(value, (str, numbers.Integral, np.bool_, type(None))) and value == choice:
            return choice
    raise ValueError(f"{name}={value!r}: expected one of {', '.join(map(repr, choices))}")


def several(name: str, value: Any, lengths: Collection[int]) -> list[Any]:
    """A number or a sequence of numbers, as a list with one of these lengths."""
    value = value.tolist() if hasattr(value, "tolist") else value
    values = list(value) if isinstance(value, (list, tuple)) else [value]
    if len(values) not in lengths:
        raise ValueError(f"{name}={value!r}: expected {' or '.join(map(str, lengths))} values")
    return values
