"""Looks for signs that a .rec file gives fewer samples than it should. Each check reads only a few headers."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from recio.sources.recordio._damage import salvage_offsets
from recio.sources.recordio._samples import RANGE_RECORD_SIZE
from recio.sources.recordio._survey import peek
from recio.storage._files import File
from recio.storage._paths import absolute, beside

UNLISTED_REMEDY = (
    "If it is cut off, remove it. If it is meant as a subset, give it another name and pass it as idx=."
)

_PROBES = 16
_FLOAT32_STEP = 2.0**-23  # A face set's header holds its counts as float32, which rounds them by this share.


def is_own_idx(rec_path: str, idx_path: str | None) -> bool:
    """An .idx under the file's own name should list all of it. One under another name is a chosen subset."""
    return idx_path is not None and absolute(idx_path) == absolute(beside(rec_path, ".idx"))


def _are_images(file: File, offsets: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.asarray(peek(file, offsets).image_bytes > 0)


def has_unlisted_images(file: File, offsets: NDArray[np.int64], indexed: NDArray[np.int64] | None) -> bool:
    """Whether the file holds an image record that is not at any of the ascending `offsets`.

    It looks at the file's start, after the last sample and after some others. It also looks where the seek file has
    samples, which `indexed` gives if they differ.
    """
    rows = np.unique(np.linspace(0, len(offsets) - 1, min(_PROBES, len(offsets))).astype(np.int64))
    probes = peek(file, offsets[rows])
    places = np.concatenate([[0], probes.offsets + probes.sizes]).astype(np.int64)
    if indexed is not None:
        places = np.concatenate([places, np.setdiff1d(indexed, offsets)[:_PROBES]])
    nearest = offsets[np.minimum(np.searchsorted(offsets, places), len(offsets) - 1)]
    return bool(_are_images(file, places[(places != nearest) & (places < file.size)]).any())


def count_unlisted_images(file: File, offsets: NDArray[np.int64]) -> int:
    """Count them exactly, by reading every header."""
    return int(_are_images(file, np.setdiff1d(salvage_offsets(file), offsets)).sum())


def face_header_mismatch(file: File, offsets: NDArray[np.int64]) -> str | None:
    """Say so if record 0 of a face set counts another number of images than the file has.

    That record comes first in the file, or after the images, or last. Its label starts with the first key after them.
    """
    last = peek(file, offsets[-1:])
    for offset in (0, *(last.offsets + last.sizes).tolist(), file.size - RANGE_RECORD_SIZE):
        found = peek(file, np.array([offset]))
        if found.label_counts[0] == 2 and not found.image_bytes[0] and found.ids[0] == 0:
            claimed = float(found.labels[0]) - 1
            is_wrong = np.isfinite(claimed) and abs(claimed - len(offsets)) > claimed * _FLOAT32_STEP
            mismatch = f"record 0 of this face set counts {claimed:,.0f} images, but it has {len(offsets):,}."
            return mismatch if is_wrong else None
    return None
