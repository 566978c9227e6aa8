"""The payload of an image record: a header, any further labels, and the encoded image."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recio.decode._general import decode_for_opencv
from recio.errors import DecodeError, LabelError, RecioWarning
from recio.packing._writer import require_exact
from recio.sources.recordio._format import IMAGE_HEADER, pack_header


class IRHeader(NamedTuple):
    """`flag` is the length of a vector label, or 0 for a number. `pack` sets it."""

    flag: int
    label: Any
    id: int
    id2: int


def pack(header: Sequence[Any], s: bytes) -> bytes:
    """The payload of an image record. An integer label that float32 has to round gives a warning."""
    _, label, id, id2 = header
    payload = pack_header(label, id, id2) + s
    warn_if_rounded([label] if isinstance(label, int | float) else np.asarray(label, float).ravel().tolist())
    return payload


def warn_if_rounded(labels: Iterable[float]) -> None:
    """MXNet rounds such labels in silence. The text names no label, so that Python shows it once and not for each."""
    try:
        for label in labels:
            require_exact(label)
    except LabelError as error:
        message = "an integer label is rounded to another: labels are float32, which is exact only up to 16,777,216."
        warnings.warn(f"{message} {error.remedy}", RecioWarning, stacklevel=3)


def unpack(s: bytes) -> tuple[IRHeader, bytes]:
    """The header and the rest. A vector label is a read-only float32 array."""
    count, label, id, id2 = IMAGE_HEADER.unpack_from(s)
    start = IMAGE_HEADER.size + 4 * count
    if start > len(s):
        raise ValueError(
            f"not an image record: it has {len(s)} bytes, but its header and labels need {start}"
        )
    if count:
        label = np.frombuffer(s[IMAGE_HEADER.size : start], "<f4")
    return IRHeader(count, label, id, id2), s[start:]


def pack_img(header: Sequence[Any], img: NDArray[Any], quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """Encode a BGR, BGRA or grey image and pack it. For PNG, `quality` is the zlib level."""
    import cv2

    jpeg, png = [cv2.IMWRITE_JPEG_QUALITY, quality], [cv2.IMWRITE_PNG_COMPRESSION, min(quality, 9)]
    settings = {".jpg": jpeg, ".jpeg": jpeg, ".png": png}.get(img_fmt.lower(), [])
    encoded, data = cv2.imencode(img_fmt, img, settings)
    if not encoded:
        raise ValueError(f"img: {img.dtype} of shape {img.shape} cannot be encoded as {img_fmt}")
    return pack(header, data.tobytes())


def unpack_img(s: bytes, iscolor: int = -1) -> tuple[IRHeader, NDArray[Any] | None]:
    """The header and the BGR image, or None if it is no image. `iscolor` is `cv2.imdecode`'s flag."""
    import cv2

    header, data = unpack(s)
    pixels: NDArray[Any] | None = cv2.imdecode(np.frombuffer(data, np.uint8), iscolor)
    if pixels is None and iscolor in (-1, 0, 1):
        # The loader takes more than OpenCV does, such as a JPEG without its end marker.
        with suppress(DecodeError):
            pixels = decode_for_opencv(data, iscolor, exif="mxnet")
    return header, pixels
