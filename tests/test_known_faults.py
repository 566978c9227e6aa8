"""Faults that users of other loaders report, and that no test of a single layer covers."""

import subprocess
import sys

import numpy as np
import pytest
import tables
from decoders import BEST_AND_KERNELS, read_with
from epochs import small_loader
from images import encode, jpeg, jpegs, picture, pillow, write_rec
from PIL import Image
from records.recfiles import overwrite, write_idx

from recio.pinned._cuda import device_count

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PRELUDE = """
import gc, logging, os, sys, time
import numpy as np, recio
logging.disable()
path, crop = sys.argv[1], recio.transforms.RandomResizedCrop(64)

def megabytes():
    gc.collect()
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6

def handles():
    return np.array([len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))])

def handles_return_to(before):
    deadline = time.monotonic() + 20  # a thread stays listed for a moment after it is joined
    while (more := (handles() > before).any()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return not more
"""


def printed(code, *arguments):
    command = [sys.executable, "-c", PRELUDE + code, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


@pytest.mark.filterwarnings("ignore:.*no seek file")
def test_a_sorted_file_without_any_index_is_shuffled_as_a_whole(tmp_path):
    path = write_rec(tmp_path / "a.rec", [jpeg(8, 8)] * 20_000, np.arange(20_000) // 1000)
    for suffix in (".idx", ".seek"):
        path.with_suffix(suffix).unlink()

    batch = next(iter(small_loader(path, 256, shuffle=True)))

    assert len(set(batch.labels.tolist())) >= 19


@pytest.mark.parametrize("decoder", BEST_AND_KERNELS)
@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.filterwarnings("ignore:.*no seek file")
def test_images_past_4_gib_decode(tmp_path, decoder, indexed):
    images = [jpeg(300, 300, seed) for seed in range(3)]
    offsets, path = [0, (4 << 30) - 1000, 9 << 30], tmp_path / "sparse.rec"
    path.touch()
    for offset, data in zip(offsets, images, strict=True):
        overwrite(path, offset, write_rec(tmp_path / "one.rec", [data]).read_bytes())
    write_idx(path, offsets)
    if indexed:
        tables.index(path, threads=1)

    epoch = read_with(decoder, path)

    np.testing.assert_array_equal(epoch.images, [np.asarray(pillow(image)) for image in images])
    assert epoch.stats.from_seek_points == 3 * indexed


@on_linux
@pytest.mark.parametrize(("on_error", "count", "most_mb"), [("raise", 500, 4), ("skip", 10_000, 30)])
def test_failed_decodes_leak_nothing(tmp_path, monkeypatch, on_error, count, most_mb):
    """If their payloads were kept, 10,000 skipped ones would take 150 MB, and 500 raised ones 7."""
    # glibc would otherwise keep a few freed megabytes in some of its arenas, and in which ones is a matter of chance.
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "131072")
    png = encode(picture(140, 140), "PNG")
    bad = [png[:20_000], jpeg(400, 400)[:20_000], bytes(20_000), b""]
    path = write_rec(tmp_path / "a.rec", [jpeg(8, 8), *bad])
    code = """
def fail(count):
    order = [0, 1, 2, 3, 4] * (count // 4)
    if sys.argv[2] == "skip":
        batches = recio.Loader(path, 50, crop, sampler=order, threads=2, on_error="skip")
        return len(order) - sum(batch.valid for batch in batches)
    failures = 0
    for index in [1, 2, 3, 4] * (count // 80):
        try:
            list(recio.Loader(path, 1, crop, sampler=[index], threads=1))
        except recio.DecodeError:
            failures += 1
    return failures

gc.disable()
fail(1000)
gc.collect()
before, size = handles(), megabytes()
print(fail(10_000), handles_return_to(before), megabytes() - size)
"""
    failures, same_handles, growth = printed(code, path, on_error)

    assert (int(failures), same_handles) == (count, "True")
    assert float(growth) < most_mb


@on_linux
@pytest.mark.parametrize(
    "device", ["cpu", *(pytest.param(d, marks=pytest.mark.gpu) for d in ("pinned", "cuda"))]
)
def test_abandoned_loaders_leak_nothing(tmp_path, device):
    """One batch kept by each would take 79 MB. It reads the whole GPU's free memory, so it needs that to itself."""
    code = """
def on_gpu():
    if sys.argv[2] == "cpu":
        return 0
    import cupy
    return -cupy.cuda.runtime.memGetInfo()[0] / 1e6

def abandon(count):
    for _ in range(count):
        batches = iter(recio.Loader(path, 8, crop, threads=2, device=sys.argv[2]))
        for _ in range(3):
            next(batches)

abandon(20)
gpu, before, size = on_gpu(), handles(), megabytes()
abandon(200)
print(handles_return_to(before), megabytes() - size, on_gpu() - gpu)
"""
    same_handles, *growths = printed(code, write_rec(tmp_path / "a.rec", jpegs(8) * 10), device)

    assert same_handles == "True"
    assert max(map(float, growths)) < 32


@on_linux
@pytest.mark.parametrize(
    ("size", "options"),
    [
        pytest.param((8660, 5774), {}, id="baseline"),
        pytest.param((8660, 5774), {"progressive": True}, id="progressive"),
        pytest.param((4000, 3000), {"progressive": True}, id="progressive, of a size that glibc would keep"),
        pytest.param((8660, 5774), {"format": "PNG", "compress_level": 1}, id="PNG"),
        pytest.param((4000, 3000), {"format": "TIFF", "compression": "tiff_deflate"}, id="Pillow"),
    ],
)
def test_threads_do_not_keep_the_memory_of_a_rare_giant_image(tmp_path, size, options):
    """The reading is taken while the threads are still alive."""
    giant = encode(picture(64, 48).resize(size, Image.Resampling.NEAREST), **options)
    path = write_rec(tmp_path / "a.rec", [jpeg(200, 200), giant])
    code = """
order = np.zeros(2400, int)
order[200:600:50] = 1
whole = recio.transforms.Resize((16, 16))
batches = iter(recio.Loader(path, 100, whole, sampler=order, threads=4, prefetch=0))
next(batches)
size = megabytes()
for _ in range(22):
    next(batches)
print(megabytes() - size)
"""
    assert float(printed(code, path)[0]) < 60


@on_linux
def test_no_shared_memory_and_no_other_process_is_used(tmp_path):
    code = """
def uses():
    shared = [line for line in open("/proc/self/maps") if line.split()[1].endswith("s")]
    files = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
    return shared, [name for name in files if "/dev/shm" in name or "memfd:" in name]

starts = "os.fork", "os.posix_spawn", "subprocess.Popen"
sys.addaudithook(lambda event, _: event in starts and print(event))
before = uses()
print({uses() == before for _ in recio.Loader(path, 8, crop, shuffle=True, threads=4)})
"""
    assert printed(code, write_rec(tmp_path / "a.rec", jpegs(8) * 10)) == ["{True}"]


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["pinned", "cuda"])
def test_only_the_named_gpu_gets_a_context(tmp_path, kind):
    if (count := device_count()) < 2:
        pytest.skip("needs two CUDA devices")
    code = f"""
import ctypes
list(recio.Loader(path, 4, crop, device="{kind}:{count - 1}"))
driver, flags, active = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint(), ctypes.c_int()
for device in range({count}):
    assert driver.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active)) == 0
    print(active.value)
"""
    assert printed(code, write_rec(tmp_path / "a.rec", jpegs(8))) == ["0"] * (count - 1) + ["1"]


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["pinned", "cuda"])
def test_exit_and_fork_with_a_live_pass_on_the_gpu(tmp_path, device):
    code = """
import threading
def loader(device):
    return recio.Loader(path, 8, crop, device=device, threads=4)

def forever():
    while True:
        list(loader(sys.argv[2]))

batches = iter(loader(sys.argv[2]))
kept = next(batches)
if not os.fork():
    del batches, kept
    gc.collect()
    os._exit(len(list(loader("cpu"))) != 10)
print(os.wait()[1], next(batches).valid)
threading.Thread(target=forever, daemon=True).start()
time.sleep(0.3)
"""
    assert printed(code, write_rec(tmp_path / "a.rec", jpegs(8) * 10), device) == ["0", "8"]
