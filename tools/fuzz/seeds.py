"""Generated inputs for each fuzz target, and damaged copies of them."""

from __future__ import annotations

import random
import struct
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from images import SUBSAMPLINGS, encode, jpeg, jpegs, picture, write_rec

from recio.sources.recordio._format import MAGIC


def with_wide_table(data: bytes) -> bytes:
    """The first quantisation table in 16 bits."""
    at = data.index(b"\xff\xdb")
    return (
        data[:at] + b"\xff\xdb\x00\x83\x10" + struct.pack(">64H", *data[at + 5 : at + 69]) + data[at + 69 :]
    )


def jpeg_files() -> list[bytes]:
    files = jpegs(20, 1, 48)
    for seed, subsampling in enumerate(SUBSAMPLINGS):
        files.append(jpeg(150, 9, seed, subsampling, quality=5, restart=seed))
        files.append(
            jpeg(96, 80, seed, subsampling, quality=100, optimize=seed % 2)
        )  # long enough for scouts
    files.append(jpeg(128, 96, 0, "gray", quality=100, restart=96))
    for orientation in (3, 6):
        exif = Image.Exif()
        exif[0x0112] = orientation
        files.append(encode(picture(21, 13), exif=exif, xmp=b'<a tiff:Orientation="8"/>'))
    return [*files, with_wide_table(jpeg(9, 9, 0, "gray")), encode(picture(9, 9), keep_rgb=True)]


def dataset() -> dict[str, bytes]:
    """A small .rec file, one of whose records is split, with its companions; by suffix."""
    images = [*jpegs(3, 8, 16), encode(picture(4, 4), "PNG") + (MAGIC + b"\0") * 4]
    with tempfile.TemporaryDirectory() as folder:
        write_rec(Path(folder, "seed.rec"), images, [[0, 1], [2, 3], [4, 5], [6, 7]])
        return {file.suffix: file.read_bytes() for file in Path(folder).iterdir()}


def idx_files() -> list[bytes]:
    plain = dataset()[".idx"]
    spreadsheet = b"\xef\xbb\xbfkey,offset\r\n" + plain.replace(b"\t", b",").replace(b"\n", b"\r\n")
    return [plain, spreadsheet, plain.replace(b"\t", b" "), b'"a";"0"\n\n']


def rec_files() -> list[bytes]:
    scalar = MAGIC + struct.pack("<IIfQQ", 27, 0, 1, 2, 3) + b"abc\0"
    return [dataset()[".rec"], scalar * 3, MAGIC + bytes(4)]


def files_of(target: str) -> list[bytes]:
    if target in ("jpeg", "kernels"):
        return jpeg_files()
    if target == "records":
        return rec_files() + idx_files()
    return {"rec": rec_files, "idx": idx_files, "seek": lambda: [dataset()[".seek"]]}[target]()


def damaged(files: list[bytes], count: int) -> Iterator[bytes]:
    """The same on every run."""
    rng = random.Random(0)
    for _ in range(count):
        data = bytearray(rng.choice(files))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(min(len(data), rng.choice([64, 640, len(data)])) + 1)
            data[at : at + rng.choice([1, 1, 1, 0, 9])] = rng.choice([b"\0", b"\xff", rng.randbytes(1)])
        yield bytes(data[: rng.randrange(len(data))] if rng.random() < 0.1 else data)


def save(files: Iterable[bytes], folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, data in enumerate(files):
        paths.append(folder / f"generated-{number}")
        paths[-1].write_bytes(data)
    return paths
