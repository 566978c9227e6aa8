"""Compares `recio.torch.DataLoader` with torch's. Importing this skips a module of tests if a library is missing."""

import copy

import pytest

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
timm_data = pytest.importorskip("timm.data")
RepeatAugSampler = timm_data.distributed_sampler.RepeatAugSampler
DataLoader = pytest.importorskip("recio.torch").DataLoader
data = torch.utils.data
v1 = torchvision.transforms
v2 = pytest.importorskip("torchvision.transforms.v2")
ImageFolder = torchvision.datasets.ImageFolder


def exact(*later):
    return v1.Compose([v1.CenterCrop(16), v1.ToTensor(), *later])


def two_epochs(loader):
    torch.manual_seed(3)
    return [list(loader), list(loader), torch.rand(())]


def assert_like_torch(dataset, *arguments, **options):
    """Both the batches and the state in which they leave torch's generator must be the same."""
    loader = DataLoader(dataset, *arguments, **copy.deepcopy(options))
    expected = data.DataLoader(dataset, *arguments, **options)

    torch.testing.assert_close(two_epochs(loader), two_epochs(expected))
    assert len(loader) == len(expected)
    return loader
