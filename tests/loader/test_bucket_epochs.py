"""The epochs that are made of buckets: across ranks, with bad images, and resumed."""

import json
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from epochs import flat, global_steps, indices, steps, valid_rows
from hypothesis import given
from hypothesis import strategies as st
from images import jpeg, write_rec
from loader.bucketed import COUNT, SHAPES, SIZES, bucket_loader, nearest, shaped_images, write_shaped_rec

import recio
from recio import transforms as T
from recio.order._blocks import BlockOrder
from recio.order._buckets import Buckets
from recio.order._sharding import LAST_BATCHES, Sharding
from recio.order._shuffles import shuffled
from recio.samplers import ClassBalancedSampler, MixSampler, PKSampler


@pytest.fixture(scope="module")
def rec(tmp_path_factory):
    return write_shaped_rec(tmp_path_factory.mktemp("buckets"))


def ranks(path, batch_size, world_size, **options):
    return [
        bucket_loader(path, batch_size, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]


@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
@pytest.mark.parametrize("last_batch", ["partial", "pad"])
def test_all_ranks_get_one_size_in_each_step_and_every_sample_once(rec, shuffle, last_batch):
    loaders = ranks(rec, 3, 3, shuffle=shuffle, last_batch=last_batch)

    passes = [list(loader) for loader in loaders]

    assert [len(batches) for batches in passes] == [len(loader) for loader in loaders]
    for step in zip(*passes, strict=True):
        (shape,) = {batch.images.shape for batch in step}
        assert {nearest(SHAPES[index]) for batch in step for index in batch.indices} == {shape[2:]}
        assert last_batch == "partial" or shape[0] == 3
    assert sorted(indices(map(valid_rows, flat(passes)))) == list(range(COUNT))


def test_each_epoch_has_another_order_of_the_sizes(rec):
    loader = bucket_loader(rec, 2, shuffle=True)

    first, second = ([batch.images.shape for batch in loader] for _ in range(2))

    assert first != second
    assert sorted(first) == sorted(second)


def test_dropping_leaves_out_the_remainder_of_each_bucket(rec):
    loaders = ranks(rec, 2, 2, shuffle=True, last_batch="drop")

    delivered = global_steps(loaders)

    assert {len(step) for step in delivered} == {4}
    assert len(delivered) == len(loaders[0]) == sum(n // 4 for n in Counter(map(nearest, SHAPES)).values())
    assert len(set(indices(delivered))) == 4 * len(delivered)
    steps(loaders[0])  # The finished pass causes no warning.


def test_a_bucket_that_dropping_never_delivers_is_reported(rec):
    smallest = min(Counter(map(nearest, SHAPES)).values())

    with pytest.warns(recio.RecioWarning, match=f"leaves {smallest} samples out of every epoch"):
        steps(bucket_loader(rec, smallest + 1, last_batch="drop"))


@pytest.mark.parametrize("shuffle", [True, "blocks"])
def test_steps_do_not_depend_on_the_number_of_ranks(rec, shuffle):
    alone = steps(bucket_loader(rec, 6, shuffle=shuffle))

    together = global_steps(ranks(rec, 2, 3, shuffle=shuffle))

    assert list(map(sorted, together)) == list(map(sorted, alone))


def test_resuming_from_every_batch_matches_the_uninterrupted_run(rec):
    loader = bucket_loader(rec, 5, shuffle=True)
    loader.set_epoch(3)
    whole, states = zip(
        *[(valid_rows(batch), json.dumps(loader.state_dict())) for batch in loader], strict=True
    )

    for done, state in enumerate(states, 1):
        resumed = bucket_loader(rec, 5, SIZES[::-1], shuffle=True)
        resumed.load_state_dict(json.loads(state))

        assert steps(resumed) == list(whole[done:])
        assert len(resumed) == len(whole)


ORDERS = {
    "shuffled": lambda: {"shuffle": True},
    "blocks": lambda: {"shuffle": "blocks"},
    "list": lambda: {"sampler": [*range(COUNT - 1, 9, -1), 20, 20, 21]},
    "classes": lambda: {"sampler": ClassBalancedSampler(np.arange(COUNT) // 25)},
    "mixture": lambda: {"sampler": MixSampler([20, COUNT - 20], [3, 1])},
    "mixture in blocks": lambda: {"sampler": MixSampler([20, COUNT - 20], [3, 1]), "shuffle": "blocks"},
}


@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
def test_resuming_on_other_ranks_loses_and_repeats_nothing(rec, order):
    whole = flat(steps(bucket_loader(rec, 4, **order())))
    unbucketed = recio.Loader(rec, 4, [T.Resize((4, 4))], dtype="uint8", **order())
    delivered = []
    state = None

    for batch_size, world_size, count in [(2, 2, 3), (3, 3, 2), (1, 2, 4), (5, 1, None)]:
        loaders = [
            bucket_loader(rec, batch_size, rank=rank, world_size=world_size, **order())
            for rank in range(world_size)
        ]
        for loader in loaders:
            if state:
                loader.load_state_dict(state)
            delivered += flat(map(valid_rows, islice(loader, count)))
        state = loaders[-1].state_dict()

    assert sorted(delivered) == sorted(whole)
    assert sorted(row.index for row in whole) == sorted(indices(steps(unbucketed)))


@given(
    count=st.integers(0, 40_000),
    layouts=st.lists(st.tuples(st.integers(30, 900), st.integers(1, 4), st.integers(0, 20)), max_size=3),
    last_batch=st.sampled_from(LAST_BATCHES),
    interleaved=st.booleans(),
)
def test_any_chain_of_resumptions_gives_each_slot_once(count, layouts, last_batch, interleaved):
    shapes = np.random.default_rng(count).integers(8, 41, (count, 2))
    buckets = Buckets([*SIZES, (1, 7)], shapes)
    order = shuffled(count, 5)
    place = 0, None
    slots = [np.empty(0, np.int64)]

    for batch_size, world_size, most_steps in [*layouts, (100, 2, None)]:
        for rank in range(world_size):
            sharding = Sharding(batch_size, rank, world_size, last_batch)
            requests = list(islice(buckets.batches(order, sharding, interleaved, *place), most_steps))
            slots += [request.slots[: request.valid] for request in requests]
        place = (requests[-1].end, requests[-1].cursors) if requests else place

    uses = np.bincount(np.concatenate(slots), minlength=count)
    assert uses.max(initial=0) <= 1
    assert last_batch == "drop" or uses.all()


def test_the_buckets_of_an_order_never_change():
    """Saved states depend on them."""
    buckets = Buckets(SIZES, np.array(SHAPES))

    requests = list(buckets.batches(shuffled(COUNT, 1), Sharding(4), False, 0, None))

    assert (requests[0].indices.tolist(), requests[0].size) == ([26, 21, 24, 52], (7, 9))
    assert requests[5].cursors == (13247724, (0, 31, 17, 22))


def test_in_blocks_a_rank_mostly_keeps_to_its_own_lanes():
    buckets = Buckets(SIZES, np.random.default_rng(0).integers(8, 41, (50_000, 2)))

    requests = buckets.batches(BlockOrder(50_000, 40, 1), Sharding(32, 3, 8), True, 0, None)

    assert np.mean(np.concatenate([request.slots for request in requests]) % 8 == 3) > 0.7


def test_the_length_is_that_of_the_draws_of_the_named_epoch(rec):
    torch = pytest.importorskip("torch")

    def weighted():
        return torch.utils.data.WeightedRandomSampler(
            [1.0] * COUNT, 50, generator=torch.Generator().manual_seed(0)
        )

    for sampler in (weighted, lambda: MixSampler([20, COUNT - 20], [3, 1])):
        asked, unasked = (bucket_loader(rec, 4, sampler=sampler()) for _ in range(2))
        lengths = set()
        for epoch in range(8):
            asked.set_epoch(epoch)
            length = len(asked)
            delivered = steps(asked)

            assert length == len(delivered) == len(asked)
            assert delivered == steps(unasked)
            lengths.add(length)
        assert len(lengths) > 1


def test_samplers_that_buckets_would_break_are_refused(rec):
    torch = pytest.importorskip("torch")
    sharded = torch.utils.data.DistributedSampler(range(COUNT), 2, 0)

    with pytest.raises(ValueError, match="would break up PKSampler's batches"):
        bucket_loader(rec, 4, sampler=PKSampler(np.arange(COUNT) % 5, 2, 2))
    with pytest.raises(ValueError, match="DistributedSampler gives only one rank's"):
        bucket_loader(rec, 4, sampler=sharded)


def damaged_rec(tmp_path):
    """Image 7 has no header, and the two that are alone in a bucket of (1, 20) are cut short."""
    images = shaped_images()
    cut = jpeg(200, 10)[:700]
    return write_rec(tmp_path / "damaged.rec", [*images[:7], b"no image", *images[8:20], cut, cut])


def test_skipping_keeps_each_batchs_size(tmp_path):
    loader = bucket_loader(damaged_rec(tmp_path), 2, [*SIZES, (1, 20)], on_error="skip")

    batches = list(loader)

    assert len(batches) == len(loader)
    assert sorted(indices(map(valid_rows, batches))) == [index for index in range(20) if index != 7]
    assert [batch.images.shape for batch in batches if not batch.valid].count((2, 3, 1, 20)) == 1
    assert sorted(loader.stats().skipped) == [7, 20, 21]


def test_a_pass_goes_on_after_the_batch_that_raised(tmp_path):
    path = damaged_rec(tmp_path)
    skipping = bucket_loader(path, 2, [*SIZES, (1, 20)], shuffle=True, on_error="skip")
    expected = steps(skipping)
    batches = iter(bucket_loader(path, 2, [*SIZES, (1, 20)], shuffle=True))
    errors = 0

    for step in expected:
        try:
            assert valid_rows(next(batches)) == step
        except recio.DecodeError:
            errors += 1

    assert errors == 2
    assert next(batches, None) is None


def test_only_a_state_with_buckets_has_version_2(rec):
    plain = recio.Loader(rec, 4, [T.Resize((4, 4))]).state_dict()
    bucketed = bucket_loader(rec, 4).state_dict()

    assert plain["version"] == 1
    assert bucketed == plain | {"version": 2, "buckets": {"hash": 0, "cursors": []}}


def state_after(loader, count):
    list(islice(loader, count))
    return loader.state_dict()


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_torchs_distributed_checkpoint_carries_the_cursors(rec, tmp_path):
    checkpoint = pytest.importorskip("torch.distributed.checkpoint")
    saving, resumed, whole = (bucket_loader(rec, 4, shuffle=True) for _ in range(3))
    state_after(saving, 5)

    checkpoint.save({"loader": saving}, checkpoint_id=tmp_path)
    checkpoint.load({"loader": resumed}, checkpoint_id=tmp_path)

    assert steps(resumed) == steps(whole)[5:]


def test_a_state_without_buckets_resumes_with_them(rec):
    plain = recio.Loader(rec, 4, [T.Resize((4, 4))], shuffle=True, dtype="uint8")
    before = indices(map(valid_rows, islice(plain, 5)))
    resumed = bucket_loader(rec, 3, shuffle=True)

    resumed.load_state_dict(plain.state_dict())

    assert sorted(before + indices(steps(resumed))) == list(range(COUNT))


@pytest.mark.parametrize("transform", [T.BucketCrop([(4, 6), (5, 5), (6, 4), (9, 1)]), T.Resize((4, 4))])
def test_other_buckets_can_take_over_only_between_epochs(rec, transform):
    other = recio.Loader(rec, 4, transform, shuffle=True, dtype="uint8")

    other.load_state_dict(state_after(bucket_loader(rec, 4, shuffle=True), 3))
    with pytest.raises(ValueError, match=r"buckets that this loader does not have.*set_epoch\(1\)"):
        steps(other)
    other.load_state_dict(state_after(bucket_loader(rec, 4, shuffle=True, last_batch="drop"), None))

    assert steps(other) == []
    assert sorted(indices(steps(other))) == list(range(COUNT))


@pytest.mark.parametrize(
    ("buckets", "error", "message"),
    [
        ({"hash": 1}, ValueError, "lacks buckets.cursors"),
        ({"hash": 1, "cursors": [0, COUNT + 1]}, ValueError, "cursors=62"),
        ({"hash": 1, "cursors": ["0"]}, TypeError, "expected an integer"),
    ],
)
def test_damaged_cursors_are_refused(rec, buckets, error, message):
    loader = bucket_loader(rec, 4)

    with pytest.raises(error, match=message):
        loader.load_state_dict(state_after(loader, 2) | {"buckets": buckets})


def test_set_transform_changes_the_buckets_even_after_restoring(rec):
    expected = steps(bucket_loader(rec, 4, shuffle=True))
    loader = recio.Loader(rec, 4, [T.Resize((4, 4))], shuffle=True, dtype="uint8")

    loader.load_state_dict(state_after(bucket_loader(rec, 4, shuffle=True), 3))
    loader.set_transform([T.BucketCrop(SIZES), T.RandomHorizontalFlip()])

    assert steps(loader) == expected[3:]
    assert len(loader) == len(expected)

    loader.set_transform([T.Resize((4, 4))])

    assert len(loader) == len(steps(loader)) == 16
    assert loader.state_dict()["version"] == 1
