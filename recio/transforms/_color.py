"""Transforms of colour and sharpness. They work on 8-bit pixels, as torchvision's do on PIL images."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from recio._checks import integer, interval, real, several
from recio._core.steps import BlurStep, ColorJitterStep, GrayscaleStep, SolarizeStep, Step
from recio.transforms._base import Transform


def _around(name: str, value: Any, center: float, least: float, most: float) -> tuple[float, float]:
    """Check a range, where one number v stands for (center - v, center + v)."""
    values = several(name, 0 if value is None else value, (1, 2))
    if len(values) == 2:
        return interval(name, values, least, most)
    spread = real(name, values[0], 0, most - center)
    return max(center - spread, least), center + spread


@dataclass(frozen=True, slots=True)
class ColorJitter(Transform):
    """Change brightness, contrast, saturation and hue by random amounts, in a random order.

    Args:
        brightness: The range of factors, as (low, high). A number v stands for (1 - v, 1 + v), cut off at 0.
        contrast: The range of factors, given in the same way.
        saturation: The range of factors, given in the same way.
        hue: The range of shifts in turns, within -0.5 to 0.5. A number v stands for (-v, v).

    Example:
        >>> transform = [T.RandomResizedCrop(224), T.ColorJitter(0.4, 0.4, 0.4, 0.1)]
    """

    brightness: float | Sequence[float] | None = 0
    contrast: float | Sequence[float] | None = 0
    saturation: float | Sequence[float] | None = 0
    hue: float | Sequence[float] | None = 0

    def _steps(self, channels: int) -> list[Step]:
        step = ColorJitterStep(
            brightness=_around("brightness", self.brightness, center=1, least=0, most=1000),
            contrast=_around("contrast", self.contrast, center=1, least=0, most=1000),
            saturation=_around("saturation", self.saturation, center=1, least=0, most=1000),
            hue=_around("hue", self.hue, center=0, least=-0.5, most=0.5),
        )
        return [step]


@dataclass(frozen=True, slots=True)
class RandomGrayscale(Transform):
    """Make an image grey at random. It keeps its number of channels.

    Args:
        p: The probability that an image is changed.

    Example:
        >>> transform = [T.RandomResizedCrop(224), T.RandomGrayscale(0.2)]
    """

    p: float = 0.1

    def _steps(self, channels: int) -> list[Step]:
        return [GrayscaleStep(probability=real("p", self.p, 0, 1))]


@dataclass(frozen=True, slots=True)
class RandomSolarize(Transform):
    """Invert an image's brightest levels at random.

    Args:
        threshold: The first level that is inverted, out of 255.
        p: The probability that an image is changed.

    Example:
        >>> transform = [T.RandomResizedCrop(224), T.RandomSolarize(128, p=0.2)]
    """

    threshold: float
    p: float = 0.5

    def _steps(self, channels: int) -> list[Step]:
        threshold = real("threshold", self.threshold, 0, 256)
        if 0 < threshold < 1:
            raise ValueError(
                f"threshold={threshold}: expected a level from 0 to 255, such as {threshold * 255:.0f}"
            )
        return [SolarizeStep(probability=real("p", self.p, 0, 1), threshold=threshold)]


@dataclass(frozen=True, slots=True)
class GaussianBlur(Transform):
    """Blur by a random amount. The image is reflected at its edges.

    Args:
        kernel_size: The kernel's (width, height), or one number for both. They must be odd.
        sigma: The range of standard deviations in pixels, as (low, high), or one fixed number.

    Example:
        >>> transform = [T.RandomResizedCrop(224), T.GaussianBlur(23)]
    """

    kernel_size: int | Sequence[int]
    sigma: float | Sequence[float] = (0.1, 2.0)

    def _steps(self, channels: int) -> list[Step]:
        sides = [
            integer("kernel_size", side, 1, 1023) for side in several("kernel_size", self.kernel_size, (1, 2))
        ]
        if not all(side % 2 for side in sides):
            raise ValueError(f"kernel_size={self.kernel_size!r}: expected odd numbers")
        sigmas = several("sigma", self.sigma, (1, 2))
        sigma = interval("sigma", (sigmas[0], sigmas[-1]), 1e-6)
        return [BlurStep(sigma=sigma, radius_x=sides[0] // 2, radius_y=sides[-1] // 2)]
