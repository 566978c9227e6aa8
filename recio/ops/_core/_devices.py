"""A GPU as one framework sees it: that framework's current stream and its allocator.

Results and scratch both come from the caller's framework. Its allocator reuses memory in stream
order, so scratch may be dropped as soon as its kernel is queued. Callers make the GPU current first.
"""

from __future__ import annotations

import functools
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recio.errors import DeviceError
from recio.ops._core._dtypes import encoded, numpy_dtype
from recio.ops._core._views import ArrayView, Shape
from recio.pinned._cuda import check_device, cupy, out_of_memory
from recio.pinned._devices import is_capturing

Allocation = tuple[Any, int]  # an array and its address


def _no_room(dtype: str, shape: Shape) -> DeviceError:
    return out_of_memory(ArrayView.dense(dtype, shape).nbytes, f"{dtype} values of shape {shape} on the GPU")


class Device(ABC):
    stream: Callable[[], int]

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal

    @abstractmethod
    def empty(self, dtype: str, shape: Shape) -> Allocation:
        """A C-ordered array."""

    @abstractmethod
    def allocator(self, view: ArrayView) -> Callable[[], Allocation]:
        """A quick maker of arrays with the shape and strides of a dense view."""

    def is_capturing(self) -> bool:
        """Return whether work on the current stream goes into a CUDA graph, instead of running."""
        stream = self.stream()
        return stream != 0 and is_capturing(stream)  # The default stream cannot be captured.

    def refuse_capture(self, reason: str, remedy: str) -> None:
        """Raise during a capture, before a step that a graph cannot replay. The capture stays valid."""
        if self.is_capturing():
            raise DeviceError(f"this call cannot be captured in a CUDA graph: {reason}.", remedy=remedy)

    def upload(self, values: NDArray[Any], dtype: str) -> Allocation:
        """A C-ordered copy of host values, for later work on the current stream.

        Callers refuse a capture first, because the graph would read the host's memory after it is freed.
        """
        runtime, host = cupy().cuda.runtime, encoded(values, dtype)
        array, address = self.empty(dtype, values.shape)
        if host.size:  # the driver has read pageable memory by the time it returns
            runtime.memcpyAsync(
                address, host.ctypes.data, host.nbytes, runtime.memcpyHostToDevice, self.stream()
            )
        return array, address

    def synchronize(self) -> None:
        """Wait for the current stream."""
        cupy().cuda.runtime.streamSynchronize(self.stream())

    def zeros(self, dtype: str, shape: Shape) -> Allocation:
        array, address = self.empty(dtype, shape)
        if address:
            cupy().cuda.runtime.memsetAsync(address, 0, array.nbytes, self.stream())
        return array, address

    def download(self, address: int, count: int) -> NDArray[np.int64]:
        """Waits for the current stream."""
        runtime, stream = cupy().cuda.runtime, self.stream()
        values = np.empty(count, np.int64)
        runtime.memcpyAsync(values.ctypes.data, address, values.nbytes, runtime.memcpyDeviceToHost, stream)
        runtime.streamSynchronize(stream)
        return values


class CupyDevice(Device):
    def __init__(self, ordinal: int) -> None:
        super().__init__(ordinal)
        self._cupy = cupy()
        self.stream = lambda: self._cupy.cuda.get_current_stream(ordinal).ptr

    def empty(self, dtype: str, shape: Shape) -> Allocation:
        try:
            array = self._cupy.empty(shape, numpy_dtype(dtype))
        except self._cupy.cuda.memory.OutOfMemoryError as error:
            raise _no_room(dtype, shape) from error
        return array, array.data.ptr

    def allocator(self, view: ArrayView) -> Callable[[], Allocation]:
        if view.is_contiguous():
            return functools.partial(self.empty, view.dtype, view.shape)
        order = view.memory_order()
        shape, back = view.axes(order).shape, tuple(map(order.index, range(view.ndim)))

        def allocate() -> Allocation:
            array, address = self.empty(view.dtype, shape)
            return array.transpose(back), address

        return allocate


class TorchDevice(Device):
    def __init__(self, ordinal: int) -> None:
        super().__init__(ordinal)
        self._torch = sys.modules["torch"]
        self._device = self._torch.device("cuda", ordinal)
        # torch.cuda.current_stream() takes as long as a small kernel.
        self.stream = functools.partial(self._torch._C._cuda_getCurrentRawStream, ordinal)

    def empty(self, dtype: str, shape: Shape) -> Allocation:
        try:
            tensor = self._torch.empty(shape, dtype=getattr(self._torch, dtype), device=self._device)
        except self._torch.cuda.OutOfMemoryError as error:
            raise _no_room(dtype, shape) from error
        return tensor, tensor.data_ptr()

    def allocator(self, view: ArrayView) -> Callable[[], Allocation]:
        make, failure = self._torch.empty_strided, self._torch.cuda.OutOfMemoryError
        shape, strides = view.shape, view.strides
        dtype, device = getattr(self._torch, view.dtype), self._device

        def allocate() -> Allocation:
            try:
                tensor = make(shape, strides, dtype=dtype, device=device)
            except failure as error:
                raise _no_room(view.dtype, shape) from error
            return tensor, tensor.data_ptr()

        return allocate


@functools.cache
def device_for(framework: str, ordinal: int) -> Device:
    """JAX has neither a current stream nor an allocator to lend, so it gets CuPy's."""
    cupy()  # Its absence is a MissingDependencyError here, since the GPU is known to exist.
    check_device(ordinal)  # The driver may be new enough for the framework, and too old for CuPy.
    return TorchDevice(ordinal) if framework == "torch" else CupyDevice(ordinal)
