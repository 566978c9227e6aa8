import numpy as np
import pytest
from hypothesis import given
from ops.arrays import (
    DTYPES,
    assert_same,
    awkward,
    dtypes,
    everywhere,
    extremes,
    few_examples,
    scrambled,
    seeds,
    shapes,
)

from recio import ops

COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
NAMES = [*COMPARISONS, "logical_and", "logical_or", "logical_xor"]

pytestmark = pytest.mark.skipif(np.__version__ < "2", reason="the oracle is NumPy 2's promotion")


def numpy_result(name, a, b):
    with np.errstate(all="ignore"):
        return np.asarray(getattr(np, name)(a, b))


@everywhere
@pytest.mark.parametrize("name", NAMES)
@few_examples
@given(rng=seeds, shape=shapes(), a_dtype=dtypes, b_dtype=dtypes)
def test_broadcast_operands_give_numpys_result(place, name, rng, shape, a_dtype, b_dtype):
    a, b = (
        awkward(rng, [size if rng.random() < 0.7 else 1 for size in shape][rng.integers(2) :], dtype)
        for dtype in (a_dtype, b_dtype)
    )

    assert_same(place.get(getattr(ops, name)(place.put(a), place.put(b))), numpy_result(name, a, b))


@everywhere
@pytest.mark.parametrize("a_dtype", DTYPES, ids=str)
def test_every_pair_of_dtypes_compares_its_extremes_as_numpy_does(place, a_dtype):
    for turn, b_dtype in enumerate(DTYPES):
        name = COMPARISONS[(turn + DTYPES.index(a_dtype)) % 6]
        a, b = (grid.copy() for grid in np.meshgrid(extremes(a_dtype), extremes(b_dtype)))

        assert_same(place.get(getattr(ops, name)(place.put(a), place.put(b))), numpy_result(name, a, b))


@everywhere
@pytest.mark.parametrize("name", COMPARISONS)
def test_int64_and_uint64_compare_exactly(place, name):
    a, b = np.meshgrid(extremes(np.dtype("int64")), extremes(np.dtype("uint64")))

    actual = place.get(getattr(ops, name)(place.put(a), place.put(b)))

    assert_same(actual, getattr(np, name)(a.astype(object), b.astype(object)))


@everywhere
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_scalars_promote_as_in_numpy(place, dtype):
    x = extremes(dtype)
    scalars = [
        True,
        0,
        -1,
        255,
        256,
        257,
        2049,
        2**53 + 1,
        0.1,
        1e-40,
        1e300,
        np.nan,
        np.float32(0.1),
        np.array(-1),
    ]
    for scalar in scalars + ([2**63, -(2**70)] if dtype.kind in "iuf" else []):
        # NumPy's rule for Python numbers, which ml_dtypes follows only in some versions.
        is_weak = dtype.name == "bfloat16" and type(scalar) in (int, float)
        with np.errstate(over="ignore"):
            expected = numpy_result("less_equal", x, np.float32(scalar).astype(dtype) if is_weak else scalar)
        assert_same(place.get(ops.less_equal(place.put(x), scalar)), expected)
    for scalar in (0, 256, 1e-60, np.nan):
        assert_same(place.get(ops.logical_xor(scalar, place.put(x))), x.astype(bool) ^ bool(scalar))


@everywhere
@few_examples
@given(rng=seeds, shape=shapes(min_dims=1))
def test_out_is_filled_and_returned(place, rng, shape):
    a, b = (awkward(rng, shape, np.dtype("float32")) for _ in range(2))
    out = place.put(scrambled(rng, ~numpy_result("less", a, b)))

    assert ops.less(place.put(a), place.put(b), out=out) is out

    assert_same(place.get(out), numpy_result("less", a, b))


@everywhere
def test_out_may_overlap_an_operand(place):
    values = np.random.default_rng(7).random(100_001) < 0.5
    x = place.put(values.copy())

    ops.logical_xor(x[1:], x[:-1], out=x[1:])

    assert_same(place.get(x)[1:], values[1:] ^ values[:-1])


@everywhere
def test_bad_arguments_are_named(place):
    x = place.put(np.ones((2, 3)))
    with pytest.raises(ValueError, match=r"shapes \(2, 3\) and \(2,\) cannot be broadcast"):
        ops.less(x, x[:, 0])
    with pytest.raises(TypeError, match="out= has dtype float64, but the result is bool"):
        ops.less(x, x, out=x)
    with pytest.raises(TypeError, match="not None"):
        ops.equal(x, None)


@everywhere
def test_an_integer_past_64_bits_compares_by_its_value(place):
    x = place.put(np.array([False, True]))
    assert place.get(ops.less(x, 2**70)).tolist() == [True, True]
    assert place.get(ops.less(x, -(2**70))).tolist() == [False, False]
    assert place.get(ops.logical_and(x, 2**70)).tolist() == [False, True]
