"""`out=`: what it may be, and what happens when it overlaps an input."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recio.ops._core._arrays import Array, framework_of
from recio.ops._core._copy import copy_launch
from recio.ops._core._devices import Device
from recio.ops._core._dtypes import dtype_name
from recio.ops._core._launch import Launch, Plan
from recio.ops._core._views import ArrayView, Shape


def check_out_type(out: Array) -> None:
    framework = framework_of(out)
    if framework == "jax":
        raise TypeError("out= cannot be a JAX array, because those are immutable")
    if framework == "numpy" and not isinstance(out, np.ndarray):
        raise TypeError(f"out= must be an array, not {type(out).__name__}")


def check_out(out: ArrayView | NDArray[Any], shape: Shape, dtype: str) -> None:
    """Raise unless `out` can hold a result of this shape and dtype."""
    if out.shape != shape:
        raise ValueError(f"out= has shape {out.shape}, but the result has shape {shape}")
    if dtype_name(out.dtype) != dtype:
        raise TypeError(f"out= has dtype {out.dtype}, but the result is {dtype}")
    if out.size and any(size > 1 and not stride for size, stride in zip(shape, out.strides, strict=True)):
        raise ValueError("out= is a broadcast array, whose elements share their memory")


def _hazard(read: ArrayView | None, out: ArrayView) -> tuple[int, int, bool]:
    """The two distances from `out` between which an input overlaps it, and whether 0 is safe all the same."""
    if read is None or not read.byte_range() or not out.size:
        return 0, 0, False
    in_place = (read.shape, read.strides, read.itemsize) == (out.shape, out.strides, out.itemsize)
    source, target = read.byte_range(), out.byte_range()
    return target.start - source.stop, target.stop - source.start, in_place


def into_out(
    device: Device, plan_for: Callable[[ArrayView], Plan], inputs: Sequence[ArrayView | None], out: ArrayView
) -> Plan:
    """`plan_for(out)`, made to go through a temporary result when it could overwrite inputs not yet read."""
    direct = plan_for(out)
    (a_low, a_high, a_in_place), (b_low, b_high, b_in_place) = (_hazard(view, out) for view in inputs)

    @functools.cache
    def detour() -> tuple[Callable[[], tuple[Array, int]], Plan, Launch]:
        temporary = ArrayView.dense(out.dtype, out.shape, out.memory_order())
        return device.allocator(temporary), plan_for(temporary), copy_launch(temporary, out)

    def plan(a: int, b: int, out: int) -> None:
        if (a_low < a - out < a_high and not (a_in_place and a == out)) or (
            b_low < b - out < b_high and not (b_in_place and b == out)
        ):
            allocate, compute, copy = detour()
            _scratch, temporary = allocate()
            compute(a, b, temporary)
            copy(device.stream(), temporary, out)
        else:
            direct(a, b, out)

    return plan
