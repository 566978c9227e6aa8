"""Readings of time and memory that are made in new processes, on tiny images. Linux only."""

from __future__ import annotations

import io
import multiprocessing
import re
import statistics
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from PIL import Image

NOISE = 1.2  # This factor is allowed on top of linear growth.

_SPAWN = multiprocessing.get_context("spawn")
_WATCH_SECONDS = 0.005
_Result = TypeVar("_Result")


def flat_jpeg(level: int) -> bytes:
    """Return an 8 x 8 JPEG whose pixels all decode to this grey level."""
    buffer = io.BytesIO()
    Image.new("L", (8, 8), level).save(buffer, "JPEG", quality=100, optimize=True)
    return buffer.getvalue()


def megabytes(field: str, text: str) -> float:
    """Read the first such field in the text of a file of /proc."""
    return int(re.findall(rf"^{field}:\s+(\d+) kB", text, re.MULTILINE)[0]) * 1024 / 1e6


def private_mb() -> float:
    return megabytes("RssAnon", Path("/proc/self/status").read_text())


class Cost(NamedTuple):
    """`peak_mb` is the whole process's private memory, and `added_mb` is the part of it that the work took."""

    seconds: float
    peak_mb: float
    added_mb: float

    @classmethod
    def median(cls, costs: Iterable[Cost]) -> Cost:
        return cls(*map(statistics.median, zip(*costs, strict=True)))


def cost_of(work: Callable[[], _Result]) -> tuple[Cost, _Result]:
    readings = [private_mb()]
    is_over = threading.Event()

    def watch() -> None:
        while not is_over.wait(_WATCH_SECONDS):
            readings.append(private_mb())

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    is_over.set()
    peak = max(*readings, private_mb())
    return Cost(seconds, peak, peak - readings[0]), result


def in_new_process(function: Callable[..., _Result], *arguments: Any) -> _Result:
    with ProcessPoolExecutor(1, _SPAWN) as pool:
        return pool.submit(function, *arguments).result()


def in_ranks(count: int, function: Callable[..., _Result], *arguments: Any) -> list[_Result]:
    """Call `function(*arguments, barrier, rank)` in this many new processes at once. The barrier joins them all."""
    with _SPAWN.Manager() as manager, ProcessPoolExecutor(count, _SPAWN) as pool:
        barrier = manager.Barrier(count, timeout=300)
        return list(pool.map(partial(function, *arguments, barrier), range(count)))
