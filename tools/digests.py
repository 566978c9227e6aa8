"""Print a digest of what recio makes of a folder of JPEGs under many settings. Platforms must agree."""

import argparse
import hashlib
import itertools
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import recio
from recio import transforms as T

SIZE = (45, 67)  # no multiple of a vector's width
FILTERS = ("nearest", "bilinear", "bicubic")


def generate(folder: Path) -> None:
    from images import jpegs  # in tests/

    folder.mkdir(parents=True, exist_ok=True)
    for index, data in enumerate(
        [*jpegs(10, 1, 20), *jpegs(40, 40, 200, seed=1), *jpegs(10, 400, 900, seed=2)]
    ):
        (folder / f"{index:02}.jpg").write_bytes(data)


def settings() -> Iterator[tuple[str, list[T.Transform], dict[str, Any]]]:
    crop = T.RandomResizedCrop(SIZE)
    yield "whole", [T.CenterCrop(900)], {"dtype": "uint8"}
    for mode in ("constant", "edge", "reflect", "symmetric"):
        padded = T.RandomCrop(SIZE, padding=7, padding_mode=mode)
        yield f"pad {mode}", [crop, padded, T.RandomHorizontalFlip(), T.RandomVerticalFlip()], {}
    for name, antialias, size in itertools.product(FILTERS, (True, False), (9, SIZE, 224)):
        resize = T.RandomResizedCrop(size, interpolation=name, antialias=antialias)
        yield f"resize {name} {antialias} {size}", [resize], {"dtype": "uint8"}
    effects = [
        T.ColorJitter(0.8, 0.8, 0.8, 0.5),
        T.RandomGrayscale(0.5),
        T.RandomSolarize(128),
        T.GaussianBlur(9),
        T.RandomShrink(),
        T.RandAugment(4),
        T.TrivialAugmentWide(),
        T.AutoAugment(),
        *(T.RandomAffine(45, (0.2, 0.2), (0.5, 1.5), 20, interpolation=name) for name in FILTERS),
    ]
    for (number, effect), color in itertools.product(enumerate(effects), ("rgb", "gray")):
        yield f"effect {number} {type(effect).__name__} {color}", [crop, effect], {"color": color}
    dtypes, layouts = ("uint8", "float32", "float16", "bfloat16"), ("NCHW", "NHWC")
    for dtype, layout, color in itertools.product(dtypes, layouts, ("rgb", "bgr", "gray")):
        values = [] if dtype == "uint8" else [T.Normalize(0.45, 0.225)]
        yield f"{dtype} {layout} {color}", [crop, *values], {"dtype": dtype, "layout": layout, "color": color}
    for dtype, mixer in itertools.product(dtypes[1:], (T.MixUp, T.CutMix)):
        # Noise comes from the C library's logf and cosf, whose last bits differ between systems.
        erase = T.RandomErasing(value=0.3 if dtype == "float32" else "random")
        mixed = [crop, T.Normalize(0.45, 0.225), erase, mixer(num_classes=10)]
        yield f"{mixer.__name__} {dtype}", mixed, {"dtype": dtype}


def print_digests(folder: Path, rec: Path) -> None:
    with recio.RecordWriter(rec) as writer:
        for index, file in enumerate(sorted(folder.iterdir())):
            writer.write(file.read_bytes(), index % 10)
    for suffix in (".rec", ".idx", ".seek"):
        print(hashlib.sha256(rec.with_suffix(suffix).read_bytes()).hexdigest(), suffix)
    bare = rec.with_name("bare.rec")  # without seek points
    bare.write_bytes(rec.read_bytes())
    warnings.filterwarnings("ignore", ".* has no seek file")
    for (name, transform, options), path in itertools.product(settings(), (rec, bare)):
        digest = hashlib.sha256()
        with recio.Loader(path, transform=transform, shuffle=True, **{"batch_size": 16, **options}) as loader:
            for images, labels in loader:
                digest.update(images.tobytes() + labels.tobytes())
        print(digest.hexdigest(), path.name, name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--generate", action="store_true", help="fill the folder first")
    arguments = parser.parse_args()
    if arguments.generate:
        generate(arguments.folder)
    with tempfile.TemporaryDirectory() as scratch:
        print_digests(arguments.folder, Path(scratch, "train.rec"))


if __name__ == "__main__":
    main()
