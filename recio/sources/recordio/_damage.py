"""Finds where records still start in a damaged .rec file."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from recio.errors import CorruptRecordError
from recio.sources.recordio._format import MAGIC
from recio.sources.recordio._survey import peek, scan
from recio.storage._files import File


def salvage_offsets(file: File) -> NDArray[np.int64]:
    """The start of every record, and of every stretch of damage between records."""
    found = [np.empty(0, np.int64)]
    offset = 0
    while offset < file.size:
        last = offset
        try:
            for survey in scan(file, offset):
                found.append(survey.offsets)
                last = int(survey.offsets[-1])
                offset = last + int(survey.sizes[-1])
        except CorruptRecordError:
            # The fault may be the last record's length, in which case the next record starts inside it.
            resume = _next_whole_record(file, last + 1)
            if resume > offset:
                found.append(np.array([offset]))
            offset = resume
    return np.concatenate(found)


def _next_whole_record(file: File, offset: int) -> int:
    """Every byte position is tried, since damage may have added or removed bytes."""
    while len(block := file.read(offset, 1 << 16)) >= len(MAGIC):
        at = -1
        while (at := block.find(MAGIC, at + 1)) >= 0:
            if peek(file, np.array([offset + at])).sizes[0]:
                return offset + at
        offset += len(block) - len(MAGIC) + 1
    return file.size
