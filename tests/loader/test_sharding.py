import os

import numpy as np
import pytest
from epochs import flat, global_steps, indices, small_loader, small_rec, steps
from hypothesis import given
from hypothesis import strategies as st
from images import jpeg, write_rec

import recio
from recio._cpus import usable_cpus
from recio.order._environment import default_threads


@pytest.fixture(scope="module")
def rec_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sharding")

    def make(count):
        path = folder / f"{count}.rec"
        return path if path.exists() else small_rec(path, count)

    return make


def ranks(path, batch_size, world_size, **options):
    return [
        small_loader(path, batch_size, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]


@given(
    count=st.sampled_from([1, 3, 10, 24, 37]),
    batch_size=st.integers(1, 9),
    world_size=st.integers(1, 5),
    last_batch=st.sampled_from(["partial", "drop", "pad"]),
    shuffle=st.booleans(),
)
def test_ranks_take_len_steps_and_each_sample_is_valid_once(
    rec_of, count, batch_size, world_size, last_batch, shuffle
):
    loaders = ranks(rec_of(count), batch_size, world_size, last_batch=last_batch, shuffle=shuffle)

    passes = [list(loader) for loader in loaders]

    assert {len(each) for each in [*passes, *loaders]} == {len(loaders[0])}
    seen = flat(batch.labels[: batch.valid].tolist() for batch in flat(passes))
    dropped = count % (batch_size * world_size) if last_batch == "drop" else 0
    assert len(seen) == len(set(seen)) == count - dropped
    for step in zip(*passes, strict=True):
        assert len({batch.images.shape for batch in step}) == 1
        assert all(batch.labels.tolist() == batch.indices.tolist() for batch in step)


@pytest.mark.parametrize(
    ("last_batch", "expected"),
    [
        ("partial", [([8], 1), ([9], 1), ([0], 0), ([1], 0)]),
        ("pad", [([8, 9], 1), ([9, 0], 1), ([0, 1], 0), ([1, 2], 0)]),
        ("drop", [([0, 1], 2), ([2, 3], 2), ([4, 5], 2), ([6, 7], 2)]),
    ],
)
def test_the_last_step_of_ten_samples_on_four_ranks(rec_of, last_batch, expected):
    last = [list(loader)[-1] for loader in ranks(rec_of(10), 2, 4, last_batch=last_batch)]

    assert [(batch.indices.tolist(), batch.valid) for batch in last] == expected


def test_padding_is_real_images(rec_of):
    whole = next(iter(recio.Loader(rec_of(3), 3)))

    padded = next(iter(recio.Loader(rec_of(3), 8, last_batch="pad")))

    assert padded.valid == 3
    np.testing.assert_array_equal(padded.images, whole.images[padded.indices])


@pytest.mark.parametrize("world_size", [2, 3, 4, 12])
@pytest.mark.parametrize("last_batch", ["partial", "drop", "pad"])
def test_samples_and_crops_of_each_step_do_not_depend_on_world_size(rec_of, world_size, last_batch):
    options = {"shuffle": True, "seed": 5, "last_batch": last_batch}

    together = global_steps(ranks(rec_of(41), 12 // world_size, world_size, **options))

    assert together == steps(small_loader(rec_of(41), 12, **options))


def test_epochs_seeds_and_ranks_draw_different_crops(tmp_path):
    path = write_rec(tmp_path / "same.rec", [jpeg(64, 64)] * 8)
    first, other_rank = ranks(path, 4, 2)

    passes = [steps(first), steps(first), steps(other_rank), steps(ranks(path, 4, 2, seed=1)[0])]

    assert len({row.pixels for row in flat(flat(passes))}) == 16


def test_every_epoch_has_len_batches_in_a_new_order(rec_of):
    loader = small_loader(rec_of(37), 8, shuffle=True)

    passes = [steps(loader) for _ in range(10)]

    assert {len(each) for each in passes} == {len(loader)} == {5}
    assert len({tuple(indices(each)) for each in passes}) == 10
    assert loader.epoch == 9


def test_the_first_batch_of_a_sorted_file_holds_nearly_all_classes(tmp_path):
    path = write_rec(tmp_path / "sorted.rec", [jpeg(8, 8)] * 2000, np.arange(2000) // 100)

    batch = next(iter(small_loader(path, 256, shuffle=True)))

    assert len(set(batch.labels.tolist())) >= 19


def test_the_rank_comes_from_the_environment_unless_world_size_is_one(rec_of, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")

    assert indices(steps(small_loader(rec_of(10), 5))) == [5, 6, 7, 8, 9]
    assert indices(steps(small_loader(rec_of(10), 5, rank=0))) == [0, 1, 2, 3, 4]
    assert indices(steps(small_loader(rec_of(10), 5, world_size=1))) == list(range(10))


def test_a_process_group_that_starts_after_the_loader_was_made_counts(rec_of, monkeypatch):
    distributed = pytest.importorskip("torch.distributed")
    fake = pytest.importorskip("torch.testing._internal.distributed.fake_pg")
    monkeypatch.setenv("WORLD_SIZE", "2")  # and no RANK, as in the processes that Lightning starts
    loader = small_loader(rec_of(10), 5)
    with pytest.raises(ValueError, match="the rank is unknown"):
        len(loader)

    distributed.init_process_group("fake", rank=1, world_size=2, store=fake.FakeStore())
    try:
        assert indices(steps(loader)) == [5, 6, 7, 8, 9]
    finally:
        distributed.destroy_process_group()
    assert indices(steps(loader)) == [5, 6, 7, 8, 9]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 2, "world_size": 2}, "expected less than world_size=2"),
        ({"rank": 1}, "expected less than world_size=1"),
        ({"rank": -1, "world_size": 2}, "expected at least 0"),
        ({"world_size": 0}, "expected at least 1"),
        ({"world_size": 2}, "the rank is unknown"),
        ({"last_batch": "wrap"}, "expected one of 'partial', 'drop', 'pad'"),
    ],
)
def test_impossible_sharding_is_refused(rec_of, options, message):
    with pytest.raises(ValueError, match=message):
        small_loader(rec_of(3), 1, **options)


@pytest.mark.parametrize("text", ["two", "--1", "²"])
def test_a_variable_that_is_no_integer_is_named(rec_of, monkeypatch, text):
    monkeypatch.setenv("WORLD_SIZE", text)

    with pytest.raises(ValueError, match="environment variable WORLD_SIZE"):
        small_loader(rec_of(3), 1)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "800000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_a_containers_quota_limits_the_cpus(tmp_path, monkeypatch, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)

    assert usable_cpus(tmp_path) == expected


def test_the_ranks_of_a_machine_share_its_cpus(monkeypatch):
    monkeypatch.setattr("recio.order._environment.usable_cpus", lambda: 16)

    for local_ranks, threads in [("1", 16), ("4", 4), ("32", 1)]:
        monkeypatch.setenv("LOCAL_WORLD_SIZE", local_ranks)
        assert default_threads() == threads
