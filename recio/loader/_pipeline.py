"""Turns a sequence of row lists into batches, reading ahead.

Only the consumer's thread runs this code, inside `next()`: it tops up the workers' queue, starts the copies
and kernels of finished jobs, and waits for the oldest. So no Python thread competes for the GIL,
unless the feed downloads.

As a pass runs out of steps it may begin those expected of the next, and leave them as a head start, with the
threads stopped. The next pass takes that only if it asks for the very same rows, none of them has failed and the
files have not changed, so a guess changes no batch and no error.
"""

from __future__ import annotations

import dataclasses
import os
import threading
import time
import traceback
import weakref
from collections import deque
from collections.abc import Generator, Iterator
from itertools import chain, islice
from typing import NamedTuple

from recio.decode._spec import DecodeSpec
from recio.decode._workers import Workers
from recio.errors import RecioError, StorageError
from recio.loader._assembly import Assembly, Pending, Settings
from recio.loader._batch import Batch
from recio.loader._read_ahead import ReadAhead, Step, Storage
from recio.loader._routes import CpuRoute
from recio.loader._stats import Meter
from recio.order._sharding import BatchRequest
from recio.pinned._memory import Memory
from recio.sources._dataset import Dataset


class _HeadStart(NamedTuple):
    assembly: Assembly
    workers: Workers
    pending: list[Pending]
    stamps: object  # of the files, from before they were read

    def is_sound(self) -> bool:
        if self.workers.closed or any(item.job.faults() for item in self.pending):
            return False
        try:
            return self.stamps == self.assembly.storage.dataset.stamps()
        except StorageError:  # such as files that another thread has just closed; the pass itself will say so
            return False


def _identity(key: int, rows: BatchRequest) -> tuple[object, ...]:
    return key, rows.indices.tobytes(), rows.slots.tobytes(), rows.valid, rows.end


class Pipeline:
    def __init__(
        self,
        dataset: Dataset,
        recipe: DecodeSpec,
        route: CpuRoute,
        memory: Memory,
        settings: Settings,
        reach: int = 0,
    ) -> None:
        self.meter = Meter()
        self._assembly = Assembly(Storage(dataset, reach), recipe, route, memory, settings, self.meter)
        # Plain sets, whose operations are atomic: `close` may come from any thread.
        self._passes: set[weakref.ref[Workers | ReadAhead]] = set()
        self._left_threads: set[threading.Thread] = set()  # that were still busy when their pass ended
        self._is_closed = False
        self._head_starts: dict[
            int, _HeadStart
        ] = {}  # by process, since a forked child cannot use its parent's

    def set_recipe(self, recipe: DecodeSpec, route: CpuRoute) -> None:
        """For later passes."""
        self._assembly = dataclasses.replace(self._assembly, recipe=recipe, route=route)
        self._head_starts.clear()

    def run(
        self,
        key: int,
        steps: Iterator[BatchRequest],
        expected: Iterator[tuple[int, BatchRequest]] | None = None,
    ) -> Generator[tuple[Batch, int], None, None]:
        """Yields each step's batch and its `end`. The threads last no longer than the generator.

        `key` seeds the plans. `expected` gives the key and the rows of the next pass's first steps.
        """
        clock, meter, assembly = time.perf_counter, self.meter, self._assembly
        mark, depth, dataset = clock(), assembly.settings.prefetch + 1, assembly.storage.dataset
        # A guess must cost no download, and must not call a user's function, which may change between epochs.
        if expected is None or dataset.remote or assembly.recipe.program.calls_python:
            expected = iter(())
        workers, pending, steps = self._begin(assembly, key, steps)
        feed = ReadAhead(assembly.storage, steps, meter, workers.check)
        self._passes.update(weakref.ref(each, self._passes.discard) for each in (workers, feed))
        ahead: list[Pending] = []
        stamps, is_handed_on = None, False
        try:
            workers.start()
            while True:
                workers.check()
                for step in feed.take(depth - len(pending), must_wait=not pending):
                    pending.append(assembly.submit(workers, key, step))
                if not pending:
                    return
                for next_key, rows in islice(expected, depth - len(pending) - len(ahead)):
                    stamps = stamps or dataset.stamps()
                    step = Step(rows, dataset.locate(rows.indices), dataset)
                    ahead.append(assembly.submit(workers, next_key, step))
                end = pending[0].rows.end
                delivery = [assembly.deliver(workers, pending.popleft(), chain(pending, ahead))]
                if is_last := bool(ahead and not pending):
                    is_handed_on = self._hand_on(_HeadStart(assembly, workers, ahead.copy(), stamps))
                meter.count_batch(delivery[0].valid, clock() - mark)
                mark = clock()
                yield delivery.pop(), end  # this frame must not keep the batch alive
                meter.consumer_seconds += clock() - mark
                mark = clock()
                if is_last:
                    return self._check()
        except RecioError as error:
            self._check()  # the files may have been closed under this pass
            # They refer to the error, a cycle that would keep the files and the memory until a collection.
            traceback.clear_frames(error.__traceback__)
            raise
        finally:
            feed.close()
            if not is_handed_on:
                workers.close()
                self._note_threads(workers)
            self._note_threads(feed)
            feed.clear()
            pending.clear()
            ahead.clear()

    def close(self) -> list[threading.Thread]:
        """Stop every pass. Returns the threads that may not have left yet."""
        self._is_closed = True
        for reference in list(self._passes):
            if (owner := reference()) is not None:
                owner.close()
                self._note_threads(owner)
        self._head_starts.clear()
        return list(self._left_threads)

    def _check(self) -> None:
        if self._is_closed:
            raise ValueError("the loader is closed") from None

    def _note_threads(self, owner: Workers | ReadAhead) -> None:
        self._left_threads -= {thread for thread in list(self._left_threads) if not thread.is_alive()}
        self._left_threads.update(owner.running)

    def _begin(
        self, assembly: Assembly, key: int, steps: Iterator[BatchRequest]
    ) -> tuple[Workers, deque[Pending], Iterator[BatchRequest]]:
        """Workers that have yet to start, what they have been given, and the steps after that."""
        head = self._head_starts.pop(os.getpid(), None)
        if head and head.assembly is assembly and head.is_sound():
            first = list(islice(steps, len(head.pending)))
            if [_identity(key, rows) for rows in first] == [
                _identity(it.key, it.rows) for it in head.pending
            ]:
                return head.workers, deque(head.pending), steps
            steps = chain(first, steps)
        return Workers(assembly.recipe, assembly.settings.threads), deque(), steps

    def _hand_on(self, head: _HeadStart) -> bool:
        if is_paused := head.workers.pause():
            self._head_starts[os.getpid()] = head
        return is_paused
