import json
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from images import join, jpegs, read_epoch, write_rec

import recio
from recio import transforms as T
from recio.order._blocks import LANES, BlockOrder, block_length
from recio.order._sharding import Sharding
from recio.order._shuffles import epoch_key

CROP = [T.RandomResizedCrop(8)]
COUNT = 1000


@pytest.fixture(scope="module")
def rec(tmp_path_factory):
    return write_rec(tmp_path_factory.mktemp("blocks") / "train.rec", jpegs(10, 16, 32) * (COUNT // 10))


def order_of(count, length, epoch=0):
    return BlockOrder(count, length, epoch_key(0, epoch, "blocks"))


def loader(rec, batch_size, **options):
    return recio.Loader(rec, batch_size, CROP, **{"shuffle": "blocks", "dtype": "uint8", **options})


@given(st.integers(0, 150_000), st.integers(1, 1024), st.integers(0, 99))
def test_the_order_is_a_permutation(count, length, epoch):
    slots = np.arange(count)

    np.testing.assert_array_equal(np.sort(order_of(count, length, epoch)[slots]), slots)


def test_the_order_never_changes():
    """Saved states depend on it."""
    order = order_of(1_281_167, block_length(1_281_167, 146 * 10**9))

    assert order[np.array([0, 1, 96, 1_281_166])].tolist() == [30953, 1015902, 30970, 90406]


def test_a_slot_can_be_looked_up_alone_in_a_huge_order():
    order, slots = order_of(5 * 10**9, 600), 5 * 10**9 - 1 - np.arange(500)

    together = order[slots]

    assert [order[slots[i : i + 1]][0] for i in range(500)] == together.tolist()
    assert len(set(together.tolist())) == 500
    assert 2**32 < together.max() < 5 * 10**9


def test_few_blocks_are_open_at_a_time():
    indices = order_of(200_000, 100)[np.arange(50_000, 50_000 + LANES * 100)]

    runs = 1 + (np.diff(np.sort(indices)) > 100).sum()

    assert LANES // 2 < runs <= 2 * LANES + 1


def test_a_batch_mixes_a_sorted_file():
    classes = order_of(20_000, block_length(20_000, 10**8))[np.arange(256)] // 1000

    assert len(set(classes.tolist())) >= 18


def test_samples_meet_other_samples_in_each_epoch():
    first, second = (np.argsort(order_of(100_000, 36, e)[np.arange(100_000)]) // 256 for e in (0, 1))

    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05
    assert (first[1:] == first[:-1]).mean() < 0.2  # neighbours in the file are seldom in one batch


@pytest.mark.parametrize("world_size", [2, 3, 8, 24, 64, 256, 768])
def test_each_rank_has_long_runs_to_itself(world_size):
    count = 768 * 2000
    steps = Sharding(50, world_size - 1, world_size).batches(order_of(count, 800), interleaved=True)

    mine = np.sort(np.concatenate([rows.indices for rows in steps]))

    assert len(mine) == count // world_size
    assert len(mine) / (1 + (np.diff(mine) > 1).sum()) > (700 if LANES % world_size == 0 else 90)


@pytest.mark.parametrize("last_batch", ["partial", "pad"])
@pytest.mark.parametrize("world_size", [1, 3, 7])
def test_every_sample_is_valid_once(rec, world_size, last_batch):
    options = {"world_size": world_size, "last_batch": last_batch}
    ranks = [list(loader(rec, 24, rank=rank, **options)) for rank in range(world_size)]

    assert {len(batches) for batches in ranks} == {-(-COUNT // (24 * world_size))}
    assert sorted(join(batch for batches in ranks for batch in batches).indices) == list(range(COUNT))


def test_a_step_does_not_depend_on_the_world_size(rec):
    ranks = [loader(rec, 12, rank=rank, world_size=4) for rank in range(4)]

    for whole, *parts in zip(loader(rec, 48), *ranks, strict=True):
        expected, actual = join([whole]), join(parts)
        np.testing.assert_array_equal(
            actual.images[np.argsort(actual.indices)], expected.images[np.argsort(expected.indices)]
        )


def test_seeds_and_epochs_differ_and_batch_sizes_do_not(rec):
    both = loader(rec, 50)
    first, second = join(both).indices, join(both).indices

    assert (first == second).mean() < 0.05
    assert (first == join(loader(rec, 50, seed=1)).indices).mean() < 0.05
    np.testing.assert_array_equal(read_epoch(rec, CROP, 7, shuffle="blocks").indices, first)


@pytest.mark.parametrize("steps", [0, 1, 7, 10])
def test_resuming_equals_the_uninterrupted_run(rec, steps):
    stopped, resumed = loader(rec, 100), loader(rec, 100)
    head = list(islice(stopped, steps))

    resumed.load_state_dict(json.loads(json.dumps(stopped.state_dict())))

    np.testing.assert_array_equal(join([*head, *resumed]).images, join(loader(rec, 100)).images)


@pytest.mark.parametrize("world_size", [2, 3])
def test_a_save_on_four_ranks_restores_on_fewer(rec, world_size):
    before = [loader(rec, 25, rank=rank, world_size=4) for rank in range(4)]
    batches = [batch for each in before for batch in islice(each, 4)]

    for rank in range(world_size):
        after = loader(rec, 25, rank=rank, world_size=world_size)
        after.load_state_dict(before[1].state_dict())
        batches += after

    assert sorted(join(batches).indices) == list(range(COUNT))


def test_a_state_of_the_other_shuffle_is_refused(rec):
    with pytest.raises(ValueError, match="shuffle=True"):
        loader(rec, 10).load_state_dict(loader(rec, 10, shuffle=True).state_dict())
