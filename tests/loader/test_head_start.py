"""From its second epoch on, a loader begins the next one early. Nothing but the speed may show that."""

import gc
import os
import threading
import time
import weakref
from itertools import islice

import numpy as np
import pytest
from epochs import AUGMENT, small_loader, small_rec, steps
from images import join, jpeg, jpegs, write_rec

import recio
from recio import transforms as T


@pytest.fixture(scope="module")
def rec(tmp_path_factory):
    return small_rec(tmp_path_factory.mktemp("head_start") / "a.rec", 66)


def head_start(loader):
    head = loader._pipeline._head_starts.get(os.getpid())
    return head.pending if head else []


def warmed(loader):
    steps(loader), steps(loader)
    assert len(head_start(loader)) == 3
    return loader


def fresh_epoch(path, epoch, **options):
    loader = small_loader(path, 4, **options)
    loader.set_epoch(epoch)
    return steps(loader)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
def test_epochs_in_a_row_equal_those_of_fresh_loaders(rec, shuffle, device):
    transform = [*AUGMENT, T.RandomChoice([T.MixUp(num_classes=66), T.CutMix(num_classes=66)])]
    loader = recio.Loader(rec, 4, transform, shuffle=shuffle, threads=3, device=device)
    for epoch in range(6):
        actual = join(loader)
        fresh = recio.Loader(rec, 4, transform, shuffle=shuffle, prefetch=0, device=device)
        fresh.set_epoch(epoch)
        np.testing.assert_equal(vars(actual), vars(join(fresh)))
        assert len(head_start(loader)) == (3 if epoch else 0)


def test_the_next_pass_delivers_the_batches_that_were_begun(rec):
    loader = warmed(small_loader(rec, 4, shuffle=True))
    addresses = [item.target.lease.address for item in head_start(loader)]
    kept = head_start(loader).copy()  # so that no other batch can get this memory

    batches = list(loader)

    assert [batch.images.ctypes.data for batch in batches[: len(kept)]] == addresses


@pytest.mark.parametrize("shuffle", [False, True])
def test_another_epoch_than_the_expected_one_is_right(rec, shuffle):
    loader = warmed(small_loader(rec, 4, shuffle=shuffle))
    loader.set_epoch(7)
    assert steps(loader) == fresh_epoch(rec, 7, shuffle=shuffle)
    assert not head_start(loader)


@pytest.mark.parametrize("done", [1, 16, 17])
def test_a_place_restored_within_the_expected_epoch_is_right(rec, done):
    other = small_loader(rec, 4, shuffle=True)
    other.set_epoch(2)
    list(zip(range(done), other, strict=False))
    loader = warmed(small_loader(rec, 4, shuffle=True))

    loader.load_state_dict(other.state_dict())

    assert steps(loader) == fresh_epoch(rec, 2, shuffle=True)[done:]


def test_a_transform_set_during_or_after_a_pass_applies_to_the_next(rec):
    loader = warmed(small_loader(rec, 4))
    loader.set_transform(T.Resize(5))
    for batch in loader:
        assert batch.images.shape[2:] == (5, 5)
        loader.set_transform(T.Resize(3))
    assert {batch.images.shape[2:] for batch in loader} == {(3, 3)}


def test_a_function_is_not_called_before_its_epoch(rec):
    levels = [0]
    loader = recio.Loader(rec, 4, T.Lambda(lambda image, rng: np.full_like(image, levels[-1])), dtype="uint8")
    for level in range(4):
        levels.append(level)
        assert (join(loader).images == level).all()


def test_state_statistics_and_threads_do_not_show_it(rec):
    loader = warmed(small_loader(rec, 4, threads=3))
    stats, state = loader.stats(), loader.state_dict()
    assert (stats.images, stats.from_seek_points, state["epoch"], state["position"]) == (132, 132, 1, 66)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("recio-")]


def test_a_bad_record_in_it_is_raised_at_its_own_batch(tmp_path):
    path = write_rec(tmp_path / "a.rec", [*jpegs(5), jpeg(40, 40)[:300], *jpegs(60)])
    loader = small_loader(path, 4)
    for epoch in range(2):  # each begins after the bad record
        loader.load_state_dict({**loader.state_dict(), "epoch": epoch, "position": 8})
        steps(loader)
    assert len(head_start(loader)) == 3
    batches = iter(loader)
    assert next(batches).indices.tolist() == [0, 1, 2, 3]
    with pytest.raises(recio.DecodeError, match="record 5"):
        next(batches)


@pytest.mark.parametrize("end", ["close", "drop"])
def test_its_memory_goes_with_the_loader(rec, end):
    loader = warmed(small_loader(rec, 4))
    lease = weakref.ref(head_start(loader)[0].target.lease)
    gc.disable()
    try:
        if end == "close":
            loader.close()
        else:
            del loader
        assert lease() is None
    finally:
        gc.enable()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_parent_and_child_both_go_on_after_a_fork(rec):
    loader, expected = warmed(small_loader(rec, 4, shuffle=True)), fresh_epoch(rec, 2, shuffle=True)
    if not (child := os.fork()):
        try:
            os._exit(steps(loader) != expected)
        finally:
            os._exit(2)
    assert steps(loader) == expected
    assert os.waitpid(child, 0)[1] == 0


def finish_head_start(loader):
    """Runs two epochs, and holds the second until the workers have done all that they were given."""
    steps(loader)
    batches = iter(loader)
    for _ in range(len(loader) - 1):
        next(batches)
    for item in batches.gi_frame.f_locals["batches"].gi_frame.f_locals["ahead"]:
        while not item.job.done:
            time.sleep(0.001)
    list(batches)
    assert head_start(loader)[0].job.done


def test_a_file_that_changes_between_epochs_is_read_again(tmp_path):
    loader = small_loader(path := small_rec(tmp_path / "a.rec", 66), 4)
    finish_head_start(loader)
    os.truncate(path, 0)
    with pytest.raises(recio.CorruptRecordError, match="record 0"):
        next(iter(loader))


def test_a_fault_that_is_over_by_its_epoch_does_not_count(tmp_path):
    path = small_rec(tmp_path / "a.rec", 66)
    loader, good, status = (
        small_loader(path, 4, on_error="skip", max_errors=1),
        path.read_bytes(),
        path.stat(),
    )

    def write_start(data):
        with open(path, "r+b") as file:
            file.write(data)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    write_start(bytes(4))
    finish_head_start(loader)
    write_start(good[:4])

    assert join(loader).indices.tolist() == list(range(66))


def test_closing_at_the_last_batch_ends_every_pass_alike(rec):
    for loader in small_loader(rec, 4), warmed(small_loader(rec, 4)):
        batches = iter(loader)
        list(islice(batches, len(loader)))
        loader.close()
        with pytest.raises(ValueError, match="the loader is closed"):
            next(batches)
