"""Standard recipes, as lists of transforms for `Loader(transform=...)`. Each list is yours to change."""

from __future__ import annotations

from recio import transforms as T

__all__ = ["cifar", "dino", "face", "imagenet_modern", "imagenet_train", "imagenet_val", "simclr"]

_IMAGENET = T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def imagenet_train(size: int = 224) -> list[T.Transform]:
    """Random-resized crop and flip."""
    return [T.RandomResizedCrop(size), T.RandomHorizontalFlip(), _IMAGENET]


def imagenet_val(size: int = 224, resize: int | None = None) -> list[T.Transform]:
    """The middle of the image, after its shorter side is brought to `resize`: by default 256/224 of `size`."""
    return [T.Resize(size * 256 // 224 if resize is None else resize), T.CenterCrop(size), _IMAGENET]


def imagenet_modern(size: int = 224, num_classes: int = 1000) -> list[T.Transform]:
    """The augmentations of torchvision's IMAGENET1K_V2 weights. Labels are soft."""
    return [
        T.RandomResizedCrop(size),
        T.RandomHorizontalFlip(),
        T.TrivialAugmentWide(interpolation="bilinear"),
        _IMAGENET,
        T.RandomErasing(0.1),
        T.RandomChoice(
            [T.MixUp(alpha=0.2, num_classes=num_classes), T.CutMix(alpha=1.0, num_classes=num_classes)]
        ),
    ]


def _self_supervised(crop: T.Transform, jitter: T.ColorJitter, size: int, blur: float) -> list[T.Transform]:
    return [
        crop,
        T.RandomHorizontalFlip(),
        T.RandomApply([jitter], 0.8),
        T.RandomGrayscale(0.2),
        T.RandomApply([T.GaussianBlur(size // 20 * 2 + 1)], blur),
    ]


def simclr(size: int = 224) -> list[T.Transform]:
    """The two views of Chen et al. (2020)."""
    view = _self_supervised(T.RandomResizedCrop(size), T.ColorJitter(0.8, 0.8, 0.8, 0.2), size, 0.5)
    return [T.MultiView([view, view]), _IMAGENET]


def dino(global_size: int = 224, local_size: int = 96, local_crops: int = 8) -> list[T.Transform]:
    """The two global views and the local ones of Caron et al. (2021)."""

    def view(size: int, scale: tuple[float, float], blur: float) -> list[T.Transform]:
        crop = T.RandomResizedCrop(size, scale, interpolation="bicubic")
        return _self_supervised(crop, T.ColorJitter(0.4, 0.4, 0.2, 0.1), 224, blur)

    first = view(global_size, (0.4, 1), 1)
    second = [*view(global_size, (0.4, 1), 0.1), T.RandomSolarize(128, 0.2)]
    return [T.MultiView([first, second, *[view(local_size, (0.05, 0.4), 0.5)] * local_crops]), _IMAGENET]


def face(size: int = 112, shrink: float = 0.0) -> list[T.Transform]:
    """A flip, and values of -1..1. `shrink` is the probability of a loss of resolution."""
    return [T.Resize((size, size)), T.RandomShrink(p=shrink), T.RandomHorizontalFlip(), T.Normalize(0.5, 0.5)]


def cifar() -> list[T.Transform]:
    """A shift of up to 4 pixels and a flip, normalised with CIFAR-10's statistics."""
    normalize = T.Normalize((0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616))
    return [T.Resize(32), T.RandomCrop(32, padding=4), T.RandomHorizontalFlip(), normalize]
