"""The checksums that a seek file has of a .rec file's records, by which damage is found."""

from __future__ import annotations

import sys
import warnings

import numpy as np
from numpy.typing import NDArray

from recio._core._native import crc32c
from recio.errors import RecioWarning, StorageError
from recio.sources._seek import SeekPlaces, content_digest
from recio.sources._table_file import UnusableTableError, read_table_file
from recio.sources.recordio._format import image_start
from recio.sources.recordio._source import ListedRecords
from recio.sources.recordio._survey import peek, read_raw
from recio.storage._files import File
from recio.storage._paths import beside

_PROBES = 32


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
        """Whether the record's image has changed. A seek file of version 1 cannot tell that from a changed header."""
        if self.listed is None or (row := self.listed.row_at(offset)) is None:
            return False
        entries = self.listed.entries
        try:
            stored = entries.stored_checksum(row)
        except UnusableTableError:
            self.has_damaged_entries = True
            return False
        checked = payload if entries.seek.version == 1 else payload[image_start(payload) :]
        return stored is not None and stored != (crc32c(checked), len(checked))

    def has_other_header(self, offset: int, payload: bytes) -> bool:
        """Whether the record's label or id has changed. That may be damage, but is more often an edit."""
        if self.listed is None or (row := self.listed.row_at(offset)) is None:
            return False
        stored = self.listed.entries.seek.table.columns.get("header_checksums")
        return stored is not None and bool(stored[row] != crc32c(payload[: image_start(payload)]))
