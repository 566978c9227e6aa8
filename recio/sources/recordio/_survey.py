"""Reading records, or only their headers, from an open .rec file."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recio._core import _native
from recio.errors import CorruptRecordError
from recio.sources.recordio._format import MAGIC
from recio.storage._files import File

REMEDY = "Copy the file again, or keep what survives with `recio repair`."
_STEP = 4096  # records for each native call, so that Ctrl-C is seen soon even on a slow disk
_REMOTE_PIECES = 32  # of a list of records, which are read at the same time


class Survey(NamedTuple):
    """The headers of some records, one row each."""

    offsets: NDArray[np.int64]
    sizes: NDArray[np.uint32]  # bytes in the file, with framing; 0 for a damaged record
    label_counts: NDArray[np.uint32]  # 1 for a scalar; 0 without a whole image header
    image_sizes: NDArray[np.uint32]
    labels: NDArray[np.float32]  # of all rows, end to end


def _damage(file: File, offset: int, cause: ValueError) -> CorruptRecordError:
    if offset == 0 and not starts_record(file, 0):
        message = "not a RecordIO file: it does not start with the magic number. "
        return CorruptRecordError(message + "If it is a damaged one, try `recio repair`.", path=file.path)
    return CorruptRecordError(f"{cause}. {REMEDY}", path=file.path, offset=offset)


def read_raw(file: File, offset: int, expected_size: int = 0) -> tuple[bytes, int]:
    """The payload of the record at `offset`, and the next record's offset (`file.size` after the last)."""
    try:
        return file.call(_native.read, file.size, offset, expected_size)
    except ValueError as cause:
        raise _damage(file, offset, cause) from None


def scan(file: File, offset: int = 0, step: int = _STEP) -> Iterator[Survey]:
    """Every record from `offset` on, `step` at a time. Raises after yielding those before any damage."""
    while offset < file.size:
        try:
            survey = Survey(*file.call(_native.scan, file.size, offset, step))
        except ValueError as cause:
            raise _damage(file, offset, cause) from None
        yield survey
        offset = int(survey.offsets[-1]) + int(survey.sizes[-1])


def peek(file: File, offsets: NDArray[np.int64]) -> Survey:
    """The records at `offsets`, damaged or not."""
    step = min(len(offsets) // _REMOTE_PIECES + 1, _STEP) if file.is_remote else _STEP
    pieces = [offsets[at : at + step] for at in range(0, max(len(offsets), 1), step)]
    surveys = file.each(lambda piece: file.call(_native.peek, file.size, piece), pieces)
    return Survey(*map(np.concatenate, zip(*surveys, strict=True)))


def starts_record(file: File, offset: int) -> bool:
    """Whether the magic number is at `offset`, or as much of it as the file has room for."""
    return MAGIC.startswith(file.read(offset, len(MAGIC)))
