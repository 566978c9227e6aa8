"""Finding seek points. Each function releases the GIL while it works."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recio._core import _native


def seek_entry(payload: bytes) -> bytes:
    """A record's entry in the .seek file. It holds only checksums if the window decoder does not take the image."""
    return _native.seek_entry(payload)


def seek_entries(locations: NDArray[Any]) -> tuple[bytes, NDArray[np.uint32]]:
    """The entries of these records, joined, and the size of each: 0 for a record that cannot be read."""
    entries, sizes = _native.seek_entries(np.ascontiguousarray(locations).view(np.uint8))
    return entries, np.frombuffer(sizes, np.uint32)


def takes_fast_path(image: bytes) -> bool:
    """Whether this is a well-formed JPEG of a kind that the window decoder and the GPU take."""
    return _native.takes_fast_path(image)
