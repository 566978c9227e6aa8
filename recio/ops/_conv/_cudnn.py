"""Forward convolution through cuDNN 9's backend interface, called with ctypes.

Each device has one handle. A lock covers every use of it, since the stream is part of its state.
The numbers below are the enumerators of cudnn_graph.h.
"""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import threading
import warnings
from collections.abc import Iterator, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any

from recio import _system
from recio.errors import DeviceError, RecioWarning
from recio.ops._core._views import ArrayView

_DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 9}
_CROSS_CORRELATION = 1
_HEURISTIC_MODES = (3, 2)  # the ranking, then the engines that are only there to work
_USES_TENSOR_CORES, _DOWN_CONVERTS_INPUTS, _NONDETERMINISTIC = 0, 1, 4  # numerical notes
_TENSOR_IDS = (1, 2, 3)  # x, w, y
_lock = threading.Lock()


class _Kind(IntEnum):
    CONVOLUTION = 1
    ENGINE = 2
    ENGINE_CONFIG = 3
    HEURISTIC = 4
    EXECUTION_PLAN = 5
    FORWARD = 10
    GRAPH = 15
    VARIANT_PACK = 16
    TENSOR = 17


# An attribute's type is its enumerator and its C type.
_Type = tuple[int, Any]
_HANDLE: _Type = (0, ctypes.c_void_p)
_DATA_TYPE: _Type = (1, ctypes.c_int)
_INT64: _Type = (3, ctypes.c_int64)
_FLOAT: _Type = (4, ctypes.c_float)
_DOUBLE: _Type = (5, ctypes.c_double)
_POINTER: _Type = (6, ctypes.c_void_p)
_CONVOLUTION_MODE: _Type = (7, ctypes.c_int)
_HEURISTIC_MODE: _Type = (8, ctypes.c_int)
_NUMERICAL_NOTE: _Type = (11, ctypes.c_int)
_DESCRIPTOR: _Type = (15, ctypes.c_void_p)


class _Attribute(IntEnum):
    COMPUTE_TYPE = 100
    CONVOLUTION_MODE = 101
    DILATIONS = 102
    FILTER_STRIDES = 103
    POST_PADDINGS = 104
    PRE_PADDINGS = 105
    SPATIAL_DIMS = 106
    HEURISTIC_MODE = 200
    HEURISTIC_GRAPH = 201
    HEURISTIC_RESULTS = 202
    CONFIG_ENGINE = 300
    PLAN_HANDLE = 400
    PLAN_CONFIG = 401
    PLAN_WORKSPACE = 402
    ALPHA = 700
    BETA = 701
    FORWARD_CONVOLUTION = 702
    FORWARD_W = 703
    FORWARD_X = 704
    FORWARD_Y = 705
    GRAPH_HANDLE = 800
    GRAPH_OPERATIONS = 801
    ALIGNMENT = 900
    DATA_TYPE = 901
    DIMENSIONS = 902
    STRIDES = 903
    TENSOR_ID = 906
    PACK_IDS = 1000
    PACK_POINTERS = 1001
    PACK_WORKSPACE = 1003
    ENGINE_INDEX = 1301
    ENGINE_NOTES = 1303


class CudnnError(DeviceError):
    """A cuDNN call failed."""


@functools.cache
def library() -> ctypes.CDLL | None:
    """cuDNN from its wheel, which torch and JAX also load; else the system's; else None."""
    spec = importlib.util.find_spec("nvidia")
    folders = (spec.submodule_search_locations or []) if spec else []
    wheels = [path for folder in folders if (path := Path(folder, _system.CUDNN_IN_WHEEL)).exists()]
    try:
        cudnn = _system.load_library(str(wheels[0]) if wheels else Path(_system.CUDNN_IN_WHEEL).name)
    except OSError:
        return None
    cudnn.cudnnGetErrorString.restype = ctypes.c_char_p
    return cudnn


def _call(name: str, *arguments: Any) -> None:
    cudnn: Any = library()
    if status := getattr(cudnn, name)(*arguments):
        raise CudnnError(f"{name} failed with {cudnn.cudnnGetErrorString(status).decode()}")


@functools.cache
def _handle(ordinal: int) -> ctypes.c_void_p | None:
    """None if cuDNN does not start, as when it is built for another CUDA. The device must be current."""
    handle = ctypes.c_void_p()
    try:
        _call("cudnnCreate", ctypes.byref(handle))
    except CudnnError as error:
        warnings.warn(f"{error}, so dense convolutions use a slower kernel", RecioWarning, stacklevel=2)
        return None
    return handle


class _Descriptor:
    """A backend descriptor: finalised if it is given attributes, else blank for cuDNN to fill."""

    def __init__(self, kind: _Kind, *attributes: tuple[_Attribute, _Type, Sequence[Any]]) -> None:
        self.pointer = ctypes.c_void_p()
        self._destroy = library().cudnnBackendDestroyDescriptor  # type: ignore[union-attr]
        self._attributes = attributes  # keeps alive the descriptors that this one refers to
        _call("cudnnBackendCreateDescriptor", kind, ctypes.byref(self.pointer))
        for attribute, (code, ctype), values in attributes:
            items = (ctype * len(values))(*(getattr(value, "pointer", value) for value in values))
            _call(
                "cudnnBackendSetAttribute", self.pointer, attribute, code, ctypes.c_int64(len(items)), items
            )
        if attributes:
            _call("cudnnBackendFinalize", self.pointer)

    def __del__(self) -> None:
        if self.pointer:
            self._destroy(self.pointer)

    def _get(self, attribute: _Attribute, code: int, items: Any) -> int:
        count, room = ctypes.c_int64(), ctypes.c_int64(len(items) if items else 0)
        _call("cudnnBackendGetAttribute", self.pointer, attribute, code, room, ctypes.byref(count), items)
        return count.value

    def numbers(self, attribute: _Attribute, type: _Type, most: int = 1) -> list[int]:
        items = (type[1] * most)()
        return list(items[: self._get(attribute, type[0], items)])

    def descriptors(self, attribute: _Attribute, kind: _Kind, most: int | None = None) -> list[_Descriptor]:
        room = self._get(attribute, _DESCRIPTOR[0], None) if most is None else most
        blanks = [_Descriptor(kind) for _ in range(room)]
        if not blanks:
            return []
        items = (ctypes.c_void_p * room)(*(blank.pointer for blank in blanks))
        return blanks[: self._get(attribute, _DESCRIPTOR[0], items)]


class Engine:
    """One of cuDNN's ways to run one convolution."""

    def __init__(self, handle: ctypes.c_void_p, config: _Descriptor, index: int, origin: _Descriptor) -> None:
        self.name = f"cudnn engine {index}"
        self._handle = handle
        self._origin = origin  # keeps the graph alive
        with _lock:
            self._plan = _Descriptor(
                _Kind.EXECUTION_PLAN,
                (_Attribute.PLAN_HANDLE, _HANDLE, [handle]),
                (_Attribute.PLAN_CONFIG, _DESCRIPTOR, [config]),
            )
        (self.workspace_bytes,) = self._plan.numbers(_Attribute.PLAN_WORKSPACE, _INT64)

    def __call__(self, stream: int, x: int, w: int, y: int, workspace: int) -> None:
        pack = _Descriptor(
            _Kind.VARIANT_PACK,
            (_Attribute.PACK_IDS, _INT64, _TENSOR_IDS),
            (_Attribute.PACK_POINTERS, _POINTER, (x, w, y)),
            (_Attribute.PACK_WORKSPACE, _POINTER, (workspace,)),
        )
        with _lock:
            _call("cudnnSetStream", self._handle, ctypes.c_void_p(stream))
            _call("cudnnBackendExecute", self._handle, self._plan.pointer, pack.pointer)


def _tensor(view: ArrayView, tensor_id: int) -> _Descriptor:
    return _Descriptor(
        _Kind.TENSOR,
        (_Attribute.DATA_TYPE, _DATA_TYPE, [_DATA_TYPES[view.dtype]]),
        (_Attribute.DIMENSIONS, _INT64, view.shape),
        (_Attribute.STRIDES, _INT64, view.strides),
        (_Attribute.TENSOR_ID, _INT64, [tensor_id]),
        (_Attribute.ALIGNMENT, _INT64, [view.alignment]),
    )


def forward_operation(
    views: Sequence[ArrayView], stride: Sequence[int], padding: Sequence[int], dilation: Sequence[int]
) -> _Descriptor:
    """The convolution of NCHW views x and w into y. cuDNN infers the groups from their shapes."""
    is_double = views[0].dtype == "float64"
    x, w, y = map(_tensor, views, _TENSOR_IDS)
    convolution = _Descriptor(
        _Kind.CONVOLUTION,
        (_Attribute.COMPUTE_TYPE, _DATA_TYPE, [_DATA_TYPES["float64" if is_double else "float32"]]),
        (_Attribute.CONVOLUTION_MODE, _CONVOLUTION_MODE, [_CROSS_CORRELATION]),
        (_Attribute.SPATIAL_DIMS, _INT64, [2]),
        (_Attribute.PRE_PADDINGS, _INT64, padding),
        (_Attribute.POST_PADDINGS, _INT64, padding),
        (_Attribute.DILATIONS, _INT64, dilation),
        (_Attribute.FILTER_STRIDES, _INT64, stride),
    )
    return _Descriptor(
        _Kind.FORWARD,
        (_Attribute.FORWARD_X, _DESCRIPTOR, [x]),
        (_Attribute.FORWARD_W, _DESCRIPTOR, [w]),
        (_Attribute.FORWARD_Y, _DESCRIPTOR, [y]),
        (_Attribute.FORWARD_CONVOLUTION, _DESCRIPTOR, [convolution]),
        (_Attribute.ALPHA, _DOUBLE if is_double else _FLOAT, [1.0]),
        (_Attribute.BETA, _DOUBLE if is_double else _FLOAT, [0.0]),
    )


def engines(ordinal: int, operation: _Descriptor, tensor_cores: bool) -> Iterator[Engine]:
    """The engines that can run the operation, in the order of cuDNN's heuristic. Each is built on demand."""
    handle = _handle(ordinal)
    if handle is None:
        return
    unwanted = {_DOWN_CONVERTS_INPUTS, _NONDETERMINISTIC, *([] if tensor_cores else [_USES_TENSOR_CORES])}
    for mode in _HEURISTIC_MODES:
        try:
            with _lock:
                graph = _Descriptor(
                    _Kind.GRAPH,
                    (_Attribute.GRAPH_HANDLE, _HANDLE, [handle]),
                    (_Attribute.GRAPH_OPERATIONS, _DESCRIPTOR, [operation]),
                )
                heuristic = _Descriptor(
                    _Kind.HEURISTIC,
                    (_Attribute.HEURISTIC_GRAPH, _DESCRIPTOR, [graph]),
                    (_Attribute.HEURISTIC_MODE, _HEURISTIC_MODE, [mode]),
                )
                configs = heuristic.descriptors(_Attribute.HEURISTIC_RESULTS, _Kind.ENGINE_CONFIG)
        except CudnnError:  # it has nothing for this shape
            continue
        for config in configs:
            try:
                (engine,) = config.descriptors(_Attribute.CONFIG_ENGINE, _Kind.ENGINE, 1)
                if unwanted.isdisjoint(engine.numbers(_Attribute.ENGINE_NOTES, _NUMERICAL_NOTE, 32)):
                    yield Engine(
                        handle, config, engine.numbers(_Attribute.ENGINE_INDEX, _INT64)[0], heuristic
                    )
            except CudnnError:  # the heuristic also lists engines that turn the shape down
                continue
