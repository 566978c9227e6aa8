"""ImageRecordIter's augmenters as steps, in MXNet's order: resize, warp, pad, crop, jitter, HSL, PCA noise.

They are native, except the affine warp and the area and Lanczos filters, which call OpenCV in the workers.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from recio.errors import DecodeError
from recio.mxnet.image import _resampling
from recio.mxnet.image._resampling import Image
from recio.mxnet.io._parameters import Classification
from recio.transforms._base import Step
from recio.transforms._geometry import filter_code, padding_arguments

_NATIVE = {0: "nearest", 1: "bilinear", 2: "bicubic"}
_MOST_CANVAS_PIXELS = 1 << 28


def python_step(function: Callable[..., Image], **arguments: Any) -> Step:
    return Step("python", function=partial(function, **arguments))


def augmentation(options: Classification) -> list[Step]:
    """Everything before normalising and mirroring."""
    channels, height, width = options.data_shape
    code = options.inter_method
    native = filter_code(_NATIVE.get(code, "bicubic"), antialias=False)

    def scaling(name: str, numbers: tuple[int, int], twin: Callable[..., Image], **arguments: int) -> Step:
        return (
            Step(name, (*numbers, native)) if code in _NATIVE else python_step(twin, code=code, **arguments)
        )

    steps = []
    if options.resize > 0:
        steps.append(
            scaling("resize_shorter", (options.resize, 0), _resampling.resize_shorter, side=options.resize)
        )
    if _warps(options):
        steps.append(python_step(_warp, options=options))
    if options.pad:
        steps.append(Step("pad", padding_arguments(options.pad, _fill(options), "constant", channels)))

    to_shape = scaling("resize", (height, width), _resampling.resize_to, width=width, height=height)
    if options.draws_boxes:
        ranges = (options.min_random_area, options.max_random_area, *options.aspect)
        steps += [Step("mx_random_box", (height, width, native, *ranges)), to_shape]
    elif options.has_crop_size:
        steps += [
            Step("mx_square", (options.min_crop_size, options.max_crop_size, options.rand_crop)),
            to_shape,
        ]
    else:
        enlarge = scaling("mx_enlarge", (height, width), _resampling.enlarge, width=width, height=height)
        steps += [enlarge, Step("mx_window", (height, width, options.rand_crop))]

    colour = [
        Step("mx_jitter", (options.brightness, options.contrast, options.saturation)),
        Step("mx_hls", (options.random_h, options.random_l, options.random_s)),
        Step("mx_pca_noise", (options.pca_noise,)),
    ]
    return [*steps, *(step for step in colour if any(step.arguments))] * options.aug_seq


def _fill(options: Classification) -> list[int]:
    return [*[options.fill_value] * 3, 0][: options.data_shape[0]]


def _warps(options: Classification) -> bool:
    return bool(
        options.max_rotate_angle
        or options.rotate not in (-1, 0)
        or options.rotate_list
        or options.max_shear_ratio
        or options.has_random_scale
        or (options.min_img_size, options.max_img_size) != (0, 1e10)
        or (options.aspect != (1, 1) and not options.random_resized_crop)
    )


def _warp(image: Image, rng: np.random.Generator, *, options: Classification) -> Image:
    import cv2

    shear = rng.uniform(-options.max_shear_ratio, options.max_shear_ratio)
    if options.rotate_list:
        angle = options.rotate_list[rng.integers(len(options.rotate_list))]
    elif options.rotate not in (-1, 0):
        angle = options.rotate
    else:
        angle = int(rng.integers(-options.max_rotate_angle, options.max_rotate_angle + 1))
    scale = rng.uniform(options.min_random_scale, options.max_random_scale)
    ratio = 1 if options.random_resized_crop else rng.uniform(*options.aspect)

    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    p = 2 * scale / (1 + ratio)
    q = ratio * p
    linear = np.array([[p * cos - shear * q * sin, p * sin + shear * q * cos], [-q * sin, q * cos]])
    size = np.array(image.shape[1::-1], np.float32)
    canvas = np.clip(np.float32(scale) * size, options.min_img_size, options.max_img_size)
    width, height = map(int, canvas)
    if not 0 < width * height <= _MOST_CANVAS_PIXELS:
        raise DecodeError(f"the random scale would make it {width} x {height} pixels")
    matrix = np.column_stack([linear, (canvas - linear @ size) / 2])
    method = _resampling.method_for(options.inter_method, image, width, height, rng)
    return cv2.warpAffine(image, matrix, (width, height), flags=method, borderValue=_fill(options))
