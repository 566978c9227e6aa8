"""Transforms of a whole batch. Each image is paired with the one before it, and labels become soft."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from recio._checks import integer, real
from recio._core.steps import Step
from recio.transforms._base import Size, Transform


class Mix(NamedTuple):
    """`Mix` of decode/kernels/output.cuh, and the share of each label that stays."""

    x: int = 0
    y: int = 0
    width: int = 0
    height: int = 0
    own: float = 1.0
    label_share: float = 1.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Mixer(Transform):
    alpha: float = 1.0
    num_classes: int

    def _steps(self, channels: int) -> list[Step]:
        real("alpha", self.alpha, 1e-6)
        integer("num_classes", self.num_classes, 1, 1 << 24)
        return []

    def _draw(self, share: float, size: Size, rng: random.Random) -> Mix:
        raise NotImplementedError


@dataclass(frozen=True, slots=True, kw_only=True)
class MixUp(Mixer):
    """Blend each image with its neighbour, by a share that is drawn per batch from Beta(alpha, alpha)."""

    def _draw(self, share: float, size: Size, rng: random.Random) -> Mix:
        return Mix(0, 0, size[1], size[0], share, share)


@dataclass(frozen=True, slots=True, kw_only=True)
class CutMix(Mixer):
    """Paste a box of its neighbour into each image. The box is drawn per batch, its area from Beta(alpha, alpha)."""

    def _draw(self, share: float, size: Size, rng: random.Random) -> Mix:
        spans = []
        for side in size:
            middle, reach = int(rng.random() * side), int(side * math.sqrt(1 - share) / 2)
            spans.append(range(max(middle - reach, 0), min(middle + reach, side)))
        down, across = spans
        if not (down and across):
            return Mix()
        untouched = 1 - len(down) * len(across) / math.prod(size)
        return Mix(across.start, down.start, len(across), len(down), 0.0, untouched)


def draw_mix(mixers: Sequence[tuple[float, Mixer]], size: Size, key: int, slot: int) -> Mix:
    """For the batch that starts at `slot`. The probabilities may add up to less than 1."""
    rng = random.Random(slot << 64 | key)
    left = rng.random()
    for probability, mixer in mixers:
        if (left := left - probability) < 0:
            return mixer._draw(rng.betavariate(mixer.alpha, mixer.alpha), size, rng)
    return Mix()
