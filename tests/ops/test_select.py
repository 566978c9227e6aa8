import itertools

import numpy as np
import pytest
from hypothesis import given
from ops.arrays import assert_same, awkward, dtypes, everywhere, few_examples, scrambled, seeds, shapes

from recio import ops


def sparse(rng, shape, dtype):
    """Extreme values, with no, some or only zeros."""
    kept = rng.random(shape) < rng.choice([0, 0.05, 0.5, 1])
    return scrambled(rng, np.where(kept, awkward(rng, shape, dtype), np.zeros((), dtype)))


@everywhere
@pytest.mark.parametrize("name", ["flatnonzero", "argwhere"])
@few_examples
@given(rng=seeds, shape=shapes(), dtype=dtypes)
def test_indices_equal_numpy(place, name, rng, shape, dtype):
    x = sparse(rng, shape, dtype)

    assert_same(place.get(getattr(ops, name)(place.put(x))), getattr(np, name)(x.astype(bool)))


@everywhere
@few_examples
@given(rng=seeds, shape=shapes(min_dims=1), dtype=dtypes)
def test_nonzero_equals_numpy(place, rng, shape, dtype):
    x = sparse(rng, shape, dtype)

    for actual, expected in zip(ops.nonzero(place.put(x)), np.nonzero(x.astype(bool)), strict=True):
        assert_same(place.get(actual), expected)


@everywhere
@few_examples
@given(rng=seeds, shape=shapes(), dtype=dtypes)
def test_count_nonzero_equals_numpy(place, rng, shape, dtype):
    x = sparse(rng, shape, dtype)
    some = tuple(int(a) for a in rng.permutation(x.ndim)[: rng.integers(x.ndim + 1)])
    for axis, keepdims in ((None, False), (some, rng.random() < 0.5)):
        actual = place.get(ops.count_nonzero(place.put(x), axis, keepdims=keepdims))
        assert_same(actual, np.sum(x.astype(bool), axis, np.int64, keepdims=keepdims))


@everywhere
@few_examples
@given(rng=seeds, shape=shapes(min_dims=1), dtype=dtypes)
def test_boolean_mask_equals_numpy_indexing(place, rng, shape, dtype):
    x = awkward(rng, shape, dtype)
    axis = int(rng.integers(x.ndim))
    mask = sparse(rng, shape[axis : rng.integers(axis, x.ndim) + 1], np.dtype(bool))

    actual = place.get(ops.boolean_mask(place.put(x), place.put(mask), axis))

    assert_same(actual, x[(*[slice(None)] * axis, mask)])


@everywhere
@few_examples
@given(rng=seeds, shape=shapes(), dtype=dtypes)
def test_masked_scatter_equals_numpy_assignment(place, rng, shape, dtype):
    x, source = awkward(rng, shape, dtype), awkward(rng, (2, *shape), dtype)
    mask = sparse(
        rng, [size if rng.random() < 0.7 else 1 for size in shape][rng.integers(2) :], np.dtype(bool)
    )
    on_place = place.put(x)

    actual = place.get(ops.masked_scatter(on_place, place.put(mask), place.put(source)))

    expected, full = x.copy(), np.broadcast_to(mask, shape)
    expected[full] = source.ravel()[: full.sum()]
    assert_same(actual, expected)
    assert_same(place.get(on_place), x)


@everywhere
@few_examples
@given(rng=seeds, shape=shapes(), dtype=dtypes)
def test_unique_consecutive_finds_the_runs(place, rng, shape, dtype):
    x = sparse(rng, shape, dtype)
    items = (x.astype(np.float64) if dtype.kind in "fV" else x).ravel().tolist()
    lengths = np.array([len(list(run)) for _, run in itertools.groupby(items)], np.int64)

    values, inverse, counts = ops.unique_consecutive(place.put(x), return_inverse=True, return_counts=True)

    assert_same(place.get(counts), lengths)
    assert_same(place.get(values), x.ravel()[np.cumsum(lengths) - lengths])
    assert_same(place.get(inverse), np.repeat(np.arange(len(lengths)), lengths).reshape(shape))


@everywhere
def test_unique_consecutive_returns_only_what_is_asked_for(place):
    x = place.put(np.array([4, 4, 9, 4]))
    assert place.get(ops.unique_consecutive(x)).tolist() == [4, 9, 4]
    assert place.get(ops.unique_consecutive(x, return_counts=True)[1]).tolist() == [2, 1, 1]
    assert place.get(ops.unique_consecutive(x, return_inverse=True)[1]).tolist() == [0, 0, 1, 2]


@everywhere
@pytest.mark.parametrize("dtype", ["bool", "uint8", "float32"])
@pytest.mark.parametrize("share", [0, 0.001, 0.4, 1])
def test_selection_over_many_tiles(place, dtype, share):
    rng = np.random.default_rng(4)
    x = ((rng.random((301, 1001)) < share) * rng.integers(1, 256, (301, 1001))).astype(dtype)
    on_place = place.put(x)

    assert_same(place.get(ops.argwhere(on_place)), np.argwhere(x))
    assert_same(place.get(ops.boolean_mask(on_place, on_place)), x[x != 0])
    starts = np.flatnonzero(np.append(True, x.ravel()[1:] != x.ravel()[:-1]))
    lengths = place.get(ops.unique_consecutive(on_place, return_counts=True)[1])
    assert_same(lengths, np.diff(starts, append=x.size))
    for axis in (0, 1):
        assert_same(place.get(ops.count_nonzero(on_place, axis)), np.count_nonzero(x, axis))


@everywhere
def test_a_host_mask_selects_samples_of_a_batch(place):
    batch = np.random.default_rng(5).integers(0, 256, (9, 3, 128, 128), np.uint8)
    keep = np.arange(9) % 4 > 0

    assert_same(place.get(ops.boolean_mask(place.put(batch), keep)), batch[keep])


@everywhere
def test_bad_arguments_are_named(place):
    x = place.put(np.ones((2, 3), np.int32))
    with pytest.raises(ValueError, match=r"mask of shape \(3,\) does not match shape \(2, 3\) from axis 0"):
        ops.boolean_mask(x, x[0])
    with pytest.raises(ValueError, match="selects 6 elements, but source has only 3"):
        ops.masked_scatter(x, x, x[0])
    with pytest.raises(TypeError, match="mask must be an array, not None"):
        ops.boolean_mask(x, None)
    with pytest.raises(TypeError, match="source must be an array, not None"):
        ops.masked_scatter(x, x, None)
    with pytest.raises(ValueError, match="cannot be broadcast"):
        ops.masked_scatter(x[0], x, x)
    with pytest.raises(TypeError, match="source has dtype float64"):
        ops.masked_scatter(x, x, place.put(np.ones(6)))
    with pytest.raises(ValueError, match="at least one dimension"):
        ops.nonzero(place.put(np.array(1)))
