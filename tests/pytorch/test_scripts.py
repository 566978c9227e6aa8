"""Data code in the shape of torchvision's classification recipe and of timm's scripts runs natively."""

import random

import numpy as np
import pytest
from distributions import assert_alike

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
timm_data = pytest.importorskip("timm.data")
DataLoader = pytest.importorskip("recio.torch").DataLoader
default_collate = torch.utils.data.default_collate
v1 = torchvision.transforms
v2 = pytest.importorskip("torchvision.transforms.v2")

# Any step that falls back to Python warns, and so fails these tests.
pytestmark = pytest.mark.filterwarnings("error::recio.RecioWarning")

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
NORMALIZED_LEVEL = 1.01 / 255 / min(STD)
SIDE = 24

# The recipe takes either version of the transforms, and applies them to PIL images or to tensors of bytes.
VARIANTS = [(v1, "pil"), (v1, "tensor"), (v2, "pil"), (v2, "tensor")]
each_variant = pytest.mark.parametrize(
    ("module", "backend"), VARIANTS, ids=["v1", "v1-tensor", "v2", "v2-tensor"]
)


class Preset:
    """The recipe keeps each list inside an object of its own."""

    def __init__(self, module, backend, pixel_steps, last_steps=()):
        to_bytes = [module.PILToTensor()]
        steps = pixel_steps + to_bytes if backend == "pil" else to_bytes + pixel_steps
        steps.append(
            v2.ToDtype(torch.float, scale=True) if module is v2 else v1.ConvertImageDtype(torch.float)
        )
        steps += [module.Normalize(MEAN, STD), *last_steps]
        if module is v2:
            steps.append(v2.ToPureTensor())
        self.transforms = module.Compose(steps)

    def __call__(self, img):
        return self.transforms(img)


def load(loader_class, dataset, sampler, batch_size=7, collate_fn=default_collate):
    """Both loaders get the same call. torch's has no workers here, since they would only cost time."""
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    workers = {"num_workers": 16, "pin_memory": True} if loader_class is DataLoader else {}
    loader = loader_class(dataset, batch_size=batch_size, sampler=sampler, collate_fn=collate_fn, **workers)
    return [torch.cat(parts) for parts in zip(*loader, strict=True)]


@each_variant
def test_torchvisions_validation_gives_the_same_tensors(root, module, backend):
    preset = Preset(module, backend, [module.Resize(28, antialias=True), module.CenterCrop(SIDE)])
    dataset = torchvision.datasets.ImageFolder(root, preset)
    sampler = torch.utils.data.SequentialSampler(dataset)

    actual, expected = (load(each, dataset, sampler) for each in (DataLoader, torch.utils.data.DataLoader))

    torch.testing.assert_close(actual, expected, rtol=0, atol=NORMALIZED_LEVEL)


POLICIES = {
    "none": lambda module, **options: [],
    "ra": lambda module, **options: [module.RandAugment(**options)],
    "ta_wide": lambda module, **options: [module.TrivialAugmentWide(**options)],
    "augmix": lambda module, **options: [module.AugMix(severity=3, **options)],
    "imagenet": lambda module, **options: [
        module.AutoAugment(module.AutoAugmentPolicy("imagenet"), **options)
    ],
}


@pytest.mark.parametrize(
    ("policy", "variant"),
    [("none", 0), ("none", 3), ("ra", 1), ("ta_wide", 2), ("augmix", 0), ("imagenet", 3)],
)
def test_torchvisions_training_gives_the_same_distribution(root, policy, variant):
    module, backend = VARIANTS[variant]
    bilinear = {"interpolation": v1.InterpolationMode.BILINEAR}
    steps = [module.RandomResizedCrop(SIDE, antialias=True, **bilinear), module.RandomHorizontalFlip(0.5)]
    erasing = [] if policy == "none" else [module.RandomErasing(p=0.1)]
    preset = Preset(module, backend, steps + POLICIES[policy](module, **bilinear), erasing)
    dataset = torchvision.datasets.ImageFolder(root, preset)

    actual, _ = load(DataLoader, dataset, [5] * 2000, 100)
    expected, _ = load(torch.utils.data.DataLoader, dataset, [5] * 400, 100)

    assert_alike(actual, expected)


@pytest.mark.parametrize("is_native", [True, False])
def test_mixing_in_collate_fn_mixes_images_and_labels_alike(root, is_native, monkeypatch):
    dataset = torchvision.datasets.ImageFolder(root, Preset(v2, "pil", [v2.CenterCrop(SIDE)]))
    mixup = v2.MixUp(alpha=0.2, num_classes=3)
    mix = v2.RandomChoice([mixup]) if is_native else lambda images, labels: mixup(images, labels)
    if is_native:
        monkeypatch.setattr(v2.MixUp, "forward", None)

    def collate_fn(batch):
        return mix(*default_collate(batch))

    images, labels = load(DataLoader, dataset, [0, 13] * 40, 2, collate_fn)

    first_share = labels[:, 0, None, None, None]
    expected = first_share * dataset[0][0] + (1 - first_share) * dataset[13][0]
    torch.testing.assert_close(images, expected, rtol=0, atol=1e-4)
    torch.testing.assert_close(labels[:, 0] + labels[:, 2], torch.ones(80))
    assert len(labels[:, 0].unique()) > 20


def by_timm(root, sampler, **options):
    """timm's own loader, with the prefetcher that its scripts use by default."""
    dataset = torch.utils.data.Subset(timm_data.create_dataset("", str(root)), sampler)
    loader = timm_data.create_loader(dataset, SIDE, 100, num_workers=0, device=torch.device("cpu"), **options)
    dataset.dataset.transform = dataset.transform
    return [torch.cat(parts) for parts in zip(*loader, strict=True)]


def by_recio(root, sampler, **options):
    """These are the lines that docs/torch.md puts in the place of `create_loader`."""
    dataset = timm_data.create_dataset("", str(root))
    dataset.transform = timm_data.create_transform(SIDE, **options)
    return load(DataLoader, dataset, sampler, 100)


def test_timms_validation_gives_the_same_tensors(root):
    options = {"interpolation": "bicubic", "crop_pct": 0.95}

    torch.testing.assert_close(by_recio(root, range(14), **options), by_timm(root, range(14), **options))


@pytest.mark.parametrize(
    "options",
    [{}, {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}],
    ids=["default", "RandAugment"],
)
def test_timms_training_gives_the_same_distribution(root, options):
    options = {"is_training": True, "interpolation": "random", **options}

    assert_alike(by_recio(root, [5] * 2000, **options)[0], by_timm(root, [5] * 500, **options)[0])


def test_timms_mixing_collate_gets_the_bytes_that_it_expects(root):
    dataset = timm_data.create_dataset("", str(root))
    dataset.transform = timm_data.create_transform(SIDE, interpolation="bicubic", use_prefetcher=True)
    collate = timm_data.FastCollateMixup(mixup_alpha=0.8, cutmix_alpha=1.0, num_classes=3)

    actual, expected = (
        load(each, dataset, range(14), 2, collate) for each in (DataLoader, torch.utils.data.DataLoader)
    )

    torch.testing.assert_close(actual, expected)
