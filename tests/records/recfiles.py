"""Small record files for tests, written without recio's own writer."""

import io
import struct
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

MAGIC = bytes.fromhex("0a23d7ce")


def picture(seed, size=(40, 32), format="JPEG", mode="RGB", **options):
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    encoded = io.BytesIO()
    Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC).convert(mode).save(
        encoded, format, **options
    )
    return encoded.getvalue()


def payload(label, id, data):
    if np.ndim(label):
        return struct.pack(f"<IfQQ{len(label)}f", len(label), 0, id, 0, *label) + data
    return struct.pack("<IfQQ", 0, label, id, 0) + data


def write_rec(path, payloads, idx=True, keys=None):
    """Returns the offsets. No payload may hold the magic number."""
    offsets = []
    with open(path, "wb") as file:
        for data in payloads:
            offsets.append(file.tell())
            file.write(MAGIC + struct.pack("<I", len(data)) + data + bytes(-len(data) % 4))
    if idx:
        write_idx(path, offsets, keys)
    return offsets


def write_idx(rec_path, offsets, keys=None):
    lines = zip(keys or range(len(offsets)), offsets, strict=True)
    rec_path.with_suffix(".idx").write_text(
        "".join(f"{key}\t{offset}\n" for key, offset in lines), newline=""
    )


def write_pictures(path, count=12, idx=True, first_seed=0):
    """Sample i has id i and label i % 3."""
    return write_rec(path, [payload(i % 3, i, picture(first_seed + i)) for i in range(count)], idx)


def write_faces(path, header_first=False, idx=True, ranges=((7, 9), (1, 4), (4, 7))):
    """Six images of two people in InsightFace's classic layout."""
    images = [(key, payload([(key - 1) // 3, 1], key, picture(key))) for key in range(1, 7)]
    header, *people = [(key, payload(label, key, b"")) for key, label in zip((0, 7, 8), ranges, strict=True)]
    keys, payloads = zip(*([header, *images] if header_first else [*images, header]), *people, strict=True)
    return write_rec(path, payloads, idx, keys)


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def flip_bit(path, offset):
    overwrite(path, offset, bytes([path.read_bytes()[offset] ^ 1]))


@contextmanager
def disk_full_after(size):
    """No file of this process can grow past `size` bytes."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def keys_of(rec_path):
    return [int(key) for key in rec_path.with_suffix(".idx").read_text().split()[::2]]
