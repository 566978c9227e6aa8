"""Why an image could not be decoded: its format, damage, or a lack of memory."""

from __future__ import annotations

import re

import numpy as np
from PIL import Image

from recio.errors import DecodeError
from recio.sources._images import MAX_PIXELS, known_formats

_CONVERT = "Convert the file to JPEG or PNG."
_REGISTER = "Convert the file to JPEG or PNG, or in Python, "

# Each of these has the pattern of its first bytes, its name, and the remedy.
_OTHER_FORMATS = (
    (
        rb"....ftyp(he[iv][cxms]|m[is]f1)",
        "a HEIC (HEIF) image",
        _REGISTER + "install pillow-heif and call pillow_heif.register_heif_opener() first.",
    ),
    (
        rb"\xff\x0a|\0\0\0\x0cJXL ",
        "a JPEG XL image",
        _REGISTER + "install pillow-jxl-plugin and import pillow_jxl first.",
    ),
    (rb"....ftypcrx ", "a Canon raw photo", _CONVERT),
    (rb"....ftyp|\x1a\x45\xdf\xa3|RIFF....AVI ", "a video", ""),
    (rb"%!PS|\xc5\xd0\xd3\xc6", "a PostScript (EPS) file", _CONVERT),
    (rb"%PDF-", "a PDF document", _CONVERT),
    (rb"(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*)*<svg", "an SVG drawing", _CONVERT),
    (rb"8BPS", "a Photoshop (PSD) file", _CONVERT),
    (rb"\0\0\x01\0[^\0]\0", "an icon (ICO) file", _CONVERT),
    (rb"qoif", "a QOI image", _CONVERT),
    (rb"DDS ", "a DDS texture", _CONVERT),
    (rb"\x76\x2f\x31\x01", "an OpenEXR image", _CONVERT),
    (rb"#\?(RADIANCE|RGBE)", "a Radiance HDR image", _CONVERT),
    (rb"SIMPLE  =", "a FITS image", _CONVERT),
    (rb".{128}DICM", "a DICOM file", _CONVERT),
    (rb"\x93NUMPY", "a NumPy array", _CONVERT),
    (rb"\0\x05\x16\x07", "a file of macOS's attributes (AppleDouble)", ""),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the images with `git lfs pull`."),
)
_AVIF_START = rb"....ftyp(....){0,6}avi[fs]"
_SIGNATURE_BYTES = 1024

# The decoders of these formats allocate through Pillow, which raises MemoryError.
_FORMATS_THAT_REPORT_MEMORY = ("PNG", "BMP", "GIF", "PPM")
# These bound what the other decoders hold at once. libjpeg keeps two bytes for each sample of a progressive image.
_JPEG_BYTES_PER_PIXEL = 8
_OTHER_BYTES_PER_PIXEL = 24


def unidentified_error(image: bytes) -> DecodeError:
    """Return the error for a file whose header Pillow does not accept."""
    start = image[:_SIGNATURE_BYTES]
    formats = known_formats()
    if re.match(_AVIF_START, start, re.DOTALL):
        if "AVIF" in formats:
            return _header_error("AVIF")
        return DecodeError("it is an AVIF image, which this Pillow cannot decode.", remedy="Upgrade Pillow.")
    for format in formats:
        accepts = Image.OPEN[format][1]
        # The plugin for AVIF accepts the start of some HEIC files too.
        if format != "AVIF" and accepts is not None and accepts(start[:16]) is True:
            return _header_error(format)
    for pattern, name, remedy in _OTHER_FORMATS:
        if re.match(pattern, start, re.DOTALL):
            return DecodeError(f"it is {name}, which recio does not decode.", remedy=remedy)
    return DecodeError(f"not an image in a known format (it starts with {image[:8]!r})")


def _header_error(format: str) -> DecodeError:
    return DecodeError(
        f"the image cannot be decoded: its {format} header is damaged, or is of a kind that Pillow does not read"
    )


def require_decoding_memory(image: bytes, picture: Image.Image | None) -> None:
    """Raise MemoryError if that can be why decoding failed. `picture` is None if the image could not be opened.

    libjpeg, libwebp and other libraries report a failed allocation to Pillow just as they report damage.
    """
    if picture is None:
        require_memory(_webp_pixels(image) * _OTHER_BYTES_PER_PIXEL)
    elif picture.format not in _FORMATS_THAT_REPORT_MEMORY:
        bytes_per_pixel = _JPEG_BYTES_PER_PIXEL if picture.format == "JPEG" else _OTHER_BYTES_PER_PIXEL
        require_memory(picture.width * picture.height * bytes_per_pixel)


def require_memory(byte_count: int) -> None:
    """Raise MemoryError unless this much can be allocated. No page of it is touched."""
    np.empty(byte_count, np.uint8)


def memory_error_at(place: str) -> MemoryError:
    """Return the error with which a command stops, since it cannot tell whether the image at `place` is good."""
    return MemoryError(
        f"{place}: the image needs more memory than is free, and may well be healthy. "
        "Allow the command more memory, or fewer threads."
    )


def _webp_pixels(image: bytes) -> int:
    """libwebp allocates the pixels while the file is opened. This is 0 for other formats, and past the limit."""
    kind = image[8:16]
    if kind == b"WEBPVP8X":
        width = int.from_bytes(image[24:27], "little") + 1
        height = int.from_bytes(image[27:30], "little") + 1
    elif kind == b"WEBPVP8L":
        sides = int.from_bytes(image[21:25], "little")
        width = (sides & 0x3FFF) + 1
        height = (sides >> 14 & 0x3FFF) + 1
    elif kind == b"WEBPVP8 ":
        width = int.from_bytes(image[26:28], "little") & 0x3FFF
        height = int.from_bytes(image[28:30], "little") & 0x3FFF
    else:
        return 0
    return width * height if width * height <= MAX_PIXELS else 0
