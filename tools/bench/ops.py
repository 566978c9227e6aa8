"""Time recio.ops against torch on one GPU, and check the speed targets.

    python tools/bench/ops.py [large] [small] [filters] [conv] [workspace] [compile]

`large` needs 45 GiB of GPU memory. A figure is the median wall-clock time of a call in a loop that ends by waiting
for the GPU, so it includes Python, and allocating the result. It fails if a target is missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jobs import conclude
from markdown_tables import Table

from recio import ops

# Small calls may take half as long again as torch's, and dense convolutions a tenth longer.
LEAST_SMALL_SPEEDUP = 1 / 1.5
LEAST_DENSE_SPEEDUP = 1 / 1.1


class Case(NamedTuple):
    name: str
    ours: Callable[[], object]
    theirs: Callable[[], object]
    bytes_moved: float  # This counts the input and the result, for each element.
    least_speedup: float | None = None
    least_share_of_copy: float | None = None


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


def speedup_target(name, speedup, least):
    return {f"{name}: {least:.2f} times torch's speed": speedup >= least} if least else {}


def array_cases(rows):
    """Return the operators' cases on (rows, 4096) elements."""
    grid = torch.randint(-100, 100, (rows, 4096), dtype=torch.int32, device="cuda")
    flat = grid.view(-1)
    row = grid[1].clone()
    narrow = flat.to(torch.uint8)
    mask = torch.randint(16, flat.shape, dtype=torch.uint8, device="cuda") == 0

    def cumsums(array, axis, dtype):
        return partial(ops.cumsum, array, axis, dtype), partial(torch.cumsum, array, axis, dtype=dtype)

    def flips(array):
        return partial(ops.flip, array), partial(torch.flip, array, (0,))

    def both(name, *arguments):
        return partial(getattr(ops, name), *arguments), partial(getattr(torch, name), *arguments)

    return [
        Case("`cumsum`, int32 to int64", *cumsums(flat, 0, None), 12, least_speedup=2),
        Case("`cumsum`, int32", *cumsums(flat, 0, torch.int32), 8, least_speedup=1),
        Case("`cumsum`, int32, axis 0 of (n, 4096)", *cumsums(grid, 0, torch.int32), 8, least_speedup=10),
        Case("`cumsum`, int32, axis 1 of (n, 4096)", *cumsums(grid, 1, torch.int32), 8),
        Case("`nonzero`, bool, 1 in 16 set", *both("nonzero", mask), 1.5, least_speedup=2),
        Case("`flip`, uint8", *flips(narrow), 2, least_share_of_copy=0.85),
        Case("`flip`, int32", *flips(flat), 8, least_share_of_copy=0.85),
        Case("`less`, int32, against a row", *both("less", grid, row), 5, least_share_of_copy=0.85),
        Case("`greater`, int32, against a number", *both("greater", flat, 3), 5, least_share_of_copy=0.85),
    ]


def large():
    rows = 2**19 + 1
    source = torch.randint(100, (rows, 4096), dtype=torch.int32, device="cuda")
    (copy_ms,) = milliseconds(source.clone, loops=3)
    del source
    table = Table("2^31 + 4096 elements, ms", "recio", "torch", "Of copy speed")
    table.add("A copy of int32", None, f"{copy_ms:.2f}", "100%")
    targets = {}
    for case in array_cases(rows):
        ours, theirs = milliseconds(case.ours, case.theirs, loops=2, rounds=3)
        share = copy_ms * case.bytes_moved / 8 / ours  # The copy moves 8 bytes for each element.
        table.add(case.name, f"{ours:.2f}", f"{theirs:.2f}", f"{share:.0%}")
        targets |= speedup_target(case.name, theirs / ours, case.least_speedup)
        if least := case.least_share_of_copy:
            targets[f"{case.name}: {least:.0%} of copy speed"] = share >= least
    return targets


def small():
    left, right = torch.randint(100, (2, 256, 4096), dtype=torch.int32, device="cuda")
    out = torch.less(left, right)
    into_out = [partial(less, left, right, out=out) for less in (ops.less, torch.less)]
    table = Table("2^20 elements, microseconds", "recio", "torch")
    targets = {}
    for case in [*array_cases(256), Case("`less`, int32, with `out=`", *into_out, 9)]:
        ours, theirs = milliseconds(case.ours, case.theirs, loops=300, rounds=15)
        table.add(case.name, f"{ours * 1e3:.1f}", f"{theirs * 1e3:.1f}")
        targets |= speedup_target(f"small {case.name}", theirs / ours, LEAST_SMALL_SPEEDUP)
    return targets


def filters():
    from torchvision.transforms.v2 import functional as vision

    images = torch.rand(256, 3, 224, 224, device="cuda")
    last = images.contiguous(memory_format=torch.channels_last)
    edge = torch.tensor([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]], device="cuda").repeat(3, 1, 1, 1)
    wide = torch.rand(3, 1, 7, 7, device="cuda")
    our_sobel = partial(ops.sobel, direction="x")
    their_sobel = partial(F.conv2d, weight=edge, padding=1, groups=3)
    table = Table("256x3x224x224 float32, ms", "recio", "torchvision or torch")
    targets = {}
    for name, our_filter, their_filter, arguments, least_speedup in [
        ("`gaussian_blur`, 23x23", ops.gaussian_blur, vision.gaussian_blur, (images, 23, 2.0), 10),
        ("The same, channels last", ops.gaussian_blur, vision.gaussian_blur, (last, 23, 2.0), 10),
        ("`sharpen`", ops.sharpen, vision.adjust_sharpness, (images, 2), None),
        ("`sobel`, x", our_sobel, their_sobel, (images,), None),
        ("`normalize`", ops.normalize, vision.normalize, (images, [0.5, 0.4, 0.3], [0.2, 0.3, 0.4]), None),
        ("Depthwise `conv2d`, 3x3", ops.conv2d, F.conv2d, (images, edge, None, 1, 1, 1, 3), None),
        ("Depthwise `conv2d`, 7x7", ops.conv2d, F.conv2d, (images, wide, None, 1, 3, 1, 3), None),
    ]:
        ours, theirs = milliseconds(
            partial(our_filter, *arguments), partial(their_filter, *arguments), loops=5
        )
        table.add(name, f"{ours:.2f}", f"{theirs:.2f}")
        targets |= speedup_target(name, theirs / ours, least_speedup)
    return targets


def conv_arguments(shape, filter_count, taps, stride, dtype, memory_format):
    images = torch.randn(shape, device="cuda", dtype=dtype)
    weight = torch.randn(filter_count, shape[1], taps, taps, device="cuda", dtype=dtype)
    arrays = [array.contiguous(memory_format=memory_format) for array in (images, weight)]
    return (*arrays, None, stride, taps // 2)  # There is no bias, which torch is slow to add.


def conv():
    table = Table(
        "Dense `conv2d` with the defaults, ms", "float32 NCHW", "torch", "bfloat16 channels last", "torch"
    )
    targets = {}
    for shape, filter_count, taps, stride in [
        ((256, 3, 224, 224), 64, 7, 2),
        ((256, 64, 56, 56), 64, 3, 1),
        ((256, 256, 14, 14), 256, 3, 1),
    ]:
        name = f"{'x'.join(map(str, shape))}, {filter_count} filters of {taps}x{taps}, stride {stride}"
        figures = []
        for dtype, layout in [
            (torch.float32, torch.contiguous_format),
            (torch.bfloat16, torch.channels_last),
        ]:
            arguments = conv_arguments(shape, filter_count, taps, stride, dtype, layout)
            ours, theirs = milliseconds(
                partial(ops.conv2d, *arguments), partial(F.conv2d, *arguments), loops=10
            )
            figures += [f"{ours:.3f}", f"{theirs:.3f}"]
            targets |= speedup_target(f"{name}, {dtype}", theirs / ours, LEAST_DENSE_SPEEDUP)
        table.add(name, *figures)
    return targets


def outside_allocator_mib():
    """Return the GPU memory that torch's allocator does not hold: the context, kernel code, and cuDNN's own."""
    free, total = torch.cuda.mem_get_info()
    return (total - free - torch.cuda.memory_reserved()) / 2**20


def workspace():
    arguments = conv_arguments((64, 128, 56, 56), 128, 3, 1, torch.float32, torch.contiguous_format)
    ops.conv2d(*arguments)  # This loads cuDNN.
    table = Table("`tune`", "Limit, MiB", "Peak, MiB", "Growth outside the allocator, MiB", "ms")
    targets = {}
    for tune in ("off", "limited_workspace"):
        for limit in (0, 8, 64, 1024):
            call = partial(ops.conv2d, *arguments, tune=tune, workspace_limit_mb=limit)
            torch.cuda.reset_peak_memory_stats()
            outside = outside_allocator_mib()
            result = call()  # The first call makes the trials.
            stats = torch.cuda.memory_stats()
            peak = (stats["requested_bytes.all.peak"] - stats["requested_bytes.all.current"]) / 2**20
            del result
            (call_ms,) = milliseconds(call, loops=3, rounds=3)
            table.add(
                f'`"{tune}"`', limit, f"{peak:.1f}", outside_allocator_mib() - outside, f"{call_ms:.2f}"
            )
            targets[f"{tune} stays within {limit} MiB"] = peak <= limit
    return targets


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
    table = Table("The first call of `less`", "Seconds", "Host MB that it adds", "Peak MB of the process")
    targets = {}
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "CUPY_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
        for name in ("With an empty cache", "In a second process"):
            output = subprocess.check_output([sys.executable, "-c", FIRST_CALL], env=environment)
            seconds, grown, peak = json.loads(output)
            table.add(name, f"{seconds:.2f}", grown, peak)
            targets[f"{name}: under 2 s and 500 MB"] = seconds < 2 and grown < 500
    return targets


def main():
    groups = {
        "large": large,
        "small": small,
        "filters": filters,
        "conv": conv,
        "workspace": workspace,
        "compile": first_call,
    }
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
    targets = {}
    for name in chosen:
        targets |= groups[name]()
        torch.cuda.empty_cache()
    conclude(targets)


if __name__ == "__main__":
    main()
