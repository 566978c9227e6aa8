"""A kernel launch, worked out once and repeated with new addresses.

A small array's kernel takes a few microseconds, so the work for each call is kept to writing the
addresses into a copy of the argument block. Any thread may call a Launch.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Callable
from pathlib import Path
from typing import Any

from recio.ops._core._devices import Device
from recio.ops._core._views import ArrayView, Words, ceil_div
from recio.pinned._cuda import cupy, kernel

Plan = Callable[[int, int, int], Any]  # takes three addresses, 0 for an absent array, and returns the result

THREADS = 256  # in every block, as in _layout.cuh
_FILL_DEPTH = 4  # runs for each thread of an element-wise kernel
BUSY_THREADS = 1 << 18  # about what the largest GPUs hold at once


class Launch:
    """The kernel `name` of the file `source`, whose path starts at recio/ops.

    Its argument is `per_call` words given to each call, then `words`. It compiles on the first call that
    has any work, and stays tied to that call's device.
    """

    def __init__(
        self, source: str, name: str, blocks: int, per_call: int, words: Words, shared_bytes: int = 0
    ) -> None:
        self.source = Path(__file__).parents[1] / source
        self.name = name
        self.blocks = blocks
        self.shared_bytes = shared_bytes
        # The first word is the driver's list of arguments: one pointer, to the rest.
        self._block = array("Q", [0] * (1 + per_call) + [word % 2**64 for word in words])
        self._write = struct.Struct(f"{1 + per_call}Q").pack_into
        self._handle = 0

    def __call__(self, stream: int, *per_call: int) -> None:
        if not self._handle:
            if not self.blocks:
                return
            self._function: Any = kernel(self.source, self.name).kernel  # keeps the module loaded
            self._launch = cupy().cuda.driver.launchKernel
            self._handle = self._function.ptr
        block = self._block[:]
        address = block.buffer_info()[0]
        self._write(block, 0, address + 8, *per_call)
        self._launch(self._handle, self.blocks, 1, 1, THREADS, 1, 1, self.shared_bytes, stream, address, 0)


def fill_launch(
    source: str, name: str, types: list[str], count: int, run: int, per_call: int, words: Words
) -> Launch:
    """An element-wise kernel `name<types..., N, DEPTH>`, whose planned words start with the count."""
    depth = 1 if any("STRIDED" in text for text in types) and run > 4 else _FILL_DEPTH
    name = f"{name}<{', '.join(types)}, {run}, {depth}>"
    return Launch(source, name, ceil_div(count, THREADS * depth * run), per_call, (count, *words))


def into_new(device: Device, result: ArrayView, launch: Launch, inputs: int) -> Plan:
    """The plan for one launch that takes the addresses of `inputs` arrays, and then that of a new result."""
    allocate, stream = device.allocator(result), device.stream

    def plan(*addresses: int) -> Any:
        array, out = allocate()
        launch(stream(), *addresses[:inputs], out)
        return array

    return plan
