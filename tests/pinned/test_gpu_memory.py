"""Pinned and device batches on a real GPU."""

import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from images import join, jpegs, read_epoch, to_numpy, write_rec

import recio
from recio import transforms as T
from recio.pinned._devices import activate, record_event

pytestmark = pytest.mark.gpu

AUGMENT = [T.RandomResizedCrop(64), T.RandomHorizontalFlip()]
BYTES = {"dtype": "uint8", "layout": "NHWC"}
ROUTES = [{"device": "cuda"}, {"device": "cuda", "decode": "cpu"}, {"device": "cuda", "cache": "gpu"}]
DELAY_CYCLES = (
    20_000_000  # about 10 ms: long enough for the loader to refill a block that it wrongly holds free
)


@pytest.fixture(scope="module")
def rec(tmp_path_factory):
    return write_rec(tmp_path_factory.mktemp("gpu") / "a.rec", [*jpegs(90), *jpegs(13, 300, 400)])


@pytest.fixture(scope="module")
def expected(rec):
    return read_epoch(rec, AUGMENT)


def test_the_driver_reports_batches_as_page_locked_and_of_exact_size(rec):
    import torch
    from cuda.bindings import driver

    images, labels = next(
        iter(recio.Loader(rec, 100, T.Resize((358, 358)), device="pinned", framework="torch"))
    )
    torch.cuda.init()
    size = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_RANGE_SIZE
    assert images.is_pinned()
    assert labels.is_pinned()
    assert driver.cuPointerGetAttribute(size, images.data_ptr())[1] == images.nbytes


def test_a_thread_without_a_context_can_ask_for_an_event():
    from cuda.bindings import driver

    with activate(0):
        event = record_event(0, 0)
    event.synchronize()

    with ThreadPoolExecutor(1) as executor:
        is_done, context = executor.submit(lambda: (event.done, driver.cuCtxGetCurrent()[1])).result()

    assert is_done
    assert int(context) == 0


def test_plain_cpu_creates_no_context_and_pinned_does(rec):
    code = """
import ctypes, sys, recio
list(recio.Loader(sys.argv[1], 8, recio.transforms.CenterCrop(8), device=sys.argv[2]))
cuda, flags, active = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint(), ctypes.c_int()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxGetState(0, ctypes.byref(flags), ctypes.byref(active))
print(active.value)
"""
    runs = [
        subprocess.run([sys.executable, "-c", code, rec, d], capture_output=True) for d in ("cpu", "pinned")
    ]
    assert [(run.stdout, run.stderr) for run in runs] == [(b"0\n", b""), (b"1\n", b"")]


@pytest.mark.parametrize("own_stream", [False, True])
@pytest.mark.parametrize("route", [{"device": "pinned"}, *ROUTES], ids=str)
def test_a_batch_dropped_during_the_users_own_copy_is_not_overwritten(rec, expected, route, own_stream):
    import torch

    copies = []
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        for images, _ in recio.Loader(rec, 4, AUGMENT, framework="torch", **route, **BYTES):
            torch.cuda._sleep(DELAY_CYCLES)
            copies.append(images.to("cuda", non_blocking=True, copy=True))
    torch.cuda.synchronize()
    np.testing.assert_array_equal(torch.cat(copies).cpu(), expected.images)


@pytest.mark.parametrize("recorded", [True, False])
def test_another_stream_is_safe_only_with_record_stream(rec, expected, recorded):
    import torch

    other, copies = torch.cuda.Stream(), torch.empty((104, 64, 64, 3), dtype=torch.uint8, device="cuda")
    for step, batch in enumerate(recio.Loader(rec, 4, AUGMENT, device="pinned", framework="torch", **BYTES)):
        with torch.cuda.stream(other):
            torch.cuda._sleep(DELAY_CYCLES)
            copies[4 * step :][: batch.valid].copy_(batch.images, non_blocking=True)
        if recorded:
            batch.record_stream(other)
    torch.cuda.synchronize()
    assert np.array_equal(copies[:103].cpu(), expected.images) == recorded


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_batches_are_ready_on_cupys_own_stream(rec, expected, route):
    import cupy

    with cupy.cuda.Stream(non_blocking=True):
        copies = [
            (images.copy(), labels.copy())
            for images, labels in recio.Loader(rec, 8, AUGMENT, **route, **BYTES)
        ]
        images, labels = (cupy.concatenate(each).get() for each in zip(*copies, strict=True))
    np.testing.assert_array_equal(images, expected.images)
    np.testing.assert_array_equal(labels, expected.labels)


@pytest.mark.parametrize("framework", ["cupy", "torch", "jax"])
@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_a_kept_epoch_outlives_its_loader(rec, expected, route, framework, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    with recio.Loader(rec, 4, AUGMENT, framework=framework, **route, **BYTES) as loader:
        kept = [images for images, _ in loader]
        for _ in loader:
            pass
    np.testing.assert_array_equal(np.concatenate([to_numpy(images) for images in kept]), expected.images)


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_bfloat16_reaches_each_framework(rec, expected, framework, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    images = next(
        iter(recio.Loader(rec, 4, AUGMENT, device="cuda", framework=framework, dtype="bfloat16"))
    ).images
    assert "bfloat16" in str(images.dtype)
    np.testing.assert_allclose(
        np.array(images.tolist()), expected.images[:4].transpose(0, 3, 1, 2) / 255, atol=0.004
    )


@pytest.mark.parametrize("framework", [None, "torch"])
@pytest.mark.parametrize("start", ["cpu", "pinned", "cuda"])
@pytest.mark.parametrize("end", ["cpu", "pinned:0", "cuda:0"])
def test_to_moves_a_batch_between_any_two_places(rec, expected, framework, start, end):
    loader = recio.Loader(
        rec, 8, AUGMENT, device=start, framework=framework, dtype="uint8", layout="channels_last"
    )
    moved = [batch.to(end) for batch in loader]
    assert hasattr(moved[0].images, "__cuda_array_interface__") == (end == "cuda:0")
    np.testing.assert_array_equal(join(moved).images, expected.images.transpose(0, 3, 1, 2))
    np.testing.assert_array_equal(join(moved).labels, expected.labels)


def test_gpu_cache_refuses_with_both_sizes(rec):
    with pytest.raises(
        recio.DeviceError, match=f"needs {rec.stat().st_size:,} bytes, but cache_gb allows only 1,000"
    ):
        recio.Loader(rec, 4, AUGMENT, device="cuda", cache="gpu", cache_gb=1e-6)


def test_gpu_cache_spares_reading_the_compressed_rows(rec):
    plain, cached = (read_epoch(rec, T.Resize((8, 8)), device="cuda", cache=cache) for cache in (None, "gpu"))
    np.testing.assert_array_equal(cached.images, plain.images)
    assert cached.stats.bytes_read < plain.stats.bytes_read / 4


def test_a_batch_too_large_for_the_gpu_is_named_and_the_process_goes_on(rec, expected):
    with pytest.raises(recio.DeviceError, match="out of memory: cannot allocate"):
        recio.Loader(rec, 1 << 24, AUGMENT, device="cuda")
    np.testing.assert_array_equal(read_epoch(rec, AUGMENT, device="cuda").images, expected.images)


@pytest.mark.parametrize("route", [{"device": "pinned"}, *ROUTES], ids=str)
def test_a_running_loader_and_its_batches_can_be_collected_in_a_cycle(rec, expected, route):
    import cupy

    for _ in range(5):
        with cupy.cuda.Stream(non_blocking=True):
            batches = iter(recio.Loader(rec, 4, AUGMENT, **route))
            cycle = [batches, [next(batches) for _ in range(9)][5:]]
        cycle.append(cycle)
        del batches, cycle
        gc.collect()
    np.testing.assert_array_equal(read_epoch(rec, AUGMENT, **route).images, expected.images)


@pytest.mark.parametrize("route", ROUTES[:2], ids=str)
def test_jax_steps_that_run_behind_still_see_their_own_batch(rec, expected, route, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    @jax.jit
    def step(slow, images, labels):
        slow = jax.lax.fori_loop(0, 30, lambda _, x: jax.numpy.tanh(x @ x), slow)
        zero = (slow[0, 0] > 2).astype("uint8")
        return slow, images + zero, labels + zero

    slow, seen = jax.numpy.ones((4096, 4096)), []
    for images, labels in recio.Loader(rec, 4, AUGMENT, framework="jax", **route, **BYTES):
        slow, *copies = step(slow, images, labels)
        seen.append(copies)
    images, labels = map(np.concatenate, zip(*seen, strict=True))
    np.testing.assert_array_equal(images, expected.images)
    np.testing.assert_array_equal(labels, expected.labels)


@pytest.mark.captures_graph
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("dropped", ["batch", "loader", "loader on another thread"])
@pytest.mark.parametrize("route", [{"device": "pinned"}, *ROUTES], ids=str)
def test_dropping_during_a_graph_capture_is_safe_and_silent(rec, expected, route, dropped, capfd):
    import torch

    batches = iter(recio.Loader(rec, 4, AUGMENT, framework="torch", **route, **BYTES))
    kept = [next(batches)]
    if dropped != "batch":
        kept.append(batches)
        batches = None
    ones = torch.ones(8, device="cuda")
    graph = torch.cuda.CUDAGraph()
    gc.collect()  # What earlier tests have left must not be collected during the capture.

    with torch.cuda.graph(graph):
        doubled = ones * 2
        if dropped == "loader on another thread":
            thread = threading.Thread(target=kept.clear)
            thread.start()
            thread.join()
        kept.clear()
        gc.collect()
    graph.replay()

    assert (doubled == 2).all()
    if batches is not None:
        rest = torch.cat([images.to("cpu", copy=True) for images, _ in batches])
        np.testing.assert_array_equal(rest, expected.images[4:])
    np.testing.assert_array_equal(read_epoch(rec, AUGMENT, **route).images, expected.images)
    assert capfd.readouterr().err == ""


@pytest.mark.captures_graph
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("non_blocking", [False, True])
def test_a_batch_may_be_dropped_during_cupys_capture(rec, expected, non_blocking):
    import cupy

    batches = iter(recio.Loader(rec, 4, AUGMENT, device="cuda", **BYTES))
    kept = [next(batches)]
    ones = cupy.ones(8)
    doubled = ones + ones
    cupy.cuda.runtime.deviceSynchronize()

    with cupy.cuda.Stream(non_blocking=non_blocking) as stream:
        stream.begin_capture()
        cupy.add(doubled, doubled, out=ones)
        kept.clear()
        graph = stream.end_capture()
        graph.launch()
        stream.synchronize()

    assert ones.tolist() == [4] * 8
    np.testing.assert_array_equal(
        np.concatenate([images.get() for images, _ in batches]), expected.images[4:]
    )
