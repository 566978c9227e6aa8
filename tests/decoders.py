"""Every way that recio decodes, behind one function, so that a test can cover them all."""

import ctypes
import os
import sys
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from images import join, read_epoch

import recio
from recio._core import _native
from recio.decode._gpu import GpuDecoder
from recio.storage._resident import keep_on_host

INSTRUCTION_SETS = _native.instruction_sets()
KERNELS = ["kernels on the host", pytest.param("gpu", marks=pytest.mark.gpu)]
ALL = [*INSTRUCTION_SETS, *KERNELS]
BEST_AND_KERNELS = [INSTRUCTION_SETS[0], *KERNELS]


class HostKernelDecoder(GpuDecoder):
    """Prepares batches as for a GPU, and runs the CUDA kernels' own code on the CPU."""

    def _load_kernels(self):
        pass

    def _launch(self, job, upload, search, images, labels):
        for address, offset, size in job.native.upload_pieces():
            ctypes.memmove(upload.address + offset, address, size)
        ctypes.memmove(labels.address, job.labels.address, labels.nbytes)
        search_address = search.address if search else 0
        for launches in job.native.launches(
            upload.address, search_address, self._scratch.address, images.address
        ):
            launches.run_on_host()


class UnlockedPages:
    """The host's kernels read any memory, so nothing needs to be locked for them."""

    def __init__(self, device, last_uses):
        pass

    def lock(self, array):
        return array.ctypes.data


def use_host_kernels(loader, cache=None):
    engine = loader._engine
    reader, _ = engine.require_open()
    if cache == "host":
        if sys.platform != "linux":
            pytest.skip('cache="host" needs Linux')
        with patch("recio.storage._resident.LockedPages", UnlockedPages):
            keep_on_host(reader, engine.destination.device, None)
    engine._open = reader, HostKernelDecoder(engine.spec, reader, engine.destination, engine.meter, cache)


@contextmanager
def open_with(decoder, path, transform=None, batch_size=16, cache=None, **options):
    """Open a loader that decodes by one of KERNELS."""
    options = {"dtype": "uint8", "layout": "NHWC", **options}
    if decoder == "gpu":
        options.update(device="cuda", cache=cache)
    with recio.Loader(path, batch_size, transform, **options) as loader:
        if decoder != "gpu":
            use_host_kernels(loader, cache)
        yield loader


def read_with(decoder, path, transform=None, batch_size=16, workspace_bytes=64 << 20, **options):
    """As `images.read_epoch`, by one of ALL. `workspace_bytes` limits a wave, and any one image."""
    if decoder in INSTRUCTION_SETS:
        with patch.dict(os.environ, RECIO_INSTRUCTION_SET=decoder):
            return read_epoch(path, transform, batch_size, **options)
    limits = patch.multiple(
        "recio.decode._gpu", WAVE_BYTES=workspace_bytes, MOST_WORKSPACE_BYTES=workspace_bytes
    )
    with limits, open_with(decoder, path, transform, batch_size, **options) as loader:
        epoch = join(loader)
        epoch.stats = loader.stats()
    return epoch
