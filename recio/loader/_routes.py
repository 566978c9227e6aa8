"""The ways from the workers' output to a batch on its device."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recio._core import _native
from recio.decode._gpu import GpuDecoder
from recio.decode._spec import DecodeSpec
from recio.decode._workers import Target
from recio.loader._gpu_cache import GpuCache
from recio.pinned._arrays import Field
from recio.pinned._devices import Device
from recio.pinned._memory import Memory
from recio.pinned._pool import Lease
from recio.sources._dataset import Dataset


class Sent(NamedTuple):
    fields: list[Field]  # each view's images, then the labels
    ready: Any = None  # the CUDA event after which they are


class CpuRoute:
    """The workers write the batch into host memory. For a GPU, a side stream then copies it."""

    def __init__(self, recipe: DecodeSpec, batch_size: int, device: Device, memory: Memory) -> None:
        self._recipe = recipe
        self._nbytes = recipe.nbytes(batch_size)
        self._device = device
        self._memory = memory
        self.host = Device("pinned", device.ordinal) if device.kind == "cuda" else device

    def target(self, locations: NDArray[np.void]) -> Target:
        return Target(self._memory.lease(self.host, self._nbytes))

    def send(self, job: _native.Job, target: Target, labels: Field) -> Sent:
        """Start whatever follows a finished job. Does not wait."""
        fields = [*self._images(target.lease, labels.shape[0]), labels]
        return Sent(fields) if self._device == self.host else Sent(*self._memory.copy(fields, self._device))

    def rows_to_redo(self, target: Target, sent: Sent) -> list[int]:
        """The rows whose seek points did not fit their data. May wait for the GPU."""
        return []

    def _images(self, lease: Lease, count: int) -> list[Field]:
        recipe, permuted = self._recipe, self._recipe.layout == "channels_last"
        return [
            Field(
                lease,
                recipe.shape(view, count),
                recipe.dtype,
                permuted,
                recipe.native.view_offset(view, count),
            )
            for view in range(len(recipe.sizes))
        ]


class GpuRoute(CpuRoute):
    """The workers gather compressed rows, and kernels decode them."""

    def __init__(
        self,
        recipe: DecodeSpec,
        batch_size: int,
        device: Device,
        memory: Memory,
        dataset: Dataset,
        cache: GpuCache | None,
    ) -> None:
        super().__init__(recipe, batch_size, device, memory)
        self._decoder = GpuDecoder(device, memory, batch_size * len(recipe.sizes))
        self._cache = cache
        self._staging_bytes = staging_bytes(recipe, batch_size, dataset)

    def target(self, locations: NDArray[np.void]) -> Target:
        staging = self._memory.lease(self.host, self._staging_bytes)
        cached = self._cache.addresses(locations) if self._cache else None
        return Target(staging, self._decoder.scratch.nbytes, cached)

    def send(self, job: _native.Job, target: Target, labels: Field) -> Sent:
        count = labels.shape[0]
        out = self._memory.lease(self._device, self._nbytes)
        copied, _ = self._memory.copy([labels], self._device)
        return Sent([*self._images(out, count), *copied], self._decoder.launch(job, target.lease, out, count))

    def rows_to_redo(self, target: Target, sent: Sent) -> list[int]:
        sent.ready.synchronize()
        return failed_rows(target.lease, sent.fields[0].shape[0])


def staging_bytes(recipe: DecodeSpec, batch_size: int, dataset: Dataset) -> int:
    """Enough for a batch of whole records of the mean size, and a little more. What overflows goes to the CPU."""
    records = batch_size * (dataset.nbytes // max(len(dataset), 1) * 9 // 8 + 4096 * len(recipe.sizes))
    return max(recipe.native.least_staging(batch_size), min(records, 128 << 20)) + (4 << 20)


def failed_rows(staging: Lease, count: int) -> list[int]:
    return list(Field(staging, (count,), "int32").on_host().nonzero()[0].tolist())
