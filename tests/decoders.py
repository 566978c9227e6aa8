"""Every way that recio decodes, behind one function, so that a test can cover them all."""

import os
from unittest.mock import patch

import pytest
from images import join, read_epoch

import recio
from recio._core import _native
from recio.decode._workers import Target
from recio.loader._routes import CpuRoute, Sent, failed_rows, staging_bytes
from recio.pinned._devices import CPU

INSTRUCTION_SETS = _native.instruction_sets()
KERNELS = ["kernels on the host", pytest.param("gpu", marks=pytest.mark.gpu)]
ALL = [*INSTRUCTION_SETS, *KERNELS]
BEST_AND_KERNELS = [INSTRUCTION_SETS[0], *KERNELS]


class HostKernelRoute(CpuRoute):
    """Stages batches as for a GPU, and runs the CUDA kernels' own code on the CPU."""

    def __init__(self, loader, batch_size, workspace_bytes):
        recipe = loader._recipe
        super().__init__(recipe, batch_size, CPU, loader._memory)
        self.staging_bytes = staging_bytes(recipe, batch_size, loader._dataset)
        self.scratch = loader._memory.lease(
            CPU, _native.least_scratch(batch_size * len(recipe.sizes)) + workspace_bytes
        )
        self.launches = 0

    def target(self, locations):
        return Target(self._memory.lease(CPU, self.staging_bytes), self.scratch.nbytes)

    def send(self, job, target, labels):
        out = self._memory.lease(CPU, self._nbytes)
        for launch in job.launches(target.lease.address, self.scratch.address, out.address):
            _native.run_on_host(*launch)
            self.launches += 1
        return Sent([*self._images(out, labels.shape[0]), labels])

    def rows_to_redo(self, target, sent):
        return failed_rows(target.lease, sent.fields[0].shape[0])


def read_with(decoder, path, transform=None, batch_size=16, workspace_bytes=64 << 20, **options):
    """As `images.read_epoch`, by one of ALL."""
    if decoder == "gpu":
        with patch("recio.decode._gpu.WORKSPACE_BYTES", workspace_bytes):
            return read_epoch(path, transform, batch_size, device="cuda", **options)
    if decoder in INSTRUCTION_SETS:
        with patch.dict(os.environ, RECIO_INSTRUCTION_SET=decoder):
            return read_epoch(path, transform, batch_size, **options)
    with recio.Loader(
        path, batch_size, transform, **{"dtype": "uint8", "layout": "NHWC", **options}
    ) as loader:
        loader._pipeline.set_recipe(loader._recipe, HostKernelRoute(loader, batch_size, workspace_bytes))
        epoch = join(loader)
        epoch.stats = loader.stats()
    return epoch
