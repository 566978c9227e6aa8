"""The transform objects of torchvision and timm give their own results in a recio loader."""

import random
import warnings

import numpy as np
import pytest
from distributions import assert_alike
from images import jpegs, write_rec
from PIL import Image
from pytorch.like_torchvision import EXACT, MEAN, STD, by_recio, by_torchvision, largest_difference

import recio
from recio import transforms as T

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
timm_data = pytest.importorskip("timm.data")
v1 = torchvision.transforms
v2 = pytest.importorskip("torchvision.transforms.v2")

# A step that falls back to Python fails a test, unless the test expects its warning.
pytestmark = pytest.mark.filterwarnings("error::recio.RecioWarning", "ignore:The transform `ToTensor")

NORMALIZED_LEVEL = 1 / 255 / min(STD)
BICUBIC, NEAREST = v1.InterpolationMode.BICUBIC, v1.InterpolationMode.NEAREST


def to_floats(module):
    return [module.PILToTensor(), module.ConvertImageDtype(torch.float32)]


# Each is a list for either version of torchvision, and the largest difference that it may have.
LISTS = {
    "validation": (
        lambda m: [m.Resize(36), m.CenterCrop(32), m.ToTensor(), m.Normalize(MEAN, STD)],
        1.01 * NORMALIZED_LEVEL,
    ),
    "Pillow ignores antialias": (
        lambda m: [m.Resize((9, 12), BICUBIC, antialias=False), m.ToTensor()],
        EXACT,
    ),
    "tensors do not": (lambda m: [m.ToTensor(), m.Resize((9, 12), antialias=False)], 1.01 / 255),
    "nearest on PIL images": (lambda m: [m.Resize((17, 23), NEAREST), m.ToTensor()], EXACT),
    "nearest on tensors": (lambda m: [m.ToTensor(), m.Resize((16, 32), NEAREST)], EXACT),
    "fill in levels": (lambda m: [m.CenterCrop(8), m.Pad(2, fill=(1, 2, 200)), *to_floats(m)], EXACT),
    "fill in bytes": (lambda m: [m.CenterCrop(8), m.PILToTensor(), m.Pad(2, fill=1), to_floats(m)[1]], EXACT),
    "fill in fractions": (lambda m: [m.CenterCrop(8), m.ToTensor(), m.Pad(2, fill=1)], EXACT),
    "fill after Normalize": (
        lambda m: [m.CenterCrop(8), m.ToTensor(), m.Normalize(MEAN, STD), m.Pad(2)],
        0.51 * NORMALIZED_LEVEL,
    ),
    "threshold in fractions": (lambda m: [m.CenterCrop(32), m.ToTensor(), m.RandomSolarize(0.3, p=1)], EXACT),
    "geometry after Normalize": (
        lambda m: [
            m.ToTensor(),
            m.Normalize(MEAN, STD),
            m.Resize(36),
            m.CenterCrop(32),
            m.RandomVerticalFlip(1),
        ],
        1.01 * NORMALIZED_LEVEL,
    ),
    "containers": (
        lambda m: [
            m.Compose(
                [m.CenterCrop(16), m.RandomApply(torch.nn.ModuleList([m.RandomHorizontalFlip(1)]), p=1)]
            ),
            m.RandomChoice([m.RandomGrayscale(1), m.RandomVerticalFlip(1)], p=[1, 0]),
            m.ToTensor(),
            torch.nn.Sequential(m.Normalize(torch.tensor(MEAN), torch.tensor(STD))),
        ],
        EXACT,
    ),
    "back to PIL": (
        lambda m: [m.ToTensor(), m.ToPILImage(), m.CenterCrop(8), m.Pad(1, fill=1), m.ToTensor()],
        EXACT,
    ),
    "a function as ToTensor": (lambda m: [m.CenterCrop(8), v1.functional.to_tensor], EXACT),
    "identities": (
        lambda m: [
            m.CenterCrop(8),
            m.RandomChoice([torch.nn.Identity(), m.RandomInvert(1)], p=[1, 0]),
            m.ToTensor(),
            m.Lambda(lambda image: image),
        ],
        EXACT,
    ),
    "convert unless RGB": (
        lambda m: [
            m.Lambda(lambda img: img.convert("RGB") if img.mode != "RGB" else img),
            m.CenterCrop(8),
            m.ToTensor(),
        ],
        EXACT,
    ),
    "convert to RGB": (lambda m: [m.CenterCrop(8), lambda image: image.convert("RGB"), m.ToTensor()], EXACT),
}


@pytest.mark.parametrize("module", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("name", LISTS)
def test_a_fixed_list_gives_torchvisions_tensors(root, module, name):
    make, limit = LISTS[name]

    assert largest_difference(root, module.Compose(make(module))) <= limit


# Arguments for the transforms that need some, or that would often do nothing.
ARGUMENTS = {
    "CenterCrop": [8],
    "ColorJitter": [0.5],
    "ConvertImageDtype": [torch.float32],
    "GaussianBlur": [5, (0.5, 3)],
    "Pad": [3],
    "RandomAdjustSharpness": [3],
    "RandomAffine": [20],
    "RandomCrop": [16],
    "RandomPosterize": [2],
    "RandomResize": [16, 40],
    "RandomResizedCrop": [16],
    "RandomRotation": [40],
    "RandomShortestSize": [[16, 30], 28],
    "RandomSolarize": [100],
    "Resize": [20],
    "ScaleJitter": [(20, 30)],
    "ToDtype": [torch.float32, True],
}
TESTED_ELSEWHERE = {
    "Compose",
    "CutMix",
    "FiveCrop",
    "Lambda",
    "MixUp",
    "Normalize",
    "RandomIoUCrop",
    "TenCrop",
    "ToPILImage",
}
NO_TRANSFORMS = {"AutoAugmentPolicy", "InterpolationMode", "Transform"}
OF_TENSORS = {"ConvertImageDtype", "GaussianNoise", "RandomErasing", "ToDtype"}


def namesakes(module):
    names = sorted(set(T.__all__) - TESTED_ELSEWHERE - NO_TRANSFORMS)
    return [
        pytest.param(module, name, id=f"{module.__name__}.{name}") for name in names if hasattr(module, name)
    ]


@pytest.mark.parametrize(("module", "name"), namesakes(v1) + namesakes(v2))
def test_every_namesake_is_native_and_draws_as_recios_own_does(root, module, name):
    def made_by(library):
        arguments = ARGUMENTS.get(name, [])
        if name in ("RandomApply", "RandomChoice", "RandomOrder"):
            arguments = [[library.RandomInvert(), library.Pad(2)]]
        first = [library.PILToTensor()] if name in OF_TENSORS else []
        last = [] if name == "RandomErasing" else [library.Resize((12, 12))]
        return [library.CenterCrop(24), *first, getattr(library, name)(*arguments), *last]

    assert torch.equal(by_recio(root, made_by(module)), by_recio(root, made_by(T)))


def test_a_detection_list_moves_the_boxes_as_recios_own_does(tmp_path):
    labels = [[2, 5, 0, 0.1, 0.2, 0.6, 0.7, 1, 0.5, 0.5, 0.9, 0.6]] * 8
    path = write_rec(tmp_path / "boxes.rec", jpegs(8, 40, 70), labels)

    def pixel_steps(library, fill):
        crop = library.RandomIoUCrop(sampler_options=[0.1, 0.3])
        return [
            library.RandomPhotometricDistort(),
            library.RandomZoomOut(fill),
            crop,
            library.Resize((24, 24)),
        ]

    foreign = [v2.ToImage(), *pixel_steps(v2, {torchvision.tv_tensors.Image: (9, 8, 7), "others": 0})]
    foreign += [v2.ToDtype(torch.float32, True), v2.Normalize(MEAN, STD)]
    foreign += [v2.ClampBoundingBoxes(), v2.SanitizeBoundingBoxes(3)]
    own = [*pixel_steps(T, (9, 8, 7)), T.SanitizeBoundingBoxes(3), T.Normalize(MEAN, STD)]
    (actual,), (expected,) = (recio.Loader(path, 8, each, boxes=True) for each in (foreign, own))

    np.testing.assert_array_equal(actual.images, expected.images)
    np.testing.assert_array_equal(actual.labels, expected.labels)


def test_a_fill_for_masks_is_not_dropped_in_silence(root):
    crop = v2.RandomCrop(8, padding=2, fill={torchvision.tv_tensors.Mask: 255, "others": 0})

    with pytest.warns(recio.RecioWarning, match="pass mask_fill=255"):
        recio.Loader(root, 2, crop)


def test_v2_keeps_its_levels_without_scale_and_takes_a_fill_for_each_type(root):
    fill = {torchvision.tv_tensors.Image: 200, Image.Image: 7, "others": 0}
    steps = [v2.CenterCrop(8), v2.Pad(1, fill), v2.ToImage(), v2.Pad(1, fill), v2.ToDtype(torch.float32)]

    assert largest_difference(root, v2.Compose([*steps, v2.Normalize([100], [50])])) <= EXACT


@pytest.mark.parametrize("module", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize(("padding", "size"), [((3, 0), (8, 14)), ((1, 2, 3, 4), (14, 12))])
def test_a_random_crop_pads_the_sides_that_it_is_told_to(root, module, padding, size):
    steps = [module.CenterCrop(8), module.RandomCrop(size, padding), module.ToTensor()]

    assert largest_difference(root, module.Compose(steps)) <= EXACT


@pytest.mark.parametrize("kind", [torch.Tensor, torchvision.tv_tensors.Image])
@pytest.mark.parametrize(
    "conversions",
    [[v2.PILToTensor()], [v2.ToImage()], [v2.ToImage(), v2.ToPureTensor()]],
    ids=["plain", "torchvision's", "plain again"],
)
def test_v2_looks_up_the_exact_type_of_a_tensor(root, kind, conversions):
    steps = [v2.Pad(1, {kind: 200, "others": 9}), v2.ToDtype({kind: torch.float32, "others": None}, True)]
    transform = v2.Compose([v2.CenterCrop(8), *conversions, *steps])
    expected = by_torchvision(root, transform)

    torch.testing.assert_close(by_recio(root, transform, dtype=expected.dtype), expected)


def test_a_list_for_a_dataset_of_tensors_keeps_its_units(root):
    steps = [v2.CenterCrop(8), v2.ToDtype(torch.float32), v2.Normalize([100], [50])]

    torch.testing.assert_close(
        by_recio(root, steps), by_torchvision(root, v2.Compose([v2.ToImage(), *steps]))
    )


def test_v2_passes_on_what_a_transform_is_not_for(root):
    steps = [v2.CenterCrop(8), v2.ToDtype(torch.float32), v2.ToImage(), v2.ToTensor()]

    assert largest_difference(root, v2.Compose(steps), dtype="uint8") == 0


def test_the_transforms_of_pretrained_weights_are_native(root):
    weights = torchvision.models.ResNet50_Weights.IMAGENET1K_V2

    assert largest_difference(root, weights.transforms()) <= 1.01 * NORMALIZED_LEVEL


@pytest.mark.parametrize("size", [32, (3, 21, 34)])
@pytest.mark.parametrize(
    "options",
    [
        {"crop_pct": 0.9},
        {"crop_mode": "squash"},
        {"crop_mode": "border"},
        {"crop_mode": "border", "crop_pct": 1.0},
        {"is_training": True, "no_aug": True},
    ],
)
def test_timms_fixed_transforms_give_its_tensors(root, size, options):
    transform = timm_data.create_transform(size, interpolation="bicubic", **options)

    assert largest_difference(root, transform) <= EXACT


@pytest.mark.parametrize("longest", [0, 0.3, 1])
@pytest.mark.parametrize("width", [25, 27], ids=["a half down", "a half up"])
def test_timms_resizing_rounds_as_it_does(root, longest, width):
    steps = [
        v1.CenterCrop((20, width)),
        timm_data.transforms.ResizeKeepRatio((10, 12), longest, "bicubic"),
        timm_data.transforms.CenterCropOrPad((9, 17), padding_mode="reflect"),
        v1.ToTensor(),
    ]

    assert largest_difference(root, v1.Compose(steps)) <= EXACT


def test_timms_transform_for_its_prefetcher_gives_bytes(root):
    transform = timm_data.create_transform(32, interpolation="bicubic", use_prefetcher=True)

    assert largest_difference(root, transform, dtype="uint8") == 0


def timm_training(**options):
    return timm_data.create_transform(24, is_training=True, **options)


RANDOM_LISTS = {
    "timm's AugMix": lambda: timm_training(auto_augment="augmix-m5-w4-d2"),
    "timm's weighted RandAugment": lambda: timm_training(
        auto_augment="rand-m7-n3-tweights", re_prob=0.5, re_count=3
    ),
    "timm's AutoAugment": lambda: timm_training(auto_augment="original-mstd0.5", re_prob=1, re_mode="rand"),
    "timm's 3a": lambda: timm_training(auto_augment="3a", color_jitter_prob=0.5, grayscale_prob=0.2),
    "v1": lambda: v1.Compose(
        [v1.RandomResizedCrop(24), v1.TrivialAugmentWide(), *to_floats(v1), v1.RandomErasing(value="random")]
    ),
    "v2": lambda: v2.Compose(
        [
            v2.ToImage(),
            v2.RandomCrop(24, padding=9, fill=255),
            v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8),
            v2.ToDtype(torch.float32, scale=True),
            v2.RandomAffine(30, (0.2, 0.1), shear=10, fill=0.5),
            v2.Normalize(MEAN, STD),
            v2.RandomErasing(value=3),
        ]
    ),
}


@pytest.mark.parametrize("name", RANDOM_LISTS)
def test_a_random_list_has_the_same_distribution(root, name):
    transform = RANDOM_LISTS[name]()
    path = root / "class2" / "1.jpg"
    image = Image.open(path).convert("RGB")
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)

    expected = torch.stack([transform(image) for _ in range(600)])
    actual = by_recio(recio.Dataset.from_files([path] * 3000), transform)

    assert_alike(actual, expected)


@pytest.mark.parametrize("library", ["timm", "torchvision"])
def test_a_mixer_gives_soft_labels(root, library):
    if library == "timm":
        mixer, least = timm_data.Mixup(0.8, 1.0, label_smoothing=0.3, num_classes=3), 0.1
    else:
        mixer, least = v2.RandomChoice([v2.MixUp(num_classes=3), v2.CutMix(num_classes=3)]), 0

    loader = recio.Loader(root, 7, [v2.CenterCrop(32), v2.ToTensor(), mixer], shuffle=True)
    labels = np.concatenate([labels for _ in range(4) for _, labels in loader])

    np.testing.assert_allclose(labels.sum(1), 1, rtol=1e-5)
    assert labels.min() == pytest.approx(least)
    assert ((labels > least + 0.05).sum(1) == 2).any()


def test_foreign_transforms_work_inside_recios_own_containers(root):
    views = [v1.Compose([v1.CenterCrop(side), v1.ToTensor(), v1.Pad(1, fill=1)]) for side in (8, 4)]

    ((large, small), _), *_ = recio.Loader(root, 14, T.MultiView(views), framework="torch")

    torch.testing.assert_close(large, by_torchvision(root, views[0]))
    torch.testing.assert_close(small, by_torchvision(root, views[1]))


def test_recios_own_fill_of_1_warns_only_after_to_tensor(root):
    with pytest.warns(recio.RecioWarning, match=r"Pad\(fill=1\) follows ToTensor"):
        padded = by_recio(root, [T.CenterCrop(8), T.ToTensor(), T.Pad(1, fill=1)])

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert torch.equal(by_recio(root, [T.CenterCrop(8), T.Pad(1, fill=1), T.ToTensor()]), padded)
        by_recio(root, [T.CenterCrop(8), T.ToTensor(), T.Pad(1, fill=255)])
