"""Version 1 of the stored formats, which every later release must open.

The files in version1/ were written by recio 0.1 from generated images. Never write them again.
"""

import hashlib
import os
import shutil
import struct
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from cli.commands import recio as command
from images import pillow, read_epoch
from records.recfiles import MAGIC, overwrite
from records.specification import entry_of, image_start, payloads_of

import recio
from recio import transforms as T
from recio._core._native import crc32c
from recio.sources._seek import content_digest
from recio.storage._files import File

pytestmark = pytest.mark.filterwarnings("error")

FOLDER = Path(__file__).with_name("version1")
CLASSES, BOXES = FOLDER / "classes.rec", FOLDER / "boxes.rec"

# 72 x 20 pixels each: JPEGs at 4:4:4, 4:2:2, 4:2:0 (with restarts), 4:4:0 and grey (with restarts), and a PNG.
PIXELS = "135d7dd749ecd47ae78007301beca86a2dae03ff11ea29006b3ba75a3d4ff10d"
IDS = [5, 3, int.from_bytes(MAGIC, "little"), 0, 2**64 - 1, 1]  # the third one cuts its record in two
BOX_LABELS = [[2, 5, 1, 0, 0, 0.5, 0.5], [2, 5, 0, 0.25, 0.25, 1, 1, 3, 0, 0.5, 0.75, 1]]


def digest_of(images):
    return hashlib.sha256(np.ascontiguousarray(images)).hexdigest()


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(FOLDER, tmp_path / "copy") / CLASSES.name


def test_the_records_and_their_labels_are_read():
    classes = recio.RecordFile(CLASSES)

    assert [record.id for record in classes] == IDS
    assert [record.label for record in classes] == classes.labels.tolist() == [0, 1, 2, 3, 0, 1]
    assert digest_of([np.asarray(pillow(record.data)) for record in classes]) == PIXELS
    assert [record.label.tolist() for record in recio.RecordFile(BOXES)] == BOX_LABELS


@pytest.mark.parametrize("decode", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_the_seek_points_are_used_and_give_the_fixed_pixels(decode):
    options = {"device": "cuda"} if decode == "gpu" else {}

    whole, window = read_epoch(CLASSES, **options), read_epoch(CLASSES, T.CenterCrop((2, 2)), **options)

    assert digest_of(whole.images) == PIXELS
    np.testing.assert_array_equal(window.images, whole.images[:, 9:11, 35:37])
    assert whole.stats.from_seek_points == window.stats.from_seek_points == 5


def test_the_checksums_agree():
    expected = [f"{CLASSES}: 6 good images, 0 problems", f"{BOXES}: 2 good images, 0 problems"]

    result = command("check", CLASSES, BOXES)

    assert (result.out.splitlines(), result.err) == (expected, "")


@pytest.mark.parametrize("path", [CLASSES, BOXES])
def test_the_same_records_are_written_as_the_same_bytes(path, tmp_path):
    with recio.RecordWriter(tmp_path / path.name) as writer:
        for record in recio.RecordFile(path):
            writer.write(record.data, record.label, record.id)

    for suffix in (".rec", ".idx"):
        assert (tmp_path / path.name).with_suffix(suffix).read_bytes() == path.with_suffix(
            suffix
        ).read_bytes()


@pytest.mark.parametrize("size", [131_072, 131_073, 1_000_003])
def test_the_digest_is_the_manuals(tmp_path, size):
    data = np.random.default_rng(0).bytes(size)
    (path := tmp_path / "a.rec").write_bytes(data)
    windows = b"".join(data[k * (size - 4096) // 31 :][:4096] for k in range(32))
    hashed = struct.pack("<Q", size) + (data if size <= 131_072 else windows)

    with File(path) as file:
        assert content_digest(file) == hashlib.blake2b(hashed, digest_size=16).digest()


@pytest.mark.parametrize("is_shorter", [False, True])
def test_a_later_version_is_named_and_left_alone_and_changes_no_pixel(copy, is_shorter):
    seek = copy.with_suffix(".seek")
    overwrite(seek, 8, struct.pack("<I", 3))
    if is_shorter:  # than the header of version 1
        os.truncate(seek, 12)
    before = seek.read_bytes()

    with pytest.warns(recio.RecioWarning) as caught:
        epoch = read_epoch(copy)
    checked = command("check", copy)

    assert "has version 3, which takes a later release" in str(caught[0].message)
    assert (digest_of(epoch.images), epoch.stats.from_seek_points) == (PIXELS, 0)
    assert "version 3" in checked.err
    assert seek.read_bytes() == before


@pytest.mark.parametrize(("path", "width"), [(CLASSES, 1), (BOXES, 0)])
def test_the_manual_accounts_for_every_byte(path, width):
    rec, idx, seek = (path.with_suffix(suffix).read_bytes() for suffix in (".rec", ".idx", ".seek"))
    offsets, sizes, payloads = zip(*payloads_of(rec), strict=True)
    headers = [struct.unpack_from("<IfQQ", payload) for payload in payloads]
    labels = [p[24 : 24 + 4 * h[0]] or p[4:8] for p, h in zip(payloads, headers, strict=True)]
    entries = [
        struct.pack("<I", crc32c(entry)) + entry
        for entry in map(entry_of, payloads, map(image_start, payloads))
    ]
    bounds, count = np.cumsum([80, *map(len, entries)]).tolist(), len(offsets)
    tables = struct.pack(f"<{2 * count + 1}q{count}I", *offsets, *bounds, *sizes) + b"".join(labels)
    tables += b"" if width else struct.pack(f"<{count}I", *(len(label) // 4 for label in labels))
    digest = hashlib.blake2b(struct.pack("<Q", len(rec)) + rec, digest_size=16).digest()
    header = b"RECSEEK\n" + struct.pack("<II16sqI", 1, 1, digest, len(idx), crc32c(idx))
    header += struct.pack("<IQQQI", width, count, len(b"".join(labels)) // 4, bounds[-1], crc32c(tables))

    assert idx.decode() == "".join(f"{h[2]}\t{offset}\n" for h, offset in zip(headers, offsets, strict=True))
    assert [seek[start:end] for start, end in pairwise(bounds)] == entries
    assert seek == header + struct.pack("<I", crc32c(header)) + b"".join(entries) + tables
