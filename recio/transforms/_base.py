"""What a transform is: a frozen description that turns into steps of the native core."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Size = tuple[int, int]  # height, width
PixelFunction = Callable[[NDArray[np.uint8], np.random.Generator], Any]


class Step(NamedTuple):
    """A `StepKind` of native/decode/plan/, with its arguments.

    A step's random draws depend on its place in the list, so a transform always gives the same number of them.
    """

    name: str
    arguments: tuple[float, ...] = ()
    function: PixelFunction | None = None  # for the step "python"


def maybe(probability: float, steps: list[Step]) -> list[Step]:
    return [Step("maybe", (probability, len(steps))), *steps]


def one_among(branches: Sequence[list[Step]], weights: Sequence[float] | None = None) -> list[Step]:
    """Each branch is taken with its share of the weight that is left, and then jumps over those after it."""
    steps: list[Step] = []
    left = 0.0
    for branch, weight in reversed(list(zip(branches, weights or [1.0] * len(branches), strict=True))):
        left += weight
        steps = maybe(weight / left if left else 0, [*branch, Step("maybe", (0, len(steps)))]) + steps
    return steps


class Transform:
    """The base of recio's transforms, for type annotations. It is not meant to be subclassed."""

    __slots__ = ()

    def __post_init__(self) -> None:
        self._steps(3)  # checks the arguments

    def _steps(self, channels: int) -> list[Step]:
        raise TypeError(f"{type(self).__name__}: recio's transforms cannot be subclassed; use Lambda")

    def _size_after(self, size: Size | None) -> Size | None:
        """The output's size, where None means that it depends on the image."""
        return size


@dataclass(frozen=True, slots=True)
class Compose(Transform):
    """Several transforms in order. A plain list does the same."""

    transforms: Sequence[Transform]

    def __post_init__(self) -> None:
        object.__setattr__(self, "transforms", tuple(flatten(self.transforms)))


def flatten(transform: object) -> Iterator[Transform]:
    if isinstance(transform, Compose):
        yield from transform.transforms
    elif isinstance(transform, Transform):
        yield transform
    elif isinstance(transform, (list, tuple)):
        for each in transform:
            yield from flatten(each)
    elif transform is not None:
        kind = type(transform)
        raise TypeError(
            f"transform: expected recio.transforms, but got {kind.__module__}.{kind.__qualname__}. "
            "They have torchvision's names (from recio import transforms as T), and T.Lambda runs any function."
        )
