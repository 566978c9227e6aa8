"""The general decoder: every image that the window decoder does not take goes through Pillow."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from recio.errors import DecodeError
from recio.sources._images import open_image

_MODES = {"rgb": "RGB", "gray": "L", "luma": "L", "rgba": "RGBA"}


def decode_image(image: bytes, color: str = "rgb", exif: bool = False) -> NDArray[np.uint8]:
    """Decode the first frame to an HWC array.

    `color` is "rgb", "gray" (Pillow's L of the RGB image), "luma" (a JPEG's own Y plane, otherwise as
    "gray") or "rgba". 16-bit samples keep their high byte. Raises DecodeError.
    """
    if not image:
        raise DecodeError("the sample holds no image")
    try:
        picture = open_image(image)
        if color == "luma" and picture.mode == "RGB":
            picture.draft("L", None)
        picture.load()
        if exif:
            ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode.startswith("I"):
            picture = Image.fromarray((np.asarray(picture) >> 8).clip(0, 255).astype(np.uint8))
        if color == "luma" and picture.mode == "CMYK":  # OpenCV's rounding, and so MXNet's
            ink, white = np.asarray(picture, np.int32)[..., :3], 255 - np.asarray(picture)[..., 3:]
            picture = Image.fromarray((white - (ink * white >> 8)).astype(np.uint8))
        if color == "rgba" and not picture.has_transparency_data:
            raise ValueError("it has no alpha channel")
        if color != "rgba":
            picture.info.pop("transparency", None)  # dropped, which Pillow would warn about
        if picture.mode != _MODES[color]:
            picture = picture.convert(_MODES[color])
        return np.asarray(picture).reshape(picture.height, picture.width, -1)
    except MemoryError as error:
        raise DecodeError("there is not enough memory to decode it") from error
    except UnidentifiedImageError as error:
        raise DecodeError(f"not an image in a known format (it starts with {image[:8]!r})") from error
    except Exception as error:  # Pillow's plugins raise many types on damaged data
        raise DecodeError(f"the image cannot be decoded: {error}") from error
