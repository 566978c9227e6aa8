"""The threads that run native jobs.

They hold the GIL only for images that need Pillow, so a busy consumer does not slow them. Each keeps the
memory and the files of unfinished jobs alive until it has left, which lets `close` abandon a thread that is
stuck in a read. `close` may be called from any thread, and runs at exit.
"""

from __future__ import annotations

import atexit
import math
import os
import threading
import time
import weakref
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recio._core import _native
from recio.decode._spec import DecodeSpec, PythonCallbacks
from recio.pinned._pool import Lease
from recio.storage._readers import POLL_SECONDS
from recio.transforms._mixing import Mix

_JOIN_SECONDS = 0.4

_live: weakref.WeakSet[Workers] = weakref.WeakSet()
_is_exiting = False


class Counters(NamedTuple):
    """`Counters` of native/decode/engine/job.hpp."""

    from_seek_points: int = 0
    walked: int = 0
    general: int = 0
    stale: int = 0
    bytes_read: int = 0
    read_ns: int = 0
    busy_ns: int = 0

    def cached_read_ns(self, samples: int) -> float:
        """Reading from the page cache is faster than this; disks and network mounts are slower."""
        return samples * 15_000 + self.bytes_read * 0.6


class Target(NamedTuple):
    """Where a job writes: a batch in host memory or, with `scratch_bytes`, the GPU's staging memory."""

    lease: Lease
    scratch_bytes: int = 0
    cached: NDArray[np.uint64] | None = None  # the records' addresses in GPU memory


def _serve(
    queue: _native.Queue, recipe: _native.DecodeSpec, helper: PythonCallbacks, kept_alive: object
) -> None:
    queue.serve(recipe, helper)


def _stop(queue: _native.Queue, process: int) -> None:
    if process == os.getpid():  # in a forked child its lock may be held
        queue.stop()


class Workers:
    def __init__(self, recipe: DecodeSpec, threads: int) -> None:
        self._recipe = recipe.native
        self._helper = PythonCallbacks(recipe)
        self._queue = _native.Queue(threads)
        self._in_use: dict[object, object] = {}
        self._pid = os.getpid()
        self._count = threads
        self._threads: list[threading.Thread] = []
        self.closed = False
        self._deadline = math.inf  # for the threads to leave, however often `close` is called
        _live.add(self)
        self.check()
        # The threads do not refer to this object, so they end with it even if Ctrl-C prevents `close`.
        weakref.finalize(self, _stop, self._queue, self._pid).atexit = False

    def start(self) -> None:
        """At first, or after `pause`. If it raises, `close` must follow."""
        self._queue.set_paused(False)
        self._threads = []
        arguments = self._queue, self._recipe, self._helper, self._in_use
        for number in range(self._count):
            thread = threading.Thread(target=_serve, args=arguments, name=f"recio-{number}", daemon=True)
            thread.start()
            self._threads.append(thread)

    def pause(self) -> bool:
        """End the threads, and keep the jobs as far as they have got. False if a thread did not leave in time."""
        self._queue.set_paused(True)
        self._join(time.monotonic() + _JOIN_SECONDS)
        return not self.running

    def submit(
        self,
        locations: NDArray[np.void],
        slots: NDArray[np.int64],
        key: int,
        target: Target,
        source: object,
        mix: Mix,
        urgent: bool,
    ) -> _native.Job:
        """`source` owns the descriptors or the memory that `locations` refer to."""
        self.check()
        held = object()
        self._in_use[held] = target, source  # before any thread can start, even if Ctrl-C comes next
        staging_bytes = target.lease.nbytes if target.scratch_bytes else 0
        job = self._queue.submit(
            self._recipe,
            locations.view(np.uint8),
            slots.view(np.uint64),
            key,
            target.lease.address,
            staging_bytes,
            target.scratch_bytes,
            target.cached,
            mix[:5],
            urgent,
        )
        self._in_use[job] = target, source
        self._in_use.pop(held, None)  # `close` may have emptied it, from another thread
        return job

    def finish(self, job: _native.Job) -> dict[int, BaseException]:
        """Wait for a job. Returns the errors of its rows, in order."""
        while not job.done:
            self.check()
            is_done = self._queue.wait(job, POLL_SECONDS)
            if not is_done and not all(each.is_alive() for each in self._threads):
                self.check()
                raise RuntimeError("a worker thread of the loader has died; its error was printed above")
        self._in_use.pop(job, None)
        return {row: self._helper.error(kind, cause) for row, kind, cause in sorted(job.faults())}

    def check(self) -> None:
        if _is_exiting and threading.current_thread().daemon:
            raise SystemExit  # ends the thread without a traceback
        if self._pid != os.getpid():
            raise RuntimeError("this pass over the loader began before a fork: start a new one in the child")
        if self.closed:
            raise ValueError("the loader is closed")

    def close(self, deadline: float = math.inf) -> None:
        if self._pid != os.getpid():
            return
        self.closed = True  # first, so that a waiting consumer does not take the threads for dead
        self._queue.stop()
        self._deadline = min(self._deadline, deadline, time.monotonic() + _JOIN_SECONDS)
        self._join(self._deadline)
        if not self.running:
            self._in_use.clear()

    def _join(self, deadline: float) -> None:
        for thread in self._threads:
            if thread is not threading.current_thread():  # a collection may close us from a worker
                thread.join(max(0.0, deadline - time.monotonic()))

    @property
    def running(self) -> list[threading.Thread]:
        return [thread for thread in self._threads if thread.is_alive()]


@atexit.register
def _close_all() -> None:
    global _is_exiting
    _is_exiting = True
    deadline = time.monotonic() + _JOIN_SECONDS
    for workers in list(_live):
        workers.close(deadline)
