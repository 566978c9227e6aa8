"""Turns a sequence of row lists into batches, reading ahead.

Only the consumer's thread runs this code, inside `next()`: it tops up the workers' queue, starts the copies
and kernels of finished jobs, and waits for the oldest. So no Python thread competes for the GIL,
unless the feed downloads.

As a pass runs out of steps it may begin those expected of the next, and leave them as a head start, with the
threads stopped. The next pass takes that only if it asks for the very same rows, so a wrong guess changes no batch.
"""

from __future__ import annotations

import dataclasses
import os
import time
import traceback
import weakref
from collections import deque
from collections.abc import Generator, Iterator
from itertools import chain, islice
from typing import NamedTuple

from recio._order import Rows
from recio.decode._recipe import Recipe
from recio.decode._workers import Workers
from recio.errors import RecioError
from recio.loader._assembly import Assembly, Pending, Settings
from recio.loader._batch import Batch
from recio.loader._feed import Feed, Step, Storage
from recio.loader._routes import CpuRoute
from recio.loader._stats import Meter
from recio.pinned._memory import Memory
from recio.records._dataset import Dataset


class _HeadStart(NamedTuple):
    assembly: Assembly
    workers: Workers
    pending: list[Pending]


def _identity(key: int, rows: Rows) -> tuple[object, ...]:
    return key, rows.indices.tobytes(), rows.slots.tobytes(), rows.valid, rows.end


class Pipeline:
    def __init__(
        self,
        dataset: Dataset,
        recipe: Recipe,
        route: CpuRoute,
        memory: Memory,
        settings: Settings,
        reach: int = 0,
    ) -> None:
        self.meter = Meter()
        self._assembly = Assembly(Storage(dataset, reach), recipe, route, memory, settings, self.meter)
        self._passes: weakref.WeakSet[Workers | Feed] = weakref.WeakSet()
        self._left_threads = False  # whether a pass, which may be collected, ended before its threads did
        self._head_starts: dict[
            int, _HeadStart
        ] = {}  # by process, since a forked child cannot use its parent's

    def set_recipe(self, recipe: Recipe, route: CpuRoute) -> None:
        """For later passes."""
        self._assembly = dataclasses.replace(self._assembly, recipe=recipe, route=route)
        self._head_starts.clear()

    def run(
        self, key: int, steps: Iterator[Rows], expected: Iterator[tuple[int, Rows]] | None = None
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
        feed = Feed(assembly.storage, steps, meter, workers.check)
        self._passes.update((workers, feed))
        ahead: list[Pending] = []
        is_handed_on = False
        try:
            workers.start()
            while True:
                workers.check()
                for step in feed.take(depth - len(pending), must_wait=not pending):
                    pending.append(assembly.submit(workers, key, step))
                if not pending:
                    return
                for next_key, rows in islice(expected, depth - len(pending) - len(ahead)):
                    step = Step(rows, dataset.locate(rows.indices), dataset)
                    ahead.append(assembly.submit(workers, next_key, step))
                end = pending[0].rows.end
                delivery = [assembly.deliver(workers, pending.popleft(), chain(pending, ahead))]
                if is_last := bool(ahead and not pending):
                    is_handed_on = self._hand_on(_HeadStart(assembly, workers, ahead.copy()))
                meter.count_batch(delivery[0].valid, clock() - mark)
                mark = clock()
                yield delivery.pop(), end  # this frame must not keep the batch alive
                meter.consumer_seconds += clock() - mark
                mark = clock()
                if is_last:
                    return
        except RecioError as error:
            # They refer to the error, a cycle that would keep the files and the memory until a collection.
            traceback.clear_frames(error.__traceback__)
            raise
        finally:
            feed.close()
            if not is_handed_on:
                workers.close()
                self._left_threads |= workers.running
            self._left_threads |= feed.running
            feed.clear()
            pending.clear()
            ahead.clear()

    def close(self) -> bool:
        """Stop every pass. Returns whether all threads have left."""
        passes = list(self._passes)
        for workers in passes:
            workers.close()
        self._head_starts.clear()
        return not self._left_threads and not any(workers.running for workers in passes)

    def _begin(
        self, assembly: Assembly, key: int, steps: Iterator[Rows]
    ) -> tuple[Workers, deque[Pending], Iterator[Rows]]:
        """Workers that have yet to start, what they have been given, and the steps after that."""
        head = self._head_starts.pop(os.getpid(), None)
        if head and head.assembly is assembly and not head.workers.closed:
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
