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


# A reader that follows docs/formats.md, and shares only the checksum with recio.


def payloads_of(rec):
    """Each record's offset, size and payload."""
    at, start, parts = 0, 0, []
    while at < len(rec):
        magic, word = struct.unpack_from("<4sI", rec, at)
        kind, length = word >> 29, word % (1 << 29)
        assert magic == MAGIC
        assert not any(rec[at + 8 + length :][: -length % 4])
        parts.append(rec[at + 8 :][:length])
        at += 8 + length + -length % 4
        if kind in (0, 3):
            yield start, at - start, MAGIC.join(parts)
            start, parts = at, []


def parse_jpeg(jpeg):
    """Where the scan starts, the size, each component's sampling and tables, and the restart interval."""
    at, codes, interval = 2, {}, 0
    while True:
        marker, length = struct.unpack_from(">xBH", jpeg, at)
        body, at = jpeg[at + 4 : at + 2 + length], at + 2 + length
        if marker == 0xC0:
            size, sampling = struct.unpack_from(">xHH", body), [divmod(byte, 16) for byte in body[7::3]]
        elif marker == 0xDD:
            interval = int.from_bytes(body, "big")
        elif marker == 0xC4:
            code, symbols, table = 0, iter(body[17:]), codes.setdefault(body[0], {})
            for bits, count in enumerate(body[1:17], 1):
                table |= {f"{code + i:0{bits}b}": next(symbols) for i in range(count)}
                code = (code + count) * 2
        elif marker == 0xDA:
            tables = [(codes[byte >> 4], codes[16 + byte % 16]) for byte in body[2:-3:2]]
            return at, size, sampling, tables, interval


class Bits:
    def __init__(self, scan):
        self.scan, self.at = scan, 0

    def take(self, count):
        bits = ""
        for _ in range(count):
            byte = self.scan[self.at // 8]
            bits += f"{byte:08b}"[self.at % 8]
            self.at += 9 if byte == 0xFF and self.at % 8 == 7 else 1  # past a stuffed zero
        return bits

    def symbol(self, table):
        code = ""
        while code not in table:
            code += self.take(1)
        return table[code]

    def block(self, dc, ac):
        """Passes a block, and returns its DC difference."""
        bits, place = self.take(self.symbol(dc)), 1
        while place < 64 and (symbol := self.symbol(ac)):
            self.take(symbol % 16)
            place += symbol // 16 + 1
        return int(bits or "0", 2) - (bits[:1] == "0") * (2 ** len(bits) - 1)


def entry_of(payload):
    """Without its own checksum."""
    start = 24 + 4 * struct.unpack_from("<I", payload)[0]
    head = struct.pack("<II", crc32c(payload), len(payload))
    if not payload.startswith(b"\xff\xd8", start):
        return head + bytes(12)
    scan, (height, width), sampling, tables, interval = parse_jpeg(payload[start:])
    scan, (across, down) = start + scan, sampling[0]
    step, columns = 8 if len(tables) == 1 else 4 // across, -(-width // (8 * across))
    bits, predictors, points = Bits(payload[scan:]), [0, 0, 0], []

    def point():
        return bits.at + sum(value % 4096 << 28 + 12 * i for i, value in enumerate(predictors))

    for mcu in range(columns * -(-height // (8 * down))):
        if interval and mcu and mcu % interval == 0:
            bits.take(-bits.at % 8)
            bits.at, predictors = bits.at + 16, [0, 0, 0]
        if mcu % columns % step == 0:
            points.append(point())
        for component, (h, v) in enumerate(sampling):
            predictors[component] += sum(bits.block(*tables[component]) for _ in range(h * v))
    return head + struct.pack(f"<III{len(points) + 1}Q", scan, crc32c(payload[:scan]), step, *points, point())


@pytest.mark.parametrize(("path", "width"), [(CLASSES, 1), (BOXES, 0)])
def test_the_manual_accounts_for_every_byte(path, width):
    rec, idx, seek = (path.with_suffix(suffix).read_bytes() for suffix in (".rec", ".idx", ".seek"))
    offsets, sizes, payloads = zip(*payloads_of(rec), strict=True)
    headers = [struct.unpack_from("<IfQQ", payload) for payload in payloads]
    labels = [p[24 : 24 + 4 * h[0]] or p[4:8] for p, h in zip(payloads, headers, strict=True)]
    entries = [struct.pack("<I", crc32c(entry)) + entry for entry in map(entry_of, payloads)]
    bounds, count = np.cumsum([80, *map(len, entries)]).tolist(), len(offsets)
    tables = struct.pack(f"<{2 * count + 1}q{count}I", *offsets, *bounds, *sizes) + b"".join(labels)
    tables += b"" if width else struct.pack(f"<{count}I", *(len(label) // 4 for label in labels))
    digest = hashlib.blake2b(struct.pack("<Q", len(rec)) + rec, digest_size=16).digest()
    header = b"RECSEEK\n" + struct.pack("<II16sqI", 1, 1, digest, len(idx), crc32c(idx))
    header += struct.pack("<IQQQI", width, count, len(b"".join(labels)) // 4, bounds[-1], crc32c(tables))

    assert idx.decode() == "".join(f"{h[2]}\t{offset}\n" for h, offset in zip(headers, offsets, strict=True))
    assert [seek[start:end] for start, end in pairwise(bounds)] == entries
    assert seek == header + struct.pack("<I", crc32c(header)) + b"".join(entries) + tables
