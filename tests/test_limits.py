"""The limits of docs/limits.md: what is within one works, and what is past it is refused by name."""

import os
import struct
import subprocess
import sys

import numpy as np
import pytest
from images import encode, jpeg, jpegs, picture, pillow, read_epoch, write_rec
from PIL import Image

import recio
from recio import _system
from recio import transforms as T
from recio.decode._general import decode_image
from recio.packing._convert import Reencode
from recio.sources import _formats
from recio.sources._catalog import MAX_LABEL_WIDTH
from recio.sources._images import MAX_PIXELS
from recio.sources.recordio._format import MAGIC, MAX_PAYLOAD
from recio.sources.recordio._idx import MAX_LINE
from recio.sources.recordio._lst import read_lst

pytestmark = pytest.mark.filterwarnings(
    "ignore::recio.RecioWarning", "ignore::PIL.Image.DecompressionBombWarning"
)
CROP = T.RandomResizedCrop(16)

# Prints what each way of reading raises, and last, by how many MB that raised the peak of memory.
CAPPED_READER = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
import PIL.Image, recio
PIL.Image.MAX_IMAGE_PIXELS = None  # as many training scripts do
path, before = sys.argv[1], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for transform in (None, recio.transforms.RandomResizedCrop(16)):
    try:
        list(recio.Loader(path, 2, transform, threads=1))
    except recio.RecioError as error:
        print(type(error).__name__, error)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) >> 10)
"""


def refusals_under_1_gb(path):
    command = [sys.executable, "-W", "ignore", "-c", CAPPED_READER, path]
    output = subprocess.check_output(command, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"}, text=True)
    *errors, grown_mb = output.splitlines()
    assert len(errors) == 2
    assert int(grown_mb) < 50
    return errors


def claiming(width, height, **options):
    """A JPEG of a few hundred bytes with this size in its header."""
    data = encode(picture(16, 16), **options)
    at = data.index(b"\xff\xc2" if options else b"\xff\xc0") + 5
    return data[:at] + struct.pack(">HH", height, width) + data[at + 4 :]


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
class TestUnderAMemoryCap:
    @pytest.mark.parametrize(
        ("image", "cause"),
        [
            (claiming(65_535, 65_535), "exceeds limit of 178,956,970 pixels"),
            (claiming(15_000, 10_000), "bytes cannot hold"),
            (claiming(15_000, 10_000, progressive=True), "bytes cannot hold"),
            (b"P6 65535 65535 255 ", "exceeds limit"),
        ],
        ids=["past the limit", "baseline", "progressive", "PPM"],
    )
    def test_a_tiny_image_with_a_giant_header_is_refused(self, image, cause, tmp_path):
        for error in refusals_under_1_gb(write_rec(tmp_path / "a.rec", [image] * 2)):
            assert error.startswith("DecodeError")
            assert cause in error

    @pytest.mark.parametrize("absent", [[], [".seek"], [".seek", ".idx"]], ids=str)
    def test_a_length_field_of_512_mb_is_refused(self, absent, tmp_path):
        path = write_rec(tmp_path / "a.rec", jpegs(2))
        path.write_bytes(MAGIC + struct.pack("<I", MAX_PAYLOAD) + path.read_bytes()[8:])
        for suffix in absent:
            path.with_suffix(suffix).unlink()

        for error in refusals_under_1_gb(path):
            assert error.startswith("CorruptRecordError")
            assert "536870911 bytes" in error


def test_the_limit_on_pixels_is_exact(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    with pytest.raises(recio.DecodeError, match="bytes cannot hold"):
        decode_image(claiming(12_470, 14_351))
    assert MAX_PIXELS == 12_470 * 14_351
    with pytest.raises(recio.DecodeError, match="exceeds limit"):
        decode_image(claiming(12_470, 14_352))


def test_packing_refuses_a_header_that_its_file_cannot_fill():
    with pytest.raises(recio.DecodeError, match="bytes cannot hold"):
        Reencode(1, False, 256, ".jpg", 95)(claiming(15_000, 10_000))


@pytest.mark.parametrize("progressive", [False, True])
def test_a_large_blank_jpeg_is_not_taken_for_a_false_header(progressive):
    data = encode(Image.new("L", (4200, 4200), 7), optimize=True, progressive=progressive, quality=100)

    assert (decode_image(data, "gray") == 7).all()


def test_a_small_jpeg_that_ends_early_is_padded_as_pillow_pads_it():
    np.testing.assert_array_equal(decode_image(claiming(500, 400)), pillow(claiming(500, 400)))


def test_labels_up_to_the_limit_are_batched(tmp_path):
    label = np.arange(MAX_LABEL_WIDTH, dtype=np.float32)
    path = write_rec(tmp_path / "a.rec", [jpeg(8, 8)], [label])

    np.testing.assert_array_equal(read_epoch(path, batch_size=1).labels, [label])


def test_wider_labels_are_refused_but_can_still_be_read(tmp_path):
    label = np.arange(MAX_LABEL_WIDTH + 1, dtype=np.float32)
    path = write_rec(tmp_path / "a.rec", [jpeg(8, 8)], [label])

    with pytest.raises(recio.LabelError, match=r"1,048,577 values.* label_column"):
        read_epoch(path)
    assert read_epoch(path, label_column=5).labels.tolist() == [5]
    np.testing.assert_array_equal(recio.RecordFile(path)[0].label, label)


def test_a_list_line_may_reach_the_limit_but_not_pass_it(tmp_path):
    path, line = tmp_path / "a.lst", "0\t1\t".ljust(MAX_LINE - 1, "a") + "\n"
    path.write_text(line)
    assert len(list(read_lst(path))) == 1

    path.write_text(line + "1" + line)
    with pytest.raises(recio.LabelError, match=r"line 2: .* longer than the limit"):
        list(read_lst(path))


def test_an_idx_line_may_reach_the_limit_but_not_pass_it(tmp_path):
    path, line = write_rec(tmp_path / "a.rec", jpegs(2)), "\t0\n".rjust(MAX_LINE, "7")
    path.with_suffix(".idx").write_text(line)
    assert len(recio.RecordFile(path)) == 1

    path.with_suffix(".idx").write_text(line + "7" + line)
    with pytest.raises(recio.CorruptIndexError, match="line 2 "):
        recio.RecordFile(path)


@pytest.fixture
def rec(tmp_path):
    return write_rec(tmp_path / "a.rec", jpegs(8) * 25)


@pytest.fixture
def other(tmp_path):
    return write_rec(tmp_path / "b.rec", jpegs(7, seed=9) * 40)


def epoch_around(change, path):
    """The pixels of an epoch, with `change` called after its first batch."""
    with recio.Loader(path, 4, CROP, threads=2, dtype="uint8") as loader:
        images = []
        for batch in loader:
            images.append(batch.images.tobytes())
            if len(images) == 1:
                change()
    return images


@pytest.mark.parametrize("kept", [0, 0.7])
def test_a_rec_that_is_cut_while_being_read_gives_a_named_error(rec, kept):
    records = recio.RecordFile(rec)

    with pytest.raises(recio.CorruptRecordError, match="the file ends") as caught:
        epoch_around(lambda: os.truncate(rec, int(rec.stat().st_size * kept)), rec)

    assert caught.value.path == str(rec)
    with pytest.raises(recio.CorruptRecordError, match="shorter since it was opened"):
        records[-1]


def test_a_rec_that_is_overwritten_while_being_read_gives_a_named_error(rec, other):
    with pytest.raises(recio.CorruptRecordError, match=r"a\.rec, record \d+"):
        epoch_around(lambda: rec.write_bytes(other.read_bytes()), rec)


def test_files_that_are_renamed_over_are_read_on_as_they_were(rec, other):
    def replace():
        for suffix in (".rec", ".idx", ".seek"):
            _system.replace(other.with_suffix(suffix), rec.with_suffix(suffix))

    assert epoch_around(lambda: None, rec) == epoch_around(replace, rec)


@pytest.mark.parametrize("overwritten", [False, True])
def test_a_seek_file_that_is_cut_or_overwritten_changes_no_pixel(rec, other, overwritten):
    content = other.with_suffix(".seek").read_bytes() if overwritten else b""

    expected = epoch_around(lambda: None, rec)

    assert epoch_around(lambda: rec.with_suffix(".seek").write_bytes(content), rec) == expected


@pytest.mark.parametrize("overwritten", [False, True])
@pytest.mark.posix
def test_a_mapped_seek_file_that_is_cut_or_overwritten_gives_a_named_error(
    rec, other, overwritten, monkeypatch
):
    monkeypatch.setattr(_formats, "_COPY_BUDGET", 0)
    content = other.with_suffix(".seek").read_bytes() if overwritten else b""

    with pytest.raises(recio.StorageError, match="seek file was overwritten"):
        epoch_around(lambda: rec.with_suffix(".seek").write_bytes(content), rec)
