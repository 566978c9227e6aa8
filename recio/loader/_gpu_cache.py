"""A dataset's .rec files in GPU memory, so that compressed rows need not be read or cross PCIe."""

from __future__ import annotations

from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from recio import _system
from recio.errors import CorruptRecordError, DeviceError
from recio.pinned._arrays import Field
from recio.pinned._cuda import cupy
from recio.pinned._devices import Device, activate, record_event
from recio.pinned._memory import Memory, copy_async
from recio.sources._dataset import Dataset

_CHUNK_BYTES = 32 << 20


class GpuCache:
    def __init__(self, dataset: Dataset, device: Device, reserve_bytes: int, limit_bytes: int | None) -> None:
        """`reserve_bytes` of the free memory are left for the loader's own work."""
        if remote := [file.path for file in dataset.remote.values()]:
            raise ValueError(f'cache="gpu" needs local files, but {remote[0]} is remote: use cache="disk"')
        with activate(device.ordinal):
            room = max(cupy().cuda.runtime.memGetInfo()[0] - reserve_bytes, 0)
        holder = f"{device} has"
        if limit_bytes is not None and limit_bytes < room:
            room, holder = limit_bytes, "cache_gb allows"
        if dataset.nbytes > room:
            raise DeviceError(
                f'cache="gpu" needs {dataset.nbytes:,} bytes, but {holder} only {room:,}. Leave the cache out.',
                path=dataset.paths[0],
            )
        memory = Memory(spare=0)
        self._lease = memory.lease(device, dataset.nbytes)
        starts = [*accumulate((file.size for file in dataset.files), initial=self._lease.address)]
        self._starts = np.zeros(max(file.fd for file in dataset.files) + 1, np.uint64)  # by descriptor
        stream = memory.copy_stream(device.ordinal)
        for file, start in zip(dataset.files, starts, strict=False):
            self._starts[file.fd] = start
            for offset in range(0, file.size, _CHUNK_BYTES):
                size = min(_CHUNK_BYTES, file.size - offset)
                chunk = memory.lease(Device("pinned", device.ordinal), min(_CHUNK_BYTES, dataset.nbytes))
                if _system.pread_into(file.fd, Field(chunk, (size,), "uint8").on_host().data, offset) != size:
                    raise CorruptRecordError(
                        "the file was cut short while it was being read.", path=file.path
                    )
                with activate(device.ordinal):
                    copy_async(start + offset, chunk.address, size, stream)
                    chunk.keep_until(record_event(device.ordinal, stream.ptr))
        stream.synchronize()

    def addresses(self, locations: NDArray[np.void]) -> NDArray[np.uint64]:
        """Of each record's first byte."""
        return np.asarray(self._starts[locations["fd"]] + locations["offset"].astype(np.uint64))
