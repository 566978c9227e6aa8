"""Where a batch lives, and the CUDA contexts and streams around it."""

from __future__ import annotations

import ctypes
import functools
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from recio import _system
from recio.errors import DeviceError
from recio.pinned._cuda import check_device, cupy, device_count


class Device(NamedTuple):
    kind: str  # "cpu", "pinned" or "cuda"
    ordinal: int = -1

    def __str__(self) -> str:
        return "cpu" if self.kind == "cpu" else f"{self.kind}:{self.ordinal}"


CPU = Device("cpu")


def parse_device(device: object) -> Device:
    """A string or a torch.device. Raises DeviceError if it does not exist. "cpu" never touches CUDA."""
    match = re.fullmatch(r"(cpu|pinned|cuda)(?::(-?\d+))?", str(device))
    if not match:
        raise ValueError(f'device={device!r}: expected "cpu", "pinned", "pinned:N", "cuda" or "cuda:N"')
    kind, number = match.groups()
    if kind == "cpu":
        return CPU
    ordinal = int(number) if number else cupy().cuda.runtime.getDevice() if device_count() else 0
    check_device(ordinal)
    return Device(kind, ordinal)


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.PyDLL(_system.CUDA_DRIVER)


def _call(function: str, *arguments: object) -> None:
    if status := getattr(_driver(), function)(*arguments):
        raise DeviceError(f"{function} failed with CUDA driver error {status}")


@functools.cache
def _primary_context(ordinal: int) -> ctypes.c_void_p:
    handle, context = ctypes.c_int(), ctypes.c_void_p()
    _call("cuDeviceGet", ctypes.byref(handle), ordinal)
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), handle)
    return context


@contextmanager
def activate(ordinal: int) -> Iterator[None]:
    """Make a device current for the block.

    This goes through the driver because cudaSetDevice, on the way back, would create a context on device 0.
    """
    current = ctypes.c_void_p()
    _call("cuCtxGetCurrent", ctypes.byref(current))
    if ordinal == 0 and not current:
        # A thread without a context is on device 0 anyway. It keeps this one, because CuPy checks only once
        # that a thread has a context, and may do so inside the block.
        _call("cuCtxSetCurrent", _primary_context(0))
    _call("cuCtxPushCurrent_v2", _primary_context(ordinal))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", None)


class Stream(NamedTuple):
    ordinal: int
    handle: int


Streams = dict[Stream, object]  # each with the object that keeps it alive


def as_streams(stream: Any, ordinal: int) -> Streams:
    """A torch stream, a CuPy stream or a raw handle. `ordinal` is its device if it does not say."""
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int):
        raise TypeError(f"stream={stream!r}: expected a torch or CuPy stream")
    own = getattr(stream, "device_index", getattr(stream, "device_id", -1))
    return {Stream(own if own >= 0 else ordinal, handle): stream}


def current_streams(device: Device) -> Streams:
    """This thread's current streams, CuPy's and torch's, that may use memory of this kind.

    Pinned memory can be copied to any GPU, so the thread's current one counts too.
    """
    ordinals, current = {device.ordinal}, ctypes.c_int()
    # The call fails on a thread without a context.
    if device.kind == "pinned" and _driver().cuCtxGetDevice(ctypes.byref(current)) == 0:
        ordinals.add(current.value)
    torch = sys.modules.get("torch")
    streams: Streams = {}
    for ordinal in ordinals:
        streams |= as_streams(cupy().cuda.get_current_stream(ordinal), ordinal)
        if torch and torch.cuda.is_initialized():
            streams |= as_streams(torch.cuda.current_stream(ordinal), ordinal)
    return streams


def record_event(ordinal: int, handle: int) -> Any:
    """An event after the work now on a stream. Waiting for it does not spin."""
    with activate(ordinal):
        event = cupy().cuda.Event(block=True, disable_timing=True)
        cupy().cuda.runtime.eventRecord(event.ptr, handle)
    return event
