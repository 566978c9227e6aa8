"""Which small images a seek file stores as plain pixels. The core makes the baseline copies of JPEGs by itself.

A copy serves every loader, so it is made only if no setting and no version of a library could give other pixels.
"""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageFile

from recio._core import _native
from recio.decode._general import decode_image
from recio.decode._orientation import UPRIGHT, orientation_of
from recio.sources._images import open_image

_LOSSLESS_FORMATS = ("PNG", "BMP", "GIF", "PPM")
_LOSSLESS_TIFF_COMPRESSIONS = ("raw", "packbits", "tiff_lzw", "tiff_deflate", "tiff_adobe_deflate")
# In these modes, an image's grey pixels are those that its RGB pixels give.
_PLAIN_MODES = ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")


def entry_with_pixels(image: bytes) -> bytes | None:
    """Return the seek entry of a small lossless image with its pixels in it, and None for any other image."""
    if ImageFile.LOAD_TRUNCATED_IMAGES:  # A copy would then hide damage from loaders that do not allow it.
        return None
    try:
        if not _suits_copy(image, open_image(image)):
            return None
        planes = decode_image(image).transpose(2, 0, 1)
    except MemoryError:
        raise
    except Exception:  # Pillow's plugins raise many types. The loader will name the cause.
        return None
    is_gray = bool((planes[1:] == planes[0]).all())
    return _native.entry_with_pixels(image, np.ascontiguousarray(planes[:1] if is_gray else planes))


def _suits_copy(image: bytes, picture: Image.Image) -> bool:
    # Before version 10.3, Pillow gives a 16-bit PNG file the mode "I".
    is_plain = picture.mode in _PLAIN_MODES or (picture.format, picture.mode) == ("PNG", "I")
    if picture.width * picture.height > _native.MOST_COPIED_PIXELS or not is_plain:
        return False
    return _is_lossless(image, picture) and orientation_of(image, picture) == UPRIGHT


def _is_lossless(image: bytes, picture: Image.Image) -> bool:
    if picture.format == "WEBP":
        return image[12:16] == b"VP8L"  # This is the type of the first chunk.
    if picture.format == "TIFF":
        return picture.info.get("compression") in _LOSSLESS_TIFF_COMPRESSIONS
    return picture.format in _LOSSLESS_FORMATS
