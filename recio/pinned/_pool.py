"""Exact-size blocks of batch memory: plain, page-locked or on a GPU.

A block cycles free -> leased -> cooling -> free. Every array over a block refers to its `Lease`, so the
block is leased until the last view is gone. On CUDA memory it then cools until events, recorded at that
moment on the streams that may still use it, have passed. Reusing it earlier silently corrupts a batch.

Leased blocks count against no limit, so keeping batches never stalls a loader. `lease` waits rather than
allocates once a few blocks are cooling, which bounds how far the host runs ahead of the GPU.
A lease may end on any thread, in the middle of anything, so that path takes no lock.
"""

from __future__ import annotations

import os
import sys
import threading
import time
import weakref
from collections import deque
from typing import Any

import numpy as np

from recio.pinned._cuda import allocating, cupy
from recio.pinned._devices import Device, Streams, activate, current_streams, record_event

_MOST_COOLING = 3
_ALIGNMENT = 64


def _can_call_cuda(device: Device, process: int) -> bool:
    return device.kind != "cpu" and not sys.is_finalizing() and process == os.getpid()


def _free(device: Device, address: int, events: list[Any], process: int) -> None:
    if _can_call_cuda(device, process):
        runtime = cupy().cuda.runtime
        with activate(device.ordinal):
            for event in events:
                event.synchronize()
            (runtime.free if device.kind == "cuda" else runtime.freeHost)(address)


class _Block:
    def __init__(self, device: Device, nbytes: int) -> None:
        self.device = device
        self.events: list[Any] = []
        self.process = os.getpid()
        if device.kind == "cpu":
            self._array = np.empty(nbytes + _ALIGNMENT, np.uint8)
            self.address = -(-self._array.ctypes.data // _ALIGNMENT) * _ALIGNMENT
            return
        runtime = cupy().cuda.runtime
        with activate(device.ordinal), allocating(nbytes, f"a batch on {device}"):
            self.address = runtime.malloc(nbytes) if device.kind == "cuda" else runtime.hostAlloc(nbytes, 0)
        # Unlike `__del__`, this keeps the events from being destroyed first when the block is in a cycle.
        weakref.finalize(self, _free, device, self.address, self.events, self.process).atexit = False


# This has, for each running lease, what is needed when it ends. Being kept here, the block's events and the user's
# streams outlive a lease that is collected in a cycle. `weakref.finalize` would do the same at three times the cost.
_running_leases: dict[weakref.ref[Lease], tuple[_Block, Streams, weakref.ref[Pool]]] = {}


def _give_back(ended: weakref.ref[Lease]) -> None:
    block, streams, home = _running_leases.pop(ended)
    if streams and _can_call_cuda(block.device, block.process):
        block.events.extend(record_event(*stream) for stream in streams | current_streams(block.device))
    if (pool := home()) and len(pool._returned) < pool._spare:
        pool._returned.append(block)


class Lease:
    """The use of one block."""

    def __init__(self, block: _Block, pool: Pool) -> None:
        self.device = block.device
        self.address = block.address
        self.nbytes = pool.nbytes
        # The user's streams. If there are any, their work and that of the then current ones must finish first.
        self.streams: Streams = {}
        self._events = block.events
        _running_leases[weakref.ref(self, _give_back)] = block, self.streams, weakref.ref(pool)

    def keep_until(self, event: Any) -> None:
        self._events.append(event)

    def keep_only_until(self, event: Any) -> None:
        """For an event that follows all the earlier ones."""
        self._events[:] = [event]


class Pool:
    """Blocks of one size. It keeps at most `spare` idle ones; they are freed with the pool."""

    def __init__(self, device: Device, nbytes: int, spare: int) -> None:
        self.device = device
        self.nbytes = nbytes
        self.waited_seconds = 0.0
        self._spare = spare + _MOST_COOLING
        self._returned: deque[_Block] = deque()
        self._locks: dict[int, threading.Lock] = {}  # between takers only; by process, to survive a fork

    def lease(self) -> Lease:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if self._returned and not self._returned[0].events:
                block = self._returned.popleft()
            else:
                block = self._take_cooled() or _Block(self.device, max(self.nbytes, 1))
        block.events.clear()
        return Lease(block, self)

    def _take_cooled(self) -> _Block | None:
        for place in range(len(self._returned)):
            block = self._returned[place]
            if all(event.done for event in block.events):
                del self._returned[place]
                return block
        if len(self._returned) < _MOST_COOLING:
            return None
        block = self._returned.popleft()
        start = time.perf_counter()
        for event in block.events:
            event.synchronize()
        self.waited_seconds += time.perf_counter() - start
        return block
