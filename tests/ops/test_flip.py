import numpy as np
import pytest
from hypothesis import given
from ops.arrays import assert_same, awkward, dtypes, everywhere, few_examples, seeds, shapes

from recio import ops


@everywhere
@pytest.mark.parametrize("all_axes", [True, False])
@few_examples
@given(rng=seeds, shape=shapes(), dtype=dtypes)
def test_flip_equals_numpy(place, all_axes, rng, shape, dtype):
    x = awkward(rng, shape, dtype)
    axis = None if all_axes else [a - x.ndim * (a % 2) for a in range(x.ndim) if rng.random() < 0.5]

    assert_same(place.get(ops.flip(place.put(x), axis)), np.flip(x, axis))


@everywhere
@few_examples
@given(rng=seeds, shape=shapes(min_dims=2), dtype=dtypes, mask_dtype=dtypes)
def test_only_the_chosen_samples_are_flipped(place, rng, shape, dtype, mask_dtype):
    x, mask = awkward(rng, shape, dtype), (rng.random(shape[0]) < 0.5).astype(mask_dtype)
    axis = int(rng.integers(1, x.ndim))

    actual = place.get(ops.flip(place.put(x), axis, mask=place.put(mask) if rng.random() < 0.5 else mask))

    expected = x.copy()
    expected[mask.astype(bool)] = np.flip(x, axis)[mask.astype(bool)]
    assert_same(actual, expected)


@everywhere
@pytest.mark.parametrize("size", [15, 16, 16_384, 100_000, 100_003])
@pytest.mark.parametrize("dtype", ["uint8", "int32"])
def test_flip_over_many_blocks(place, size, dtype):
    x = np.random.default_rng(6).integers(0, 256, size).astype(dtype)

    assert_same(place.get(ops.flip(place.put(x))), x[::-1])


@everywhere
def test_the_result_is_a_copy_in_the_same_memory_order(place):
    values = np.arange(2 * 4 * 5 * 3).reshape(2, 4, 5, 3).transpose(0, 3, 1, 2)
    x = place.put(values)

    result = ops.flip(x, ())
    ops.cumsum(x, 0, out=x)

    assert result.strides == values.strides
    assert_same(place.get(result), np.arange(120).reshape(2, 4, 5, 3).transpose(0, 3, 1, 2))


@everywhere
def test_bad_arguments_are_named(place):
    x = place.put(np.ones((2, 3)))
    with pytest.raises(ValueError, match="repeats an axis"):
        ops.flip(x, (1, -1))
    with pytest.raises(ValueError, match="one value for each sample"):
        ops.flip(x, 1, mask=[True] * 3)
    with pytest.raises(ValueError, match="axis 0 counts the samples"):
        ops.flip(x, 0, mask=[True] * 2)


@everywhere
@pytest.mark.parametrize("axis", [np.array([0, -1]), np.array(1), np.int8(-1), range(2)], ids=repr)
def test_axes_may_be_numpys_integers_or_any_sequence(place, axis):
    x = np.arange(24).reshape(2, 3, 4)

    assert_same(place.get(ops.flip(place.put(x), axis)), np.flip(x, np.array(axis).tolist()))
