"""The samples of one or many .rec files, numbered from 0.

A `Dataset` does not change after it is opened, so any thread or forked child may use it. It owns the
descriptors that `locate` hands out: keep it alive, and open, for as long as they are being read.
Native code cannot read the location of a remote sample: `fetch` gives ones that it can.
"""

from __future__ import annotations

import hashlib
import os
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Literal, cast

import numpy as np
from numpy.typing import NDArray

from recio import _system
from recio._cached import cached_property
from recio._core import _native
from recio.errors import LabelError, RecioError, StorageError
from recio.sources.recordio._format import Record, unpack
from recio.sources.recordio._labels import Labels
from recio.sources.recordio._shard import Companion, Shard
from recio.sources.recordio._survey import peek, read_raw
from recio.storage._files import Paths, StrPath, UnavailableError, is_url
from recio.storage._paths import companions, find_rec_files
from recio.storage._readers import IN_FLIGHT, gather
from recio.storage._spans import IN_MEMORY, join, move, ranges_of

if TYPE_CHECKING:
    from recio.storage._disk_cache import CachedFile
    from recio.storage._remote import RemoteFile

# `struct Location` of native/io/location.hpp
LOCATION = np.dtype(
    [
        ("offset", np.int64),
        ("seek_offset", np.int64),
        ("size", np.uint32),
        ("seek_size", np.uint32),
        ("fd", np.int32),
        ("seek_fd", np.int32),
    ]
)

# Seek tables are copied up to this many bytes in all, which makes them immune to whatever then
# happens to the file. Beyond it they are mapped, so that processes share them.
_COPY_BUDGET = 32 << 20
_OPENED_AT_ONCE = 16  # remote files

MAX_LABEL_WIDTH = 1 << 20  # in a batch, every row of which gets room for as many


def _within_limit(label_width: int, path: str) -> int:
    if label_width > MAX_LABEL_WIDTH:
        raise LabelError(
            f"its first label has {label_width:,} values, and the limit in a batch is {MAX_LABEL_WIDTH:,}. "
            "Pick one with label_column, or read the records with RecordFile.",
            path=path,
        )
    return label_width


class Dataset:
    """`idx` and `seek` are one path for each .rec file, or their folder; False does without them."""

    def __init__(
        self,
        path: Paths,
        idx: Paths | Literal[False] | None = None,
        seek: Paths | Literal[False] | None = None,
    ) -> None:
        self.paths = find_rec_files(path)
        self.shards: list[Shard] = []
        self._locator = _native.Locator()
        self._is_closed = False
        self._copies: dict[int, CachedFile] = {}
        each = zip(self.paths, self._for_each(idx, ".idx"), self._for_each(seek, ".seek"), strict=True)
        _system.allow_descriptors(2 * len(self.paths))
        budget = _COPY_BUDGET
        try:
            if all(map(is_url, self.paths)):
                budget //= len(self.paths)
                self.shards = gather(lambda paths: Shard(*paths, budget), list(each), _OPENED_AT_ONCE)
            else:
                for rec_path, idx_path, seek_path in each:
                    self.shards.append(shard := Shard(rec_path, idx_path, seek_path, budget))
                    budget -= shard.seek.copied_bytes if shard.seek else 0
            for shard in self.shards:
                shard.add_to(self._locator)
        except BaseException:
            self.close()
            raise
        self.starts = [0, *accumulate(map(len, self.shards))]  # each file's first index, then the total
        self.files = [shard.file for shard in self.shards]
        seek_files = [shard.seek.file for shard in self.shards if shard.seek]
        self.remote = {
            file.fd: cast("RemoteFile", file) for file in self.files + seek_files if file.is_remote
        }
        self._seek_fds = {file.fd for file in seek_files}
        self.nbytes = sum(file.size for file in self.files)
        self.unindexed = [shard.file.path for shard in self.shards if len(shard) and not shard.is_indexed]
        self.is_face_set = any(shard.is_face_set for shard in self.shards)

    def _for_each(self, given: Paths | Literal[False] | None, suffix: str) -> Sequence[Companion]:
        if given is None or given is False:
            return [given] * len(self.paths)
        return companions(self.paths, given, suffix)

    def __len__(self) -> int:
        return self.starts[-1]

    def locate(self, indices: NDArray[np.int64]) -> NDArray[np.void]:
        """A LOCATION for each index."""
        locator = self._locator
        if self._is_closed:
            raise StorageError("the file has been closed.", path=self.paths[0])
        locations = np.empty(len(indices), LOCATION)
        shrunk = locator.locate(indices, locations.view(np.uint8))
        if shrunk >= 0:
            message = "its seek file was overwritten while in use. Open the dataset again."
            raise StorageError(message, path=self.paths[shrunk])
        return locations

    def fetch(self, indices: NDArray[np.int64]) -> tuple[NDArray[np.void], object]:
        """As `locate`, with remote samples brought into memory. Also returns the owner of that memory."""
        locations = self.locate(indices)
        if not self.remote:
            return locations, self
        ranges = ranges_of(locations)
        rows = np.flatnonzero((ranges.fds < IN_MEMORY) & (ranges.sizes > 0))
        spans, _, span_of = join(ranges.pick(rows))
        buffers = [np.empty(size, np.uint8) for size in spans.sizes.tolist()]
        reads = list(zip(spans.fds.tolist(), spans.offsets.tolist(), buffers, strict=True))
        gather(lambda read: self.download(*read), reads, IN_FLIGHT)
        shifts = np.array([buffer.ctypes.data for buffer in buffers], np.int64) - spans.offsets
        move(locations, rows, IN_MEMORY, ranges.offsets[rows] + shifts[span_of])
        return locations, (self, buffers)

    def download(self, fd: int, offset: int, out: NDArray[np.uint8]) -> None:
        """Fill `out` from the remote file with this number."""
        try:
            (self._copies.get(fd) or self.remote[fd]).read_into(offset, out.data)
        except StorageError as error:
            if fd not in self._seek_fds or isinstance(error, UnavailableError):
                raise
            out[:] = 0  # zeros fail their checksums, so a .seek file that is gone only costs speed

    def cache_on_disk(self, folder: StrPath | None, limit_bytes: int | None) -> None:
        """Keep what `download` brings. Call it before the dataset is shared."""
        if self.remote:
            from recio.storage._disk_cache import DiskCache

            copies = DiskCache(folder, limit_bytes).open(list(self.remote.values()))
            self._copies = {copy.remote.fd: copy for copy in copies}

    def prefer_copies(self, locations: NDArray[np.void]) -> None:
        """Point those remote locations that the disk cache holds at it."""
        if not self._copies:
            return
        fds, offsets, sizes = ranges_of(locations)
        rows = np.flatnonzero((fds < IN_MEMORY) & (sizes > 0))
        rows = rows[np.argsort(fds[rows])]
        for same in np.split(rows, np.flatnonzero(np.diff(fds[rows])) + 1) if len(rows) else ():
            if copy := self._copies.get(int(fds[same[0]])):
                held = same[copy.holds(offsets[same], sizes[same])]
                move(locations, held, copy.fd, offsets[held] + copy.start)

    def stamps(self) -> list[tuple[int, int]]:
        """Each .rec file's present size and time of change. All must be local."""
        return [
            (status.st_size, status.st_mtime_ns) for status in (file.call(os.fstat) for file in self.files)
        ]

    def _find(self, index: int) -> tuple[Shard, int, int]:
        shards = self.shards  # before `locate` checks that another thread has not closed them
        offset, _, size, *_ = self.locate(np.array([index], np.int64)).item()
        return shards[bisect_right(self.starts, index) - 1], offset, size

    def describe(self, index: int) -> tuple[str, int]:
        """The path and the byte offset of a sample."""
        shard, offset, _ = self._find(index)
        return shard.file.path, offset

    def record(self, index: int) -> Record:
        shard, offset, size = self._find(index)
        try:
            return unpack(read_raw(shard.file, offset, size)[0])
        except RecioError as error:
            error.path, error.record, error.offset = shard.file.path, index, offset
            raise

    def _open_shards(self) -> list[Shard]:
        """The shards, after the checks of `locate`: their tables are safe to touch."""
        shards = self.shards
        self.locate(np.unique(self.starts)[:-1].astype(np.int64))
        return shards

    def labels(self) -> Labels:
        """Without a .seek file, this reads every record's header."""
        return Labels.join(shard.labels() for shard in self._open_shards())

    @cached_property
    def label_width(self) -> int:
        """Of the first sample that can be read; 1 for a scalar."""
        for shard in self._open_shards():
            for probes in (1, 64):
                counts = peek(shard.file, shard.offsets[:probes]).label_counts
                if counts.any():
                    return _within_limit(int(counts[counts > 0][0]), shard.file.path)
        return 1

    @cached_property
    def fingerprint(self) -> str:
        """Differs when the samples do. Paths, and the presence of a .seek file, play no part."""
        digest = hashlib.blake2b(digest_size=8)
        for shard in self._open_shards():
            digest.update(shard.digest + f"{len(shard)},{_native.crc32c(shard.offsets)};".encode())
        return digest.hexdigest()

    def close(self) -> None:
        self._is_closed = True
        for shard in self.shards:
            shard.close()
        for copy in self._copies.values():
            copy.close()
        self.shards, self._locator = [], _native.Locator()  # their tables may map the .seek files

    def __enter__(self) -> Dataset:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
