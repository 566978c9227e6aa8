"""The threads that run native jobs, for the length of one pass.

They hold the GIL only for Pillow and for the user's functions, so a busy consumer does not slow them. Each keeps
the files and the memory of unfinished jobs alive until it has left, which lets `close` abandon a thread that is
stuck in a read. `close` may be called from any thread, and runs at exit.
"""

from __future__ import annotations

import atexit
import math
import os
import threading
import time
import weakref

from recio._core import _native
from recio.decode._callbacks import PythonCallbacks
from recio.decode._spec import DecodeSpec
from recio.storage._readers import POLL_SECONDS

_JOIN_SECONDS = 0.4

_live: weakref.WeakSet[Workers] = weakref.WeakSet()
_is_exiting = False


def _serve(
    queue: _native.Queue,
    spec: _native.DecodeSpec,
    callbacks: PythonCallbacks,
    departed: list[int],
    kept_alive: object,
) -> None:
    try:
        queue.serve(spec, callbacks)
    finally:
        departed.append(threading.get_ident())


def _stop(queue: _native.Queue, process: int) -> None:
    if process == os.getpid():  # In a forked child, the queue's lock may be held.
        queue.stop()


class Workers:
    def __init__(self, spec: DecodeSpec, threads: int) -> None:
        self.closed = False
        self._spec = spec.native
        self._callbacks = spec.callbacks()
        self._queue = _native.Queue(threads)
        self._in_use: dict[_native.Job, object] = {}
        self._process = os.getpid()
        self._thread_count = threads
        self._threads: list[threading.Thread] = []
        self._departed: list[int] = []
        self._deadline = math.inf  # The threads get until then to leave, however often `close` is called.
        _live.add(self)
        self.check()
        # The threads do not refer to this object, so they end with it even if Ctrl-C prevents `close`.
        weakref.finalize(self, _stop, self._queue, self._process).atexit = False

    def start(self, files: object) -> None:
        """`files` keeps open whatever the jobs will read. If this raises, `close` must follow."""
        arguments = self._queue, self._spec, self._callbacks, self._departed, (files, self._in_use)
        for number in range(self._thread_count):
            thread = threading.Thread(target=_serve, args=arguments, name=f"recio-{number}", daemon=True)
            thread.start()
            self._threads.append(thread)

    def submit(self, job: _native.Job, memory: object, is_urgent: bool) -> None:
        """`memory` owns all that the job reads and writes. Call `check` first, since a fork may have happened."""
        self._in_use[job] = memory
        self._queue.submit(job, is_urgent)

    def finish(self, job: _native.Job) -> dict[int, BaseException]:
        """Wait for a job, and return the errors of its rows."""
        while not self._queue.wait(job, POLL_SECONDS):
            if self._departed or self.closed:
                self.check()
                raise RuntimeError("a worker thread of the loader has died; its error was printed above")
        self._in_use.pop(job, None)  # `close` may have emptied it, from another thread.
        errors = {}
        for row, fault in job.faults().items():
            errors[row] = self._callbacks.error_of(fault)
        return errors

    def check(self) -> None:
        """Raise if the pass cannot go on."""
        if _is_exiting and threading.current_thread().daemon:
            raise SystemExit  # This ends the thread without a traceback.
        if self._process != os.getpid():
            raise RuntimeError("this pass over the loader began before a fork: start a new one in the child")
        if self.closed:
            raise ValueError("the loader is closed")

    def close(self, deadline: float = math.inf) -> None:
        if self._process != os.getpid():
            return
        self.closed = True  # This comes first, so that a waiting consumer does not take the threads for dead.
        self._queue.stop()
        self._deadline = min(self._deadline, deadline, time.monotonic() + _JOIN_SECONDS)
        for thread in self._threads:
            # A collection may close the workers from one of them.
            if thread is not threading.current_thread():
                thread.join(max(0.0, self._deadline - time.monotonic()))
        if not any(thread.is_alive() for thread in self._threads):
            self._in_use.clear()


@atexit.register
def _close_all() -> None:
    global _is_exiting
    _is_exiting = True
    deadline = time.monotonic() + _JOIN_SECONDS
    for workers in list(_live):
        workers.close(deadline)
