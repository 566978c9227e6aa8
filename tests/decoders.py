"""Every way that recio decodes, behind one function, so that a test can cover them all."""

import os
from unittest.mock import patch

import pytest
from images import join, read_epoch

import recio
from recio._core import _native
from recio.decode._gpu import GpuDecoder

INSTRUCTION_SETS = _native.instruction_sets()
KERNELS = ["kernels on the host", pytest.param("gpu", marks=pytest.mark.gpu)]
ALL = [*INSTRUCTION_SETS, *KERNELS]
BEST_AND_KERNELS = [INSTRUCTION_SETS[0], *KERNELS]


class HostKernelDecoder(GpuDecoder):
    """Prepares batches as for a GPU, and runs the CUDA kernels' own code on the CPU."""

    def _load_kernels(self):
        pass

    def _launch(self, job, images):
        upload = job.output.address
        search_memory = self._memory.lease(self._device, self._search_bytes)
        assert job.native.search_bytes() <= search_memory.nbytes
        for launch in job.native.search_launches(upload, search_memory.address):
            _native.run_on_host(*launch)
        for launch in job.native.launches(upload, self._scratch.address, images.address):
            _native.run_on_host(*launch)


def use_host_kernels(loader):
    engine = loader._engine
    reader, _ = engine.require_open()
    engine._open = reader, HostKernelDecoder(engine.spec, reader, engine.destination, engine.meter)


def read_with(decoder, path, transform=None, batch_size=16, workspace_bytes=64 << 20, **options):
    """As `images.read_epoch`, by one of ALL."""
    if decoder in INSTRUCTION_SETS:
        with patch.dict(os.environ, RECIO_INSTRUCTION_SET=decoder):
            return read_epoch(path, transform, batch_size, **options)
    with patch("recio.decode._gpu.WORKSPACE_BYTES", workspace_bytes):
        if decoder == "gpu":
            return read_epoch(path, transform, batch_size, device="cuda", **options)
        options = {"dtype": "uint8", "layout": "NHWC", **options}
        with recio.Loader(path, batch_size, transform, **options) as loader:
            use_host_kernels(loader)
            epoch = join(loader)
            epoch.stats = loader.stats()
    return epoch
