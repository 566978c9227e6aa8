"""Every kernel compiles, and takes as many words as Python gives it. No GPU is needed."""

import re
from pathlib import Path

import pytest
from nvrtc import compile_kernel

from recio import ops
from recio.ops import _flip, _logic, _scan, _select
from recio.ops._conv import _methods
from recio.ops._core import _launch
from recio.ops._core._copy import copy_launch
from recio.ops._core._devices import CupyDevice
from recio.ops._core._views import ArrayView
from recio.ops._filters import _blur, _normalize, _stencil

pytest.importorskip("cupy")

dense = ArrayView.dense
SCALAR = ArrayView("float64", (), (), is_scalar=True)
IMAGES = dense("float32", (8, 3, 224, 224))
HALVES = dense("float16", (8, 3, 224, 224), (0, 2, 3, 1))
MASK = dense("bool", (1000, 4096))
INTS = dense("int32", (1000, 4096))
ODD = dense("bfloat16", (5, 7, 9), (2, 0, 1))


def direct(x, w, groups):
    out = dense(x.dtype, (8, w.shape[0], 222, 222))
    return _methods.Direct(_methods.Problem(x, w, None, out, (1, 1), (0, 0), (1, 1), groups, True))


PLANS = {
    "flat sum": lambda gpu: _scan._plan(gpu, INTS, None, "Sum", None, None),
    "row maxima": lambda gpu: _scan._plan(gpu, ODD, None, "Max", 2, None),
    "column products": lambda gpu: _scan._plan(gpu, INTS, None, "Product", 0, "float16"),
    "narrow column minima": lambda gpu: _scan._plan(gpu, dense("uint8", (1000, 3)), None, "Min", 0, None),
    "nonzero": lambda gpu: _select._plan_find(gpu, MASK, "nonzero"),
    "count": lambda gpu: _select.count_launch(ODD, (0, 1, 2)),
    "count rows": lambda gpu: _select.count_launch(INTS, (1,)),
    "take": lambda gpu: _select._plan_take(gpu, INTS, MASK, 0),
    "take samples": lambda gpu: _select._plan_take(gpu, IMAGES, dense("bool", (8,)), 0),
    "put": lambda gpu: _select._plan_put(gpu, INTS, MASK, INTS),
    "runs": lambda gpu: _select._plan_runs(gpu, ODD, True, True),
    "flip": lambda gpu: _flip._plan(gpu, MASK, None, None),
    "copy to a strided out": lambda gpu: copy_launch(INTS, INTS._replace(strides=(-8192, 2))),
    "flip samples": lambda gpu: _flip._plan(gpu, HALVES, dense("bool", (8,)), 3),
    "mixed signs": lambda gpu: _logic._plan(gpu, dense("uint64", (4096,)), INTS, None, "greater"),
    "scalar": lambda gpu: _logic._plan(gpu, IMAGES, SCALAR._replace(dtype="float32"), None, "less_equal"),
    "logical": lambda gpu: _logic._plan(gpu, ODD, dense("float64", (7, 1)), None, "logical_or"),
    "blur": lambda gpu: _blur._plan(gpu, IMAGES, SCALAR, SCALAR, (23, 23), "NCHW"),
    "blur samples": lambda gpu: _blur._plan(gpu, HALVES, *[dense("float32", (8, 2))] * 2, (3, 5), "NCHW"),
    "sobel": lambda gpu: _stencil._plan(gpu, HALVES, None, "SOBEL_MAGNITUDE", "NCHW"),
    "sharpen": lambda gpu: _stencil._plan(gpu, IMAGES._replace(dtype="uint8"), SCALAR, "SHARPEN", "NCHW"),
    "normalize": lambda gpu: _normalize.normalize_launch(IMAGES._replace(dtype="uint8"), "float32", IMAGES),
    "depthwise": lambda gpu: direct(HALVES, dense("float16", (3, 1, 3, 3)), 3),
    "direct": lambda gpu: direct(IMAGES, dense("float32", (16, 3, 5, 5)), 1),
    "bias": lambda gpu: _methods.bias_launch(dense("float32", (3,)), IMAGES),
}


@pytest.fixture
def launches(monkeypatch):
    """Collects every Launch that is planned, with the bytes of its argument."""
    planned, initialize = [], _launch.Launch.__init__

    def record(self, source, name, blocks, per_call, words, *rest):
        initialize(self, source, name, blocks, per_call, words, *rest)
        planned.append((self, 8 * (per_call + len(words))))

    monkeypatch.setattr(_launch.Launch, "__init__", record)
    return planned


@pytest.mark.parametrize("case", PLANS)
def test_kernels_compile_cleanly_and_agree_with_python_on_their_argument(case, launches):
    PLANS[case](CupyDevice(0))

    assert launches
    for launch, argument_bytes in launches:
        compiled = compile_kernel(launch.source, launch.name)
        assert re.findall(r"\.param \.align 8 \.b8 \w+\[(\d+)\]", compiled.ptx) == [str(argument_bytes)]
        assert "warning" not in compiled.log, compiled.log
        assert " 0 bytes spill stores" in compiled.log


def test_the_cases_cover_every_kernel(launches):
    for plan in PLANS.values():
        plan(CupyDevice(0))
    sources = "".join(path.read_text() for path in Path(ops.__file__).parent.rglob("*.cu"))

    defined = set(re.findall(r"__global__ void __launch_bounds__\([^)]*\) (\w+)", sources))

    assert len(defined) == sources.count("__global__")
    assert {launch.name.partition("<")[0] for launch, _ in launches} == defined
