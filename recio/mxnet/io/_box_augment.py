"""ImageDetRecordIter's augmenters. They move an image and its objects together.

An object is a row (class, xmin, ymin, xmax, ymax, ...), in fractions of the image's size.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from recio.mxnet.image._resampling import Image, resize_shorter, resize_to
from recio.mxnet.io._parameters import SAMPLER_BOUNDS, Detection

Objects = NDArray[np.float32]

_LEAST_PAD_SCALE = 1.05


def augment(
    image: Image, objects: Objects, rng: np.random.Generator, options: Detection
) -> tuple[Image, Objects]:
    if options.resize > 0:
        image = resize_shorter(image, rng, side=options.resize, code=options.inter_method)
    image = _recolour(image, rng, options)
    if rng.random() < options.rand_mirror_prob:
        import cv2

        image, objects = np.atleast_3d(cv2.flip(image, 1)), objects.copy()
        objects[:, [1, 3]] = 1 - objects[:, [3, 1]]
    if rng.random() < options.rand_pad_prob:
        image, objects = _pad(image, objects, rng, options)
    if rng.random() < options.rand_crop_prob:
        for sampler in rng.permutation(options.num_crop_sampler).tolist():
            if cropped := _crop(image, objects, rng, options, sampler):
                image, objects = cropped
                break
    return _fit(image, rng, options), objects


def _recolour(image: Image, rng: np.random.Generator, options: Detection) -> Image:
    import cv2

    def draw(chance: float, bound: float) -> float:
        return rng.uniform(-bound, bound) if rng.random() < chance else 0

    hue = int(draw(options.random_hue_prob, options.max_random_hue))
    light = int(draw(options.random_illumination_prob, options.max_random_illumination))
    saturation = int(draw(options.random_saturation_prob, options.max_random_saturation))
    contrast = draw(options.random_contrast_prob, options.max_random_contrast)
    if not (hue or light or saturation or contrast):
        return image
    levels, colours = np.arange(256), np.ascontiguousarray(image[..., :3])
    if image.shape[2] == 1:
        colours = cv2.LUT(colours, np.clip(levels + light, 0, 255).astype(np.uint8))
    elif hue or light or saturation:
        table = np.clip(levels[:, None, None] + [hue, light, saturation], 0, [180, 255, 255]).astype(np.uint8)
        colours = cv2.cvtColor(cv2.LUT(cv2.cvtColor(colours, cv2.COLOR_RGB2HLS), table), cv2.COLOR_HLS2RGB)
    if contrast:
        colours = cv2.LUT(colours, np.rint(levels * (1 + contrast)).clip(0, 255).astype(np.uint8))
    return np.dstack([colours, image[..., 3]]) if image.shape[2] == 4 else np.atleast_3d(colours)


def _seen_from(objects: Objects, corner: NDArray[np.float64], size: NDArray[np.float64] | float) -> Objects:
    moved = objects.copy()
    moved[:, 1:5] = np.clip((objects[:, 1:5].reshape(-1, 2, 2) - corner) / size, 0, 1).reshape(-1, 4)
    return moved


def _pad(
    image: Image, objects: Objects, rng: np.random.Generator, options: Detection
) -> tuple[Image, Objects]:
    import cv2

    scale = rng.uniform(1, options.max_pad_scale)
    if scale < _LEAST_PAD_SCALE:
        return image, objects
    before, size = rng.uniform(0, scale - 1, 2), image.shape[1::-1]
    (left, top), (right, bottom) = (map(int, share * size) for share in (before, scale - 1 - before))
    fill = [options.fill_value] * 3
    padded = cv2.copyMakeBorder(image, top, bottom, left, right, cv2.BORDER_CONSTANT, value=fill)
    return np.atleast_3d(padded), _seen_from(objects, -before, scale)


def _crop(
    image: Image, objects: Objects, rng: np.random.Generator, options: Detection, sampler: int
) -> tuple[Image, Objects] | None:
    """The first of a sampler's trials to succeed. All are drawn at once, as (trial, object, axis)."""

    def setting(name: str) -> float:
        values = getattr(options, name)
        return float(values[sampler % len(values)])

    scales, ratios, *bounds = [(setting(f"min_crop_{n}"), setting(f"max_crop_{n}")) for n in SAMPLER_BOUNDS]
    trials, pixels = int(setting("max_crop_trials")), np.array(image.shape[1::-1])
    scale = np.maximum(rng.uniform(*scales, trials), 1e-6)
    least = np.maximum(ratios[0] * pixels[1] / pixels[0], scale**2)
    most = np.minimum(ratios[1] * pixels[1] / pixels[0], scale**-2)
    stretch = np.sqrt(np.maximum(least + (most - least) * rng.random(trials), 1e-12))
    size = np.minimum(np.stack([scale * stretch, scale / stretch], -1), 1)[:, None]
    corner = (1 - size) * rng.random(size.shape)

    low, high = objects[:, 1:3], objects[:, 3:5]
    shared = (np.minimum(high, corner + size) - np.maximum(low, corner)).clip(0).prod(-1)
    crop_area, object_area = size.prod(-1), (high - low).prod(-1)
    meets = np.ones(shared.shape, bool)
    wholes = (crop_area + object_area - shared, crop_area, object_area)
    for (lowest, highest), whole in zip(bounds, wholes, strict=True):
        share = np.minimum(shared / whole, 1)
        meets &= (lowest <= share) & (share <= highest)
    if options.crop_emit_mode == "center":
        centre = (low + high) / 2
        kept = ((corner <= centre) & (centre < corner + size)).all(-1)
    else:
        kept = shared / object_area > options.emit_overlap_thresh
    succeeds = (meets.any(-1) & kept.any(-1) if len(objects) else True) & (size * pixels >= 1).all((1, 2))
    if not succeeds.any():
        return None
    trial = succeeds.argmax()
    (left, top), (width, height) = (map(int, share[trial, 0] * pixels) for share in (corner, size))
    window = image[top : top + height, left : left + width]
    return window, _seen_from(objects[kept[trial]], corner[trial, 0], size[trial, 0])


def _fit(image: Image, rng: np.random.Generator, options: Detection) -> Image:
    _, height, width = options.data_shape
    if options.resize_mode != "force":
        size = np.array(image.shape[:2], np.float32)
        ratio = (np.array([height, width], np.float32) / size).min()
        if options.resize_mode == "shrink" and ratio >= 1:
            return image
        height, width = (max(int(side), 1) for side in ratio * size)
    return resize_to(image, rng, width=width, height=height, code=options.inter_method)
