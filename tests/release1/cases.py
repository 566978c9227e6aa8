"""The settings whose batches were recorded from release 1. Never change one: its record would not fit it."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from recio import recipes
from recio import transforms as T
from recio.samplers import ClassBalancedSampler, PKSampler

SIZE = (27, 35)  # Neither side is a multiple of a vector's width.
FILTERS = ("nearest", "bilinear", "bicubic")
PADDING_MODES = ("constant", "edge", "reflect", "symmetric")
FILL = (10, 200, 90)

CROP = T.RandomResizedCrop(SIZE)
SMALL_CROP = T.RandomResizedCrop(6)
CENTER = T.CenterCrop(SIZE)
NORMALIZE = T.Normalize(0.45, 0.225)
FLOAT32 = {"dtype": "float32"}


@dataclass(frozen=True)
class Case:
    """A loader and how it is run. Unless `options` says otherwise, it gives uint8 batches of 10 with seed 7."""

    transform: Any
    options: dict[str, Any] = field(default_factory=dict)
    path: str = "photos.rec"
    make_sampler: Callable | None = None  # It is called with the dataset's labels.
    world_size: int = 1
    first_epoch: int = 0
    passes: int = 1
    most_batches: int | None = None  # Each pass is left after this many.
    later_transform: Any = None  # It is set after the first pass.

    @property
    def dtype(self):
        return self.options.get("dtype", "uint8")


def shift_and_invert(image, rng):
    """It draws raw bits, because NumPy may change its distributions but not its bit generators."""
    shift = int(rng.bit_generator.random_raw()) % 7
    return 255 - np.roll(image, shift, axis=1)


def geometry_cases():
    yield "no transform", Case(None, path="faces.rec")
    yield "whole images", Case(T.CenterCrop((200, 264)))
    yield "CenterCrop", Case(T.CenterCrop(21))
    yield "RandomResizedCrop", Case(CROP)
    yield "RandomResizedCrop ranges", Case(T.RandomResizedCrop(20, (0.3, 0.6), (0.5, 3.0)))
    yield "RandomResizedCrop that never fits", Case(T.RandomResizedCrop(20, (0.99, 1.0), (5.0, 6.0)))
    for name, antialias in itertools.product(FILTERS, (True, False)):
        for size in (9, (75, 101)):
            crop = T.RandomResizedCrop(size, interpolation=name, antialias=antialias)
            yield f"RandomResizedCrop {size} {name} antialias={antialias}", Case(crop)
        yield f"Resize {name} antialias={antialias}", Case(T.Resize(SIZE, name, antialias=antialias))
    yield "Resize shorter side", Case([T.Resize(40), CENTER])
    yield "Resize max_size", Case([T.Resize(30, T.InterpolationMode.BICUBIC, max_size=36), CENTER])
    yield "Resize to a flat shape", Case(T.Resize((5, 60), "bicubic"))
    yield "RandomCrop", Case(T.RandomCrop(SIZE))
    yield "RandomCrop pad_if_needed", Case(T.RandomCrop(70, pad_if_needed=True, fill=FILL))
    yield "Pad", Case([CROP, T.Pad(3)])
    yield "Pad with a colour", Case([CROP, T.Pad((2, 5), FILL)])
    for mode in PADDING_MODES:
        yield f"RandomCrop {mode}", Case([CROP, T.RandomCrop(SIZE, padding=7, padding_mode=mode)])
        yield f"Pad {mode}", Case([CROP, T.Pad((1, 2, 3, 4), padding_mode=mode)])


def effect_cases():
    effects = {
        "RandomHorizontalFlip": T.RandomHorizontalFlip(),
        "RandomVerticalFlip": T.RandomVerticalFlip(),
        "RandomRotation": T.RandomRotation(30),
        "RandomAffine": T.RandomAffine(30),
        "ColorJitter": T.ColorJitter(0.8, 0.8, 0.8, 0.5),
        "RandomSolarize": T.RandomSolarize(128),
        "GaussianBlur": T.GaussianBlur(9),
        "RandomShrink": T.RandomShrink(),
        "RandAugment": T.RandAugment(),
        "TrivialAugmentWide": T.TrivialAugmentWide(),
        "AutoAugment": T.AutoAugment(),
    }
    for (name, effect), color in itertools.product(effects.items(), ("rgb", "gray")):
        yield f"{name} {color}", Case([CROP, effect], {"color": color}, passes=2)

    variants = {
        "RandomHorizontalFlip p": T.RandomHorizontalFlip(0.9),
        "RandomVerticalFlip p": T.RandomVerticalFlip(0.2),
        "RandomRotation center": T.RandomRotation((10, 80), "bilinear", center=(5, 9), fill=FILL),
        "RandomRotation expand": [T.RandomRotation(60, "bicubic", expand=True), T.Resize(SIZE)],
        "RandomAffine center": T.RandomAffine((5, 20), shear=(-9, 9, -20, 20), fill=FILL, center=(3, 4)),
        "ColorJitter brightness": T.ColorJitter(brightness=(0.2, 1.7)),
        "ColorJitter contrast": T.ColorJitter(contrast=(0.2, 1.7)),
        "ColorJitter saturation": T.ColorJitter(saturation=(0.2, 1.7)),
        "ColorJitter hue": T.ColorJitter(hue=(-0.1, 0.4)),
        "RandomGrayscale": T.RandomGrayscale(),
        "RandomGrayscale p": T.RandomGrayscale(0.6),
        "RandomSolarize p": T.RandomSolarize(60, 0.9),
        "GaussianBlur sigma": T.GaussianBlur((3, 7), (0.5, 3.0)),
        "RandomShrink arguments": T.RandomShrink((0.3, 0.5), 0.9, "bicubic", antialias=False),
        "RandAugment arguments": T.RandAugment(4, 15, 21, "bilinear", FILL),
        "TrivialAugmentWide arguments": T.TrivialAugmentWide(11, "bilinear", FILL),
        "RandomApply": T.RandomApply([T.RandomSolarize(90, 1), T.GaussianBlur(3)]),
        "RandomApply p": T.RandomApply([T.ColorJitter(0.5)], 0.8),
        "RandomChoice": T.RandomChoice([T.RandomGrayscale(1), T.RandomRotation(40), T.GaussianBlur(5)]),
        "RandomChoice p": T.RandomChoice([[T.Pad(4), CENTER, T.ColorJitter(0.5)], CROP], [3, 1]),
        "Compose": T.Compose([T.RandomHorizontalFlip(), T.Compose([T.ColorJitter(0.4)])]),
        "Lambda": T.Lambda(shift_and_invert),
        "RandomErasing levels": T.RandomErasing(0.8, value=FILL),
    }
    for name in FILTERS:
        variants[f"RandomAffine {name}"] = T.RandomAffine(45, (0.2, 0.2), (0.5, 1.5), 20, name)
    for name, effect in variants.items():
        yield name, Case([CROP, effect], passes=2)

    # The 400 samples of many.rec reach every pair of operations in a policy.
    for policy in ("IMAGENET", "CIFAR10", "SVHN"):
        effect = T.AutoAugment(T.AutoAugmentPolicy[policy], "bilinear", FILL)
        yield f"AutoAugment {policy}", Case(effect, {"batch_size": 100}, "many.rec")
    yield "Lambda before a crop", Case([T.Lambda(shift_and_invert), CROP])
    yield (
        "effects before a crop",
        Case([T.ColorJitter(0.4, 0.4), T.GaussianBlur(5), T.RandomRotation(20), CROP]),
    )


def output_cases():
    dtypes = ("uint8", "float32", "float16", "bfloat16")
    layouts = ("NCHW", "NHWC", "channels_last")
    for dtype, layout, color in itertools.product(dtypes, layouts, ("rgb", "bgr", "gray")):
        transform = [CROP] if dtype == "uint8" else [CROP, NORMALIZE]
        yield f"{dtype} {layout} {color}", Case(transform, {"dtype": dtype, "layout": layout, "color": color})

    by_channel = T.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.4), inplace=True)
    yield "ToTensor", Case([CROP, T.ToTensor()], FLOAT32)
    yield "Normalize by channel", Case([CROP, by_channel], FLOAT32)
    yield "Normalize by channel bgr", Case([CROP, by_channel], {**FLOAT32, "color": "bgr"})
    yield "fill bgr", Case([CROP, T.Pad(2, FILL)], {"color": "bgr"})
    yield "flip after Normalize", Case([CROP, NORMALIZE, T.RandomHorizontalFlip()], FLOAT32)

    erasing = T.RandomErasing(0.9, (0.1, 0.2), (0.5, 2.0), (0.1, 0.5, 0.9), inplace=True)
    yield "RandomErasing", Case([CROP, NORMALIZE, T.RandomErasing()], FLOAT32)
    yield "RandomErasing before Normalize", Case([CROP, erasing, by_channel], FLOAT32)
    yield "RandomErasing twice", Case([CROP, by_channel, erasing, T.RandomErasing(value=0.3)], FLOAT32)
    # Noise comes from the C library's logf and cosf, whose last bits differ between systems.
    # So only a few values are pinned, in float16, which rounds those bits away.
    noise = T.RandomErasing(value="random")
    yield "RandomErasing noise", Case([SMALL_CROP, NORMALIZE, noise], {"dtype": "float16"})

    yield "exif whole images", Case(T.CenterCrop(100), {"exif": True})
    yield "exif crops", Case([CROP, T.RandomHorizontalFlip()], {"exif": True})


def view_and_mixing_cases():
    views = T.MultiView([CROP, CROP, [T.RandomResizedCrop(12), T.RandomGrayscale(0.5)]])
    yield "MultiView", Case(views)
    yield "MultiView between transforms", Case([T.RandomCrop(30), views, T.ColorJitter(0.4)])
    yield "MultiView normalized", Case([views, NORMALIZE, T.RandomErasing()], FLOAT32)

    for mixer in (T.MixUp, T.CutMix):
        name = mixer.__name__
        for dtype in ("float32", "float16", "bfloat16"):
            yield f"{name} {dtype}", Case([CROP, NORMALIZE, mixer(num_classes=4)], {"dtype": dtype})
        transform = [CROP, T.RandomErasing(), mixer(alpha=0.4, num_classes=6)]
        yield f"{name} alpha on two ranks", Case(transform, FLOAT32, world_size=2, passes=2)
        yield f"{name} of vectors", Case([CROP, mixer(num_classes=3)], FLOAT32, "vectors.rec")
    mixers = [T.MixUp(num_classes=4), T.CutMix(num_classes=4)]
    yield "a choice of mixers", Case([CROP, T.RandomChoice(mixers, [1, 2])], FLOAT32, passes=3)
    yield "mixing at times", Case([CROP, T.RandomApply(mixers[:1])], FLOAT32, passes=3)


def label_cases():
    float_labels = {"label_dtype": "float32"}
    yield "float labels", Case(CROP, float_labels)
    yield "vector labels", Case(CROP, float_labels, "vectors.rec")
    yield "label_column", Case(CROP, {"label_column": 1}, "vectors.rec")
    yield "faces shuffled", Case(T.RandomHorizontalFlip(), {"shuffle": True}, "faces.rec")

    transforms = {
        "Resize": T.Resize(SIZE),
        "RandomResizedCrop": CROP,
        "flips": [T.RandomHorizontalFlip(), T.RandomVerticalFlip(), T.Resize(SIZE)],
        "Pad and RandomCrop": [T.Pad((1, 2, 3, 4)), T.RandomCrop(20, padding=5)],
        "CenterCrop": T.CenterCrop(16),
        "RandomAffine": [T.RandomAffine(30, (0.2, 0.2), (0.7, 1.3), 10), T.Resize(SIZE)],
        "RandomRotation": [T.RandomRotation(45, expand=True), T.Resize(SIZE)],
    }
    for name, transform in transforms.items():
        yield f"boxes {name}", Case(transform, {"boxes": True}, "boxes.rec", passes=2)
    yield "boxes exif", Case(T.Resize(SIZE), {"boxes": True, "exif": True}, "boxes.rec")


def recipe_cases():
    # The default sizes are large, so those cases take four images.
    few = {**FLOAT32, "shuffle": True, "batch_size": 4}
    for name in ("imagenet_train", "imagenet_val", "imagenet_modern", "simclr", "dino", "face", "cifar"):
        yield f"recipe {name}", Case(getattr(recipes, name)(), few, most_batches=1)
    variants = {
        "imagenet_train": recipes.imagenet_train(32),
        "imagenet_val": recipes.imagenet_val(32, 41),
        "imagenet_modern": recipes.imagenet_modern(32, 4),
        "simclr": recipes.simclr(40),
        "dino": recipes.dino(32, 16, 2),
        "face": recipes.face(24, 0.6),
    }
    for name, transform in variants.items():
        yield f"recipe {name} with arguments", Case(transform, FLOAT32, passes=2)


SAMPLERS = {
    "list": lambda labels: [5, 5, 399, 0, *range(17, 300, 3)],
    "ClassBalancedSampler": ClassBalancedSampler,
    "ClassBalancedSampler arguments": lambda labels: ClassBalancedSampler(labels, num_samples=77, seed=3),
    "PKSampler": lambda labels: PKSampler(labels, 8, 4),
    "PKSampler arguments": lambda labels: PKSampler(labels, 4, 8, num_batches=6, seed=3),
}


def order_cases():
    shuffles = (False, True, "blocks")
    for shuffle, last_batch, ranks in itertools.product(shuffles, ("partial", "drop", "pad"), (1, 3)):
        options = {"shuffle": shuffle, "last_batch": last_batch, "batch_size": 48}
        case = Case(SMALL_CROP, options, "many.rec", world_size=ranks, passes=2)
        yield f"shuffle={shuffle} last_batch={last_batch} world_size={ranks}", case
    for shuffle in shuffles:
        yield f"shards shuffle={shuffle}", Case(CROP, {"shuffle": shuffle}, "shards-*.rec", passes=3)
    for seed in (0, -1, 2**40 + 1):
        yield f"seed={seed}", Case(CROP, {"shuffle": True, "seed": seed})
    yield "set_epoch", Case(CROP, {"shuffle": True}, first_epoch=41, passes=2)
    yield "set_transform", Case(CROP, {"shuffle": True}, passes=2, later_transform=SMALL_CROP)
    yield "passes that are left early", Case(CROP, {"shuffle": True}, passes=3, most_batches=1)
    yield "a rank without a valid row", Case(CROP, {"batch_size": 5}, "shards-*.rec", world_size=2)

    for (name, make_sampler), ranks in itertools.product(SAMPLERS.items(), (1, 2)):
        case = Case(SMALL_CROP, {"batch_size": 32}, "many.rec", make_sampler, world_size=ranks, passes=2)
        yield f"sampler {name} world_size={ranks}", case
    yield (
        "sampler of faces",
        Case(None, {"batch_size": 6}, "faces.rec", lambda labels: PKSampler(labels, 2, 3)),
    )

    skipping = {"on_error": "skip", "batch_size": 4}
    yield "skipping", Case(CROP, skipping, "damaged.rec", passes=2)
    yield "skipping a whole batch", Case(CROP, {**skipping, "batch_size": 2}, "damaged.rec")
    yield "skipping on two ranks", Case(CROP, {**skipping, "shuffle": True}, "damaged.rec", world_size=2)
    yield "skipping and mixing", Case([CROP, T.MixUp(num_classes=10)], {**skipping, **FLOAT32}, "damaged.rec")


LOADER_CASES = dict(
    itertools.chain(
        geometry_cases(),
        effect_cases(),
        output_cases(),
        view_and_mixing_cases(),
        label_cases(),
        recipe_cases(),
        order_cases(),
    )
)


def state_cases():
    for shuffle, ranks in itertools.product((False, True, "blocks"), (1, 3)):
        options = {"shuffle": shuffle, "batch_size": 32}
        case = Case(SMALL_CROP, options, "many.rec", world_size=ranks, first_epoch=2)
        yield f"shuffle={shuffle} world_size={ranks}", case
    for name, ranks in itertools.product(("list", "ClassBalancedSampler", "PKSampler"), (1, 2)):
        case = Case(
            SMALL_CROP, {"batch_size": 16}, "many.rec", SAMPLERS[name], world_size=ranks, first_epoch=1
        )
        yield f"sampler {name} world_size={ranks}", case
    shuffled = {"shuffle": True, "batch_size": 3}
    yield "photos", Case(CROP, shuffled)
    yield "shards", Case(CROP, shuffled, "shards-*.rec")
    yield "faces", Case(CROP, shuffled, "faces.rec")
    yield "the end of an epoch", Case(CROP, {"shuffle": True, "batch_size": 12})


def huge_state_cases():
    for shuffle in (True, "blocks"):
        options = {"shuffle": shuffle, "batch_size": 128}
        yield f"huge shuffle={shuffle}", Case(SMALL_CROP, options, "huge.rec", first_epoch=1, most_batches=3)


# Each state was saved after this many batches.
SAVED_STEPS = 2
STATE_CASES = dict(state_cases())
HUGE_STATE_CASES = dict(huge_state_cases())

MEANS = {"mean_r": 123.68, "mean_g": 116.779, "mean_b": 103.939}
DEVIATIONS = {"std_r": 58.393, "std_g": 57.12, "std_b": 57.375}
RANDOM_BOX = {
    "random_resized_crop": True,
    "min_random_area": 0.08,
    "max_random_area": 0.9,
    "min_aspect_ratio": 3 / 4,
    "max_aspect_ratio": 4 / 3,
}
JITTER = {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4}

# The iterators take **kwargs, so no signature shows these names and their defaults.
MXNET_DEFAULTS = {
    "label_width": 1,
    "path_imglist": "",
    "round_batch": True,
    "num_parts": 1,
    "part_index": 0,
    "shuffle": False,
    "seed": 0,
    "seed_aug": None,
    "shuffle_chunk_size": 0,
    "shuffle_chunk_seed": 0,
    "preprocess_threads": 4,
    "prefetch_buffer": 4,
    "ctx": "gpu",
    "dtype": "float32",
    "data_name": "data",
    "label_name": "softmax_label",
    "aug_seq": "aug_default",
    "verbose": True,
    "on_error": "raise",
    "max_errors": 100,
    "resize": -1,
    "inter_method": 1,
    "max_rotate_angle": 0,
    "rotate": -1,
    "rotate_list": "",
    "max_shear_ratio": 0,
    "min_random_scale": 1,
    "max_random_scale": 1,
    "min_img_size": 0,
    "max_img_size": 1e10,
    "min_aspect_ratio": None,
    "max_aspect_ratio": 0,
    "pad": 0,
    "fill_value": 255,
    "random_resized_crop": False,
    "min_random_area": 1,
    "max_random_area": 1,
    "min_crop_size": -1,
    "max_crop_size": -1,
    "rand_crop": False,
    "brightness": 0,
    "contrast": 0,
    "saturation": 0,
    "random_h": 0,
    "random_s": 0,
    "random_l": 0,
    "pca_noise": 0,
    "mean_img": "",
    **dict.fromkeys(("mean_r", "mean_g", "mean_b", "mean_a"), 0),
    **dict.fromkeys(("std_r", "std_g", "std_b", "std_a"), 1),
    "scale": 1,
    "max_random_contrast": 0,
    "max_random_illumination": 0,
    "mirror": False,
    "rand_mirror": False,
}

# Warps and the filters from 3 upwards are left out, because OpenCV computes them.
MXNET_CASES = {
    "defaults": {},
    "every default given": MXNET_DEFAULTS,
    "arguments as text": {"data_shape": "(3,20,24)", "rand_crop": "True", "seed": "5"},
    "grey": {"data_shape": (1, 27, 35), "rand_crop": True},
    "enlarged": {"data_shape": (3, 80, 90)},
    "resize nearest": {"resize": 40, "inter_method": 0},
    "resize bilinear": {"resize": 40},
    "resize bicubic": {"resize": 40, "inter_method": 2},
    "rand_crop": {"rand_crop": True},
    "pad": {"resize": 28, "pad": 6, "rand_crop": True},
    "fill_value": {"resize": 28, "pad": 6, "fill_value": 31, "rand_crop": True},
    "random_resized_crop": RANDOM_BOX,
    "central square": {"min_crop_size": 12, "max_crop_size": 30},
    "random square": {"min_crop_size": 12, "max_crop_size": 30, "rand_crop": True},
    "jitter": JITTER,
    "jitter of grey": {**JITTER, "data_shape": (1, 27, 35)},
    "hue, saturation and lightness": {"random_h": 36, "random_s": 50, "random_l": 40},
    "pca_noise": {"pca_noise": 0.1},
    "mirror": {"mirror": True},
    "rand_mirror": {"rand_mirror": True},
    "normalized": {**MEANS, **DEVIATIONS, "scale": 0.5},
    "training": {**RANDOM_BOX, **JITTER, **MEANS, "pca_noise": 0.1, "rand_mirror": True, "shuffle": True},
    "no augmenter": {"path_imgrec": "faces.rec", "data_shape": (3, 24, 24), "aug_seq": ""},
    "uint8": {"iterator": "ImageRecordUInt8Iter", **RANDOM_BOX, "rand_mirror": True},
    "int8": {"iterator": "ImageRecordInt8Iter", **MEANS, "rand_crop": True, "rand_mirror": True},
    "seed": {"shuffle": True, "rand_crop": True, "seed": 3},
    "seed_aug": {"shuffle": True, "rand_crop": True, "seed": 3, "seed_aug": 9},
    "shuffle_chunk_seed": {"shuffle": True, "shuffle_chunk_size": 1, "shuffle_chunk_seed": 4},
    "a part by bytes": {"num_parts": 3, "part_index": 1, "shuffle": True, "rand_crop": True},
    "a part by count": {"path_imgidx": "photos.idx", "num_parts": 3, "part_index": 2, "rand_crop": True},
    "shards": {"path_imgrec": "shards-00000.rec;shards-00001.rec", "shuffle": True},
    "vector labels": {"path_imgrec": "vectors.rec", "label_width": 3},
    "skipping": {"path_imgrec": "damaged.rec", "on_error": "skip", "batch_size": 4},
}
