"""The labels of many records, which may differ in length."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


def detection_objects(label: NDArray[np.float32]) -> NDArray[np.float32] | None:
    """The rows (class, xmin, ymin, xmax, ymax, ...) of a label in MXNet's detection layout, else None."""
    if len(label) < 7:
        return None
    start, width = label[:2].tolist()
    is_layout = start.is_integer() and width.is_integer() and 2 <= start < len(label) and width >= 5
    return (
        label[int(start) :].reshape(-1, int(width))
        if is_layout and (len(label) - start) % width == 0
        else None
    )


class Labels(NamedTuple):
    values: NDArray[np.float32]  # of all records, end to end
    counts: NDArray[np.uint32]  # for each record: 1 for a scalar, 0 if it cannot be read

    @property
    def width(self) -> int:
        """The count that all records share, or 0."""
        if not len(self.counts):
            return 1
        return int(self.counts[0]) if self.counts.min() == self.counts.max() else 0

    @classmethod
    def join(cls, parts: Iterable[Labels]) -> Labels:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def first_column(self) -> NDArray[np.float32]:
        """Each record's first value; NaN for a record without one."""
        if width := self.width:
            return self.values[::width]
        starts = np.cumsum(self.counts, dtype=np.int64) - self.counts
        column = np.full(len(starts), np.nan, np.float32)
        column[self.counts > 0] = self.values[starts[self.counts > 0]]
        return column
