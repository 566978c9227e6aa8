"""Image batches in either layout. Past this module, their axes are always in the order N, C, H, W."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, Literal

from numpy.typing import NDArray

from recio.ops._core._dtypes import FLOATS, dtype_name
from recio.ops._core._views import ArrayView, Shape, Words, ceil_div, divisor

Layout = Literal["NCHW", "NHWC"]
_PIXEL_TYPES = ("uint8", *FLOATS)
CHANNELS_LAST = (0, 2, 3, 1)  # as a memory order
_TO_NCHW = {"NCHW": (0, 1, 2, 3), "NHWC": (0, 3, 1, 2)}
MAX_SIDE = 2**30  # kernels count rows and columns in 32 bits


def check_images(x: ArrayView | NDArray[Any], layout: str, dtypes: Sequence[str] = _PIXEL_TYPES) -> None:
    if layout not in _TO_NCHW:
        raise ValueError(f'layout={layout!r}: expected "NCHW" or "NHWC"')
    if x.ndim not in (3, 4):
        raise ValueError(f"shape {x.shape}: expected a batch in {layout}, or one image in {layout[1:]}")
    if dtype_name(x.dtype) not in dtypes:
        raise TypeError(f"images of dtype {x.dtype}: expected one of {', '.join(dtypes)}")
    if max(x.shape[-3:]) > MAX_SIDE:
        raise ValueError(
            f"shape {x.shape}: an image's height, width and channels are limited to {MAX_SIDE:,}"
        )


def nchw(view: ArrayView, layout: str) -> ArrayView:
    if view.ndim == 3:
        view = view._replace(shape=(1, *view.shape), strides=(view.size, *view.strides))
    return view.axes(_TO_NCHW[layout])


def nchw_array(x: NDArray[Any], layout: str) -> NDArray[Any]:
    """A view that shares the array's memory."""
    return (x[None] if x.ndim == 3 else x).transpose(_TO_NCHW[layout])


def shape_in(layout: str, shape: Shape, ndim: int) -> Shape:
    """An NCHW shape in the caller's terms."""
    return tuple(shape["NCHW".index(letter)] for letter in layout)[4 - ndim :]


def is_channels_last(view: ArrayView) -> bool:
    """Whether the channels of an NCHW view are closer together in memory than its columns or rows."""
    others = [abs(view.strides[axis]) for axis in (2, 3) if view.shape[axis] > 1]
    return view.shape[1] > 1 and 0 < abs(view.strides[1]) < min(others, default=0)


def result_like(x: ArrayView, layout: str, dtype: str, shape: Shape | None = None) -> ArrayView:
    """A new array in the caller's terms, of this NCHW shape or that of x, with channels last if x has."""
    images = nchw(x, layout)
    letters = ("NHWC" if is_channels_last(images) or layout == "NHWC" else "NCHW")[4 - x.ndim :]
    order = [layout[4 - x.ndim :].index(letter) for letter in letters]
    return ArrayView.dense(dtype, shape_in(layout, images.shape if shape is None else shape, x.ndim), order)


def strips(shape: Shape, rows: int, channels_last: bool) -> tuple[int, Words]:
    """How many strips of `rows` rows cover an NCHW shape, and the words of the kernels' `Strips`."""
    batch, channels, height, width = shape
    per_column = ceil_div(height, rows)
    count = batch * channels * per_column * width
    return count, (count, channels_last, *divisor(channels), *divisor(per_column), *divisor(width))


def pair(name: str, value: Any, least: int) -> tuple[int, int]:
    """An argument that is one integer for both directions, or two."""
    items = value if isinstance(value, (tuple, list)) else (value, value)
    try:
        first, second = map(operator.index, items)
    except (TypeError, ValueError):
        raise TypeError(f"{name}={value!r}: expected an integer or a pair of them") from None
    if min(first, second) < least or max(first, second) > MAX_SIDE:
        raise ValueError(f"{name}={value!r}: expected values from {least} to {MAX_SIDE:,}")
    return first, second


def non_negative(name: str, value: Any, *, finite: bool = True) -> float:
    """An argument that is one number."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise TypeError(f"{name}={value!r}: expected a number") from None
    if not number >= 0 or (finite and number == math.inf):
        raise ValueError(
            f"{name}={value}: expected a {'finite ' if finite else ''}number that is not negative"
        )
    return number
