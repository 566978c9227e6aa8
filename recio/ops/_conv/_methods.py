"""The ways to run a convolution on a GPU, and the timed trials between them. All views here are NCHW."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from recio.errors import DeviceError
from recio.ops._conv import _cudnn
from recio.ops._conv._choice import Candidates, Conv2dPlan
from recio.ops._core._copy import copy_launch
from recio.ops._core._devices import Device
from recio.ops._core._dispatch import Cache
from recio.ops._core._images import CHANNELS_LAST, is_channels_last, strips
from recio.ops._core._launch import THREADS, Launch, fill_launch
from recio.ops._core._views import MAX_ALIGNMENT, ArrayView, Operand, ceil_div, divisor, run_length
from recio.pinned._cuda import cupy

_WORKSPACE_UNIT = 512  # allocators round up to this, so plans do too
_MAX_SLIDING_TAPS = 33  # the window must fit in registers


class Problem(NamedTuple):
    x: ArrayView
    w: ArrayView
    bias: ArrayView | None
    out: ArrayView
    stride: tuple[int, int]
    padding: tuple[int, int]
    dilation: tuple[int, int]
    groups: int
    allow_tf32: bool

    @property
    def is_depthwise(self) -> bool:
        """Whether each filter reads one channel. A bank of filters over a grey image counts as dense."""
        return self.w.shape[1] == 1 and (self.groups > 1 or self.w.shape[0] == 1)


class Addresses(NamedTuple):
    x: int
    w: int
    bias: int
    out: int


class Direct:
    """Our own kernel, which needs no workspace."""

    def __init__(self, problem: Problem) -> None:
        x, w, bias, out, stride, padding, dilation, groups, _ = problem
        self.plan = Conv2dPlan("depthwise" if problem.is_depthwise else "direct", 0, x.shape[0])
        group_filters, taps_y = w.shape[0] // groups, w.shape[2]
        bundle = 8 if group_filters >= 8 else 4 if group_filters >= 3 else 1
        rows = 8 if bundle == 1 else 4
        sliding = stride[0] == dilation[0] == 1 and taps_y * bundle <= _MAX_SLIDING_TAPS
        bundles = ceil_div(group_filters, bundle)
        shape = (out.shape[0], groups * bundles, *out.shape[2:])
        count, strip_words = strips(shape, rows, problem.is_depthwise and is_channels_last(out))
        sizes = (*x.shape[2:], out.shape[2], w.shape[1], group_filters)
        geometry = (*w.shape[2:], *stride, *padding, *dilation)
        words = (*sizes, *geometry, 0 if bias is None else bias.strides[0], *divisor(bundles), *strip_words)
        self.launch = Launch(
            "_conv/_methods.cu",
            f"convolve<{x.dtype}, {bundle}, {rows}, {taps_y if sliding else 0}>",
            ceil_div(count, THREADS),
            4,
            (*words, *x.strides, *w.strides, *out.strides),
        )

    def __call__(self, stream: int, addresses: Addresses, workspace: int) -> None:
        self.launch(stream, *addresses)


def _round_up(nbytes: int) -> int:
    return ceil_div(nbytes, _WORKSPACE_UNIT) * _WORKSPACE_UNIT


def _samples(view: ArrayView, count: int) -> ArrayView:
    """Any `count` consecutive samples of a batch."""
    step = 0 if count == view.shape[0] else view.strides[0] * view.itemsize
    return view._replace(shape=(count, *view.shape[1:]), alignment=math.gcd(view.alignment, step))


class Packed:
    """An operand as cuDNN wants it: dense, in the result's memory order. It is copied there if need be."""

    def __init__(self, view: ArrayView, order: Sequence[int]) -> None:
        dense = ArrayView.dense(view.dtype, view.shape, order)
        self.copy = None if view.axes(order).is_contiguous() else copy_launch(view, dense)
        self.view = dense._replace(alignment=MAX_ALIGNMENT if self.copy else view.alignment)
        self.workspace_bytes = _round_up(view.nbytes) if self.copy else 0

    def __call__(self, stream: int, address: int, workspace: int) -> int:
        if self.copy is None:
            return address
        self.copy(stream, address, workspace)
        return workspace


def bias_launch(bias: ArrayView, out: ArrayView) -> Launch:
    """Takes the addresses of both."""
    length = run_length(out)
    spread = bias._replace(shape=out.shape, strides=(0, bias.strides[0], 0, 0))
    added, written = (Operand.of(view.axes(out.memory_order()), length) for view in (spread, out))
    types = [added.type, written.type]
    return fill_launch(
        "_conv/_methods.cu", "add_bias", types, out.size, length, 2, added.words + written.words
    )


class Cudnn:
    """A cuDNN engine, run over the batch in parts. The workspace has copies of w and x, then its own."""

    def __init__(self, problem: Problem, x: Packed, w: Packed, engine: _cudnn.Engine) -> None:
        self._x, self._w, self._engine = x, w, engine
        batch, size = problem.x.shape[0], x.view.shape[0]
        workspace_bytes = w.workspace_bytes + x.workspace_bytes + _round_up(engine.workspace_bytes)
        self.plan = Conv2dPlan(engine.name, workspace_bytes, size)
        # The last part overlaps the one before it, so that one engine serves them all.
        starts = [min(start, batch - size) for start in range(0, batch, size)]
        x_step, out_step = (view.strides[0] * view.itemsize for view in (problem.x, problem.out))
        self._offsets = [(start * x_step, start * out_step) for start in starts]
        self._add_bias = None if problem.bias is None else bias_launch(problem.bias, problem.out)

    def __call__(self, stream: int, addresses: Addresses, workspace: int) -> None:
        w = self._w(stream, addresses.w, workspace)
        workspace += self._w.workspace_bytes
        for x_offset, out_offset in self._offsets:
            x = self._x(stream, addresses.x + x_offset, workspace)
            self._engine(stream, x, w, addresses.out + out_offset, workspace + self._x.workspace_bytes)
        if self._add_bias:
            self._add_bias(stream, addresses.bias, addresses.out)


Method = Direct | Cudnn
_choices: Cache[Method] = Cache()


def _cudnn_methods(ordinal: int, problem: Problem, size: int, limit_bytes: float) -> Iterator[Cudnn]:
    # A result with one channel or one pixel is in both orders, and x decides.
    orders = [CHANNELS_LAST, (0, 1, 2, 3)][:: 1 if is_channels_last(problem.x) else -1]
    order = next(order for order in orders if problem.out.axes(order).is_contiguous())
    x, w = Packed(_samples(problem.x, size), order), Packed(problem.w, order)
    if x.workspace_bytes + w.workspace_bytes > limit_bytes:
        return
    views = (x.view, w.view, Packed(_samples(problem.out, size), order).view)
    try:
        operation = _cudnn.forward_operation(views, problem.stride, problem.padding, problem.dilation)
    except _cudnn.CudnnError:  # beyond cuDNN's limits
        return
    for engine in _cudnn.engines(ordinal, operation, problem.allow_tf32 or problem.x.dtype != "float32"):
        yield Cudnn(problem, x, w, engine)


def _milliseconds(method: Method, stream: int, addresses: Addresses, workspace: int, repeats: int) -> float:
    runtime = cupy().cuda.runtime
    start, stop = runtime.eventCreate(), runtime.eventCreate()
    try:
        runtime.eventRecord(start, stream)
        for _ in range(repeats):
            method(stream, addresses, workspace)
        runtime.eventRecord(stop, stream)
        runtime.eventSynchronize(stop)
        return float(runtime.eventElapsedTime(start, stop)) / repeats
    finally:
        runtime.eventDestroy(start)
        runtime.eventDestroy(stop)


def _fastest(device: Device, methods: Sequence[Method], addresses: Addresses) -> Method:
    """Times the methods on the call's own arrays, in one workspace: the largest that there is memory for."""
    device.refuse_capture(
        "tuning waits for the GPU", "Call it once with the same arguments before the capture."
    )
    _scratch, workspace, room = None, 0, 0
    for size in sorted({method.plan.workspace_bytes for method in methods}, reverse=True):
        with contextlib.suppress(DeviceError):
            (_scratch, workspace), room = device.empty("uint8", (size,)), size
            break
    times: dict[Method, float] = {}
    for method in methods:
        if method.plan.workspace_bytes <= room:
            with contextlib.suppress(_cudnn.CudnnError):
                method(device.stream(), addresses, workspace)  # loads its kernels
                once = _milliseconds(method, device.stream(), addresses, workspace, 1)
                if once < 2 * min(times.values(), default=math.inf):
                    times[method] = _milliseconds(method, device.stream(), addresses, workspace, 4)
    return min(times, key=times.__getitem__)


def choose(device: Device, problem: Problem, limit_bytes: float, trial: Addresses | None) -> Method:
    """The method for a problem, by the heuristic or, given arrays to try them on, by timing. It is cached."""
    key = (device.ordinal, problem, limit_bytes, trial is None)
    if method := _choices.get(key):
        return method
    method = Direct(problem)
    if not problem.is_depthwise and problem.x.size and problem.out.size and _cudnn.library():
        candidates = Candidates(
            lambda size: _cudnn_methods(device.ordinal, problem, size, limit_bytes),
            problem.x.shape[0],
            limit_bytes,
        )
        if trial is None:
            method = candidates.by_heuristic() or method
        else:
            method = _fastest(device, [*candidates.for_trials(), method], trial)
    return _choices.add(key, method)
