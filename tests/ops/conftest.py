"""The `large` marker. A large test runs on torch's allocator, and fails if it takes more than it declared."""

import gc
import mmap
import os

import pytest
from ops.memory import GIB, free_host_bytes, shortage

from recio.pinned._cuda import cupy, device_count

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the GPU


def pytest_configure(config):
    config.addinivalue_line("markers", "large(host_gib, device_gib): skips unless both are free")


@pytest.fixture(autouse=True)
def _declared_memory(request):
    marker = request.node.get_closest_marker("large")
    if marker is None:
        yield
        return
    host_gib, device_gib = marker.kwargs["host_gib"], marker.kwargs["device_gib"]
    torch = pytest.importorskip("torch")
    free_device = 0
    if device_count():
        cupy().get_default_memory_pool().free_all_blocks()
        free_device = torch.cuda.mem_get_info()[0]
    if reason := shortage(host_gib, device_gib, free_host_bytes(), free_device):
        pytest.skip(reason)

    torch.cuda.reset_peak_memory_stats()
    device_before, host_before = torch.cuda.memory_allocated(), _resident_bytes()
    highest_before = _highest_resident_bytes()
    yield
    device_peak = torch.cuda.max_memory_allocated() - device_before
    highest = _highest_resident_bytes()
    host_peak = (highest if highest > highest_before else _resident_bytes()) - host_before
    gc.collect()
    torch.cuda.empty_cache()
    request.node.user_properties += [("host_gib", host_peak / GIB), ("device_gib", device_peak / GIB)]
    assert device_peak <= device_gib * GIB, f"took {device_peak / GIB:.2f} GiB of device memory"
    assert host_peak <= host_gib * GIB, f"took {host_peak / GIB:.2f} GiB of host memory"


def _resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * mmap.PAGESIZE


def _highest_resident_bytes():
    import resource  # Windows lacks it, and skips the large tests

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
