"""Evidence about a damaged .rec file: where records still start, and what their checksums were."""

from __future__ import annotations

import sys
import warnings

import numpy as np
from numpy.typing import NDArray

from recio._core._native import crc32c
from recio.errors import CorruptRecordError, RecioWarning, StorageError
from recio.sources._seek import ENTRY_HEAD, SeekFile, UnusableSeekError, content_digest, usual_seek_paths
from recio.sources.recordio._format import MAGIC
from recio.sources.recordio._survey import peek, read_raw, scan
from recio.storage._files import File
from recio.storage._paths import exists

_PROBES = 32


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


class Checksums:
    """The payload checksums in a .rec file's .seek file, if it has one.

    Damage can itself make the .seek file stale, so a stale one is believed if most records agree with it.
    """

    def __init__(self, rec: File) -> None:
        self.seek: SeekFile | None = None
        self.has_damaged_entries = False
        digest = content_digest(rec)
        for path in filter(exists, usual_seek_paths(rec.path, digest)):
            try:
                self.seek = SeekFile(File(path), None, copy_limit=sys.maxsize)  # never mapped
                if self.seek.rec_digest == digest or self._mostly_agree(rec, self.seek.offsets):
                    return
                cause = "belongs to another .rec file"
            except UnusableSeekError as error:
                cause = str(error)
            except StorageError:
                cause = "cannot be read"
            self.close()
            self.seek = None
            message = f"{path}: this seek file {cause}, so its checksums are not used."
            warnings.warn(message, RecioWarning, stacklevel=2)

    def close(self) -> None:
        if self.seek is not None:
            self.seek.file.close()

    def _mostly_agree(self, rec: File, offsets: NDArray[np.int64]) -> bool:
        offsets = offsets[offsets < rec.size]
        probes = peek(rec, np.array(offsets[:: max(1, len(offsets) // _PROBES)]))
        whole = probes.offsets[probes.sizes > 0].tolist()
        changed = sum(self.differs(offset, read_raw(rec, offset)[0]) for offset in whole)
        return 2 * changed < len(whole)

    def count_from(self, offset: int) -> int:
        """How many samples the .rec file had from `offset` on, as far as is known."""
        return 0 if self.seek is None else int((self.seek.offsets >= offset).sum())

    def differs(self, offset: int, payload: bytes) -> bool:
        """False also where nothing is known about the record at `offset`."""
        if self.seek is None:
            return False
        row = int(np.searchsorted(self.seek.offsets, offset))
        if row == len(self.seek.offsets) or self.seek.offsets[row] != offset:
            return False
        start, end = self.seek.entry_bounds[row : row + 2].tolist()
        if not 0 <= start <= end - ENTRY_HEAD.size < self.seek.file.size:
            return False
        entry = self.seek.file.read(start, end - start)
        if crc32c(entry[4:]) != int.from_bytes(entry[:4], "little"):
            self.has_damaged_entries = True
            return False
        return ENTRY_HEAD.unpack_from(entry)[1:] != (crc32c(payload), len(payload))
