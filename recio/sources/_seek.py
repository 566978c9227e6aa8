"""Finding a container's seek file, and matching its entries to the samples.

A seek file travels with its data, so nothing proves that it was made from these very bytes. The digest only weeds
out most files that were not. That is why all that comes from a seek file is checked against the data when it is used.
"""

from __future__ import annotations

import hashlib
import os
import shlex
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from recio._core._native import Packing, crc32c
from recio.errors import StorageError
from recio.sources._table_file import DIGEST_SIZE, ENTRY_HEAD, TableFile, UnusableTableError, read_table_file
from recio.storage._extents import Extents
from recio.storage._files import File, UnavailableError, cache_folder, is_url
from recio.storage._paths import exists, open_file

# A companion file is given by its path. False means to do without it, and None to look in the usual places.
Companion: TypeAlias = str | Literal[False] | None

_WINDOWS = 32
_WINDOW_SIZE = 4096

_T = TypeVar("_T")


def content_digest(file: File) -> bytes:
    """Hash the file's size and evenly spaced windows of it."""
    digest = hashlib.blake2b(file.size.to_bytes(8, "little"), digest_size=DIGEST_SIZE)
    if file.size <= _WINDOWS * _WINDOW_SIZE:
        digest.update(file.read(0, file.size))
    else:
        starts = [window * (file.size - _WINDOW_SIZE) // (_WINDOWS - 1) for window in range(_WINDOWS)]
        digest.update(b"".join(file.each(lambda start: file.read(start, _WINDOW_SIZE), starts)))
    return digest.digest()


class SeekPlaces(NamedTuple):
    """Where a container's seek file is looked for, and written. The cache serves data that is read-only."""

    beside: str | None
    in_cache: str

    @classmethod
    def of(cls, beside: str | None, digest: bytes) -> SeekPlaces:
        return cls(beside, os.path.join(cache_folder(), f"{digest.hex()}.seek"))

    def is_own(self, seek: TableFile, data: File | None) -> bool:
        """Other files with the same digest share one seek file in the cache, so that one says whose it is."""
        return (
            data is None or seek.file.path != self.in_cache or seek.table.facts.get("owner") == data.identity
        )

    def existing(self, given: Companion = None) -> list[str]:
        candidates = list(self) if given is None else [given]
        return [path for path in candidates if path and exists(path)]


def open_seek_file(
    paths: list[str],
    format: str,
    digest: bytes,
    copy_limit: int,
    parse: Callable[[TableFile], _T],
    data_path: str,
) -> tuple[_T | None, list[str]]:
    """Return what `parse` makes of the first usable seek file. If there are only unusable ones, return a warning."""
    complaints = []
    for path in paths:
        try:
            found = read_table_file(open_file(path), digest, copy_limit)
            if found.table.facts.get("format") != format:
                raise UnusableTableError("was made for data of another kind")
            return parse(found), []
        except UnavailableError:
            raise
        except (UnusableTableError, StorageError) as error:
            cause = "cannot be read" if isinstance(error, StorageError) else str(error)
            command = "recio index" if is_url(data_path) else f"recio index {shlex.quote(data_path)}"
            complaints.append(
                f"{path}: this seek file {cause}. It is ignored, which only costs speed. Replace it with `{command}`."
            )
    return None, complaints[:1]


class SeekEntries:
    """The entries of a seek file, and which of them belongs to each sample.

    `rows` has each sample's row in the seek file, or -1 if it has none. It is None if sample i has row i.
    """

    def __init__(self, seek: TableFile, count: int) -> None:
        self.seek = seek
        self.rows: NDArray[np.int64] | None = None
        self._bounds = seek.table.column("entry_bounds", np.int64, count + 1)
        if seek.version > 1:
            seek.table.column("image_sizes", np.uint32, count, 2)

    def match_offsets(self, listed: NDArray[np.int64], offsets: NDArray[np.int64]) -> None:
        """Give each sample at `offsets` the entry that the seek file has listed for the same offset."""
        if np.array_equal(listed, offsets):
            return
        self.rows = np.full(len(offsets), -1)
        if len(listed):
            order = np.argsort(listed, kind="stable")
            nearest = order[np.minimum(np.searchsorted(listed, offsets, sorter=order), len(listed) - 1)]
            self.rows = np.where(listed[nearest] == offsets, nearest, -1)

    @property
    def is_complete(self) -> bool:
        return self.rows is None or bool((self.rows >= 0).all())

    @property
    def mapped_size(self) -> int:
        """As `TableFile.mapped_size`, for the columns of `extents`."""
        return self.seek.mapped_size if self.rows is None else 0

    def extents(self) -> Extents:
        packing = Packing.VERSION1_ENTRY if self.seek.version == 1 else Packing.PLAIN
        if self.rows is None:
            return Extents(self.seek.file, packing, self._bounds[:-1], ends=self._bounds[1:])
        starts = self._bounds[self.rows]
        ends = np.where(self.rows >= 0, self._bounds[self.rows + 1], starts)
        return Extents(self.seek.file, packing, starts, ends=ends)

    def stored_checksum(self, seek_row: int) -> tuple[int, int] | None:
        """Return the CRC-32C and the size that an entry has for its image. A damaged one raises UnusableTableError."""
        start, end = self._bounds[seek_row : seek_row + 2].tolist()
        if not 0 <= start <= end - ENTRY_HEAD.size < self.seek.file.size:
            return None
        entry = self.seek.file.read(start, min(end, self.seek.file.size) - start).ljust(ENTRY_HEAD.size)
        entry_checksum, image_checksum, image_size = ENTRY_HEAD.unpack_from(entry)
        if crc32c(entry[4:]) != entry_checksum:
            raise UnusableTableError("is damaged")
        return image_checksum, image_size

    def pick(self, column: NDArray[np.uint32]) -> NDArray[np.uint32]:
        """Return a copy of a column of the seek file, with a row for each sample. It has zeros where none is known."""
        if self.rows is None:
            return column.copy()
        picked = np.zeros((len(self.rows), *column.shape[1:]), column.dtype)
        picked[self.rows >= 0] = column[self.rows[self.rows >= 0]]
        return picked

    def image_sizes(self) -> NDArray[np.uint32] | None:
        """Return each sample's height and width, or zeros. Version 1 has none."""
        return self.pick(self.seek.table.columns["image_sizes"]) if self.seek.version > 1 else None
