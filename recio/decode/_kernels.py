"""The decoding kernels of one GPU, and a way to launch them as the core says."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from recio._core import _native
from recio.pinned._cuda import kernels
from recio.pinned._devices import activate

SOURCE = Path(__file__).with_name("kernels") / "decode.cu"
# These are in the order of `KernelId` in native/decode/engine/upload_buffer.hpp.
KERNELS = (
    *("guess_chunks", "join_chunks", "write_points"),
    *("prepare", "decode_segments", "convert_color"),
    *("count_levels", "build_tables", "run_resamples", "run_effects", "mix_images"),
)


class Kernels:
    def __init__(self, ordinal: int) -> None:
        with activate(ordinal):
            self._functions = kernels(SOURCE, KERNELS)

    def run(self, launches: list[tuple[int, int, bytes]], stream: Any) -> None:
        """The GPU must be the active one."""
        for number, blocks, arguments in launches:
            by_value = np.frombuffer(arguments, f"V{len(arguments)}")
            threads = _native.threads_per_block(number)
            self._functions[number]((blocks,), (threads,), (by_value,), stream=stream)
