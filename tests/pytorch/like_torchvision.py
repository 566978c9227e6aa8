"""One list of transforms, run by a recio loader and by torchvision's ImageFolder."""

import pytest

import recio

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
EXACT = 1e-5


def by_recio(path, transform, **options):
    return torch.cat(
        [images for images, _ in recio.Loader(path, 64, transform, framework="torch", **options)]
    )


def by_torchvision(root, transform):
    return torch.stack([image for image, _ in torchvision.datasets.ImageFolder(root, transform)])


def largest_difference(root, transform, **options):
    return (by_recio(root, transform, **options).float() - by_torchvision(root, transform)).abs().max()
