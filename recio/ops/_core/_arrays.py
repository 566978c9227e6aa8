"""Arrays of NumPy, CuPy, torch and JAX: telling them apart, reading their layout, and converting them.

No framework is imported here. If an array of one exists, it is already in sys.modules.
"""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recio.ops._core._dtypes import ITEMSIZE, dtype_name, numpy_dtype
from recio.ops._core._views import MAX_ALIGNMENT, ArrayView

Array = Any  # of any of the four frameworks
Signature = tuple[Any, ...]  # everything that a plan depends on, as cheap to collect as possible
_LOW_BITS = MAX_ALIGNMENT - 1


class Scalar(NamedTuple):
    """A number that goes to the kernel in place of an address, so that plans do not depend on its value."""

    dtype: str
    bits: int
    value: Any  # what the NumPy twin gets

    @classmethod
    def of_float(cls, value: float) -> Scalar:
        return cls("float64", int.from_bytes(struct.pack("<d", value), "little"), value)


def framework_of(array: Array) -> str:
    """The name of its module. Whatever is no array of the other three is left to NumPy."""
    for name, base in (("torch", "Tensor"), ("cupy", "ndarray"), ("jax", "Array")):
        if isinstance(array, getattr(sys.modules.get(name), base, ())):
            return name
    return "numpy"


def gpu_of(array: Array) -> int | None:
    """The ordinal of the GPU that holds the array, or None for host memory. Refuses what we cannot read."""
    framework = framework_of(array)
    if framework == "torch":
        if array.requires_grad:
            raise ValueError("recio.ops records no gradients, and this tensor requires grad: pass x.detach()")
        if array.is_neg():
            raise ValueError("this tensor's memory lacks its sign: pass x.resolve_neg()")
        if array.device.type not in ("cpu", "cuda"):
            raise ValueError(f"a tensor on {array.device}: expected the CPU or a CUDA device")
        return int(array.get_device()) if array.is_cuda else None
    if framework == "jax":
        if isinstance(array, sys.modules["jax"].core.Tracer):
            raise TypeError("recio.ops cannot be traced: call it outside jax.jit, jax.vmap and jax.grad")
        kind, ordinal = array.__dlpack_device__()
        return int(ordinal) if kind.name == "kDLCUDA" else None
    return int(array.data.device_id) if framework == "cupy" else None


def _inspect_torch(x: Array) -> tuple[int, Signature]:
    address = x.data_ptr()
    is_refused = x.requires_grad or x.is_neg()
    return address, (x.dtype, x.shape, x.stride(), address & _LOW_BITS, x.get_device(), is_refused)


def _inspect_cupy(x: Array) -> tuple[int, Signature]:
    memory = x.data
    return memory.ptr, (x.dtype, x.shape, x.strides, memory.ptr & _LOW_BITS, memory.device_id)


class _Inspectors(dict[type, Callable[[Any], tuple[int, Signature]]]):
    """For each type of argument, the function that gives its address and signature."""

    def __missing__(self, kind: type) -> Callable[[Any], tuple[int, Signature]]:
        if issubclass(kind, getattr(sys.modules.get("torch"), "Tensor", ())):
            self[kind] = _inspect_torch
        elif issubclass(kind, getattr(sys.modules.get("cupy"), "ndarray", ())):
            self[kind] = _inspect_cupy
        else:
            self[kind] = lambda _: (0, ("needs converting",))
        return self[kind]


ABSENT: tuple[int, Signature] = (0, ())
INSPECTORS = _Inspectors({type(None): lambda _: ABSENT, Scalar: lambda x: (x.bits, (x.dtype,))})


def view_of(array: Array) -> ArrayView:
    """The layout of a torch tensor, a CuPy array or a Scalar."""
    if isinstance(array, Scalar):
        return ArrayView(array.dtype, (), (), is_scalar=True)
    _, (dtype, shape, strides, low_bits, *_) = INSPECTORS[type(array)](array)
    name = dtype_name(dtype)
    unit = ITEMSIZE[name] if framework_of(array) == "cupy" else 1
    if low_bits % ITEMSIZE[name] or any(stride % unit for stride in strides):
        raise ValueError(f"the {name} array is not aligned to its element size: pass a copy of it")
    alignment = low_bits & -low_bits or MAX_ALIGNMENT
    return ArrayView(name, tuple(shape), tuple(stride // unit for stride in strides), alignment)


def to_numpy(array: Array) -> NDArray[Any]:
    """A host array as NumPy's, sharing its memory."""
    if framework_of(array) == "torch" and dtype_name(array.dtype) == "bfloat16":
        array = array.view(sys.modules["torch"].int16).numpy().view(numpy_dtype("bfloat16"))
    result = np.asarray(array)
    if result.dtype == object and not isinstance(array, (np.ndarray, list, tuple, int)):
        raise TypeError(f"expected a NumPy, CuPy, torch or JAX array, not {type(array).__name__}")
    dtype_name(result.dtype)
    return result


def numpy_to_torch(array: NDArray[Any]) -> Array:
    torch = sys.modules["torch"]
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def to_jax(array: Array, like: Array) -> Array:
    """A NumPy or CuPy result as a JAX array, on the device of `like`."""
    jax = sys.modules["jax"]
    if jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype:
        raise TypeError(
            f"the result is {array.dtype}, which JAX would narrow to 32 bits: call "
            'jax.config.update("jax_enable_x64", True), or pass a 32-bit dtype= where the operator takes one'
        )
    if isinstance(array, np.ndarray):
        return jax.device_put(array, like.device)
    if array.size == 0:
        return jax.numpy.empty(array.shape, array.dtype, device=like.device)
    # JAX takes only addresses that are aligned as a new array's, which a row of `nonzero` may not be.
    borrowed = jax.dlpack.from_dlpack(array.copy() if array.data.ptr % 256 else array)
    # XLA releases a buffer once its last use is queued, not done. CuPy's pool would then hand it to our
    # next kernel, on another stream. So JAX gets a copy of its own.
    return jax.numpy.array(borrowed, copy=True).block_until_ready()
