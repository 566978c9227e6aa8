"""Files in GPU memory, so that a crop's compressed rows need not be read or cross PCIe."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from recio._core._native import Fault, Packing
from recio._cpus import usable_cpus
from recio.errors import DeviceError, RecioError
from recio.pinned._cuda import cupy
from recio.pinned._devices import Device, activate, record_event
from recio.pinned._memory import Memory, copy_async
from recio.pinned._pool import Lease
from recio.storage._extents import EXTENT, IMAGE, ExtentArray
from recio.storage._parallel import ordered_map
from recio.storage._store import Store

_CHUNK_BYTES = 8 << 20
_MOST_THREADS = 8


class ResidentFiles:
    """A copy of a store's files on a device.

    Args:
        store: It has only local files.
        file_sizes: The size of each file by its number, or 0 for one that is not wanted.
        device: The GPU.
        reserve_bytes: This much of the free memory is left for the loader's own work.
        limit_bytes: The most that the copy may take, if the user has set a limit.
        explain: It gives the error for a fault in the file with this number.
    """

    def __init__(
        self,
        store: Store,
        file_sizes: NDArray[np.int64],
        device: Device,
        reserve_bytes: int,
        limit_bytes: int | None,
        explain: Callable[[Fault, int], RecioError],
    ) -> None:
        total = int(file_sizes.sum())
        _require_room(total, device, reserve_bytes, limit_bytes)
        memory = Memory(spare=_MOST_THREADS)
        self._lease = memory.lease(device, total)
        self._sizes = file_sizes
        self._starts = (self._lease.address + np.cumsum(file_sizes) - file_sizes).astype(np.uint64)

        def read(pieces: ExtentArray) -> tuple[Lease, int]:
            _descriptors = store.hold()
            chunk = memory.lease(Device("pinned", device.ordinal), min(2 * _CHUNK_BYTES, total))
            if failure := store.table.read_into(pieces, chunk.address):
                row, fault = failure
                raise explain(fault, int(pieces["file"][row]))
            return chunk, int(pieces["size"].sum())

        stream = memory.copy_stream(device.ordinal)
        address = self._lease.address
        threads = min(usable_cpus(), _MOST_THREADS)
        try:
            with closing(ordered_map(read, _chunks(file_sizes), threads)) as chunks:
                for chunk, size in chunks:
                    with activate(device.ordinal):
                        copy_async(address, chunk.address, size, stream)
                        chunk.keep_until(record_event(device.ordinal, stream.ptr))
                    address += size
        finally:
            stream.synchronize()

    def place(self, locations: ExtentArray) -> NDArray[np.uint64]:
        """Return the address of each image's extent. An image that is a whole file gets the size of its copy."""
        images = locations[:, IMAGE]
        is_whole = images["packing"] == Packing.WHOLE_FILE.value
        images["size"] = np.where(is_whole, self._sizes[images["file"]], images["size"])
        return np.asarray(self._starts[images["file"]] + images["offset"].astype(np.uint64))


def _require_room(total: int, device: Device, reserve_bytes: int, limit_bytes: int | None) -> None:
    with activate(device.ordinal):
        room = max(cupy().cuda.runtime.memGetInfo()[0] - reserve_bytes, 0)
    holder = f"{device} has"
    if limit_bytes is not None and limit_bytes < room:
        room = limit_bytes
        holder = "cache_gb allows"
    if total > room:
        cause = f'cache="gpu" needs {total:,} bytes, but {holder} only {room:,}.'
        raise DeviceError(cause, remedy="Leave the cache out.")


def _chunks(file_sizes: NDArray[np.int64]) -> Iterator[ExtentArray]:
    """Cut the files into pieces of at most _CHUNK_BYTES, and group those into runs of less than twice that."""
    counts = -(-file_sizes // _CHUNK_BYTES)
    pieces = np.zeros(int(counts.sum()), EXTENT)
    pieces["file"] = np.repeat(np.arange(len(file_sizes)), counts)
    pieces["offset"] = (np.arange(len(pieces)) - np.repeat(np.cumsum(counts) - counts, counts)) * _CHUNK_BYTES
    pieces["size"] = np.minimum(file_sizes[pieces["file"]] - pieces["offset"], _CHUNK_BYTES)
    starts = np.cumsum(pieces["size"], dtype=np.int64) - pieces["size"]
    if len(pieces):
        yield from np.split(pieces, np.flatnonzero(np.diff(starts // _CHUNK_BYTES)) + 1)
