"""What counts as an image file, and what its header says."""

from __future__ import annotations

import functools
import io

from PIL import Image

from recio._core import _native

# A HEIC file is listed too, so that it gives an error instead of being passed over in silence.
IMAGE_ENDINGS = (
    *(".jpg", ".jpeg", ".png", ".webp", ".avif", ".bmp", ".gif", ".heic", ".heif"),
    *(".jfif", ".jp2", ".pgm", ".ppm", ".tif", ".tiff"),
)

# Pillow's other formats are not found in datasets, and some of them start external programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "PPM", "JPEG2000")

MAX_PIXELS = 178_956_970  # This is `kMaxPixels` of native/decode/jpeg/header.hpp.
_MOST_PADDED_PIXELS = 1 << 24
_PIXELS_PER_BYTE = 512  # A Huffman-coded JPEG spends a bit or more on each block of 64 pixels.


def has_image_ending(name: str) -> bool:
    return name.lower().endswith(IMAGE_ENDINGS)


def is_hidden(name: str) -> bool:
    """Whether a file or folder of this name is left out of a dataset. macOS adds `__MACOSX` to its archives."""
    return name.startswith(".") or name == "__MACOSX"


@functools.cache
def known_formats() -> list[str]:
    """Import Pillow's plugins, and return the formats that recio lets it open."""
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


def open_image(image: bytes) -> Image.Image:
    """Read only the header, and refuse a size past the limits, whatever Pillow's own limit is set to."""
    picture = Image.open(io.BytesIO(image), formats=known_formats())
    width, height = picture.size
    if width * height > MAX_PIXELS:
        raise ValueError(f"its size, {width} x {height}, exceeds limit of {MAX_PIXELS:,} pixels")
    # libjpeg would fill in whatever is missing with grey.
    most = max(_MOST_PADDED_PIXELS, _PIXELS_PER_BYTE * len(image))
    if picture.format in ("JPEG", "MPO") and width * height > most:
        raise ValueError(
            f"its header claims {width} x {height} pixels, which {len(image):,} bytes cannot hold"
        )
    return picture


def image_size(image: bytes) -> tuple[int, int]:
    """Return the height and the width as they are stored, or zeros if the header cannot be read."""
    height, width = _native.image_size(image)
    if height and width:
        return height, width
    try:
        with open_image(image) as picture:
            return picture.height, picture.width
    except Exception:  # Pillow's plugins raise many types on damaged data.
        return 0, 0
