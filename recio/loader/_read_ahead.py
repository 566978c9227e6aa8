"""Reads ahead of the workers, so that they find each record in memory.

A feed looks at the steps to come, joins the byte ranges of their samples into spans, and starts on each span
shortly before its first sample is due. A remote span is downloaded into a buffer, which lives until the
last batch that uses it is decoded. A local one is only announced to the kernel, and only while the
workers' reads are slow: from the page cache, steps pass straight through.

Only the consumer's thread calls a feed, except for `close`. A failed read is raised when its batch is due.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recio._core import _native
from recio.decode._workers import Counters
from recio.errors import RecioError
from recio.loader._stats import Meter
from recio.order._sharding import BatchRequest
from recio.sources._dataset import LOCATION, Dataset
from recio.storage._buffers import Buffers
from recio.storage._files import UnavailableError
from recio.storage._readers import IN_FLIGHT, POLL_SECONDS, Readers
from recio.storage._spans import IN_MEMORY, Ranges, join, move, ranges_of

# One round plans this much, and begins when less than this is planned.
_ROUND_BYTES = 64 << 20
_ROUND_SAMPLES = 4096

_SLOW_BATCHES = 2  # in a row start the advice; a single one may have lost its CPU
_BEYOND_DOUBT = 5  # times slower, which starts it at once
_QUIET_ROUNDS = 3  # that find everything cached end it
_MOST_TOLERANCE = 4  # after false alarms, on a machine whose page cache is slow
_ADVISERS = 2
_SPANS_PER_ADVICE = 256
_MOST_ADVICE = 1 << 20  # for one record, whose range also covers those after it that an .idx leaves out

_UNPLANNED, _NO_WAIT = -2, -1  # in place of a download's number


class Step(NamedTuple):
    rows: BatchRequest
    locations: NDArray[np.void]
    source: object  # owns what they refer to


@dataclass(slots=True)
class _Download:
    buffer: NDArray[np.uint8]
    done: Future[None]
    uses: int  # ranges that have yet to be handed out


class Storage:
    """What a loader knows of its storage from one pass to the next.

    `reach` is how many slots may lie between the first and the last sample of a run that is read together.
    """

    def __init__(self, dataset: Dataset, reach: int = 0) -> None:
        self.dataset = dataset
        self.reach = reach
        self.buffers = Buffers()
        self.cold_rounds = 0  # how many more rounds will give advice
        self.tolerance = 1
        self._slow_batches = 0

    def observe(self, counters: Counters, samples: int) -> None:
        cached_ns = counters.cached_read_ns(samples) * self.tolerance
        self._slow_batches = self._slow_batches + 1 if counters.read_ns > cached_ns else 0
        if self._slow_batches >= _SLOW_BATCHES or counters.read_ns > _BEYOND_DOUBT * cached_ns:
            self.cold_rounds = _QUIET_ROUNDS

    def advised(self, was_cold: bool) -> None:
        """On a reader. A race with the consumer only moves the end of the advice by a round."""
        if was_cold:
            self.cold_rounds, self.tolerance = _QUIET_ROUNDS, 1
        else:
            self.tolerance = min(2 * self.tolerance, _MOST_TOLERANCE)


class ReadAhead:
    """One pass. `check` raises once the pass is to end."""

    def __init__(
        self, storage: Storage, steps: Iterator[BatchRequest], meter: Meter, check: Callable[[], None]
    ) -> None:
        self._storage = storage
        storage.tolerance = 1
        self._dataset = dataset = storage.dataset
        self._steps = steps
        self._meter = meter
        self._check = check
        self._round = min(_ROUND_BYTES * len(dataset) // max(dataset.nbytes, 1) + 1, _ROUND_SAMPLES)
        self._downloaders, self._advisers = Readers(IN_FLIGHT), Readers(_ADVISERS)
        self._stop = np.zeros(1, np.uint8)
        self._is_waiting = False

        # The steps that have been looked at, and for their samples, end to end:
        self._seen: deque[BatchRequest] = deque()
        self._locations = np.empty(0, LOCATION)
        self._numbers = np.empty(0, np.int64)  # the download for each row of `ranges_of`
        self._planned = 0  # how many of the first samples have all their reads under way
        self._downloads: dict[int, _Download] = {}
        self._next_number = 0

    def take(self, count: int, must_wait: bool) -> Iterator[Step]:
        """Up to `count` steps whose bytes have arrived. With `must_wait`, at least one if any is left."""
        dataset = self._dataset
        while count:
            if dataset.remote or self._storage.cold_rounds:
                while self._planned <= self._round and self._plan():
                    pass
            if not self._seen:
                for rows in islice(self._steps, count):
                    yield Step(rows, dataset.locate(rows.indices), dataset)
                return
            if (step := self._pop(must_wait)) is None:
                return
            yield step
            count, must_wait = count - 1, False

    def close(self) -> None:
        self._stop[0] = 1
        self._downloaders.close()
        self._advisers.close()

    def clear(self) -> None:
        """After `close`: free the buffers, which a traceback might otherwise keep."""
        self._downloads.clear()

    @property
    def running(self) -> list[threading.Thread]:
        return self._downloaders.running + self._advisers.running

    def _pop(self, must_wait: bool) -> Step | None:
        rows = self._seen[0]
        size = len(rows.indices)
        numbers = self._numbers[: 2 * size]
        needed, uses = np.unique(numbers[numbers >= 0], return_counts=True)
        downloads = [self._downloads[number] for number in needed.tolist()]
        for number, download in zip(needed.tolist(), downloads, strict=True):
            if not download.done.done() or download.done.exception():
                if not must_wait:
                    return None
                self._await(download, int(rows.indices[np.argmax(numbers == number) // 2]))
        for number, download, count in zip(needed.tolist(), downloads, uses.tolist(), strict=True):
            download.uses -= count
            if not download.uses:
                del self._downloads[number]
        step = Step(self._seen.popleft(), self._locations[:size], (self._dataset, downloads))
        self._locations, self._numbers = self._locations[size:], self._numbers[2 * size :]
        self._planned = max(0, self._planned - size)
        return step

    def _await(self, download: _Download, index: int) -> None:
        start, self._is_waiting = time.perf_counter(), True
        try:
            while not wait([download.done], POLL_SECONDS).done:
                self._check()
        finally:
            self._is_waiting = False
            self._meter.download_wait_seconds += time.perf_counter() - start
        self._check()
        if self._stop[0]:
            raise ValueError("the loader is closed")
        if (error := download.done.exception()) is not None:
            if isinstance(error, RecioError):
                path, offset = self._dataset.describe(index)
                error.record, error.offset = index, offset if path == error.path else None
            raise error

    def _look_ahead(self) -> int:
        """Look at one more round of steps, and `reach` beyond. Returns the samples up to that round's end."""
        known, total, end = len(self._seen), 0, 0
        for number, rows in enumerate(chain(list(self._seen), self._steps)):
            if number >= known:
                self._seen.append(rows)
            if total < self._planned + self._round:
                total, end = total + len(rows.indices), rows.end
            if total >= self._planned + self._round and rows.end >= end + self._storage.reach:
                break
        if new := [rows.indices for rows in islice(self._seen, known, None)]:
            locations = self._dataset.locate(np.concatenate(new))
            self._locations = np.concatenate([self._locations, locations])
            self._numbers = np.concatenate([self._numbers, np.full(2 * len(locations), _UNPLANNED)])
        return total

    def _plan(self) -> bool:
        """Start the spans that the next round needs. False if the epoch has no more."""
        if (horizon := self._look_ahead()) <= self._planned:
            return False
        self._dataset.prefer_copies(self._locations)
        ranges = ranges_of(self._locations)
        is_open = (self._numbers == _UNPLANNED) & (ranges.sizes > 0)
        is_remote = ranges.fds < IN_MEMORY

        def due(rows: NDArray[np.intp]) -> tuple[Ranges, NDArray[np.intp], NDArray[np.intp]]:
            """The spans that begin before the horizon, the rows that they cover, and each one's span."""
            spans, first_rows, span_of = join(ranges.pick(rows))
            count = int(np.searchsorted(rows[first_rows], 2 * horizon))
            return spans.pick(slice(count)), rows[span_of < count], span_of[span_of < count]

        if self._dataset.remote:
            spans, rows, span_of = due(np.flatnonzero(is_open & is_remote))
            self._numbers[rows] = self._next_number + span_of
            addresses = self._download(spans, np.bincount(span_of))
            move(
                self._locations, rows, IN_MEMORY, ranges.offsets[rows] + (addresses - spans.offsets)[span_of]
            )
        if self._storage.cold_rounds:
            self._storage.cold_rounds -= 1
            np.minimum(ranges.sizes, _MOST_ADVICE, out=ranges.sizes)
            spans, rows, _ = due(np.flatnonzero(is_open & ~is_remote))
            self._numbers[rows] = _NO_WAIT
            for at in range(0, len(spans.fds), _SPANS_PER_ADVICE):
                self._advisers.submit(partial(self._advise, spans.pick(slice(at, at + _SPANS_PER_ADVICE))))
        self._planned = horizon
        return True

    def _download(self, spans: Ranges, uses: NDArray[np.intp]) -> NDArray[np.int64]:
        """Returns the addresses of their buffers."""
        addresses = []
        for fd, offset, size, count in zip(*(column.tolist() for column in (*spans, uses)), strict=True):
            buffer = self._storage.buffers.take(size)
            done = self._downloaders.submit(partial(self._fill, fd, offset, buffer))
            self._downloads[self._next_number] = _Download(buffer, done, count)
            self._next_number += 1
            addresses.append(buffer.ctypes.data)
        return np.array(addresses, np.int64)

    def _fill(self, fd: int, offset: int, buffer: NDArray[np.uint8]) -> None:
        """On a reader. An outage is no error while the consumer is busy elsewhere: it may be over in time."""
        while True:
            try:
                return self._dataset.download(fd, offset, buffer)
            except UnavailableError:
                if self._is_waiting:
                    raise

    def _advise(self, spans: Ranges) -> None:
        """On a reader."""
        self._storage.advised(_native.read_soon(*spans, self._stop))
