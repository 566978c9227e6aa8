"""Transforms with torchvision's names, arguments and distributions.

They only describe work: a `Loader` runs them, natively, on the CPU or the GPU.
"""

from recio.transforms._base import Compose, Transform
from recio.transforms._color import ColorJitter, GaussianBlur, RandomGrayscale, RandomSolarize
from recio.transforms._containers import Lambda, MultiView, RandomApply, RandomChoice
from recio.transforms._geometry import (
    CenterCrop,
    InterpolationMode,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomShrink,
    RandomVerticalFlip,
    Resize,
)
from recio.transforms._mixing import CutMix, MixUp
from recio.transforms._policies import AutoAugment, AutoAugmentPolicy, RandAugment, TrivialAugmentWide
from recio.transforms._values import Normalize, RandomErasing, ToTensor
from recio.transforms._warps import RandomAffine, RandomRotation

__all__ = [
    "AutoAugment",
    "AutoAugmentPolicy",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "CutMix",
    "GaussianBlur",
    "InterpolationMode",
    "Lambda",
    "MixUp",
    "MultiView",
    "Normalize",
    "Pad",
    "RandAugment",
    "RandomAffine",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomShrink",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "ToTensor",
    "Transform",
    "TrivialAugmentWide",
]
