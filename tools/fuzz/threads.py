"""Keeps the threaded core busy, for ThreadSanitizer: the queue, the workers, the GPU's upload and the scans."""

from __future__ import annotations

import logging
import tarfile
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import seeds
from decoders import BEST_AND_KERNELS, read_with
from images import encode, jpegs, picture, write_rec

import recio
from recio import transforms as T
from recio.decode._seek import seek_entry
from recio.decode._single import decode_jpeg

CROP = T.RandomResizedCrop(24)
TRANSFORMS = (
    [CROP, T.RandAugment()],
    [CROP, T.Lambda(lambda image, _: image[::-1])],
    [CROP, T.CutMix(num_classes=200)],
    T.MultiView([CROP, [CROP, T.ColorJitter(0.4, 0.4)]]),
)
SKIP = {"on_error": "skip", "max_errors": 100}
GOOD_IMAGES = 50
SHARDS = 4


def compare_thread_counts(path: Path, transforms: Sequence[Any] = TRANSFORMS) -> None:
    for decoder in BEST_AND_KERNELS[:2]:  # These are the CPU, and the kernels on the host.
        for transform in transforms:
            many = read_with(decoder, path, transform, threads=4, **SKIP)
            one = read_with(decoder, path, transform, threads=1, **SKIP)
            assert len(one.images) == GOOD_IMAGES
            assert np.array_equal(one.images, many.images)


def abandon_epochs(path: Path) -> None:
    """Close loaders whose workers are in the middle of their jobs."""
    for batches in range(4):
        with recio.Loader(path, 8, CROP, threads=4, shuffle=True, **SKIP) as loader:
            for _ in range(2):
                list(islice(loader, batches))
                loader.stats()


def run_epochs_in_a_row(path: Path) -> None:
    """Each pass has new workers, which write to memory that those of the one before have used."""
    with recio.Loader(path, 4, TRANSFORMS[2], threads=4, shuffle=True, **SKIP) as loader:
        for _ in range(5):
            assert sum(batch.valid for batch in loader) == GOOD_IMAGES


def write_folder(folder: Path, images: list[bytes]) -> Path:
    folder.mkdir()
    for index, image in enumerate(images):
        (folder / f"{index:02}.jpg").write_bytes(image)
    return folder


def write_shards(folder: Path, images: list[bytes]) -> Path:
    folder.mkdir()
    members = [seeds.member(f"{index:02}.jpg", image) for index, image in enumerate(images)]
    for shard in range(SHARDS):
        (folder / f"{shard}.tar").write_bytes(seeds.tar_of(members[shard::SHARDS], tarfile.PAX_FORMAT))
    return folder


def main() -> None:
    warnings.simplefilter("ignore", recio.RecioWarning)
    logging.disable()
    images = [*jpegs(20), *jpegs(4, 250, 300), encode(picture(30, 30), "PNG"), b"no image"] * 2
    with seeds.scratch_folder() as folder, ThreadPoolExecutor(3) as pool:
        path = write_rec(folder / "data.rec", images)
        compare_thread_counts(path)
        run_epochs_in_a_row(path)
        list(pool.map(abandon_epochs, [path] * 3))
        list(pool.map(lambda image: (decode_jpeg(image), seek_entry(image)), images))
        path.with_suffix(".seek").unlink()
        compare_thread_counts(path)
        for container in (write_folder(folder / "files", images), write_shards(folder / "shards", images)):
            list(pool.map(abandon_epochs, [container] * 3))  # These also race to scan it.
            compare_thread_counts(container, TRANSFORMS[:1])


if __name__ == "__main__":
    main()
