"""One batch's way from its rows to a `Batch`: submitted to the workers, sent to its device, delivered.

Only the consumer's thread runs this code. An error is raised on delivery, never earlier. A batch with a record to
skip, or with seek points that the GPU found wrong, is amended and run again. Its other rows get the same pixels.
"""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from recio._core import _native
from recio.decode._spec import DecodeSpec
from recio.decode._workers import Counters, Target, Workers
from recio.errors import DecodeError, RecioWarning
from recio.loader._batch import Batch, Contents
from recio.loader._labels import label_format, too_wide_for_jax, write_labels
from recio.loader._read_ahead import Step, Storage
from recio.loader._routes import CpuRoute, Sent
from recio.loader._skipping import Skipper, locate_error
from recio.loader._stats import Meter
from recio.order._sharding import BatchRequest
from recio.pinned._arrays import Field
from recio.pinned._memory import Memory
from recio.transforms._mixing import Mix, draw_mix

_MOST_ATTEMPTS = 32  # at one batch, which may need rows from elsewhere if all of its own are bad


@dataclass(frozen=True, slots=True)
class Settings:
    batch_size: int
    threads: int
    prefetch: int
    framework: str = "numpy"
    label_dtype: str = "int64"
    max_errors: int | None = None  # None raises at the first


@dataclass(slots=True)
class Pending:
    rows: BatchRequest
    key: int  # seeds the plans
    job: _native.Job
    target: Target
    mix: Mix
    errors: dict[int, BaseException] = field(default_factory=dict)
    sent: Sent | None = None


@dataclass(eq=False)
class Assembly:
    storage: Storage
    recipe: DecodeSpec
    route: CpuRoute
    memory: Memory
    settings: Settings
    meter: Meter
    warned_of_stale: bool = False

    def submit(
        self, workers: Workers, key: int, step: Step, walk: NDArray[np.int64] | None = None
    ) -> Pending:
        """`walk` lists samples whose seek entries are to be ignored, and marks a second attempt."""
        rows, locations, source = step
        if walk is not None:
            locations["seek_size"][np.isin(rows.indices, walk)] = 0
        target = self.route.target(locations)
        mixers = self.recipe.program.mixers
        mix = draw_mix(mixers, self.recipe.sizes[0], key, int(rows.slots[0])) if mixers else Mix()
        job = workers.submit(locations, rows.slots, key, target, source, mix, urgent=walk is not None)
        return Pending(rows, key, job, target, mix)

    def deliver(self, workers: Workers, item: Pending, later: Iterable[Pending]) -> Batch:
        """Also sends those of the `later` ones that the workers have finished."""
        self._send(workers, item)
        for each in later:
            if each.job.done:
                self._send(workers, each)
        dataset, first, walk = self.storage.dataset, int(item.rows.indices[0]), np.empty(0, np.int64)
        for _ in range(_MOST_ATTEMPTS):
            rows, sent = item.rows, self._send(workers, item)
            self._count(item)
            start = time.perf_counter()
            redo = self.route.rows_to_redo(item.target, sent)
            self.meter.gpu_wait_seconds += time.perf_counter() - start
            if redo:  # first, since one of these may hold the batch's earliest error
                self._warn_of_stale()
                walk = np.append(walk, rows.indices[redo])
            elif item.errors:
                skipper = Skipper(dataset, self.settings.max_errors, self.meter.skipped)
                rows = skipper.without_errors(rows, item.errors)
            else:
                return self._batch(item, sent)
            item = self.submit(workers, item.key, Step(rows, *dataset.fetch(rows.indices)), walk)
        message = "neither this batch nor any tried in its place can be decoded. Run `recio check`."
        raise locate_error(DecodeError(message), dataset, first)

    def _send(self, workers: Workers, item: Pending) -> Sent:
        if item.sent is None:
            start = time.perf_counter()
            item.errors = workers.finish(item.job)
            self.meter.worker_wait_seconds += time.perf_counter() - start
            item.sent = self.route.send(item.job, item.target, self._labels(item))
        return item.sent

    def _labels(self, item: Pending) -> Field:
        """Also notes, among the item's errors, a label that its type cannot hold."""
        row, dtype = label_format(self.recipe, self.settings.label_dtype)
        nbytes = self.settings.batch_size * math.prod(row) * np.dtype(dtype).itemsize
        labels = Field(self.memory.lease(self.route.host, nbytes), (len(item.rows.indices), *row), dtype)
        values = np.frombuffer(item.job.labels(), np.float32)
        item.errors = write_labels(self.recipe, values, item.mix.label_share, labels.on_host()) | item.errors
        if dtype == "int64" and self.settings.framework == "jax":
            item.errors = too_wide_for_jax(labels.on_host()) | item.errors
        return labels

    def _count(self, item: Pending) -> None:
        counters = Counters(*item.job.counters())
        self.meter.count_job(counters)
        self.storage.observe(counters, len(item.rows.indices))
        if counters.stale:
            self._warn_of_stale()

    def _batch(self, item: Pending, sent: Sent) -> Batch:
        rows, ids = item.rows, np.frombuffer(item.job.ids(), np.uint64)
        framework, multi_view = self.settings.framework, self.recipe.program.multi_view
        return Batch(Contents(*sent, framework, self.memory, rows.indices, ids, rows.valid, multi_view))

    def _warn_of_stale(self) -> None:
        if not self.warned_of_stale:
            self.warned_of_stale = True
            message = (
                f"{self.storage.dataset.paths[0]}: some records do not match their seek entries and are decoded "
                "without them. `recio check` tells whether the records are damaged; `recio index` renews the seek file."
            )
            warnings.warn(message, RecioWarning, stacklevel=2)
