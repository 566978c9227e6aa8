"""What happens to an image between its file and its record.

A conversion is a picklable function of the file's bytes. It raises DecodeError for an image to be
skipped, and does its work without the GIL.
"""

from __future__ import annotations

import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from recio.decode._general import decode_image
from recio.decode._seek import takes_fast_path
from recio.decode._single import decode_jpeg
from recio.errors import DecodeError
from recio.sources._images import MAX_PIXELS, open_image

Conversion: TypeAlias = Callable[[bytes], bytes]

MAX_JPEG_SIDE = 65_500


def unchecked(image: bytes) -> bytes:
    return image


def checked(image: bytes) -> bytes:
    """Unchanged, if the loader can decode it."""
    if not takes_fast_path(image):
        decode_image(image)
    return image


@dataclass(frozen=True, slots=True)
class ToBaseline:
    """Re-encode what the fast decoders cannot take, keeping its size and its EXIF orientation tag."""

    quality: int

    def __call__(self, image: bytes) -> bytes:
        if takes_fast_path(image):
            return image
        pixels = Image.fromarray(decode_image(image))
        if max(pixels.size) > MAX_JPEG_SIDE:
            return image
        exif = Image.Exif()
        with Image.open(io.BytesIO(image)) as source:
            if source.mode in ("1", "L", "LA"):
                pixels = pixels.convert("L")
            with suppress(Exception):  # Pillow raises many kinds for damaged EXIF data
                if (orientation := source.getexif().get(ExifTags.Base.Orientation)) in range(2, 9):
                    exif[ExifTags.Base.Orientation] = orientation
        encoded = io.BytesIO()
        pixels.save(encoded, "JPEG", quality=self.quality, exif=exif.tobytes() if exif else b"")
        return encoded.getvalue()


@dataclass(frozen=True, slots=True)
class Reencode:
    """MXNet's im2rec: decode, crop, resize and encode, with OpenCV's arithmetic."""

    color: int  # 1 colour, 0 grey, -1 as stored
    center_crop: bool
    resize: int  # the shorter side, or 0
    encoding: str  # ".jpg" or ".png"
    quality: int

    def __call__(self, image: bytes) -> bytes:
        import cv2

        pixels = self._decode(image)
        height, width = pixels.shape[:2]
        if self.center_crop:
            side = min(height, width)
            top, left = (height - side) // 2, (width - side) // 2
            pixels, height, width = pixels[top : top + side, left : left + side], side, side
        size = width, height
        if self.resize:
            size = self.resize * width // min(size), self.resize * height // min(size)
        if self.encoding == ".png":
            options = [cv2.IMWRITE_PNG_COMPRESSION, min(self.quality, 9)]
        else:
            options = [cv2.IMWRITE_JPEG_QUALITY, self.quality]
        if max(size) > MAX_JPEG_SIDE and (self.encoding == ".jpg" or self.resize):
            raise DecodeError(
                f"it would be {size[0]} x {size[1]} pixels; the limit is {MAX_JPEG_SIDE:,} a side."
            )
        if size[0] * size[1] > MAX_PIXELS:
            raise DecodeError(
                f"it would be {size[0]} x {size[1]} pixels; the limit is {MAX_PIXELS:,} in all."
            )
        try:
            if size != (width, height):
                pixels = cv2.resize(pixels, size)
            is_encoded, encoded = cv2.imencode(self.encoding, pixels, options)
        except cv2.error:
            is_encoded = False
        if not is_encoded:
            raise DecodeError(f"it cannot be encoded as {self.encoding}.")
        return encoded.tobytes()

    def _decode(self, image: bytes) -> NDArray[Any]:
        """The image may have been resized already."""
        import cv2

        if self.color >= 0:
            color, side = "bgr" if self.color else "luma", 0 if self.center_crop else self.resize
            if (decoded := decode_jpeg(image, color, exif=True, shorter_side=side)) is not None:
                return decoded
        try:
            open_image(image)  # holds OpenCV to the loader's limits on pixels
            pixels: NDArray[Any] | None = cv2.imdecode(np.frombuffer(image, np.uint8), self.color)
        except Exception:  # Pillow's parsers raise many kinds
            pixels = None
        if pixels is not None and pixels.dtype == np.uint16:
            return pixels if self.encoding == ".png" else (pixels >> 8).astype(np.uint8)
        if pixels is not None and pixels.dtype == np.uint8:
            return pixels
        # Pillow reads more formats, and says what is wrong with the rest.
        return decode_image(image, "rgb" if self.color else "gray", exif=self.color >= 0)[..., ::-1].copy()
