"""The rules of docs/images.md, on every path that decodes an image."""

import io
import struct
import subprocess
import sys
import zlib

import cv2
import decoders
import numpy as np
import pytest
from decoders import read_with
from images import encode, jpeg, picture, pillow, read_epoch, write_rec
from PIL import Image, ImageFile, ImageOps, PngImagePlugin

import recio
import recio.mxnet as mx
from recio.decode._general import decode_image
from recio.packing._convert import Reencode, ToBaseline, checked

PICTURE = picture(56, 40)
PNG = encode(PICTURE, "PNG")
XMP = b'<x tiff:Orientation="6"/>'
HUGE = zlib.compress(bytes(2 << 20))


def with_segment(data, marker, body):
    return data[:2] + bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + body + data[2:]


def with_chunk(name, body, at=33, checksum_error=0):
    """By default the chunk follows the header. At -12 it follows the pixels."""
    checksum = zlib.crc32(name + body) ^ checksum_error
    return PNG[:at] + struct.pack(">I", len(body)) + name + body + struct.pack(">I", checksum) + PNG[at:]


def exif_of(*entries):
    """Each entry is a tag, a type, a count and a value."""
    packed = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + packed + bytes(4)


def orientation_entry(orientation):
    return 0x0112, 3, 1, bytes([orientation])


EXIF = exif_of(orientation_entry(6))


def load(data, tmp_path, **options):
    return read_epoch(write_rec(tmp_path / "one.rec", [data]), **options).images[0]


def reencoded(data, color=1):
    return np.asarray(pillow(Reencode(color, False, 0, ".png", 1)(data)))


def unpacked(data, flag=1):
    return mx.recordio.unpack_img(mx.recordio.pack((0, 0, 0, 0), data), flag)[1]


def iterated(data, tmp_path, height, width):
    path = write_rec(tmp_path / "iterated.rec", [data])
    batches = mx.io.ImageRecordUInt8Iter(
        path_imgrec=path, data_shape=(3, height, width), batch_size=1, verbose=False
    )
    return batches.next().data[0].asnumpy()[0].transpose(1, 2, 0)


def opencv_fills_in(data):
    """Older versions of OpenCV make up the rest of a cut-off JPEG. `unpack_img` then gives that, as MXNet's does."""
    is_cut_off = data.startswith(b"\xff\xd8") and b"\xff\xd9" not in data
    return is_cut_off and cv2.imdecode(np.frombuffer(data, np.uint8), 1) is not None


def assert_loads_everywhere(data, expected, tmp_path):
    np.testing.assert_array_equal(load(data, tmp_path), expected)
    np.testing.assert_array_equal(load(data, tmp_path, exif=True), expected)
    np.testing.assert_array_equal(mx.image.imdecode(data).asnumpy(), expected)
    np.testing.assert_array_equal(iterated(data, tmp_path, *np.shape(expected)[:2]), expected)
    if not opencv_fills_in(data):
        np.testing.assert_array_equal(unpacked(data)[..., ::-1], expected)
    np.testing.assert_array_equal(reencoded(data), expected)
    assert decode_image(ToBaseline(95)(data)).shape == np.shape(expected)
    assert checked(data) == data


# Metadata

ODD_PNGS = {
    "large zTXt": with_chunk(b"zTXt", b"note\0\0" + HUGE),
    "large zTXt after the pixels": with_chunk(b"zTXt", b"note\0\0" + HUGE, at=-12),
    "large XMP": with_chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + HUGE),
    "large profile": with_chunk(b"iCCP", b"icc\0\0" + HUGE),
    "unknown compression": with_chunk(b"zTXt", b"note\0\7abc"),
    "wrong checksum": with_chunk(b"tEXt", b"note\0abc", checksum_error=1),
    "short pHYs": with_chunk(b"pHYs", b"\0"),
    "short tRNS": with_chunk(b"tRNS", b"\0"),
    "no EXIF in eXIf": with_chunk(b"eXIf", b"nothing of the kind"),
    "no digits in the EXIF text": with_chunk(b"tEXt", b"Raw profile type exif\0\nexif\n4\n\xffzz"),
    "cut in the text after the pixels": with_chunk(b"tEXt", b"note\0" + b"a" * 99, at=-12)[:-50],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ODD_PNGS)
def test_a_png_loads_whatever_its_metadata(name, tmp_path):
    limit = PngImagePlugin.MAX_TEXT_CHUNK

    assert_loads_everywhere(ODD_PNGS[name], PICTURE, tmp_path)

    assert (limit, False) == (PngImagePlugin.MAX_TEXT_CHUNK, ImageFile.LOAD_TRUNCATED_IMAGES)


ODD_SEGMENTS = {
    "resolution as text": (0xE1, exif_of((282, 2, 2, b"7"), (296, 3, 1, b"\2"))),
    "EXIF that points outside": (0xE1, exif_of((270, 2, 99, b"\xff\xff"))),
    "no EXIF in the segment": (0xE1, b"Exif\0\0nothing of the kind"),
    "short JFIF": (0xE0, b"JFIF\0"),
    "short Adobe": (0xEE, b"Adobe"),
    "short profile": (0xE2, b"ICC_PROFILE\0"),
    "short Photoshop": (0xED, b"Photoshop 3.0\x008BIM\3\xed"),
    "short MPF": (0xE2, b"MPF\0II"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("name", ODD_SEGMENTS)
def test_a_jpeg_loads_whatever_its_metadata(name, progressive, tmp_path):
    plain = encode(PICTURE, progressive=progressive)

    assert_loads_everywhere(with_segment(plain, *ODD_SEGMENTS[name]), pillow(plain), tmp_path)


@pytest.mark.parametrize(
    "tag", [(700, "s", 0, "text"), (700, "H", 1, 5), (274, "s", 0, "6"), (306, "I", 1, 7)]
)
def test_a_tiff_loads_with_a_mistyped_tag(tag):
    data = tiff(np.asarray(PICTURE), extratags=[(*tag, True)])

    np.testing.assert_array_equal(decode_image(data, exif=True), PICTURE)


def test_transparency_is_not_taken_for_metadata():
    data = encode(PICTURE.quantize(8), "PNG", transparency=3)

    np.testing.assert_array_equal(decode_image(data, "rgba"), pillow(data, "RGBA"))


# Orientation


@pytest.mark.parametrize("format", ["JPEG", "progressive", "PNG", "WEBP", "AVIF", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_path_turns_an_image_once_as_pillow_does(orientation, format, tmp_path):
    if format == "AVIF" and ".avif" not in Image.registered_extensions():
        pytest.skip("this Pillow has no AVIF")
    options = {"progressive": True} if format == "progressive" else {"format": format}
    data = encode(PICTURE, exif=exif_of(orientation_entry(orientation)), **options)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))), int)

    np.testing.assert_array_equal(load(data, tmp_path, exif=True), expected)
    assert np.abs(reencoded(data) - expected).mean() < 3
    assert np.abs(load(ToBaseline(100)(data), tmp_path, exif=True) - expected).mean() < 15


@pytest.mark.parametrize("decoder", decoders.BEST_AND_KERNELS)
@pytest.mark.parametrize(
    ("segments", "quarter_turns"),
    [
        ([exif_of(orientation_entry(6), (282, 2, 3, b"72"))], -1),
        ([exif_of((0x0112, 4, 1, b"\6"))], -1),
        ([exif_of((0x0112, 1, 1, b"\6"))], -1),
        ([exif_of((0x0112, 3, 2, b"\6\0\1"))], -1),
        ([exif_of((270, 2, 99, b"\xff\xff"), orientation_entry(6))], -1),
        ([exif_of(orientation_entry(6), orientation_entry(3))], -1),
        ([EXIF, exif_of(orientation_entry(3))], -1),
        ([exif_of(orientation_entry(9))], 0),
        ([exif_of(), b"http://ns.adobe.com/xap/1.0/\0" + XMP], -1),
        ([exif_of(orientation_entry(1)), b"http://ns.adobe.com/xap/1.0/\0" + XMP], 0),
    ],
)
def test_baseline_and_progressive_jpegs_read_odd_orientations_alike(
    segments, quarter_turns, decoder, tmp_path
):
    images = [encode(PICTURE), encode(PICTURE, progressive=True)]
    expected = np.rot90(pillow(images[0]), quarter_turns)
    for body in reversed(segments):
        images = [with_segment(data, 0xE1, body) for data in images]

    epoch = read_with(decoder, write_rec(tmp_path / "a.rec", images), exif=True)

    np.testing.assert_array_equal(epoch.images, [expected] * 2)
    np.testing.assert_array_equal([reencoded(data) for data in images], [expected] * 2)


HEX_EXIF = b"\nexif\n32\n" + EXIF.hex().encode()
TURNED_ELSEWHERE = {
    "XMP in a JPEG": with_segment(encode(PICTURE), 0xE1, b"http://ns.adobe.com/xap/1.0/\0" + XMP),
    "eXIf": with_chunk(b"eXIf", EXIF[6:]),
    "eXIf after the pixels": with_chunk(b"eXIf", EXIF[6:], at=-12),
    "EXIF as text": with_chunk(b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(HEX_EXIF)),
    "XMP in a PNG": with_chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + XMP),
    "compressed XMP": with_chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(XMP)),
    "mistyped EXIF in a WebP": encode(
        PICTURE, "WEBP", exif=exif_of(orientation_entry(6), (282, 2, 3, b"72"))
    ),
}


@pytest.mark.parametrize("name", TURNED_ELSEWHERE)
def test_mxnets_iterators_follow_only_the_exif_tag_of_a_jpeg(name, tmp_path):
    data = TURNED_ELSEWHERE[name]
    stored = np.asarray(pillow(data))

    np.testing.assert_array_equal(load(data, tmp_path, exif=True), np.rot90(stored, -1))
    np.testing.assert_array_equal(reencoded(data), np.rot90(stored, -1))
    np.testing.assert_array_equal(reencoded(data, color=-1), stored)
    np.testing.assert_array_equal(iterated(data, tmp_path, 40, 56), stored)


# Files that are cut off

KINDS_OF_JPEG = {
    "baseline": lambda seed: jpeg(56, 40, seed),
    "restarts": lambda seed: jpeg(56, 40, seed, restart=2),
    "4:1:1 with restarts": lambda seed: jpeg(56, 40, seed, "411", restart=2),
    "progressive": lambda seed: encode(picture(56, 40, seed), progressive=True),
    "progressive grey": lambda seed: encode(picture(56, 40, seed).convert("L"), progressive=True),
    "CMYK": lambda seed: encode(picture(56, 40, seed).convert("CMYK")),
}


@pytest.mark.parametrize("lost", [1, 2])
@pytest.mark.parametrize("kind", KINDS_OF_JPEG)
def test_a_jpeg_that_lacks_only_its_end_marker_loads(kind, lost, tmp_path):
    for seed in range(4):
        data = KINDS_OF_JPEG[kind](seed)
        np.testing.assert_array_equal(load(data[:-lost], tmp_path), pillow(data))
        if kind != "CMYK":  # OpenCV rounds its colours in another way.
            assert_loads_everywhere(data[:-lost], pillow(data), tmp_path)


@pytest.mark.parametrize("kind", KINDS_OF_JPEG)
def test_a_jpeg_that_is_cut_anywhere_else_is_refused(kind):
    data = KINDS_OF_JPEG[kind](0)
    at_markers = [at + extra for at in range(2, len(data) - 9) if data[at] == 0xFF for extra in (0, 1, 2)]

    for length in [*at_markers, *range(3, len(data), 53), *range(len(data) - 40, len(data) - 3)]:
        if length < len(data) - 3:
            with pytest.raises(recio.DecodeError):
                decode_image(data[:length])


def test_baseline_conversion_only_puts_the_end_marker_back():
    data = jpeg(56, 40)

    assert ToBaseline(50)(data[:-2]) == data


CUT_IMAGES = {
    "baseline": jpeg(56, 40)[:-400],
    "progressive": encode(PICTURE, progressive=True)[:-200],
    "PNG": PNG[:-400],
}


@pytest.mark.parametrize("name", CUT_IMAGES)
def test_truncated_images_load_on_every_path_only_if_pillow_is_told_to(name, tmp_path, monkeypatch):
    data = CUT_IMAGES[name]
    for refuse in (lambda data: load(data, tmp_path), mx.image.imdecode, reencoded, checked, ToBaseline(95)):
        with pytest.raises(recio.DecodeError, match="truncated"):
            refuse(data)

    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)

    assert_loads_everywhere(data, pillow(data), tmp_path)
    for decoder in decoders.INSTRUCTION_SETS[0], "kernels on the host":
        np.testing.assert_array_equal(read_with(decoder, tmp_path / "one.rec").images[0], pillow(data))


# Wide samples

LEVELS = np.arange(256).reshape(16, 16)
WIDE_SAMPLES = {
    "uint16": (LEVELS * 256 + 200).astype(np.uint16),
    "big-endian uint16": (LEVELS * 256 + 200).astype(">u2"),
    "int16": (LEVELS * 8 - 1000).astype(np.int16),
    "int32 of bytes": LEVELS.astype(np.int32),
    "int32": (LEVELS * 3 + 1000).astype(np.int32),
    "uint32": (LEVELS << 24).astype(np.uint32),
    "float32 up to 1": (LEVELS / 255).astype(np.float32),
    "float32 a little over 1": (LEVELS / 250).astype(np.float32),
    "float32": (LEVELS * 100.5 - 7).astype(np.float32),
}


def tiff(samples, **options):
    buffer = io.BytesIO()
    pytest.importorskip("tifffile").imwrite(buffer, samples, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("name", WIDE_SAMPLES)
def test_wide_samples_span_the_levels(name, compression, tmp_path):
    data = tiff(WIDE_SAMPLES[name], compression=compression)
    expected = np.dstack([LEVELS] * 3)

    np.testing.assert_array_equal(load(data, tmp_path), expected)
    np.testing.assert_array_equal(mx.image.imdecode(data).asnumpy(), expected)
    np.testing.assert_array_equal(reencoded(data), expected)


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        (np.float32([0.2, 0.4, np.nan, np.inf, -np.inf]), [51, 102, 0, 255, 0]),
        (np.float32([10, 20]), [10, 20]),
        (np.int16([10, 20]), [10, 20]),
        (np.int32([-5, -5]), [128, 128]),
        (np.float32([np.nan]), [0]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_samples_in_a_usual_range_are_not_stretched(samples, expected):
    assert decode_image(tiff(samples[None]), "gray").ravel().tolist() == expected


def test_12_bit_samples_keep_their_highest_bits():
    data = tiff(np.frombuffer(bytes.fromhex("fff800000000"), "<u2")[None, :2])
    bits_per_sample = struct.pack("<HHI", 258, 3, 1)
    data = data.replace(bits_per_sample + b"\x10", bits_per_sample + b"\x0c")

    assert decode_image(data, "gray").ravel().tolist() == [255, 128]
    assert reencoded(data)[0, :, 0].tolist() == [255, 128]


def test_a_16_bit_pgm_keeps_its_high_byte():
    assert decode_image(b"P5 2 1 65535 \x10\xff\x20\xff", "gray").ravel().tolist() == [16, 32]


def test_floating_point_colour_is_refused_as_a_tiff():
    with pytest.raises(recio.DecodeError, match="TIFF header"):
        decode_image(tiff(np.ones((4, 4, 3), np.float32), photometric="rgb"))


# Formats


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (b"\0\0\0\x1cftypheic\0\0\0\0mif1heicmiaf" + bytes(64), "HEIC.*register_heif_opener"),
        (b"\0\0\0\x18ftypmif1\0\0\0\0mif1heic" + bytes(64), "HEIC"),
        (b"\0\0\0\x18ftypisom\0\0\0\0isommp41", "video"),
        (b"\xff\x0a" + bytes(20), "JPEG XL"),
        (b'<?xml version="1.0"?>\n<svg></svg>', "SVG"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (encode(PICTURE, "EPS"), "PostScript"),
        (encode(PICTURE, "ICO"), "ICO"),
        (encode(PICTURE, "PDF"), "PDF"),
        (PNG[:20] + b"\xff" + PNG[21:], "PNG header is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_does_not_load_is_named(data, name, tmp_path):
    with pytest.raises(recio.DecodeError, match=name):
        load(data, tmp_path)


def test_a_format_loads_once_the_user_has_registered_it(tmp_path, monkeypatch):
    pillow_heif = pytest.importorskip("pillow_heif")
    buffer = io.BytesIO()
    pillow_heif.from_pillow(PICTURE).save(buffer, exif=EXIF)
    data = buffer.getvalue()
    with pytest.raises(recio.DecodeError, match="HEIC"):
        load(data, tmp_path)
    for registry in ("ID", "OPEN", "SAVE", "SAVE_ALL", "MIME", "EXTENSION"):
        monkeypatch.setattr(Image, registry, getattr(Image, registry).copy())

    pillow_heif.register_heif_opener()

    assert pillow(data).size == (40, 56)
    assert_loads_everywhere(data, pillow(data), tmp_path)
    with pytest.raises(recio.DecodeError, match="PostScript"):
        load(encode(PICTURE, "EPS"), tmp_path)


def test_unpack_img_gives_opencvs_shapes_for_what_opencv_refuses():
    if opencv_fills_in(jpeg(56, 40)[:-2]):
        pytest.skip("this OpenCV takes a JPEG without its end marker")
    for data in jpeg(56, 40), jpeg(56, 40, subsampling="gray"):
        for flag in (-1, 0, 1):
            expected = cv2.imdecode(np.frombuffer(data, np.uint8), flag)
            np.testing.assert_array_equal(unpacked(data[:-2], flag), expected)
    assert unpacked(b"no image") is None


# Memory

# Prints the outcome of decoding a file with more and more memory to spare.
DECODE_UNDER_LIMITS = """
import resource, sys
import psutil
from PIL import ImageFile
from recio.decode._general import decode_image
from recio.sources._images import known_formats

known_formats()
ImageFile.LOAD_TRUNCATED_IMAGES = sys.argv[2] == "True"
data = open(sys.argv[1], "rb").read()
for spare_mb in (2, 6, 10, 14, 18, 22, 26, 34, 50, 2000):
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (spare_mb << 20), -1))
    try:
        print("picture" if decode_image(data).any() else "black")
    except Exception as error:
        print("memory" if isinstance(error, MemoryError) else repr(error))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
@pytest.mark.parametrize(
    ("options", "loads_truncated"),
    [
        ({"progressive": True, "subsampling": 0}, False),
        ({"progressive": True, "subsampling": 0}, True),
        ({"format": "PNG"}, False),
        ({"format": "WEBP", "method": 0}, False),
        ({"format": "WEBP", "method": 0, "lossless": True}, False),
        ({"format": "JPEG2000"}, False),
        ({"format": "TIFF", "compression": "tiff_lzw", "strip_size": 1 << 30}, False),
    ],
    ids=str,
)
def test_lack_of_memory_is_never_taken_for_damage(options, loads_truncated, tmp_path):
    (tmp_path / "image").write_bytes(encode(Image.new("RGB", (1500, 1500), "teal"), **options))
    command = [sys.executable, "-c", DECODE_UNDER_LIMITS, tmp_path / "image", str(loads_truncated)]

    outcomes = subprocess.check_output(command, text=True).splitlines()

    assert set(outcomes) == {"memory", "picture"}
