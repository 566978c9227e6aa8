"""`NDArray`, and the functions that make one."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from recio.mxnet._context import Context, cpu, cpu_pinned
from recio.mxnet._errors import mxnet_errors
from recio.mxnet.ndarray._memory import HostMemory, pinned_for


class _Convertible(np.ndarray[Any, np.dtype[Any]]):
    """MXNet's scalars have the shape (1,), of which `int` and `float` fail since NumPy 2.4."""

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())


def _selects_only_element(key: object) -> bool:
    """MXNet's scalars are vectors of one value, so scripts index them with `[:]` and `[0]`."""
    if isinstance(key, slice):
        return len(range(1)[key]) == 1
    return type(key) is int and key in (0, -1)


class NDArray(_Convertible):
    """A NumPy array in every respect, with MXNet's accessors added.

    Example:
        >>> values = mx.nd.array([1.5, 2])
        >>> values.wait_to_read()
        >>> isinstance(values, mx.nd.NDArray), values.context, values.as_in_context(mx.cpu()) is values
        (True, cpu(0), True)
        >>> values.asnumpy().tolist(), float(values[0].asscalar())
        ([1.5, 2.0], 1.5)
    """

    @property
    def context(self) -> Context:
        """Where the memory really is: a pinned batch's views are pinned, and results from it are not."""
        device_id = pinned_for(self)
        return cpu() if device_id < 0 else cpu_pinned(device_id)

    ctx = context

    def asnumpy(self) -> np.ndarray[Any, np.dtype[Any]]:
        """A plain, contiguous copy. `np.asarray` and `torch.from_numpy` take the array without one.

        A scalar gives the shape (1,), as in MXNet.
        """
        return np.array(self, order="C") if self.ndim else np.array(self, ndmin=1).view(_Convertible)

    def asscalar(self) -> Any:
        """Return the value of an array of one element, as a NumPy scalar."""
        return self.dtype.type(self.item())

    def wait_to_read(self) -> None:
        """Returns at once, since nothing here is computed lazily."""

    def as_in_context(self, context: Context) -> NDArray:
        """Return the array itself if it is in a context already, or else a copy there.

        Args:
            context: `mx.cpu()` or `mx.cpu_pinned(n)`.
        """
        return self if context == self.context else array(self, context)

    def __getitem__(self, key: Any) -> Any:
        """One element is a view of the shape (), so that a write to it reaches the array, as in MXNet."""
        if not self.ndim and _selects_only_element(key):
            return self
        item = super().__getitem__(key)
        if not isinstance(item, np.generic):
            return item
        if not self.flags.writeable:
            return np.asarray(item).view(NDArray)
        indices = key if isinstance(key, tuple) else (key,)
        # With an ellipsis, NumPy gives a view where it would give a number.
        key = (*map(operator.index, indices), ...)
        return super().__getitem__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self.ndim and _selects_only_element(key):
            key = ...
        if isinstance(value, np.ndarray) and value.shape == (1,):
            # This is a scalar to MXNet, but NumPy 2.4 refuses to store it in one element.
            value = value.reshape(())
        super().__setitem__(key, value)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"NDArray has no {name!r}: recio replaces only MXNet's data API. This is a NumPy array."
        )


def empty(shape: int | Sequence[int], ctx: Context | None = None, dtype: DTypeLike | None = None) -> NDArray:
    """An array whose values are not set.

    Args:
        shape: The lengths of the axes.
        ctx: `mx.cpu()`, the default, or `mx.cpu_pinned(n)`.
        dtype: float32 by default.

    Example:
        >>> images = mx.nd.empty((8, 3, 32, 32))
    """
    ctx = ctx or cpu()
    dtype = np.dtype(np.float32 if dtype is None else dtype)
    if not isinstance(ctx, Context):
        raise TypeError(f"ctx={ctx!r}: expected mx.cpu() or mx.cpu_pinned(n)")
    if ctx.device_type == "gpu":
        raise ValueError(
            f"ctx={ctx}: recio replaces only MXNet's data API, whose arrays stay on the host. Move them "
            'with torch.from_numpy(array).cuda(), or get batches on the GPU from recio.Loader(device="cuda").'
        )
    if ctx.device_type == "cpu":
        return np.empty(shape, dtype).view(NDArray)
    with mxnet_errors:
        return HostMemory(ctx.device_id, spare=0).empty(np.broadcast_shapes(shape), dtype.name).view(NDArray)


def zeros(shape: int | Sequence[int], ctx: Context | None = None, dtype: DTypeLike | None = None) -> NDArray:
    """An array of zeros.

    Args:
        shape: The lengths of the axes.
        ctx: `mx.cpu()`, the default, or `mx.cpu_pinned(n)`.
        dtype: float32 by default.

    Example:
        >>> labels = mx.nd.zeros((8,))
    """
    return full(shape, 0, ctx, dtype)


def ones(shape: int | Sequence[int], ctx: Context | None = None, dtype: DTypeLike | None = None) -> NDArray:
    """An array of ones.

    Args:
        shape: The lengths of the axes.
        ctx: `mx.cpu()`, the default, or `mx.cpu_pinned(n)`.
        dtype: float32 by default.

    Example:
        >>> labels = mx.nd.ones((8,))
    """
    return full(shape, 1, ctx, dtype)


def full(
    shape: int | Sequence[int],
    val: float,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
) -> NDArray:
    """An array that has one value everywhere.

    Args:
        shape: The lengths of the axes.
        val: The value.
        ctx: `mx.cpu()`, the default, or `mx.cpu_pinned(n)`.
        dtype: float32 by default.
        out: An array of that shape, which is filled instead of a new one.

    Example:
        >>> boxes = mx.nd.full((8, 20, 5), -1)
    """
    result = empty(shape, ctx, dtype)
    result[...] = val
    return delivered(result, out)


def array(source_array: ArrayLike, ctx: Context | None = None, dtype: DTypeLike | None = None) -> NDArray:
    """A copy of some values.

    Args:
        source_array: An array, or nested lists.
        ctx: `mx.cpu()`, the default, or `mx.cpu_pinned(n)`.
        dtype: As in MXNet it is float32 by default, even for a NumPy array, unless the source is an NDArray.

    Example:
        >>> mx.nd.array([1, 2]).dtype.name
        'float32'
    """
    values = np.asarray(source_array)
    if dtype is None and isinstance(source_array, NDArray):
        dtype = values.dtype
    result = empty(values.shape, ctx, dtype)
    result[...] = values
    return result


def delivered(result: np.ndarray[Any, Any], out: NDArray | None) -> NDArray:
    """Return a function's result as an NDArray, or write it to the function's `out` if that was given."""
    if out is None:
        return result.view(NDArray)
    if out.shape != result.shape:
        raise ValueError(f"out: its shape is {out.shape}, but the result's is {result.shape}")
    out[...] = result
    return out
