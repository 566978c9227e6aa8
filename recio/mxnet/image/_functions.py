"""Resizing, cropping and normalising one HWC image. Sizes are (width, height).

`interp` is 0 nearest, 1 bilinear, 2 bicubic, 3 area, 4 Lanczos, 9 chosen by the sizes, or 10 one at random.
"""

from __future__ import annotations

import random

import numpy as np
from numpy.typing import ArrayLike

from recio._checks import integer, one_of
from recio.mxnet.image import _resampling
from recio.mxnet.ndarray import NDArray
from recio.transforms._geometry import MAX_SIDE


def _image(src: ArrayLike) -> _resampling.Image:
    image = np.asarray(src)
    if image.ndim not in (2, 3) or not image.size:
        raise ValueError(
            f"src: expected an image of (height, width, channels), but its shape is {image.shape}"
        )
    return image


def _method(interp: int) -> int:
    code = one_of("interp", interp, (0, 1, 2, 3, 4, _resampling.AUTO, _resampling.RANDOM))
    return random.randrange(5) if code == _resampling.RANDOM else code  # random.seed reaches it, as in MXNet


def imresize(src: ArrayLike, w: int, h: int, interp: int = 1) -> NDArray:
    image, width, height = _image(src), integer("w", w, 1, MAX_SIDE), integer("h", h, 1, MAX_SIDE)
    method = _resampling.method_by_size(_method(interp), image, width, height)
    return _resampling.resized(image, width, height, method).view(NDArray)


def resize_short(src: ArrayLike, size: int, interp: int = 2) -> NDArray:
    """Scale the shorter side to `size`, up or down."""
    return imresize(src, *_resampling.with_shorter_side(_image(src), integer("size", size, 1)), interp)


def fixed_crop(
    src: ArrayLike, x0: int, y0: int, w: int, h: int, size: tuple[int, int] | None = None, interp: int = 2
) -> NDArray:
    """The box, as a view unless it is then resized to `size`. It ends at the image's right and lower edges."""
    image = _image(src)
    height, width = image.shape[:2]
    if not (0 <= x0 < min(x0 + w, width) and 0 <= y0 < min(y0 + h, height)):
        raise ValueError(f"a box of {w} x {h} at ({x0}, {y0}) is not inside the image of {width} x {height}")
    box = image[y0 : y0 + h, x0 : x0 + w]
    return box.view(NDArray) if size is None or tuple(size) == (w, h) else imresize(box, *size, interp)


def center_crop(
    src: ArrayLike, size: tuple[int, int], interp: int = 2
) -> tuple[NDArray, tuple[int, int, int, int]]:
    """The crop and its box (x, y, width, height). From a smaller image, the largest such box is enlarged."""
    height, width = _image(src).shape[:2]
    w: float
    h: float
    w, h = size
    if height < h:
        w, h = w * height / h, height
    if width < w:
        w, h = width, h * width / w
    box = (width - int(w)) // 2, (height - int(h)) // 2, int(w), int(h)
    return fixed_crop(src, *box, size, interp), box


def color_normalize(src: ArrayLike, mean: ArrayLike | None, std: ArrayLike | None = None) -> NDArray:
    """(src - mean) / std. As in MXNet, a float image is changed in place. Others give a new float32 one."""
    image = np.asarray(src)
    if image.dtype.kind != "f":
        image = image.astype(np.float32)
    if mean is not None:
        image -= np.asarray(mean)
    if std is not None:
        image /= np.asarray(std)
    return image.view(NDArray)
