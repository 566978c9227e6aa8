"""Host memory for arrays: plain, or page-locked for one GPU."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recio.pinned._arrays import LeasedArray
from recio.pinned._cuda import device_count
from recio.pinned._devices import CPU, parse_device
from recio.pinned._memory import Memory, hand_out


class HostMemory:
    """Arrays whose memory is reused once their last view is gone and the user's copies from it are done.

    A `device_id` of -1 never touches CUDA, and None means GPU 0 if there is one.
    """

    def __init__(self, device_id: int | None, spare: int) -> None:
        if device_id is None:
            device_id = 0 if device_count() else -1
        self.device = CPU if device_id < 0 else parse_device(f"pinned:{device_id}")
        self.pools = Memory(spare=spare)

    def empty(self, shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
        nbytes = math.prod(shape) * np.dtype(dtype).itemsize
        array = LeasedArray(self.pools.lease(self.device, nbytes), shape, dtype)
        if self.device.kind != "cpu":
            hand_out([array], None, "numpy")
        return array.on_host()


def pinned_for(array: object) -> int:
    """The GPU that an array's memory is page-locked for, or -1."""
    while isinstance(array, np.ndarray):
        array = array.base
    lease = getattr(array, "lease", None)
    return -1 if lease is None else int(lease.device.ordinal)
