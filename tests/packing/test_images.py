import io
import pickle

import cv2
import numpy as np
import pytest
from PIL import Image
from records.recfiles import picture

from recio import RecordFile
from recio.decode._single import decode_jpeg
from recio.errors import DecodeError
from recio.packing._convert import Reencode
from recio.packing._images import ShardSize, pack_shard, plan_shards, publish_shards
from recio.sources.recordio._lst import ListEntry


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return picture(orientation, (75, 41), exif=exif)


@pytest.mark.parametrize("color", [0, 1])
@pytest.mark.parametrize("resize", [0, 16, 23, 100])
def test_the_loaders_decoder_gives_the_same_bytes_as_opencv(resize, color):
    images = [*map(turned, range(1, 9)), picture(0, mode="L"), picture(0, progressive=True)]
    images += [picture(0, (33, 90), subsampling=subsampling) for subsampling in range(3)]

    for image in images:
        pixels = cv2.imdecode(np.frombuffer(image, np.uint8), color)
        if resize:
            pixels = cv2.resize(
                pixels, [resize * side // min(pixels.shape[:2]) for side in pixels.shape[1::-1]]
            )
        expected = cv2.imencode(".png", pixels, [cv2.IMWRITE_PNG_COMPRESSION, 1])[1].tobytes()
        assert Reencode(color, False, resize, ".png", 1)(image) == expected


def test_the_loaders_decoder_resizes_what_it_takes():
    images = picture(0, (40, 32)), picture(0)[:300], picture(0, (32, 64))

    wide, broken, tall = (decode_jpeg(image, shorter_side=16) for image in images)

    assert (wide.shape, broken, tall.shape) == ((16, 20, 3), None, (32, 16, 3))


def test_a_result_too_long_for_jpeg_is_refused():
    with pytest.raises(DecodeError, match="limit"):
        Reencode(1, False, 256, ".jpg", 95)(picture(0, (20_000, 1)))


def test_a_header_with_too_many_pixels_is_refused():
    image = bytearray(picture(0))
    frame = image.index(b"\xff\xc0")
    image[frame + 5 : frame + 9] = (30_000).to_bytes(2, "big") * 2

    with pytest.raises(DecodeError, match="900000000 pixels"):
        Reencode(1, False, 0, ".jpg", 95)(bytes(image))


def test_16_bit_samples_keep_their_high_byte_in_a_jpeg():
    encoded = io.BytesIO()
    Image.fromarray(np.full((8, 8), 0x80FF, np.uint16)).save(encoded, "PNG")

    result = Reencode(-1, False, 0, ".jpg", 95)(encoded.getvalue())

    assert Image.open(io.BytesIO(result)).getpixel((0, 0)) == 0x80


def test_shards_are_packed_apart_in_any_order_and_appear_together(tmp_path):
    (tmp_path / "a.jpg").write_bytes(picture(0))
    entries = [ListEntry(i, (i,), "a.jpg") for i in range(5)]
    path, convert = str(tmp_path / "out/a.rec"), Reencode(1, False, 16, ".jpg", 95)
    shards = plan_shards(path, str(tmp_path), entries, convert, ShardSize(2, in_bytes=False))

    counts = [pack_shard(pickle.loads(pickle.dumps(shard)), threads=2).records for shard in reversed(shards)]

    assert counts == [1, 2, 2]
    assert {file.suffix for file in (tmp_path / "out").iterdir()} == {".partial"}
    publish_shards(path, shards)
    assert RecordFile(tmp_path / "out").labels.tolist() == [0, 1, 2, 3, 4]
