"""Checks a list of transforms as a whole, and turns it into what the native core runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from recio._core.steps import EraseStep, Step
from recio.transforms._base import Size, Transform, flatten
from recio.transforms._containers import Branching, MultiView
from recio.transforms._geometry import RandomHorizontalFlip, RandomVerticalFlip
from recio.transforms._mixing import Mixer, MixUp
from recio.transforms._values import Normalize, RandomErasing, ToTensor, erases_with_levels, normalize_erasure

_MOST_ERASURES = 4  # `kMaxErasures`

# What a transform works on. Pixels come first, then the batch's values, then the batch as a whole.
_PIXELS, _VALUES, _BATCH = range(3)


class View(NamedTuple):
    steps: list[Step]
    size: Size | None  # None if it depends on the images
    scale: list[float]  # by output channel: value = pixel * scale + bias
    bias: list[float]


@dataclass(frozen=True, slots=True)
class CompiledTransforms:
    views: tuple[View, ...]
    multi_view: bool = False
    shared_steps: int = 0  # the first of each view, which draw the same in all
    mixers: tuple[tuple[float, Mixer], ...] = ()  # with their probabilities

    @property
    def num_classes(self) -> int:
        """Of the soft labels; 0 if there are none."""
        return self.mixers[0][1].num_classes if self.mixers else 0

    @property
    def calls_python(self) -> bool:
        return any(step.function is not None for view in self.views for step in view.steps)


def compile_transform(transform: object, channels: int, floats: bool) -> CompiledTransforms:
    transforms = list(flatten(transform))
    split = next(
        (place for place, each in enumerate(transforms) if isinstance(each, MultiView)), len(transforms)
    )
    before, after, multi = transforms[:split], transforms[split + 1 :], next(iter(transforms[split:]), None)
    recipes = (
        [[*before, *view, *after] for view in multi._views()] if isinstance(multi, MultiView) else [before]
    )
    for recipe in recipes:
        _check_order(recipe)
    mixing = [each for recipe in recipes for each in recipe if _level(each) == _BATCH]
    if mixing and multi:
        raise ValueError("MixUp and CutMix cannot be used with MultiView")
    if len(mixing) > 1:
        raise ValueError("a batch is mixed only once: use RandomChoice([MixUp(...), CutMix(...)])")
    mixers = tuple(_mixers(mixing[0], 1.0)) if mixing else ()
    if len({mixer.num_classes for _, mixer in mixers}) > 1:
        raise ValueError("MixUp and CutMix have different num_classes")
    views = tuple(_compile_view(recipe, channels, floats) for recipe in recipes)
    return CompiledTransforms(
        views, multi is not None, sum(len(each._steps(channels)) for each in before), mixers
    )


def _leaves(transform: Transform) -> Iterator[Transform]:
    if not isinstance(transform, Branching):
        yield transform
        return
    for _, branch in transform._branches():
        for each in branch:
            yield from _leaves(each)


def _level_of_leaf(leaf: Transform) -> int:
    if isinstance(leaf, Mixer):
        return _BATCH
    return _VALUES if isinstance(leaf, (Normalize, RandomErasing)) else _PIXELS


def _level(transform: Transform) -> int:
    levels = set(map(_level_of_leaf, _leaves(transform)))
    normalizes = isinstance(transform, Branching) and any(
        isinstance(leaf, Normalize) for leaf in _leaves(transform)
    )
    if len(levels) > 1 or normalizes:
        raise ValueError(
            f"{type(transform).__name__} can hold transforms of pixels, or RandomErasing, or MixUp and CutMix, "
            "but only one of these kinds, and no Normalize. Put the others after it."
        )
    return max(levels, default=_PIXELS)


def _check_order(recipe: Sequence[Transform]) -> None:
    highest: Transform | None = None
    erased = False
    for each in recipe:
        if any(isinstance(leaf, MultiView) for leaf in _leaves(each)):
            raise ValueError("MultiView can be used once, and not inside another transform")
        level, reached = _level(each), _level(highest) if highest else _PIXELS
        # These give the same result on either side.
        is_flip = isinstance(each, (RandomHorizontalFlip, RandomVerticalFlip))
        commutes = isinstance(each, ToTensor) or (is_flip and reached == _VALUES and not erased)
        if level < reached and not commutes:
            order = sorted(recipe, key=lambda t: _VALUES if isinstance(t, ToTensor) else _level(t))
            names = ", ".join(type(t).__name__ for t in order)
            raise ValueError(
                f"{type(each).__name__} cannot follow {type(highest).__name__}. This order works: {names}"
            )
        highest = each if level >= reached else highest
        erased |= level == _VALUES and not isinstance(each, Normalize)


def _mixers(transform: Transform, probability: float) -> Iterator[tuple[float, Mixer]]:
    if isinstance(transform, Mixer):
        yield probability, transform
    for share, branch in transform._branches() if isinstance(transform, Branching) else ():
        if len(branch) > 1:
            raise ValueError("a batch is mixed only once: use RandomChoice([MixUp(...), CutMix(...)])")
        for each in branch:
            yield from _mixers(each, probability * share)


def _compile_view(recipe: Sequence[Transform], channels: int, floats: bool) -> View:
    steps: list[Step] = []
    size = None
    scale, bias = [1 / 255] * channels, [0.0] * channels
    for each in recipe:
        for leaf in _leaves(each):
            if isinstance(leaf, (Normalize, ToTensor, MixUp)) and not floats:
                raise ValueError(
                    f'{type(leaf).__name__} gives floats: remove it, or use a dtype other than "uint8"'
                )
        if isinstance(each, Normalize):
            mean, std = each._per_channel(channels)
            scale = [value / s for value, s in zip(scale, std, strict=True)]
            bias = [(value - m) / s for value, m, s in zip(bias, mean, std, strict=True)]
            steps = [
                normalize_erasure(step, mean, std) if isinstance(step, EraseStep) else step for step in steps
            ]
        steps += each._steps(channels)
        size = each._size_after(size)
    erasures = [step for step in steps if isinstance(step, EraseStep)]
    if len(erasures) > _MOST_ERASURES:
        raise ValueError(f"RandomErasing can be used at most {_MOST_ERASURES} times")
    if not floats and not all(map(erases_with_levels, erasures)):
        raise ValueError('RandomErasing: with dtype="uint8", its value must be a whole number from 0 to 255')
    return View(steps, size, scale, bias)
