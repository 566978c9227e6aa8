"""Time recio.ops against torch on one GPU, and check the speed targets.

    python tools/bench/ops.py [large] [small] [filters] [conv] [compile]

`large` needs 45 GiB of GPU memory. A figure is the median wall-clock time of a call in a loop that
ends by waiting for the GPU, so it includes Python, and allocating the result. Exits with 1 on a miss.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial

import torch
import torch.nn.functional as F

from recio import ops

missed = []


def milliseconds(*calls, loops=1, rounds=7):
    """The median for each call. They take turns, so a drifting clock rate touches all alike."""
    times = [[] for _ in calls]
    for _ in range(rounds + 1):
        for call, taken in zip(calls, times, strict=True):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(loops):
                call()
            torch.cuda.synchronize()
            taken.append((time.perf_counter() - start) * 1e3 / loops)
    return [statistics.median(taken[1:]) for taken in times]


def verdict(name, met):
    if not met:
        missed.append(name)
    return "met" if met else "MISSED"


def race(name, ours, theirs, target=None, copy_ms=None, copy_target=None, **timing):
    """Print both times. `target` is the least speed-up, and `copy_target` the least share of copy speed."""
    mine, peer = milliseconds(ours, theirs, **timing)
    line = f"{name:44} recio {mine:9.4f} ms  torch {peer:9.4f} ms {peer / mine:6.2f}x"
    if target:
        line += f" (target {target:.2f}x: {verdict(name, peer / mine >= target)})"
    if copy_ms:
        line += f"  {copy_ms / mine:4.0%} of copy speed"
    if copy_target:
        line += f" (target {copy_target:.0%}: {verdict(name, copy_ms / mine >= copy_target)})"
    print(line, flush=True)


def array_cases(rows):
    """On (rows, 4096) elements: the name, both calls, the bytes moved for each element, and the targets."""
    grid = torch.randint(-100, 100, (rows, 4096), dtype=torch.int32, device="cuda")
    x, row = grid.view(-1), grid[1].clone()
    small = x.to(torch.uint8)
    mask = torch.randint(16, x.shape, dtype=torch.uint8, device="cuda") == 0

    def cumsums(array, axis, dtype):
        return lambda: ops.cumsum(array, axis, dtype), lambda: torch.cumsum(array, axis, dtype=dtype)

    return [
        ("cumsum int32 to int64", *cumsums(x, 0, None), 12, 2, None),
        ("cumsum int32", *cumsums(x, 0, torch.int32), 8, 1, None),
        ("cumsum int32, axis 0", *cumsums(grid, 0, torch.int32), 8, 10, None),
        ("cumsum int32, axis 1", *cumsums(grid, 1, torch.int32), 8, None, None),
        ("nonzero, 1 in 16 set", lambda: ops.nonzero(mask), lambda: torch.nonzero(mask), 1.5, 2, None),
        ("flip uint8", lambda: ops.flip(small), lambda: torch.flip(small, (0,)), 2, None, 0.85),
        ("flip int32", lambda: ops.flip(x), lambda: torch.flip(x, (0,)), 8, None, 0.85),
        ("less int32, to a row", lambda: ops.less(grid, row), lambda: torch.less(grid, row), 5, None, 0.85),
        ("greater int32, to a number", lambda: ops.greater(x, 3), lambda: torch.greater(x, 3), 5, None, 0.85),
    ]


def large():
    rows = 2**19 + 1
    source = torch.randint(100, (rows, 4096), dtype=torch.int32, device="cuda")
    (copy_ms,) = milliseconds(source.clone, loops=3)
    ms_per_byte = copy_ms / 8  # it moves 8 bytes for each element
    print(f"2^31 + 4096 elements; a copy moves {2 * source.nbytes / copy_ms / 1e9:.2f} TB/s")
    del source
    for name, ours, theirs, moved, target, copy_target in array_cases(rows):
        race(name, ours, theirs, target, moved * ms_per_byte, copy_target, loops=2, rounds=3)


def small():
    print("2^20 elements")
    for name, ours, theirs, *_ in array_cases(256):
        race(f"small {name}", ours, theirs, 1 / 1.5, loops=300, rounds=15)
    a, b = torch.randint(100, (2, 256, 4096), dtype=torch.int32, device="cuda")
    out = torch.less(a, b)
    calls = (partial(less, a, b, out=out) for less in (ops.less, torch.less))
    race("small less int32, into out=", *calls, 1 / 1.5, loops=300, rounds=15)


def filters():
    from torchvision.transforms.v2 import functional as vision

    print("256x3x224x224 float32")
    x = torch.rand(256, 3, 224, 224, device="cuda")
    last, mean, std = x.contiguous(memory_format=torch.channels_last), [0.5, 0.4, 0.3], [0.2, 0.3, 0.4]
    edge = torch.tensor([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]], device="cuda").repeat(3, 1, 1, 1)
    wide = torch.rand(3, 1, 7, 7, device="cuda")
    for name, ours, theirs, arguments, target in [
        ("gaussian_blur 23x23", ops.gaussian_blur, vision.gaussian_blur, (x, 23, 2.0), 10),
        ("the same, channels last", ops.gaussian_blur, vision.gaussian_blur, (last, 23, 2.0), 10),
        ("sharpen", ops.sharpen, vision.adjust_sharpness, (x, 2), None),
        (
            "sobel x",
            partial(ops.sobel, direction="x"),
            partial(F.conv2d, weight=edge, padding=1, groups=3),
            (x,),
            None,
        ),
        ("normalize", ops.normalize, vision.normalize, (x, mean, std), None),
        ("depthwise 3x3", ops.conv2d, F.conv2d, (x, edge, None, 1, 1, 1, 3), None),
        ("depthwise 7x7", ops.conv2d, F.conv2d, (x, wide, None, 1, 3, 1, 3), None),
    ]:
        race(name, partial(ours, *arguments), partial(theirs, *arguments), target, loops=5)


def dense_conv(shape, filters, taps, stride, dtype, memory_format):
    x = torch.randn(shape, device="cuda", dtype=dtype).contiguous(memory_format=memory_format)
    w = torch.randn(filters, shape[1], taps, taps, device="cuda", dtype=dtype).contiguous(
        memory_format=memory_format
    )
    arguments = (x, w, None, stride, taps // 2)  # no bias, which torch is slow to add
    layout = "NHWC" if memory_format == torch.channels_last else "NCHW"
    name = f"{'x'.join(map(str, shape))} to {filters}, {taps}x{taps} {str(dtype)[6:]} {layout}"
    race(name, lambda: ops.conv2d(*arguments), lambda: F.conv2d(*arguments), 1 / 1.1, loops=10)
    return arguments


def outside_allocator_mib():
    """GPU memory that torch's allocator does not hold: the context, kernel code, and cuDNN's own."""
    free, total = torch.cuda.mem_get_info()
    return (total - free - torch.cuda.memory_reserved()) / 2**20


def conv():
    print("dense conv2d, both by cuDNN's heuristic and with TF32")
    for layer in [
        ((256, 3, 224, 224), 64, 7, 2),
        ((256, 64, 56, 56), 64, 3, 1),
        ((256, 256, 14, 14), 256, 3, 1),
    ]:
        dense_conv(*layer, torch.float32, torch.contiguous_format)
        dense_conv(*layer, torch.bfloat16, torch.channels_last)
    arguments = dense_conv((64, 128, 56, 56), 128, 3, 1, torch.float32, torch.contiguous_format)
    limits = [(tune, limit) for tune in ("off", "limited_workspace") for limit in (0, 8, 64, 1024)]
    for tune, limit in [*limits, ("fastest", 0)]:
        options = {"tune": tune, "workspace_limit_mb": limit}
        call = partial(ops.conv2d, *arguments, **options)
        torch.cuda.reset_peak_memory_stats()
        outside = outside_allocator_mib()
        result = call()  # the first call, so with its trials
        stats = torch.cuda.memory_stats()
        peak = (stats["requested_bytes.all.peak"] - stats["requested_bytes.all.current"]) / 2**20
        del result
        met = "" if tune == "fastest" else verdict(f"{tune} under {limit} MiB", peak <= limit)
        (ms,) = milliseconds(call, loops=3, rounds=3)
        plan = ops.conv2d_plan(*arguments, **options)
        print(f"  {tune:18} limit {limit:4} MiB: peak {peak:7.1f} MiB {met:4} {ms:7.3f} ms  {plan}")
        print(f"  {'':18} outside the allocator: {outside_allocator_mib() - outside:+.0f} MiB")


FIRST_CALL = """
import json, time
import cupy, numpy
from recio import ops
def megabytes(field):
    return int(open("/proc/self/status").read().split(field + ":")[1].split()[0]) * 1024 / 1e6
a, b = (cupy.asarray(numpy.ones(1000, dtype)) for dtype in ("int64", "float16"))
before, start = megabytes("VmRSS"), time.perf_counter()
ops.less(a, b).get()
print(json.dumps([time.perf_counter() - start, megabytes("VmHWM") - before, megabytes("VmHWM")]))
"""


def first_call():
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "CUPY_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
        for name in ("with an empty cache", "in a second process"):
            output = subprocess.check_output([sys.executable, "-c", FIRST_CALL], env=environment)
            seconds, grown, peak = json.loads(output)
            met = verdict(name, seconds < 2 and grown < 500)
            print(f"first `less` {name}: {seconds:.2f} s, {grown:.0f} MB more, {peak:.0f} MB in all ({met})")


def main():
    groups = {"large": large, "small": small, "filters": filters, "conv": conv, "compile": first_call}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("groups", nargs="*", help=f"any of: {', '.join(groups)}; default: all")
    chosen = parser.parse_args().groups or list(groups)
    if unknown := set(chosen) - set(groups):
        parser.error(f"unknown group: {', '.join(unknown)}")
    print(
        f"{torch.cuda.get_device_name()}, torch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
    )
    for name in chosen:
        groups[name]()
        torch.cuda.empty_cache()
    if missed:
        sys.exit(f"missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
