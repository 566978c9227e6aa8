"""The planning of strides and alignment, checked by following it element by element."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ops.arrays import DTYPES, dtypes, extremes, scrambled, seeds, shapes

from recio.ops._core._dtypes import encoded
from recio.ops._core._images import nchw, result_like
from recio.ops._core._views import ArrayView, access, divisor
from recio.ops._filters._blur import blur_launch
from recio.ops._logic import as_scalar, common_type, result_view
from recio.ops._scan import column_launches, rows_launch
from recio.ops._select import Selection


def view_of(array):
    low_bits = array.ctypes.data % 32
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return ArrayView(array.dtype.name, array.shape, strides, low_bits & -low_bits or 32)


def offsets(view):
    indices = np.indices(view.shape).reshape(view.ndim, view.size)
    return view.start + np.array(view.strides, np.int64) @ indices


@given(value=st.integers(1, 2**63 - 1), index=st.integers(0, 2**63 - 1))
def test_division_by_multiplication_is_exact(value, index):
    _, magic, shift = divisor(value)
    assert magic < 2**64
    for i in (index, index // value * value, max(index // value * value - 1, 0), 2**63 - 1):
        assert (magic * (i << 1) >> 64) >> shift == i // value


@settings(max_examples=300)
@given(rng=seeds, shape=shapes().filter(all), dtype=dtypes, run=st.sampled_from([1, 2, 4, 16]))
def test_merged_axes_and_wide_access_visit_the_same_elements(rng, shape, dtype, run):
    array = scrambled(rng, np.zeros(shape, dtype))
    view = view_of(array).flipped([a for a in range(array.ndim) if rng.random() < 0.3])
    if rng.random() < 0.3:
        view = view._replace(shape=(*view.shape, 1), strides=(*view.strides, 1)).broadcast((*shape, 4))
    expected = offsets(view)

    sizes, strides = zip(*view.merged()[::-1], strict=True)
    np.testing.assert_array_equal(offsets(view._replace(shape=sizes, strides=strides)), expected)
    assert view.byte_range() == range(expected.min() * view.itemsize, (expected.max() + 1) * view.itemsize)
    runs = expected[: view.size // run * run].reshape(-1, run)
    step = {"FORWARD": 1, "BACKWARD": -1, "REPEAT": 0}.get(access(view, run))
    if step is not None:
        assert (np.diff(runs) == step).all()
    if step:
        assert not (
            (array.ctypes.data + runs.min(axis=1) * view.itemsize) % min(16, run * view.itemsize)
        ).any()


def test_the_common_cases_get_wide_access():
    rows = ArrayView.dense("int32", (2**19 + 1, 4096))
    assert access(rows, 4) == "FORWARD"
    assert access(rows.flipped([0]), 4) == "FORWARD"
    assert access(rows.flipped([0, 1]), 4) == "BACKWARD"
    assert access(ArrayView.dense("int32", (4096,)).broadcast(rows.shape), 4) == "FORWARD"
    assert access(ArrayView.dense("int32", (2**19 + 1, 1)).broadcast(rows.shape), 4) == "REPEAT"
    assert access(rows._replace(alignment=4), 4) == "STRIDED"


def test_results_keep_channels_last():
    x = ArrayView.dense("uint8", (8, 3, 20, 30), (0, 2, 3, 1))
    assert result_view(ArrayView.dense("uint8", (30,)), x, None).strides == x.strides
    assert result_like(x, "NCHW", "float32").strides == x.strides
    assert result_like(
        ArrayView.dense("uint8", (20, 30, 3)), "NHWC", "uint8", (1, 5, 2, 4)
    ) == ArrayView.dense("uint8", (2, 4, 5))


@pytest.mark.parametrize(
    "shape", [(2**32 + 1,), (29, 150_039_552), (150_039_552, 29), (2**31 + 1, 2), (2**20, 4096)]
)
def test_scratch_is_a_sliver_of_a_large_input(shape):
    x, out = ArrayView.dense("uint8", shape), ArrayView.dense("uint64", shape)
    assert rows_launch("Sum", x, out, shape[-1])[1] < x.nbytes / 400
    assert Selection(x).spans <= 4096
    assert Selection(x).spans * Selection(x).span >= x.size
    if len(shape) > 1:
        totals = column_launches("Sum", x, out, 0)[2]
        assert totals.shape[0] == 1 or totals.nbytes <= 4 * 2**20


@pytest.mark.parametrize("dtype", ["uint8", "float64"])
def test_every_blur_fits_in_shared_memory(dtype):
    sigma = ArrayView("float64", (), (), is_scalar=True)
    for taps, channels, width in itertools.product(range(1, 256, 2), (1, 2, 3, 64), (1, 224, 5000)):
        x = nchw(ArrayView.dense(dtype, (2, 9, width, channels)), "NHWC")
        launch = blur_launch(x, (sigma, sigma), x, (taps, 255))
        assert launch.blocks > 0
        assert launch.shared_bytes <= 48 * 1024


@pytest.mark.skipif(np.__version__ < "2", reason="the oracle is NumPy 2's promotion")
def test_the_kernels_common_type_orders_values_as_numpy_does():
    for a_dtype, b_dtype in itertools.product(DTYPES, repeat=2):
        a, b = np.meshgrid(extremes(a_dtype), extremes(b_dtype))
        common = common_type(a_dtype.name, b_dtype.name).replace("int65", "object")
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(a.astype(common) < b.astype(common), a < b, f"{a_dtype}, {b_dtype}")


@pytest.mark.parametrize(
    ("number", "beside", "dtype", "value"),
    [
        (255, "uint8", "uint8", 255),
        (256, "uint8", "float64", np.inf),
        (-1, "uint64", "float64", -np.inf),
        (0.1, "float16", "float16", 0.1),
        (0.1, "int8", "float64", 0.1),
        (2, "bool", "int64", 2),
        (np.float32(0.1), "float16", "float32", 0.1),
    ],
)
def test_a_python_number_takes_the_arrays_type_if_it_can(number, beside, dtype, value):
    assert as_scalar(number, beside, "less")[:2] == (
        dtype,
        int.from_bytes(np.array(value, dtype).tobytes(), "little"),
    )


def test_rounding_to_bfloat16_equals_ml_dtypes():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    values = np.array(
        [*np.random.default_rng(0).normal(size=1000), 257, 259, 3.4e38, -np.inf, 1e-40], np.float32
    )
    np.testing.assert_array_equal(encoded(values, "bfloat16"), values.astype(bfloat16).view(np.uint16))
