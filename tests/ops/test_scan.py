import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ops.arrays import (
    FLOATS,
    Gpu,
    assert_same,
    awkward,
    dtypes,
    everywhere,
    few_examples,
    scrambled,
    seeds,
    shapes,
)

from recio import ops

UFUNCS = {"cumsum": np.add, "cumprod": np.multiply, "cummax": np.maximum, "cummin": np.minimum}


def numpy_scan(name, x, axis=None, dtype=None):
    with np.errstate(all="ignore"):
        if name in ("cumsum", "cumprod"):
            return getattr(np, name)(x, axis, dtype)
        return UFUNCS[name].accumulate(x.ravel() if axis is None else x, axis or 0, dtype)


def scannable(rng, name, shape, dtype):
    """Values whose scan is exact, whatever the order of the operations."""
    if name in ("cummax", "cummin") or dtype not in FLOATS:
        return awkward(rng, shape, dtype)
    values = rng.choice([-1, 1], shape) * (1 if name == "cumprod" else rng.random(shape) < 0.05)
    return scrambled(rng, np.asarray(values).astype(dtype))


@everywhere
@pytest.mark.parametrize("name", UFUNCS)
@pytest.mark.parametrize("flat", [True, False])
@few_examples
@given(rng=seeds, shape=shapes(min_dims=1), dtype=dtypes)
def test_scan_equals_numpy(place, name, flat, rng, shape, dtype):
    x = scannable(rng, name, shape, dtype)
    axis = None if flat else int(rng.integers(-x.ndim, x.ndim))

    assert_same(place.get(getattr(ops, name)(place.put(x), axis)), numpy_scan(name, x, axis))


@everywhere
@few_examples
@given(rng=seeds, shape=shapes(1, 3), source=dtypes, target=dtypes, name=st.sampled_from(list(UFUNCS)))
def test_elements_are_cast_to_dtype_and_written_to_a_strided_out(place, rng, shape, source, target, name):
    axis = int(rng.integers(len(shape)))
    x = scrambled(
        rng, (rng.random(shape) * 1.9).astype(source) if target not in FLOATS else np.ones(shape, source)
    )
    out = place.put(scrambled(rng, np.ones(shape, target)))

    assert getattr(ops, name)(place.put(x), axis, out=out) is out

    assert_same(place.get(out), numpy_scan(name, x, axis, target))


@everywhere
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((8191,), 0),
        ((8192,), 0),
        ((8192 * 65 + 3,), 0),  # three groups of tiles
        ((3, 300_001), 1),  # rows longer than a group
        ((70, 8192), 1),  # rows that end where tiles do
        ((61, 9001), 1),
        ((2, 8192 * 32), 1),
        ((100_003, 3), 1),
        ((100_003, 3), 0),  # several rows to a warp, in parts
        ((5, 3001, 7), 1),
        ((20_000, 33), 0),  # the totals are themselves scanned in parts
        ((3, 20_001), 0),
    ],
)
@pytest.mark.parametrize(("name", "dtype"), [("cumsum", "int64"), ("cumsum", "int32"), ("cummax", "int32")])
def test_scan_carries_across_tiles_groups_and_parts(place, shape, axis, name, dtype):
    rng = np.random.default_rng(1)
    x = (rng.integers(-(2**30), 2**30, shape) + np.indices(shape)[axis] * 1000).astype(np.int32)

    actual = place.get(getattr(ops, name)(place.put(x), axis, dtype))

    assert_same(actual, numpy_scan(name, x, axis, dtype))


@everywhere
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shift", [0, 1])
def test_out_may_be_the_input_or_overlap_it(place, axis, shift):
    values = np.random.default_rng(2).integers(0, 100, (1001, 40))
    memory = place.put(values.copy())

    ops.cumsum(memory[:1000], axis, out=memory[shift : 1000 + shift])

    assert_same(place.get(memory)[shift : 1000 + shift], np.cumsum(values[:1000], axis))


@everywhere
def test_a_scalar_array_scans_to_one_element(place):
    assert_same(place.get(ops.cumsum(place.put(np.array(7, np.uint8)))), np.array([7], np.uint64))


@everywhere
def test_bad_arguments_are_named(place):
    x = place.put(np.ones((2, 3), np.int32))
    with pytest.raises(TypeError, match=r"axis=1\.0: axes are integers"):
        ops.cumsum(x, 1.0)
    with pytest.raises(TypeError, match=r"axis=\(0, 1\): expected one integer"):
        ops.cumsum(x, [0, 1])
    with pytest.raises(ValueError, match="axis 2 is out of bounds"):
        ops.cumsum(x, 2)
    with pytest.raises(ValueError, match=r"out= has shape \(2, 3\), but the result has shape \(6,\)"):
        ops.cumsum(x, out=x)
    with pytest.raises(TypeError, match="out= has dtype int32, but the result is int64"):
        ops.cumsum(x, 0, "int64", x)
    with pytest.raises(TypeError, match="complex64 is not supported"):
        ops.cumsum(x, dtype=np.complex64)


@pytest.mark.parametrize("dtype", ["int32", "float32"])
@pytest.mark.parametrize("shape", [(1000, 1000), (500_000, 2)])
def test_the_twin_needs_no_scratch_the_size_of_its_input(shape, dtype):
    x = np.ones(shape, dtype).T
    for axis in (None, 0, 1):
        tracemalloc.start()
        result = ops.cumsum(x, axis)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < result.nbytes + x.nbytes // 4


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_float_sums_are_rounded_once_and_repeat_exactly(dtype):
    x = (np.random.default_rng(3).random(3_000_000) / 100).astype(dtype)
    on_gpu = Gpu.put(x)

    first = Gpu.get(ops.cumsum(on_gpu))

    np.testing.assert_allclose(first, np.cumsum(x, dtype=np.longdouble), rtol=max(np.finfo(dtype).eps, 1e-14))
    for _ in range(3):
        assert_same(Gpu.get(ops.cumsum(on_gpu)), first)


@everywhere
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("shape", "axis"), [((100_000,), 0), ((3000, 40), 0), ((2, 300, 120), 0), ((9, 5000), 1)]
)
def test_float_sums_do_not_stall_where_their_own_type_would(place, dtype, shape, axis):
    x = (np.random.default_rng(11).integers(1, 4, shape) / 4).astype(dtype)  # exact in any order

    actual = place.get(ops.cumsum(place.put(x), axis))

    assert_same(actual, np.cumsum(x.astype(np.float64), axis).astype(dtype))


@everywhere
def test_a_flat_scan_fills_a_reversed_out_that_overlaps_its_input(place):
    values = np.arange(6000)
    memory = place.put(values.copy())

    ops.cumsum(memory.reshape(60, 100).T, out=memory[::-1])

    assert_same(place.get(memory)[::-1], np.cumsum(values.reshape(60, 100).T))
