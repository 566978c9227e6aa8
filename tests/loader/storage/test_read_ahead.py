"""Local files are read ahead only while they are slow."""

import os
import sys

import numpy as np
import pytest
from images import join, read_epoch
from loader.storage.served import CROP, OPTIONS, assert_same
from stores import our_threads

import recio
from recio._core import _native
from recio.decode._workers import Counters
from recio.loader import _read_ahead
from recio.sources._dataset import Dataset


def test_only_slow_reads_start_the_reading_ahead(rec):
    storage = _read_ahead.Storage(Dataset(rec))
    cached, slow = (Counters(bytes_read=256 * 7000, read_ns=256 * ns) for ns in (4_000, 60_000))

    for counters in (cached, cached, slow, cached, slow, cached):
        storage.observe(counters, 256)
    assert not storage.cold_rounds
    for counters in (slow, slow):
        storage.observe(counters, 256)
    assert storage.cold_rounds


def test_a_slow_page_cache_is_not_taken_for_a_disk_twice(rec):
    storage = _read_ahead.Storage(Dataset(rec))
    for _ in range(2):
        storage.advised(was_cold=False)

    for _ in range(5):
        storage.observe(Counters(bytes_read=256 * 7000, read_ns=256 * 60_000), 256)

    assert not storage.cold_rounds


def test_reading_ahead_changes_no_batch_and_ends_by_itself(rec, monkeypatch):
    expected = read_epoch(rec, CROP, shuffle="blocks")
    monkeypatch.setattr(_read_ahead.Storage, "observe", lambda *arguments: None)
    loader = recio.Loader(rec, 16, CROP, shuffle="blocks", **OPTIONS)
    storage = loader._pipeline._assembly.storage
    storage.cold_rounds = 3
    batches = iter(loader)

    first = next(batches)

    assert any("read" in name for name in our_threads())
    assert_same(join([first, *batches]), expected)
    assert not storage.cold_rounds
    assert not our_threads()


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's page cache calls")
def test_advice_brings_whole_ranges_into_the_page_cache(tmp_path):
    (path := tmp_path / "data").write_bytes(os.urandom(8 << 20))
    with path.open("rb") as file:
        fd = file.fileno()
        os.fsync(fd)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)

        def was_cold(offset, size):
            ranges = np.array([fd], np.int32), np.array([offset]), np.array([size])
            return _native.read_soon(*ranges, np.zeros(1, np.uint8))

        if not was_cold(5000, 6 << 20):
            pytest.skip("this file system has no disk, or does not count reads")

        assert not was_cold(5000 + (6 << 20) - 1, 1)
        assert was_cold(7 << 20, 1)
