"""Telling a JPEG that lacks only its end marker from one that lacks pixels too."""

from __future__ import annotations

import hashlib

from recio._core import _native
from recio.sources._image_parts import END_OF_IMAGE, JPEG_START, START_OF_SCAN, jpeg_segments
from recio.sources._images import open_image

END_MARKER = b"\xff" + END_OF_IMAGE
_COEFFICIENTS = 64
_RESTART_MARKERS = range(0xD0, 0xD8)
_NOISE = bytes(number * 37 % 255 for number in range(1, 256))
# libjpeg takes zeros for missing data. Any one other start might happen to mean the same, such as the end of a block.
_FILLER_STARTS = (b"\x6d", b"\xb6", b"\xdb")


def lacks_end_marker(image: bytes) -> bool:
    """Whether this is a JPEG that stops before its end marker, wherever that may be."""
    if not image.startswith(JPEG_START):
        return False
    return all(segment.name != END_OF_IMAGE for segment in jpeg_segments(image, past_first_scan=True))


def with_end_marker(image: bytes) -> bytes | None:
    """Return the completed file if this is a JPEG that lacks its end marker and nothing else, and otherwise None."""
    if not lacks_end_marker(image):
        return None
    image = image.rstrip(b"\xff")  # The marker's first byte may be there.
    completed = image + END_MARKER
    if _native.takes_fast_path(completed):  # It has found the end of every block.
        return completed
    if not _has_every_scan(image):
        return None
    # libjpeg makes up what is missing, and Pillow does not tell. But if nothing is, further data changes no pixel.
    digest = _pixel_digest(completed)
    is_whole = all(_pixel_digest(image + _filler(start) + END_MARKER) == digest for start in _FILLER_STARTS)
    return completed if is_whole else None


def _has_every_scan(image: bytes) -> bool:
    """Whether the scans that have begun give the last bit of every coefficient of every component."""
    with open_image(image) as picture:
        component_count = len(picture.getbands())
        is_progressive = bool(picture.info.get("progressive"))
    finished: set[tuple[int, int]] = set()
    for segment in jpeg_segments(image, past_first_scan=True):
        if segment.whole.stop > len(image):
            return False
        header = image[segment.body]
        if segment.name != START_OF_SCAN or len(header) < 6:
            continue
        components = header[1:-3:2]
        first, last, bit_positions = header[-3:] if is_progressive else (0, _COEFFICIENTS - 1, 0)
        if bit_positions & 0x0F == 0:
            finished.update(
                (component, index) for component in components for index in range(first, last + 1)
            )
    return len(finished) == component_count * _COEFFICIENTS


def _filler(start: bytes) -> bytes:
    """Return bytes that a decoder takes for data if it wants more, even if it first waits for a restart marker."""
    data = start + _NOISE
    return data + b"".join(bytes([0xFF, marker]) + data for marker in _RESTART_MARKERS)


def _pixel_digest(image: bytes) -> bytes:
    with open_image(image) as picture:
        return hashlib.sha256(picture.tobytes()).digest()
