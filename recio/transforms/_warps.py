"""Rotations and other affine warps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from recio._checks import interval, real, several
from recio.transforms._base import Size, Step, Transform
from recio.transforms._geometry import InterpolationMode, fill_levels, filter_code

Fill: TypeAlias = float | Sequence[float] | None  # 0 to 255; in RGB order


def warp_style(interpolation: Any, fill: Fill, channels: int) -> tuple[float, ...]:
    return filter_code(interpolation, True), *fill_levels(0 if fill is None else fill, channels)[:3]


def _about_zero(name: str, value: Any, limit: float = 1e9) -> tuple[float, float]:
    """A number d stands for (-d, d)."""
    if len(values := several(name, value, (1, 2))) == 1:
        most = real(name, values[0], 0, limit)
        return -most, most
    return interval(name, values, -limit, limit)


def _center(center: Any) -> tuple[float, ...]:
    if center is None:
        return 0, 0, 0
    return 1, *(real("center", each, -1e6, 1e6) for each in several("center", center, (2,)))


@dataclass(frozen=True, slots=True)
class RandomRotation(Transform):
    """Turn counter-clockwise by a random angle about `center`, an (x, y) in pixels, by default the middle.

    With `expand` the image grows to hold its corners, and `center` plays no part.
    """

    degrees: float | Sequence[float]
    interpolation: InterpolationMode | str | int = InterpolationMode.NEAREST
    expand: bool = False
    center: Sequence[float] | None = None
    fill: Fill = 0

    def _steps(self, channels: int) -> list[Step]:
        low, high = _about_zero("degrees", self.degrees)
        style = warp_style(self.interpolation, self.fill, channels)
        only_turn = (0, 0, 1, 1, 0, 0, 0, 0)  # no shift, scale or shear
        return [Step("affine", (*style, *_center(self.center), -high, -low, bool(self.expand), *only_turn))]

    def _size_after(self, size: Size | None) -> Size | None:
        return None if self.expand else size


@dataclass(frozen=True, slots=True)
class RandomAffine(Transform):
    """Shear, turn clockwise, scale and shift at random, keeping the image's size.

    `translate` is the largest shift in x and y, as fractions of the size. `shear` is in degrees: one number or a
    range for x, or four numbers for x and y.
    """

    degrees: float | Sequence[float]
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: float | Sequence[float] | None = None
    interpolation: InterpolationMode | str | int = InterpolationMode.NEAREST
    fill: Fill = 0
    center: Sequence[float] | None = None

    def _steps(self, channels: int) -> list[Step]:
        shifts = (0, 0) if self.translate is None else several("translate", self.translate, (2,))
        shear = several("shear", 0 if self.shear is None else self.shear, (1, 2, 4))
        arguments = (
            *warp_style(self.interpolation, self.fill, channels),
            *_center(self.center),
            *_about_zero("degrees", self.degrees),
            False,
            *(real("translate", each, 0, 1) for each in shifts),
            *interval("scale", (1, 1) if self.scale is None else self.scale, 0.01, 1000),
            *_about_zero("shear", shear[:2], 89),
            *_about_zero("shear", shear[2:] or 0, 89),
        )
        return [Step("affine", arguments)]
