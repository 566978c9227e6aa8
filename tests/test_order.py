import hashlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recio.order._sharding import Sharding
from recio.order._shuffles import FileOrder, epoch_key, shuffled

SMALL, LARGE = 20_000, 200_000  # shuffled by sorting, and by a Feistel network


def order_of(count, seed=0, epoch=0):
    return shuffled(count, epoch_key(seed, epoch, "order"))[np.arange(count)]


def chi_square_in_deviations(counts, freedom):
    expected = counts.mean()
    return (((counts - expected) ** 2 / expected).sum() - freedom) / (2 * freedom) ** 0.5


@pytest.mark.parametrize("count", [0, 1, 2, 3, 1000, 65_536, 65_537, 257**2, 257**2 + 1, 100_003])
def test_a_shuffle_is_a_permutation(count):
    np.testing.assert_array_equal(np.sort(order_of(count)), np.arange(count))


def test_version_1_of_the_shuffle_never_changes():
    """Stored states name places in these orders. A new order needs a new SHUFFLE_VERSION beside this one."""
    orders = [order_of(count, seed=7, epoch=3) for count in (10, 65_536, 65_537)]
    huge = shuffled(42_474_557, epoch_key(7, 3, "order"))[np.array([0, 1, 42_474_556])]

    assert orders[0].tolist() == [2, 3, 6, 8, 4, 0, 7, 5, 1, 9]
    assert [hashlib.sha256(order.astype("<i8")).hexdigest()[:12] for order in orders[1:]] == [
        "75d47a143448",
        "753e4029dfe9",
    ]
    assert huge.tolist() == [6452331, 6981739, 38428051]
    assert epoch_key(7, 3, "plan") == 15623732017654317222


def test_every_order_of_four_samples_is_equally_likely():
    _, counts = np.unique([order_of(4, seed) for seed in range(4800)], axis=0, return_counts=True)

    assert len(counts) == 24
    assert abs(chi_square_in_deviations(counts, 23)) < 4


@pytest.mark.parametrize("count", [SMALL, LARGE])
@pytest.mark.parametrize("pair", ["slot", "next slot", "a grid row on", "next epoch", "next seed"])
def test_the_sample_in_a_slot_is_independent_of(count, pair):
    order = order_of(count)
    other = {
        "slot": lambda: np.arange(count),
        "next slot": lambda: np.roll(order, 1),
        "a grid row on": lambda: np.roll(order, int(count**0.5) + 1),
        "next epoch": lambda: order_of(count, epoch=1),
        "next seed": lambda: order_of(count, seed=1),
    }[pair]()

    for digit in (lambda values: values * 20 // count, lambda values: values % 20):
        counts = np.bincount(digit(order) * 20 + digit(other), minlength=400)
        assert abs(chi_square_in_deviations(counts, 19 * 19)) < 4


def test_a_seed_and_an_epoch_do_not_trade_places():
    assert order_of(100, seed=1, epoch=0).tolist() != order_of(100, seed=0, epoch=1).tolist()


def test_batches_of_a_sorted_set_hold_as_many_classes_as_numpys_shuffle_gives():
    def classes_per_batch(order):
        return np.mean([len(set(batch)) for batch in (order // 200).reshape(-1, 250).tolist()])

    reference = classes_per_batch(np.random.default_rng(0).permutation(LARGE))

    assert classes_per_batch(order_of(LARGE)) == pytest.approx(reference, rel=0.005)


@settings(max_examples=400)
@given(
    count=st.integers(0, 300),
    start=st.integers(0, 300),
    batch_size=st.integers(1, 20),
    world_size=st.integers(1, 9),
    last_batch=st.sampled_from(["partial", "drop", "pad"]),
)
def test_ranks_take_equal_steps_and_each_slot_is_valid_once(count, start, batch_size, world_size, last_batch):
    start, stride = start % (count + 1), batch_size * world_size
    shardings = [Sharding(batch_size, rank, world_size, last_batch) for rank in range(world_size)]

    steps = list(zip(*(each.batches(FileOrder(count), start) for each in shardings), strict=True))

    remainder = (count - start) % stride
    end = count - remainder if last_batch == "drop" else count
    last = -(-remainder // world_size) if remainder and last_batch == "partial" else batch_size
    assert len(steps) == shardings[0].steps(count - start)
    assert [i for step in steps for rows in step for i in rows.indices[: rows.valid]] == [*range(start, end)]
    for number, step in enumerate(steps, 1):
        assert {len(rows.indices) for rows in step} == {last if number == len(steps) else batch_size}
        assert {rows.end for rows in step} == {min(start + number * stride, count)}
        assert all(0 <= index < count for rows in step for index in rows.indices)


@pytest.mark.parametrize("batch_size", [100, 9000])
def test_a_long_epoch_follows_its_order(batch_size):
    order = shuffled(100_003, 5)

    steps = zip(*(Sharding(batch_size, rank, 3).batches(order) for rank in range(3)), strict=True)

    joined = np.concatenate([rows.indices[: rows.valid] for step in steps for rows in step])
    np.testing.assert_array_equal(joined, order[np.arange(100_003)])
