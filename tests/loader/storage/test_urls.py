"""A remote file gives the local one's batches, in few requests and bounded memory."""

import itertools
import threading
import time

import numpy as np
import pytest
from images import join, jpegs, read_epoch, write_rec
from loader.storage.served import COUNT, CROP, OPTIONS, assert_same, downloaded, photos

import recio
from recio.decode._spec import DecodeSpec
from recio.errors import RecioWarning
from recio.loader._engine import Engine
from recio.sources._catalog import Catalog
from recio.storage._buffers import Buffers


@pytest.mark.parametrize(
    "options",
    [{}, {"shuffle": True}, {"shuffle": "blocks", "prefetch": 0}, {"sampler": [5, 5, 700, 6, 5] * 30}],
)
def test_a_url_gives_the_batches_of_the_local_file(rec, web, options):
    epoch = read_epoch(web.rec, CROP, **options)

    assert_same(epoch, read_epoch(rec, CROP, **options))
    assert epoch.stats.from_seek_points == len(epoch.indices)


def test_a_list_may_mix_local_and_remote_files(rec, web):
    actual = read_epoch([web.rec, rec], CROP, shuffle="blocks")

    assert_same(actual, read_epoch([rec, rec], CROP, shuffle="blocks"))


def test_a_bare_remote_file_needs_no_transform(web, rec):
    path = write_rec(rec.with_name("bare.rec"), jpegs(30, 24, 24))
    expected = read_epoch(path)
    for suffix in (".idx", ".seek"):
        path.with_suffix(suffix).unlink()

    with pytest.warns(RecioWarning, match="upload it"):
        assert_same(read_epoch(f"{web.url}/bare.rec"), expected)


def test_a_sample_does_not_bring_along_what_the_idx_leaves_out(own):
    own.path.with_suffix(".seek").unlink()
    own.path.with_suffix(".idx").write_text("0\t0\n")

    with pytest.warns(RecioWarning, match="no seek file"):
        epoch, sizes = downloaded(own, own.rec)

    assert (epoch.indices.tolist(), sizes) == ([0], [24_032])


def test_a_state_moves_between_a_local_and_a_remote_copy(rec, web):
    local, remote = (recio.Loader(path, 16, CROP, shuffle="blocks", **OPTIONS) for path in (rec, web.rec))
    head = list(itertools.islice(local, 40))

    remote.load_state_dict(local.state_dict())

    assert_same(join([*head, *remote]), read_epoch(rec, CROP, shuffle="blocks"))


def test_block_shuffle_reads_the_file_about_once_in_runs(rec, web):
    _, blocks = downloaded(web, web.rec, shuffle="blocks")
    _, samples = downloaded(web, web.rec, shuffle=True)

    assert 1 <= sum(blocks) / rec.stat().st_size < 1.1
    assert len(blocks) < COUNT / 3 < len(samples)


@pytest.mark.parametrize("world_size", [2, 4])
def test_a_rank_downloads_little_more_than_its_share(rec, web, world_size):
    _, sizes = downloaded(web, web.rec, shuffle="blocks", rank=1, world_size=world_size)

    assert 1 <= sum(sizes) / (rec.stat().st_size / world_size) < 1.15


def test_a_slow_consumer_bounds_the_downloads(rec, web):
    with recio.Loader(web.rec, 16, CROP) as loader:
        web.sent()
        batches = iter(loader)
        next(batches)
        time.sleep(0.2)

        assert 0 < sum(web.sent()) < 4 << 20


def test_one_decoding_thread_has_many_requests_in_flight(web):
    loader = recio.Loader(web.rec, 64, CROP, shuffle=True, threads=1)
    together, numbers = threading.Barrier(32, timeout=20), itertools.count()

    def meet(path, span):
        if next(numbers) < 32:
            together.wait()

    web.fault = meet
    next(iter(loader))

    assert not together.broken


def test_skipping_works_on_remote_files(own):
    write_rec(
        own.path, [b"no image" if i in (3, *range(16, 32)) else data for i, data in enumerate(photos())]
    )

    assert_same(read_epoch(own.rec, CROP, on_error="skip"), read_epoch(own.path, CROP, on_error="skip"))


def test_waiting_for_downloads_is_blamed_on_storage(web):
    loader = recio.Loader(web.rec, 16, CROP)
    web.fault = lambda path, span: time.sleep(0.1)

    list(itertools.islice(loader, 12))

    assert loader.stats().bottleneck == "storage"
    assert 'cache="disk"' in loader.stats().advice


def test_the_gpu_cache_refuses_remote_files(web):
    with pytest.raises(ValueError, match='is remote: use cache="disk"'):
        Engine(Catalog.open(web.rec), DecodeSpec.checked(CROP), 4, threads=1, prefetch=0, cache="gpu")


def test_a_buffer_is_used_again_only_after_its_last_view_is_gone():
    buffers = Buffers()
    view = buffers.take(1 << 20)[100:].data
    address = np.asarray(view).ctypes.data - 100

    other = buffers.take(1 << 20)
    del view

    assert other.ctypes.data != address
    assert buffers.take(900_000).ctypes.data == address
