"""Transforms of the output's values. The pass that writes the batch applies them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from recio._checks import interval, one_of, real, several
from recio._core.steps import EraseStep, Step
from recio.transforms._base import Transform


@dataclass(frozen=True, slots=True)
class ToTensor(Transform):
    """Changes nothing, since float batches are 0..1 already. It lets a torchvision list be used as it is."""

    def _steps(self, channels: int) -> list[Step]:
        return []


@dataclass(frozen=True, slots=True)
class Normalize(Transform):
    """(value - mean) / std, on values of 0..1, in the order of the batch's channels. `inplace` has no effect."""

    mean: float | Sequence[float]
    std: float | Sequence[float]
    inplace: bool = False

    def _steps(self, channels: int) -> list[Step]:
        self._per_channel(channels)
        return []

    def _per_channel(self, channels: int) -> tuple[list[float], list[float]]:
        lengths = sorted({1, channels})
        mean = [real("mean", each) for each in several("mean", self.mean, lengths)]
        std = [real("std", each) for each in several("std", self.std, lengths)]
        if 0 in std:
            raise ValueError(f"std={self.std!r}: cannot divide by 0")
        return (mean * channels)[:channels], (std * channels)[:channels]


@dataclass(frozen=True, slots=True)
class RandomErasing(Transform):
    """Overwrite a random box with probability `p`.

    `value` is a number, one for each of the batch's channels, or "random" for standard normal noise. It is in the
    units that the image has at this place in the list: normalised after `Normalize`, 0..1 before it, and
    0..255 in a uint8 batch. `inplace` has no effect.
    """

    p: float = 0.5
    scale: tuple[float, float] = (0.02, 0.33)  # fraction of the area
    ratio: tuple[float, float] = (0.3, 3.3)  # height over width
    value: float | Sequence[float] | str = 0
    inplace: bool = False

    def _steps(self, channels: int) -> list[Step]:
        noisy = isinstance(self.value, str) and bool(one_of("value", self.value, ("random",)))
        given = [0] if noisy else several("value", self.value, sorted({1, channels}))
        values = ([real("value", each) for each in given] * 3)[:3]
        step = EraseStep(
            area=interval("scale", self.scale, 0, 1),
            ratio=interval("ratio", self.ratio, 1e-6),
            probability=real("p", self.p, 0, 1),
            value=values,
            noise=[1.0 if noisy else 0.0] * 3,
        )
        return [step]


def normalize_erasure(step: EraseStep, mean: list[float], std: list[float]) -> EraseStep:
    """An erasure writes final values, so a later Normalize is applied to them here."""
    mean = (mean * 3)[:3]
    std = (std * 3)[:3]
    return EraseStep(
        probability=step.probability,
        area=step.area,
        ratio=step.ratio,
        value=[(step.value[channel] - mean[channel]) / std[channel] for channel in range(3)],
        noise=[step.noise[channel] / std[channel] for channel in range(3)],
    )


def erases_with_levels(step: EraseStep) -> bool:
    """Whether a uint8 batch can hold all that the step writes."""
    return all(value in range(256) for value in step.value) and not any(step.noise)
