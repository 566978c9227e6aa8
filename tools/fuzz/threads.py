"""Keeps the threaded core busy, for ThreadSanitizer: the queue, the workers and the GPU's staging."""

from __future__ import annotations

import logging
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from decoders import BEST_AND_KERNELS, read_with
from images import encode, jpegs, picture, write_rec

import recio
from recio import transforms as T
from recio.decode._seek import seek_entry
from recio.decode._single import decode_jpeg
from recio.sources.recordio._format import pack_header

CROP = T.RandomResizedCrop(24)
TRANSFORMS = (
    [CROP, T.RandAugment()],
    [CROP, T.Lambda(lambda image, _: image[::-1])],
    [CROP, T.CutMix(num_classes=200)],
    T.MultiView([CROP, [CROP, T.ColorJitter(0.4, 0.4)]]),
)
SKIP = {"on_error": "skip", "max_errors": 100}


def compare_thread_counts(path: Path) -> None:
    for decoder in BEST_AND_KERNELS[:2]:  # the CPU, and the kernels on the host
        for transform in TRANSFORMS:
            one, many = (read_with(decoder, path, transform, threads=count, **SKIP) for count in (1, 4))
            assert len(one.images) == 50
            assert np.array_equal(one.images, many.images)


def abandon_epochs(path: Path) -> None:
    """Closes loaders whose workers are in the middle of their jobs."""
    for batches in range(4):
        with recio.Loader(path, 8, CROP, threads=4, shuffle=True, **SKIP) as loader:
            for _ in range(2):
                list(zip(range(batches), loader, strict=False))
                loader.stats()


def run_epochs_in_a_row(path: Path) -> None:
    """The workers of each pass finish jobs that those of the one before began."""
    with recio.Loader(path, 4, TRANSFORMS[2], threads=4, shuffle=True, **SKIP) as loader:
        assert [sum(batch.valid for batch in loader) for _ in range(5)] == [50] * 5


def main() -> None:
    warnings.simplefilter("ignore", recio.RecioWarning)
    logging.disable()
    images = [*jpegs(20), *jpegs(4, 250, 300), encode(picture(30, 30), "PNG"), b"no image"] * 2
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(3) as pool:
        path = write_rec(Path(folder, "data.rec"), images)
        compare_thread_counts(path)
        run_epochs_in_a_row(path)
        list(pool.map(abandon_epochs, [path] * 3))
        list(pool.map(lambda image: (decode_jpeg(image), seek_entry(pack_header(0, 0) + image)), images))
        path.with_suffix(".seek").unlink()
        compare_thread_counts(path)


if __name__ == "__main__":
    main()
