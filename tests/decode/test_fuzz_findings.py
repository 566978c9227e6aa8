"""Edge cases of the kinds that tools/fuzz explores: odd streams, and threads that outlast their work."""

import gc
import itertools
import subprocess
import sys
import threading
import weakref

import decoders
import numpy as np
import pytest
from decoders import read_with
from images import SUBSAMPLINGS, encode, jpeg, picture, pillow, read_epoch, write_rec
from PIL import Image, ImageOps

import recio
from recio import _system
from recio import transforms as T
from recio._core import _native
from recio.decode._single import decode_jpeg
from recio.sources._labels import Labels
from recio.sources._seek import content_digest
from recio.sources._table_file import TableWriter
from recio.sources.recordio._source import NO_IDX, record_table
from recio.storage._files import File


def three_components_of(gray, width):
    """The blocks of a grey JPEG three times as wide, declared as 4:4:4 with one set of tables."""
    frame, scan = gray.index(b"\xff\xc0"), gray.index(b"\xff\xda")
    size = gray[frame + 4 : frame + 7] + width.to_bytes(2, "big")
    components = b"\xff\xc0\x00\x11" + size + b"\x03\x01\x11\x00\x02\x11\x00\x03\x11\x00"
    selectors = b"\xff\xda\x00\x0c\x03\x01\x00\x02\x00\x03\x00\x00\x3f\x00"
    return gray[:frame] + components + gray[frame + 13 : scan] + selectors + gray[scan + 10 :]


def long_scans():
    """Scouts set out several times, between restart markers, or never find their place in the MCU."""
    noise = np.random.default_rng(0).integers(118, 138, (8, 8), np.uint8)
    yield from (jpeg(300, 200, 1, subsampling, 98) for subsampling in SUBSAMPLINGS)
    yield jpeg(700, 600, 2, "444", 100)
    yield jpeg(400, 300, 3, "420", 100, restart=100)
    yield encode(Image.new("RGB", (1500, 1500), "teal"))
    yield three_components_of(encode(Image.fromarray(np.tile(noise, (40, 120))), quality=95), 320)


def test_long_scans_give_pillows_pixels_and_the_same_seek_points_everywhere():
    for data in long_scans():
        np.testing.assert_array_equal(decode_jpeg(data), pillow(data))
        entries = {_native.seek_entry(data, name) for name in decoders.INSTRUCTION_SETS}
        assert len(entries) == 1


def test_a_damaged_long_scan_is_refused_or_gives_pillows_pixels():
    data, rng, taken = jpeg(200, 150, 0, "420", 98), np.random.default_rng(0), 0
    for at in rng.integers(700, len(data) - 2, 200):
        damaged = data[:at] + bytes([data[at] ^ 1 << rng.integers(8)]) + data[at + 1 :]
        if (pixels := decode_jpeg(damaged)) is not None:
            np.testing.assert_array_equal(pixels, pillow(damaged))
            taken += 1
    assert 20 < taken < 200


@pytest.mark.parametrize("decoder", decoders.ALL)
def test_coefficients_that_overflow_give_the_same_pixels_in_every_decoder(decoder, tmp_path):
    data = jpeg(64, 64, 0, "gray", 100)
    at = data.index(b"\xff\xdb") + 5
    data = data[:at] + b"\xff" * 64 + data[at + 64 :]

    epoch = read_with(decoder, write_rec(tmp_path / "a.rec", [data]))

    assert epoch.stats.from_seek_points == 1
    np.testing.assert_array_equal(epoch.images[0], decode_jpeg(data))


@pytest.mark.parametrize(
    "xmp", [b'<a tiff:Orientation="3"/>', b"<tiff:Orientation>6<", b"<tiff:Orientation>1<"]
)
@pytest.mark.parametrize("tag", [None, 1, 2])
def test_orientation_in_xmp_counts_as_it_does_in_pillow(xmp, tag, tmp_path):
    exif, packet = Image.Exif(), b"http://ns.adobe.com/xap/1.0/\0" + xmp
    exif.update({0x0112: tag} if tag else {})
    data = encode(picture(24, 24), exif=exif)
    data = data[:2] + b"\xff\xe1" + (len(packet) + 2).to_bytes(2, "big") + packet + data[2:]
    if "xmp" not in pillow(data).info:
        pytest.skip("this Pillow does not read a JPEG's XMP")

    epoch = read_epoch(write_rec(tmp_path / "a.rec", [data]), exif=True)

    np.testing.assert_array_equal(epoch.images[0], ImageOps.exif_transpose(pillow(data)))
    assert epoch.stats.from_seek_points == bool(tag or xmp.endswith(b"1<"))


@pytest.mark.parametrize("function", ["_single.decode_jpeg", "_seek.takes_fast_path", "_seek.seek_entry"])
def test_exit_while_a_daemon_thread_decodes_is_clean(function):
    program = f"""
import sys, threading, time
from recio.decode import _seek, _single
data = sys.stdin.buffer.read()
def work():
    while True:
        {function}(data)
threading.Thread(target=work, daemon=True).start()
time.sleep(0.05)
"""
    assert subprocess.run([sys.executable, "-c", program], input=jpeg(200, 200)).returncode == 0


def test_files_stay_open_under_a_worker_that_outlasts_its_abandoned_epoch(tmp_path):
    calls, stuck, release = itertools.count(), threading.Event(), threading.Event()

    def stall(image, _):
        if next(calls) == 3:
            stuck.set()
            release.wait()
        return image

    path = write_rec(tmp_path / "a.rec", [jpeg(8, 8)] * 8)
    loader = recio.Loader(path, 2, [T.Lambda(stall), T.Resize((4, 4))], threads=1)
    descriptor = weakref.ref(loader.dataset._catalog.sources[0].file.descriptor)
    try:
        for _ in loader:
            stuck.wait()
            break
        gc.collect()
        loader.close()
        assert _system.pread(descriptor().fd, 4, 0) == path.read_bytes()[:4]
    finally:
        release.set()


def test_a_seek_file_that_lists_a_record_larger_than_the_rec_is_ignored(tmp_path):
    path = write_rec(tmp_path / "a.rec", [jpeg(8, 8)])
    path.with_suffix(".idx").unlink()
    with File(path) as rec, path.with_suffix(".seek").open("wb") as sink:
        forged = TableWriter(sink)
        forged.add_entry(bytes(24))
        sizes, labels = np.array([3 << 30], np.uint32), Labels.of_array(np.zeros(1, np.float32))
        table = record_table(np.zeros(1, np.int64), sizes, labels, sizes, NO_IDX, lists_all=True)
        common = {"entry_bounds": forged.entry_bounds, "image_sizes": np.zeros((1, 2), np.uint32)}
        forged.finish(content_digest(rec), table.facts, table.columns | common)

    with pytest.warns(recio.RecioWarning, match="seek file is damaged"):
        assert recio.RecordFile(path)[0].data == jpeg(8, 8)
