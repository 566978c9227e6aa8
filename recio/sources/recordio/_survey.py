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
from recio.storage._parallel import Advance

REMEDY = "Copy the file again, or keep what survives with `recio repair`."
_STEP = 4096  # Each native call reads this many records, so that Ctrl-C is seen soon even on a slow disk.
_REMOTE_PIECES = 32  # A list of remote records is read in this many pieces at the same time.


class Survey(NamedTuple):
    """The headers of some records. `Survey` of native/sources/survey.hpp explains the columns."""

    offsets: NDArray[np.int64]
    sizes: NDArray[np.uint32]
    label_counts: NDArray[np.uint32]
    image_bytes: NDArray[np.uint32]
    ids: NDArray[np.uint64]
    labels: NDArray[np.float32]


def _damage(file: File, offset: int, cause: ValueError) -> CorruptRecordError:
    if offset == 0 and not starts_record(file, 0):
        return CorruptRecordError(
            "not a RecordIO file: it does not start with the magic number.",
            path=file.path,
            remedy="If it is a damaged one, try `recio repair`.",
        )
    return CorruptRecordError(f"{cause}.", path=file.path, offset=offset, remedy=REMEDY)


def read_raw(file: File, offset: int, expected_size: int = 0) -> tuple[bytes, int]:
    """Return the payload of the record at `offset`, and the next record's offset, or `file.size` after the last."""
    try:
        return file.call(_native.read_payload, file.size, offset, expected_size)
    except ValueError as cause:
        raise _damage(file, offset, cause) from None


def scan(file: File, offset: int = 0, step: int = _STEP) -> Iterator[Survey]:
    """Yield every record from `offset` on, `step` at a time. Damage raises after the records before it."""
    while offset < file.size:
        try:
            survey = Survey(*file.call(_native.scan_records, file.size, offset, step))
        except ValueError as cause:
            raise _damage(file, offset, cause) from None
        yield survey
        offset = int(survey.offsets[-1]) + int(survey.sizes[-1])


def peek(file: File, offsets: NDArray[np.int64], advance: Advance = lambda _: None) -> Survey:
    """Return the records at `offsets`, damaged or not."""

    def peek_at(piece: NDArray[np.int64]) -> Survey:
        survey = Survey(*file.call(_native.peek_records, file.size, piece))
        advance(len(piece))
        return survey

    step = min(len(offsets) // _REMOTE_PIECES + 1, _STEP) if file.is_remote else _STEP
    pieces = [offsets[start : start + step] for start in range(0, max(len(offsets), 1), step)]
    return Survey(*map(np.concatenate, zip(*file.each(peek_at, pieces), strict=True)))


def starts_record(file: File, offset: int) -> bool:
    """Whether the magic number is at `offset`, or as much of it as the file has room for."""
    return MAGIC.startswith(file.read(offset, len(MAGIC)))
