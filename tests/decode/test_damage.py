"""Damaged images and seek files: a named error or the right pixels, on the CPU and in the kernels."""

import contextlib
import os
import struct
import warnings

import decoders
import numpy as np
import pytest
from decoders import read_with
from images import SUBSAMPLINGS, encode, jpeg, jpegs, picture, pillow, read_epoch, write_rec
from tables import places

import recio
from recio import transforms as T
from recio._core import _native as records_native

pytestmark = pytest.mark.parametrize("decoder", decoders.BEST_AND_KERNELS)
CROP = T.RandomResizedCrop(32)


@pytest.fixture
def rec(tmp_path):
    """Small records, which are read whole, and large ones, of which the GPU's workers read only parts."""
    return write_rec(tmp_path / "a.rec", [*jpegs(10), *jpegs(10, 400, 450)])


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def outcome(decoder, path, transform):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", recio.RecioWarning)
        epoch = read_with(decoder, path, transform, on_error="skip", max_errors=1000)
    return epoch.indices.tolist(), epoch.images.tobytes()


def test_missing_seek_file_costs_one_warning_and_no_pixel(decoder, rec):
    expected = read_epoch(rec, CROP)
    rec.with_suffix(".seek").unlink()
    with pytest.warns(recio.RecioWarning, match="recio index") as caught:
        actual = read_with(decoder, rec, CROP)
    assert (len(caught), actual.stats.without_seek_points) == (1, 20)
    np.testing.assert_array_equal(actual.images, expected.images)


def test_seek_file_of_other_data_costs_a_warning_and_no_pixel(decoder, rec, tmp_path):
    expected = read_epoch(rec, CROP)
    os.replace(
        write_rec(tmp_path / "b.rec", jpegs(20, seed=5)).with_suffix(".seek"), rec.with_suffix(".seek")
    )
    with pytest.warns(recio.RecioWarning):
        np.testing.assert_array_equal(read_with(decoder, rec, CROP).images, expected.images)


def test_a_flipped_bit_anywhere_in_the_seek_file_changes_no_pixel(decoder, rec):
    expected, seek = read_epoch(rec, CROP), rec.with_suffix(".seek")
    good = seek.read_bytes()
    for at in [*range(0, 200, 25), *range(200, len(good), len(good) // 12), len(good) - 1]:
        seek.write_bytes(good[:at] + bytes([good[at] ^ 16]) + good[at + 1 :])
        assert outcome(decoder, rec, CROP)[1] == expected.images.tobytes(), at


def test_entries_of_the_wrong_records_change_no_pixel(decoder, tmp_path):
    path = write_rec(tmp_path / "a.rec", [jpeg(400, 400, seed, "444") for seed in range(2)])
    expected, (first, second), seek = read_epoch(path, CROP), places(path), path.with_suffix(".seek")
    entry = seek.read_bytes()[second.entry_offset :][: second.entry_size]
    overwrite(seek, first.entry_offset, entry)
    with pytest.warns(recio.RecioWarning, match="do not match"):
        np.testing.assert_array_equal(read_with(decoder, path, CROP).images, expected.images)


def test_the_warning_of_wrong_entries_names_their_own_shard(decoder, tmp_path):
    healthy = write_rec(tmp_path / "healthy.rec", [jpeg(400, 400, 9, "444")])
    stale = write_rec(tmp_path / "stale.rec", [jpeg(400, 400, seed, "444") for seed in range(2)])
    first, second = places(stale)
    seek = stale.with_suffix(".seek")
    overwrite(seek, first.entry_offset, seek.read_bytes()[second.entry_offset :][: second.entry_size])

    with pytest.warns(recio.RecioWarning, match=r"stale\.rec: some images do not match"):
        read_with(decoder, [healthy, stale], CROP)


def test_forged_seek_points_stay_within_bounds(decoder, rec):
    """With a right checksum nothing can vouch for the pixels, but every row is still delivered."""
    seek, rng = rec.with_suffix(".seek"), np.random.default_rng(0)
    for where in places(rec):
        entry = np.frombuffer(seek.read_bytes(), np.uint8, where.entry_size, where.entry_offset).copy()
        entry[rng.integers(24, len(entry), 30)] = rng.integers(0, 256, 30)
        overwrite(
            seek,
            where.entry_offset,
            struct.pack("<I", records_native.crc32c(entry[4:])) + entry[4:].tobytes(),
        )
    assert outcome(decoder, rec, CROP)[0] == list(range(20))


@pytest.mark.parametrize(
    "damage", [b"\x5a", b"\xff\xd9", b"\xff\xd3", b"\xff\xc4", bytes(300), b"\xff\x00" * 40]
)
def test_records_damaged_after_indexing_give_what_they_give_without_an_index(decoder, damage, tmp_path):
    images = [jpeg(400, 300, i, SUBSAMPLINGS[i % 5], 95, restart=i % 2 * 7) for i in range(10)]
    path, rng = write_rec(tmp_path / "a.rec", images), np.random.default_rng(len(damage))
    for where in places(path)[1:-1]:
        overwrite(path, where.offset + rng.integers(5000, where.size - 5000), damage)
    actual = outcome(decoder, path, None)
    path.with_suffix(".seek").unlink()
    assert actual == outcome("portable", path, None)


def test_damaged_images_are_refused_exactly_when_pillow_refuses_them(decoder, tmp_path):
    rng, images = np.random.default_rng(1), []
    for data in jpegs(150, 48, 48):
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[rng.integers(2, len(data), 2)] ^= np.uint8(1 << rng.integers(8))
        images.append(damaged.tobytes())
    readable = []
    for index, data in enumerate(images):
        with contextlib.suppress(Exception):
            readable += [index] if pillow(data) else []
    path = write_rec(tmp_path / "a.rec", images)

    actual = outcome(decoder, path, T.Resize((48, 48)))

    assert actual[0] == readable
    assert actual == outcome("portable", path, T.Resize((48, 48)))


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.filterwarnings("ignore:.*no seek file")
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (jpeg(300, 300)[:-2000], "truncated"),
        (jpeg(300, 300, restart=4)[:-2000], "truncated"),
        (jpeg(300, 300)[:300], "cannot be decoded|not an image"),
        (encode(picture(99, 99), "PNG")[:-5000], "truncated"),
        (b"<html>404</html>", "not an image in a known format"),
        (b"", "holds no image"),
    ],
    ids=["cut", "cut with restarts", "cut in the header", "cut PNG", "text", "empty"],
)
def test_bad_image_is_named_even_if_the_crop_is_intact(decoder, indexed, bad, cause, tmp_path):
    path = write_rec(tmp_path / "a.rec", [jpeg(50, 50), bad, jpeg(50, 50)])
    if not indexed:
        path.with_suffix(".seek").unlink()
    with pytest.raises(recio.DecodeError, match=cause) as caught:
        read_with(decoder, path, T.CenterCrop(8))
    assert (caught.value.path, caught.value.record) == (str(path), 1)
    assert caught.value.offset == places(path)[1].offset
    assert "on_error" in str(caught.value)


def test_header_that_claims_billions_of_pixels_is_refused(decoder, tmp_path):
    data = jpeg(16, 16)
    at = data.index(b"\xff\xc0") + 5
    path = write_rec(tmp_path / "a.rec", [jpeg(16, 16), data[:at] + b"\xff" * 4 + data[at + 4 :]])
    with pytest.raises(recio.DecodeError, match=r"record 1 .* exceeds limit"):
        read_with(decoder, path, CROP)


def test_split_record_decodes_like_any_other(decoder, tmp_path):
    data = jpeg(400, 400, 3, "444")
    split = data[:2] + b"\xff\xfe\x00\x0c.." + b"\x0a\x23\xd7\xce" * 2 + data[2:]
    path = write_rec(tmp_path / "a.rec", [split] * 32)
    assert path.read_bytes()[7] >> 5 == 1  # the first of several parts

    epoch = read_with(decoder, path, threads=8)

    assert epoch.stats.from_seek_points == 32
    assert (epoch.images == np.asarray(pillow(data))).all()
