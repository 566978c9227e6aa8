"""BucketCrop: its sizes, and which of them an image gets."""

import io

import numpy as np
import pytest
from epochs import steps
from hypothesis import given
from hypothesis import strategies as st
from images import encode, jpeg, picture, write_rec
from loader.bucketed import SHAPES, SIZES, bucket_loader, nearest, shaped_images, write_shaped_rec
from PIL import Image, ImageOps

import recio
from recio import transforms as T


@pytest.fixture(scope="module")
def rec(tmp_path_factory):
    return write_shaped_rec(tmp_path_factory.mktemp("buckets"))


def sizes_by_index(loader):
    return {int(index): batch.images.shape[2:] for batch in loader for index in batch.indices[: batch.valid]}


def test_an_area_gives_the_usual_sizes():
    lying = [
        (512, 2048),
        (576, 1792),
        (640, 1600),
        (704, 1472),
        (768, 1344),
        (832, 1216),
        (896, 1152),
        (960, 1088),
    ]

    sizes = T.BucketCrop(area=1024 * 1024)._bucket_sizes()

    assert sorted(sizes) == sorted([*lying, (1024, 1024), *(size[::-1] for size in lying)])


@given(st.integers(1, 64), st.integers(1, 3000))
def test_the_sizes_of_an_area_fit_in_it_and_have_a_square(step, squares):
    area = squares * step**2 + step // 2

    sizes = np.array(T.BucketCrop(area=area, step=step)._bucket_sizes())

    assert (sizes.prod(axis=1) <= area).all()
    assert not (sizes % step).any()
    assert (sizes.max(axis=1) <= 4 * sizes.min(axis=1)).all()
    assert (sizes[:, 0] == sizes[:, 1]).sum() == 1


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, ValueError, "either sizes or area"),
        ({"sizes": SIZES, "area": 64}, ValueError, "either sizes or area"),
        ({"sizes": []}, ValueError, "at least one"),
        ({"sizes": 1024}, TypeError, "use area"),
        ({"sizes": (512, 768)}, ValueError, r"sizes\[0\]=512: expected 2 values"),
        ({"sizes": [(8, 0)]}, ValueError, "at least 1"),
        ({"area": 1024}, ValueError, "area=1024: expected at least 4096"),
        ({"area": 4096, "step": 0}, ValueError, "step=0"),
        ({"area": 10**9, "step": 1}, ValueError, "the limit is 4,096"),
    ],
)
def test_wrong_arguments_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        T.BucketCrop(**arguments)


@pytest.mark.parametrize(
    "transform",
    [
        [T.BucketCrop(SIZES), T.BucketCrop(SIZES)],
        [T.RandomApply([T.BucketCrop(SIZES)])],
        [T.MultiView([[T.BucketCrop(SIZES)], [T.Resize((4, 4))]])],
    ],
)
def test_it_must_stand_once_in_the_list_itself(rec, transform):
    with pytest.raises(ValueError, match="BucketCrop can be used once, and not inside"):
        recio.Loader(rec, 4, transform)


def test_each_image_gets_the_size_nearest_to_its_shape(rec):
    sizes = sizes_by_index(bucket_loader(rec, 4, np.array(SIZES), shuffle=True))

    assert sizes == dict(enumerate(map(nearest, SHAPES)))
    assert set(sizes.values()) == set(SIZES)


def test_among_sizes_of_one_ratio_the_nearest_area_wins(tmp_path):
    shapes = [(9, 9), (15, 14), (18, 19), (90, 80), (40, 90)]
    path = write_rec(tmp_path / "train.rec", [jpeg(width, height) for height, width in shapes])

    sizes = sizes_by_index(bucket_loader(path, 2, [(32, 32), (4, 8), (8, 8)]))

    assert [sizes[index] for index in range(5)] == [(8, 8), (8, 8), (32, 32), (32, 32), (4, 8)]


def turned_images():
    """All are stored 12 high and 30 wide."""
    image = picture(30, 12)
    images = []
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        images += [encode(image, format, exif=exif) for format in ("JPEG", "PNG", "WEBP")]
        images.append(encode(image, exif=exif, progressive=True, icc_profile=bytes(5000)))
        images.append(encode(image, xmp=b'<x tiff:Orientation="%d"/>' % orientation))
    return [*images, encode(image), encode(image, "PNG")]


@pytest.mark.parametrize("exif", [False, True])
def test_the_shape_is_that_of_the_image_as_the_loader_shows_it(tmp_path, exif):
    images = turned_images()
    stored = [Image.open(io.BytesIO(image)) for image in images]
    shown = [ImageOps.exif_transpose(image) if exif else image for image in stored]
    path = write_rec(tmp_path / "train.rec", images)

    for _ in range(2):  # The second time, the orientations come from the cache.
        sizes = sizes_by_index(bucket_loader(path, 4, exif=exif))

        assert sizes == dict(enumerate(nearest(image.size[::-1]) for image in shown))
    assert len(set(sizes.values())) == 1 + exif


def test_images_in_a_folder_need_no_index(tmp_path, rec):
    for number, image in enumerate(shaped_images()):
        (tmp_path / f"{number:02}.jpg").write_bytes(image)

    assert steps(bucket_loader(tmp_path, 4, shuffle=True)) == steps(bucket_loader(rec, 4, shuffle=True))


def test_subsets_and_joined_datasets_have_the_buckets_of_their_own_samples(tmp_path, rec):
    chosen = [50, 3, 3, *range(20, 30)]
    other = write_rec(tmp_path / "other.rec", [jpeg(9, 40), jpeg(40, 9)])

    sizes = sizes_by_index(bucket_loader([recio.Dataset(rec).select(chosen), other], 3, shuffle="blocks"))

    assert sizes == dict(enumerate([*(nearest(SHAPES[index]) for index in chosen), (11, 4), (4, 13)]))
