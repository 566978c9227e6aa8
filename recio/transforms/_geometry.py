"""Transforms that crop, resize, pad and flip. Sizes are (height, width)."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from recio._checks import integer, interval, one_of, real, several
from recio.transforms._base import Size, Step, Transform

MAX_SIDE = 65535


class InterpolationMode(enum.Enum):
    """Its values, torchvision's modes and Pillow's constants are accepted in its place."""

    NEAREST = "nearest"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"


# The numbering of `Filter` and `PadMode` in decode/kernels/geometry.cuh. Integer keys are Pillow's constants.
_FILTERS: dict[str | int, int] = {
    "nearest": 0,
    "bilinear": 1,
    "bicubic": 2,
    "nearest-exact": 0,
    0: 0,
    2: 1,
    3: 2,
}
_PLAIN = 3
_PAD_MODES = ("constant", "edge", "reflect", "symmetric")


def filter_code(interpolation: Any, antialias: bool) -> int:
    name = one_of("interpolation", getattr(interpolation, "value", interpolation), _FILTERS)
    smooth = one_of("antialias", antialias, (True, False, None)) is not False or name == "nearest-exact"
    return _FILTERS[name] + (0 if smooth else _PLAIN)


def _sides(size: Any) -> list[int]:
    return [integer("size", side, 1, MAX_SIDE) for side in several("size", size, (1, 2))]


def _size(size: Any) -> Size:
    sides = _sides(size)
    return sides[0], sides[-1]


def fill_levels(fill: Any, channels: int) -> list[int]:
    """Four of them."""
    levels = [real("fill", level, 0, 255) for level in several("fill", fill, sorted({1, channels}))]
    if any(0 < level < 1 for level in levels):
        raise ValueError(f"fill={fill!r}: expected levels from 0 to 255, also after ToTensor")
    return [round(level) for level in levels * 4][:4]


def _margins(padding: Any) -> list[int]:
    """Left, top, right and bottom."""
    sides = [integer("padding", side, 0, MAX_SIDE) for side in several("padding", padding, (1, 2, 4))]
    return (sides * 4)[:4]


def padding_arguments(padding: Any, fill: Any, mode: str, channels: int) -> tuple[float, ...]:
    return (
        *_margins(padding),
        _PAD_MODES.index(one_of("padding_mode", mode, _PAD_MODES)),
        *fill_levels(fill, channels),
    )


@dataclass(frozen=True, slots=True)
class RandomResizedCrop(Transform):
    """Crop a random region and resize it to `size`."""

    size: int | Sequence[int]
    scale: tuple[float, float] = (0.08, 1.0)  # fraction of the source's area
    ratio: tuple[float, float] = (3 / 4, 4 / 3)  # width over height
    interpolation: InterpolationMode | str | int = InterpolationMode.BILINEAR
    antialias: bool = True

    def _steps(self, channels: int) -> list[Step]:
        ranges = (*interval("scale", self.scale, 0), *interval("ratio", self.ratio, 1e-6))
        code = filter_code(self.interpolation, self.antialias)
        return [Step("random_resized_crop", (*_size(self.size), code, *ranges))]

    def _size_after(self, size: Size | None) -> Size:
        return _size(self.size)


@dataclass(frozen=True, slots=True)
class Resize(Transform):
    """Resize to (height, width), or the shorter side to one number, with the longer at most `max_size`."""

    size: int | Sequence[int]
    interpolation: InterpolationMode | str | int = InterpolationMode.BILINEAR
    max_size: int | None = None
    antialias: bool = True

    def _steps(self, channels: int) -> list[Step]:
        sides, code = _sides(self.size), filter_code(self.interpolation, self.antialias)
        if len(sides) == 1:
            limit = 0 if self.max_size is None else integer("max_size", self.max_size, sides[0] + 1)
            return [Step("resize_shorter", (sides[0], limit, code))]
        if self.max_size is not None:
            raise ValueError(f"max_size={self.max_size!r}: it only goes with a size of one number")
        return [Step("resize", (*sides, code))]

    def _size_after(self, size: Size | None) -> Size | None:
        return _size(self.size) if len(_sides(self.size)) == 2 else None


@dataclass(frozen=True, slots=True)
class CenterCrop(Transform):
    """Crop the middle. A smaller image is padded with black."""

    size: int | Sequence[int]

    def _steps(self, channels: int) -> list[Step]:
        return [Step("center_crop", _size(self.size))]

    def _size_after(self, size: Size | None) -> Size:
        return _size(self.size)


@dataclass(frozen=True, slots=True)
class RandomCrop(Transform):
    """Pad, then crop at a random place.

    `padding` is one number, (left and right, top and bottom), or (left, top, right, bottom).
    """

    size: int | Sequence[int]
    padding: int | Sequence[int] | None = None
    pad_if_needed: bool = False
    fill: int | Sequence[int] = 0  # 0 to 255; in RGB order
    padding_mode: str = "constant"

    def _steps(self, channels: int) -> list[Step]:
        sides = 0 if self.padding is None else self.padding
        padding = padding_arguments(sides, self.fill, self.padding_mode, channels)
        return [Step("random_crop", (*_size(self.size), bool(self.pad_if_needed), *padding))]

    def _size_after(self, size: Size | None) -> Size:
        return _size(self.size)


@dataclass(frozen=True, slots=True)
class RandomHorizontalFlip(Transform):
    """Mirror left to right with probability `p`."""

    p: float = 0.5

    def _steps(self, channels: int) -> list[Step]:
        return [Step("flip", (True, real("p", self.p, 0, 1)))]


@dataclass(frozen=True, slots=True)
class RandomVerticalFlip(Transform):
    """Mirror top to bottom with probability `p`."""

    p: float = 0.5

    def _steps(self, channels: int) -> list[Step]:
        return [Step("flip", (False, real("p", self.p, 0, 1)))]


@dataclass(frozen=True, slots=True)
class Pad(Transform):
    """Add margins: one number, (left and right, top and bottom), or (left, top, right, bottom)."""

    padding: int | Sequence[int]
    fill: int | Sequence[int] = 0  # 0 to 255; in RGB order
    padding_mode: str = "constant"

    def _steps(self, channels: int) -> list[Step]:
        return [Step("pad", padding_arguments(self.padding, self.fill, self.padding_mode, channels))]

    def _size_after(self, size: Size | None) -> Size | None:
        left, top, right, bottom = _margins(self.padding)
        return size and (size[0] + top + bottom, size[1] + left + right)


@dataclass(frozen=True, slots=True)
class RandomShrink(Transform):
    """With probability `p`, shrink to a random fraction of each side and enlarge again, as face recipes do."""

    scale: tuple[float, float] = (0.2, 1.0)
    p: float = 0.5
    interpolation: InterpolationMode | str | int = InterpolationMode.BILINEAR
    antialias: bool = True

    def _steps(self, channels: int) -> list[Step]:
        code = filter_code(self.interpolation, self.antialias)
        return [Step("shrink", (real("p", self.p, 0, 1), *interval("scale", self.scale, 0, 1), code))]
