"""The .seek container: a header, one opaque entry for each sample, then tables of the samples.

It is a cache. `SeekFile` refuses one that is damaged or was made from another .rec file. Entries
carry their own checksums, which whoever reads them verifies.
"""

from __future__ import annotations

import hashlib
import os
import struct
from array import array
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from recio._core._native import crc32c
from recio.sources.recordio._labels import Labels
from recio.storage._files import File, cache_folder
from recio.storage._paths import beside

ENTRY_HEAD = struct.Struct("<III")  # CRC-32C of the rest of the entry; CRC-32C and size of the payload
NO_IDX = (-1, 0)

_MAGIC = b"RECSEEK\n"
_VERSION = 1
_LEAD = struct.Struct("<8sI")  # the magic and the version: all that every version has in common
_FIELDS = struct.Struct("<8sII16sqIIQQQI")
_HEADER_SIZE = _FIELDS.size + 4  # the fields, and their CRC-32C
_WINDOWS, _WINDOW_SIZE = 32, 4096


class _Header(NamedTuple):
    magic: bytes
    version: int
    lists_all: int  # 1 if every image record of the .rec file is in the tables
    rec_digest: bytes
    idx_size: int
    idx_crc: int
    label_width: int  # 0 if it varies
    samples: int
    label_values: int
    tables_offset: int
    tables_crc: int

    def columns(self) -> list[tuple[str, int]]:
        """The type and length of the offsets, entry bounds, sizes, labels and label counts."""
        count = self.samples
        counts = 0 if self.label_width else count
        return [
            ("<i8", count),
            ("<i8", count + 1),
            ("<u4", count),
            ("<f4", self.label_values),
            ("<u4", counts),
        ]


class UnusableSeekError(Exception):
    """Its message completes the words "this seek file ..."."""


def content_digest(rec: File) -> bytes:
    """What ties a .seek file to its .rec file: a hash of the size and of evenly spaced windows."""
    digest = hashlib.blake2b(rec.size.to_bytes(8, "little"), digest_size=16)
    if rec.size <= _WINDOWS * _WINDOW_SIZE:
        digest.update(rec.read(0, rec.size))
    else:
        starts = [window * (rec.size - _WINDOW_SIZE) // (_WINDOWS - 1) for window in range(_WINDOWS)]
        digest.update(b"".join(rec.each(lambda start: rec.read(start, _WINDOW_SIZE), starts)))
    return digest.digest()


def idx_stamp(idx: File | None) -> tuple[int, int]:
    """The size and checksum by which an edited .idx file is noticed."""
    return NO_IDX if idx is None else (idx.size, idx.checksum())


def cached_seek_path(rec_digest: bytes) -> str:
    """Where a read-only dataset's .seek file goes. Named by content, so it survives a new mount point."""
    return os.path.join(cache_folder(), f"{rec_digest.hex()}.seek")


def usual_seek_paths(rec_path: str, rec_digest: bytes) -> list[str]:
    return [beside(rec_path, ".seek"), cached_seek_path(rec_digest)]


class SeekFile:
    """A verified .seek file. Tables of up to `copy_limit` bytes are copied, and larger local ones mapped.

    With no `rec_digest`, a stale file is accepted too. A file that is refused is closed.
    """

    def __init__(self, file: File, rec_digest: bytes | None, copy_limit: int) -> None:
        try:
            self._load(file, rec_digest, copy_limit)
        except BaseException:
            file.close()
            raise

    def _load(self, file: File, rec_digest: bytes | None, copy_limit: int) -> None:
        header = _read_header(file)
        self.rec_digest = header.rec_digest
        if rec_digest not in (None, header.rec_digest):
            raise UnusableSeekError("is stale: the .rec file has changed since it was made")
        size = sum(np.dtype(dtype).itemsize * count for dtype, count in header.columns())
        if header.tables_offset % 8 or header.tables_offset + size != file.size:
            raise UnusableSeekError("is cut off or damaged")
        self.is_mapped = size > copy_limit and not file.is_remote
        if self.is_mapped:
            tables, crc = file.map()[header.tables_offset :], file.checksum(header.tables_offset)
        else:
            tables = np.frombuffer(file.read(header.tables_offset, size), np.uint8)
            crc = crc32c(tables)
        if crc != header.tables_crc or len(tables) != size:
            raise UnusableSeekError("is damaged")

        columns: list[NDArray[Any]] = []
        for dtype, count in header.columns():
            columns.append(np.frombuffer(tables, dtype, count))
            tables = tables[columns[-1].nbytes :]
        self.offsets, self.entry_bounds, self.sizes, values, counts = columns
        if header.label_width:
            counts = np.broadcast_to(np.uint32(header.label_width), header.samples)
        if len(values) != (header.label_width * header.samples or counts.sum(dtype=np.uint64)):
            raise UnusableSeekError("is damaged")
        self.labels = Labels(values, counts)
        self.file = file
        self.copied_bytes = 0 if self.is_mapped else size
        self._header = header

    def describes(self, idx: File | None) -> bool:
        """Whether the tables are exactly the samples that `idx` selects."""
        header = self._header
        if idx is None:
            return bool(header.lists_all)
        return idx.size == header.idx_size and idx_stamp(idx) == (header.idx_size, header.idx_crc)


def _read_header(file: File) -> _Header:
    data = file.read(0, _HEADER_SIZE)
    if len(data) < _LEAD.size or not data.startswith(_MAGIC):
        raise UnusableSeekError("is damaged, or is no seek file")
    if (version := _LEAD.unpack_from(data)[1]) > _VERSION:
        raise UnusableSeekError(f"has version {version}, which takes a later release of recio")
    if version < 1 or len(data) < _HEADER_SIZE or crc32c(data[:-4]) != int.from_bytes(data[-4:], "little"):
        raise UnusableSeekError("is damaged")
    return _Header(*_FIELDS.unpack_from(data))


class Sink(Protocol):
    def write(self, data: bytes | memoryview, /) -> object: ...
    def seek(self, offset: int, /) -> object: ...


class SeekWriter:
    """Streams entries to an empty `sink`, and keeps the tables in memory until `finish`."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._offsets, self._bounds = array("q"), array("q", [_HEADER_SIZE])
        self._sizes, self._counts, self._labels = array("I"), array("I"), array("f")
        sink.write(bytes(_HEADER_SIZE))

    def add(self, offset: int, size: int, labels: bytes, entry: bytes) -> None:
        """One sample, whose `labels` are float32 values."""
        self._sink.write(entry)
        self._offsets.append(offset)
        self._bounds.append(self._bounds[-1] + len(entry))
        self._sizes.append(size)
        self._counts.append(len(labels) // 4)
        self._labels.frombytes(labels)

    def add_many(
        self,
        offsets: NDArray[np.int64],
        sizes: NDArray[np.uint32],
        labels: Labels,
        entries: bytes,
        entry_sizes: NDArray[np.uint32],
    ) -> None:
        self._sink.write(entries)
        self._offsets.frombytes(offsets.tobytes())
        self._bounds.frombytes((self._bounds[-1] + np.cumsum(entry_sizes, dtype=np.int64)).tobytes())
        self._sizes.frombytes(sizes.tobytes())
        self._counts.frombytes(labels.counts.tobytes())
        self._labels.frombytes(labels.values.tobytes())

    def drop_rows_without_entry(self) -> None:
        keep = np.diff(self._bounds) > 0
        self._labels = array("f", np.asarray(self._labels)[np.repeat(keep, self._counts)].tobytes())
        self._bounds = array("q", np.asarray(self._bounds)[np.append(True, keep)].tobytes())
        self._offsets, self._sizes, self._counts = (
            array(column.typecode, np.asarray(column)[keep].tobytes())
            for column in (self._offsets, self._sizes, self._counts)
        )

    def finish(self, rec_digest: bytes, idx: tuple[int, int], lists_all: bool) -> None:
        """`idx` is the `idx_stamp` of the file that selected the samples."""
        width = Labels(np.asarray(self._labels), np.asarray(self._counts)).width
        crc = 0
        for table in (self._offsets, self._bounds, self._sizes, self._labels, b"" if width else self._counts):
            self._sink.write(memoryview(table))
            crc = crc32c(memoryview(table), crc)
        shape = width, len(self._offsets), len(self._labels)
        fields = _FIELDS.pack(_MAGIC, _VERSION, lists_all, rec_digest, *idx, *shape, self._bounds[-1], crc)
        self._sink.seek(0)
        self._sink.write(fields + crc32c(fields).to_bytes(4, "little"))
