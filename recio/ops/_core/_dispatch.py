"""Takes a call to its NumPy twin, or to a plan for the GPU.

A plan is made once for each combination of options, dtypes, shapes, strides and alignments, and is
where arguments are checked. Later calls only look it up and hand it their addresses.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from recio.ops._core._arrays import (
    ABSENT,
    INSPECTORS,
    Array,
    Scalar,
    framework_of,
    gpu_of,
    numpy_to_torch,
    to_jax,
    to_numpy,
    view_of,
)
from recio.ops._core._devices import Device, device_for
from recio.ops._core._dtypes import dtype_name
from recio.ops._core._launch import Plan
from recio.ops._core._out import check_out_type, into_out
from recio.pinned._cuda import cupy
from recio.pinned._devices import activate

Options = tuple[Hashable, ...]
Arrays = tuple[Array, Array, Array]
_Value = TypeVar("_Value")


@dataclass(frozen=True, eq=False)
class Operator:
    """`twin(*arrays, *options)` computes with NumPy, and `planner(device, *views, *options)` gives a Plan.

    `inputs` names the arrays that both get, with None for an absent one. A call has three places for
    arrays. If it `has_out`, that is in the last place, and both get it after the inputs.
    """

    twin: Callable[..., Any]
    planner: Callable[..., Plan]
    inputs: tuple[str, ...] = ("x",)
    optional: str | None = None  # the input that may be absent
    has_out: bool = False
    uploads: bool = False  # inputs after the first may be on the host when it is not
    casts_uploads: bool = False  # and then take its dtype

    def arguments(self, arrays: Arrays) -> tuple[Array, ...]:
        return arrays[: len(self.inputs)] + (arrays[2:] if self.has_out else ())


class Cache(dict[Hashable, _Value]):
    """A dict that forgets its oldest entries, since shapes can vary without end. Reading takes no lock."""

    CAPACITY = 4096
    _lock = threading.Lock()

    def add(self, key: Hashable, value: _Value) -> _Value:
        with self._lock:
            if len(self) >= self.CAPACITY:
                del self[next(iter(self))]
            self[key] = value
        return value


# Each plan comes with its device, that device's CUDA context, and the function that tells the current one.
_plans: Cache[tuple[Plan, int, int, Callable[[], int]]] = Cache()


def run(operator: Operator, options: Options, a: Array, b: Array = None, c: Array = None) -> Any:
    """The operator's result, which is `c` itself if that is an `out`."""
    # Written out, because a small array's whole call takes about ten microseconds.
    address_a, signature_a = INSPECTORS[type(a)](a)
    address_b, signature_b = ABSENT if b is None else INSPECTORS[type(b)](b)
    address_c, signature_c = ABSENT if c is None else INSPECTORS[type(c)](c)
    entry = _plans.get((operator, options, signature_a, signature_b, signature_c))
    if entry is None:
        result = _run_unplanned(operator, options, (a, b, c))
    else:
        plan, ordinal, context, current_context = entry
        if current_context() == context:
            result = plan(address_a, address_b, address_c)
        else:
            with activate(ordinal):
                result = plan(address_a, address_b, address_c)
    return c if result is None else result


def _run_unplanned(operator: Operator, options: Options, arrays: Arrays) -> Any:
    """The result, or None if it went into an `out`."""
    for name, array in zip(operator.inputs, arrays, strict=False):
        if array is None and name != operator.optional:
            raise TypeError(f"{name} must be an array, not None")
    has_out = operator.has_out and arrays[2] is not None
    if has_out:
        check_out_type(arrays[2])
    leader = _leader(operator, arrays)
    framework, ordinal = framework_of(leader), gpu_of(leader)
    if ordinal is not None:
        with activate(ordinal):
            return _run_on_gpu(operator, options, arrays, leader, device_for(framework, ordinal))

    result = operator.twin(*map(_on_host, operator.arguments(arrays)), *options)
    if has_out:
        return None
    if framework == "numpy":
        return result
    convert = numpy_to_torch if framework == "torch" else functools.partial(to_jax, like=leader)
    return _converted(result, (np.ndarray, np.generic), lambda array: convert(np.asarray(array)))


def _leader(operator: Operator, arrays: Arrays) -> Array:
    """The array whose framework and device the call takes. Raises if the others cannot join it."""
    given = [array for array in arrays if _is_array(array)]
    candidates = given[:1] if operator.uploads else given
    leader = next((array for array in candidates if framework_of(array) != "numpy"), given[0])
    framework, ordinal = framework_of(leader), gpu_of(leader)
    for array in given:
        if gpu_of(array) is None:
            fits = operator.uploads or (ordinal is None and framework_of(array) in (framework, "numpy"))
        else:
            fits = (framework_of(array), gpu_of(array)) == (framework, ordinal)
        if not fits:
            raise TypeError(
                f"cannot combine {_describe(leader)} with {_describe(array)}: convert one of them"
            )
    return leader


def _run_on_gpu(operator: Operator, options: Options, arrays: Arrays, leader: Array, device: Device) -> Any:
    if framework_of(leader) == "jax":
        device.refuse_capture("with JAX arrays it waits for the GPU", "Pass CuPy arrays or torch tensors.")
    for name, array in zip(operator.inputs, arrays, strict=False):
        if _is_array(array) and gpu_of(array) is None:
            device.refuse_capture(
                f"{name} is on the host, so a replay would read it from freed memory",
                f"Move {name} to the GPU before the capture, and keep it for as long as the graph.",
            )
    cast = dtype_name(leader.dtype) if operator.casts_uploads else None
    placed = [_on_device(device, array, cast) for array in arrays]
    addresses, signatures = zip(*(INSPECTORS[type(array)](array) for array in placed), strict=True)
    key = (operator, options, *signatures)
    entry = _plans.get(key)
    if entry is None:
        a, b, c = (None if array is None else view_of(array) for array in placed)

        def plan_for(last: Any) -> Plan:
            return operator.planner(device, *operator.arguments((a, b, last)), *options)

        plan = into_out(device, plan_for, (a, b), c) if operator.has_out and c is not None else plan_for(c)
        current_context = cupy().cuda.driver.ctxGetCurrent
        entry = _plans.add(key, (plan, device.ordinal, current_context(), current_context))
    result = entry[0](*addresses)
    if framework_of(leader) != "jax":
        return result
    # JAX does not know of our stream, and may reuse the inputs' memory once they are dropped.
    device.synchronize()
    return _converted(result, cupy().ndarray, functools.partial(to_jax, like=leader))


def _is_array(argument: Array) -> bool:
    return argument is not None and not isinstance(argument, Scalar)


def _describe(array: Array) -> str:
    ordinal = gpu_of(array)
    return f"a {framework_of(array)} array on {'the host' if ordinal is None else f'GPU {ordinal}'}"


def _converted(result: Any, kinds: Any, convert: Callable[[Array], Array]) -> Any:
    if isinstance(result, tuple):
        return tuple(_converted(item, kinds, convert) for item in result)
    return convert(result) if isinstance(result, kinds) else result


def _on_host(argument: Array) -> Any:
    if isinstance(argument, Scalar):
        return argument.value
    return None if argument is None else to_numpy(argument)


def _on_device(device: Device, argument: Array, cast: str | None) -> Array:
    if not _is_array(argument):
        return argument
    if gpu_of(argument) is None:
        values = to_numpy(argument)
        return device.upload(values, cast or values.dtype.name)[0]
    return cupy().from_dlpack(argument) if framework_of(argument) == "jax" else argument
