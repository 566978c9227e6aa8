"""Images of many shapes, and loaders that sort them into buckets."""

import math

import numpy as np
from images import jpeg, write_rec

import recio
from recio import transforms as T

SIZES = [(4, 13), (7, 9), (9, 6), (11, 4)]  # No shape lies midway between two of them.
COUNT = 61
SHAPES = np.random.default_rng(0).integers(8, 41, (COUNT, 2)).tolist()


def nearest(shape, sizes=SIZES):
    return min(sizes, key=lambda size: abs(math.log(size[1] / size[0] * shape[0] / shape[1])))


def shaped_images():
    return [jpeg(width, height, seed) for seed, (height, width) in enumerate(SHAPES)]


def write_shaped_rec(folder):
    return write_rec(folder / "train.rec", shaped_images(), np.arange(COUNT) % 5)


def bucket_loader(path, batch_size, sizes=SIZES, **options):
    transform = [T.BucketCrop(sizes), T.RandomHorizontalFlip()]
    return recio.Loader(path, batch_size, transform, **{"dtype": "uint8", "threads": 1, **options})
