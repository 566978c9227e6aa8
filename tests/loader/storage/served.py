"""A dataset to serve, and ways to compare what a loader makes of it."""

import numpy as np
from images import join, jpegs

import recio
from recio import transforms as T

CROP = [T.RandomResizedCrop(8)]
COUNT = 800
OPTIONS = {"dtype": "uint8", "layout": "NHWC"}


def photos(seed=0):
    """Small pictures, padded to the size of real ones."""
    return [data.ljust(24_000, b"\0") for data in jpegs(16, 16, 48, seed)] * (COUNT // 16)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual.indices, expected.indices)
    np.testing.assert_array_equal(actual.labels, expected.labels)
    np.testing.assert_array_equal(actual.images, expected.images)


def downloaded(front, url, **options):
    """One epoch, and the size of each .rec body that it took."""
    with recio.Loader(url, 16, CROP, **OPTIONS, **options) as loader:
        front.sent()
        return join(loader), front.sent()
