"""Evidence about a damaged .rec file: where records still start, and what their checksums were."""

from __future__ import annotations

import sys
import warnings

import numpy as np
from numpy.typing import NDArray

from recio._core._native import crc32c
from recio.errors import CorruptRecordError, RecioWarning, StorageError
from recio.sources._seek import SeekPlaces, content_digest
from recio.sources._table_file import UnusableTableError, read_table_file
from recio.sources.recordio._format import MAGIC, image_start
from recio.sources.recordio._source import ListedRecords
from recio.sources.recordio._survey import peek, read_raw, scan
from recio.storage._files import File
from recio.storage._paths import beside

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
    """The checksums of the records in a .rec file's seek file, if it has one.

    Damage can itself make the seek file stale, so a stale one is used if most records agree with it."""

    def __init__(self, rec: File) -> None:
        self.listed: ListedRecords | None = None
        self.has_damaged_entries = False
        digest = content_digest(rec)
        places = SeekPlaces.of(beside(rec.path, ".seek"), digest)
        for path in places.existing():
            try:
                seek = read_table_file(File(path), None, copy_limit=sys.maxsize)
                if not places.is_own(seek, rec):
                    continue
                self.listed = ListedRecords.parse(seek)
                if seek.digest == digest or self._mostly_agree(rec, self.listed.offsets):
                    return
                cause = "belongs to another .rec file"
            except UnusableTableError as error:
                cause = str(error)
            except StorageError:
                cause = "cannot be read"
            self.close()
            self.listed = None
            message = f"{path}: this seek file {cause}, so its checksums are not used."
            warnings.warn(message, RecioWarning, stacklevel=2)

    def close(self) -> None:
        if self.listed is not None:
            self.listed.entries.seek.file.close()

    def _mostly_agree(self, rec: File, offsets: NDArray[np.int64]) -> bool:
        offsets = offsets[offsets < rec.size]
        probes = peek(rec, np.array(offsets[:: max(1, len(offsets) // _PROBES)]))
        whole = probes.offsets[probes.sizes > 0].tolist()
        changed = sum(self.differs(offset, read_raw(rec, offset)[0]) for offset in whole)
        return 2 * changed < len(whole)

    def count_from(self, offset: int) -> int:
        """Return how many samples the .rec file had from `offset` on, as far as is known."""
        return 0 if self.listed is None else int((self.listed.offsets >= offset).sum())

    def differs(self, offset: int, payload: bytes) -> bool:
        """This is also False where nothing is known about the record at `offset`."""
        if self.listed is None:
            return False
        offsets, entries = self.listed.offsets, self.listed.entries
        row = int(np.searchsorted(offsets, offset))
        if row == len(offsets) or offsets[row] != offset:
            return False
        try:
            if (stored := entries.stored_checksum(row)) is None:
                return False
        except UnusableTableError:
            self.has_damaged_entries = True
            return False
        if entries.seek.version == 1:
            return stored != (crc32c(payload), len(payload))
        start = image_start(payload)
        image = payload[start:]
        header_checksum = entries.seek.table.columns["header_checksums"][row]
        return stored != (crc32c(image), len(image)) or crc32c(payload[:start]) != header_checksum
