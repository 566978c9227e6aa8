"""Joining the byte ranges of many samples into few reads."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

IN_MEMORY = -1  # as a location's descriptor: its offset is an address. Remote files have lower numbers.

# A read ends after the range that crosses a multiple of this, counted from the start of its run.
_SPAN_BYTES = 8 << 20
_FREE_GAP = 16 << 10  # costs less than one more read, on any storage


class Ranges(NamedTuple):
    """Parts of files, one row each."""

    fds: NDArray[np.int32]
    offsets: NDArray[np.int64]
    sizes: NDArray[np.int64]

    def pick(self, rows: NDArray[np.intp] | NDArray[np.bool_] | slice) -> Ranges:
        return Ranges(self.fds[rows], self.offsets[rows], self.sizes[rows])


def ranges_of(locations: NDArray[np.void]) -> Ranges:
    """Row 2i is the record of location i, and row 2i + 1 its seek entry."""

    def both(field: str) -> NDArray[np.int64]:
        return np.stack([locations[field], locations[f"seek_{field}"]], axis=1, dtype=np.int64).ravel()

    return Ranges(both("fd").astype(np.int32), both("offset"), both("size"))


def move(locations: NDArray[np.void], rows: NDArray[np.intp], fd: int, offsets: NDArray[np.int64]) -> None:
    """Say where those rows of `ranges_of(locations)` are to be read instead."""
    for is_entry, prefix in enumerate(("", "seek_")):
        mine = rows % 2 == is_entry
        locations[f"{prefix}fd"][rows[mine] // 2] = fd
        locations[f"{prefix}offset"][rows[mine] // 2] = offsets[mine]


def join(ranges: Ranges) -> tuple[Ranges, NDArray[np.intp], NDArray[np.intp]]:
    """Spans that cover `ranges`, in the order of their first rows; those rows; and each row's span.

    A gap is read along if it is no longer than the range before it, or than _FREE_GAP.
    """
    if not len(ranges.fds):
        return ranges, np.empty(0, np.intp), np.empty(0, np.intp)
    order = np.lexsort((ranges.offsets, ranges.fds))
    fds, offsets, sizes = ranges.pick(order)
    ends = offsets + sizes
    free_gaps = np.maximum(sizes[:-1], _FREE_GAP)
    begins = np.append(True, (fds[1:] != fds[:-1]) | (offsets[1:] - ends[:-1] > free_gaps))
    pieces = (offsets - offsets[begins][np.cumsum(begins) - 1]) // _SPAN_BYTES
    begins[1:] |= pieces[1:] != pieces[:-1]
    starts = np.flatnonzero(begins)
    spans = Ranges(fds[starts], offsets[starts], np.maximum.reduceat(ends, starts) - offsets[starts])

    first_rows = np.minimum.reduceat(order, starts)
    by_need = np.argsort(first_rows)
    span_of = np.empty(len(order), np.intp)
    span_of[order] = np.argsort(by_need)[np.cumsum(begins) - 1]
    return spans.pick(by_need), first_rows[by_need], span_of
