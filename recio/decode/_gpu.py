"""Launches the decoding kernels on batches that the workers have staged.

Copies run on one stream and kernels on another, so a batch crosses PCIe while the one before it is decoded.
All batches share one block of scratch memory, which is safe because they share the kernels' stream.
"""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Any

import numpy as np

from recio._core import _native
from recio.pinned._cuda import kernels
from recio.pinned._devices import Device, activate, record_event
from recio.pinned._memory import Memory, copy_async, side_stream
from recio.pinned._pool import Lease

SOURCE = Path(__file__).with_name("kernels") / "decode.cu"
# In the order of `KernelId` in native/decode/engine/upload_buffer.hpp.
KERNELS = (
    *("prepare", "decode_segments", "convert_color"),
    *("count_levels", "build_tables", "run_resamples", "run_effects", "mix_images"),
)

# A batch that needs more is decoded in several waves; an image that needs more, by the CPU.
WORKSPACE_BYTES = 256 << 20


def scratch_bytes(images: int) -> int:
    """For a batch of this many images, all views counted."""
    return _native.least_scratch(images) + WORKSPACE_BYTES


class GpuDecoder:
    def __init__(self, device: Device, memory: Memory, images: int) -> None:
        self._device = device
        self._memory = memory
        self._lock = threading.Lock()  # two passes may run on two threads
        self._stream = side_stream(device.ordinal)
        self.scratch = memory.lease(device, scratch_bytes(images))
        with activate(device.ordinal):
            self._kernels = kernels(SOURCE, KERNELS)

    def launch(self, job: _native.Job, staging: Lease, out: Lease, count: int) -> Any:
        """Returns the event after which `out`, the `failed` flags in `staging`, and all earlier copies are ready."""
        staged = self._memory.lease(self._device, staging.nbytes)
        ordinal = self._device.ordinal
        copies = self._memory.copy_stream(ordinal)
        with self._lock, activate(ordinal):
            copy_async(staged.address, staging.address, job.staged_bytes(), copies)
            self._stream.wait_event(record_event(ordinal, copies.ptr))
            for number, blocks, arguments in job.launches(staged.address, self.scratch.address, out.address):
                by_value = np.frombuffer(arguments, f"V{len(arguments)}")
                self._kernels[number](
                    (blocks,), (_native.THREADS_PER_BLOCK,), (by_value,), stream=self._stream
                )
            copy_async(staging.address, staged.address, 4 * count, self._stream)
            ready = record_event(ordinal, self._stream.ptr)
            self.scratch.keep_only_until(ready)
        for lease in (staging, staged, out):
            lease.keep_until(ready)
        return ready
