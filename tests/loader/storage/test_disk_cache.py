"""The disk cache is shared and bounded, and never gives a stale or damaged byte."""

import os
import subprocess
import sys

import numpy as np
import pytest
from images import join, read_epoch, write_rec
from loader.storage.served import CROP, OPTIONS, assert_same, downloaded, photos

import recio
from recio import _system
from recio.errors import RecioWarning, StorageError


def used_bytes(folder):
    return sum(_system.bytes_on_disk(file) for file in folder.glob("*.chunks1"))


@pytest.fixture
def cache(tmp_path):
    return {"cache": "disk", "cache_dir": tmp_path / "cache"}


@pytest.mark.parametrize("shuffle", [True, "blocks"])
def test_later_epochs_and_later_loaders_download_nothing(rec, web, cache, shuffle):
    loader = recio.Loader(web.rec, 16, CROP, shuffle=shuffle, **OPTIONS, **cache)
    local = recio.Loader(rec, 16, CROP, shuffle=shuffle, **OPTIONS)

    assert_same(join(loader), expected := join(local))
    assert sum(web.sent()) < 1.2 * rec.stat().st_size
    assert_same(join(loader), join(local))
    assert web.sent("") == []
    again, sizes = downloaded(web, web.rec, shuffle=shuffle, **cache)
    assert_same(again, expected)
    assert sizes == []


def test_a_small_cache_stays_within_its_bound_and_still_helps(rec, web, cache):
    downloaded(web, web.rec, shuffle=True, cache_gb=0.01, **cache)

    epoch, sizes = downloaded(web, web.rec, shuffle=True, seed=1, cache_gb=0.01, **cache)

    assert_same(epoch, read_epoch(rec, CROP, shuffle=True, seed=1))
    assert 8e6 < used_bytes(cache["cache_dir"]) <= 1e7
    assert sum(sizes) < 0.75 * rec.stat().st_size


def test_a_replaced_file_of_the_same_size_is_not_served_from_the_cache(own, cache):
    old, size = read_epoch(own.rec, CROP, cache_gb=0.022, **cache), own.path.stat().st_size
    write_rec(own.path, photos(seed=1))
    assert own.path.stat().st_size == size

    new = read_epoch(own.rec, CROP, cache_gb=0.022, **cache)

    assert_same(new, read_epoch(own.path, CROP))
    assert not np.array_equal(new.images, old.images)
    assert downloaded(own, own.rec, cache_gb=0.022, **cache)[1] == []  # the old copy has made room
    assert used_bytes(cache["cache_dir"]) <= 22e6


def test_a_copy_in_use_and_the_users_files_are_not_evicted(rec, web, own, cache):
    cache["cache_dir"].mkdir()
    (notes := cache["cache_dir"] / "notes.txt").write_text("mine")
    first = recio.Loader(web.rec, 16, CROP, cache_gb=0.022, **cache)
    list(first)

    read_epoch(own.rec, CROP, cache_gb=0.022, **cache)

    assert downloaded(web, web.rec, cache_gb=0.022, **cache)[1] == []
    assert used_bytes(cache["cache_dir"]) <= 22e6
    assert notes.read_text() == "mine"


def test_a_damaged_cache_is_mended(rec, web, cache):
    expected = read_epoch(web.rec, CROP, **cache)
    copy = max(cache["cache_dir"].iterdir(), key=lambda file: file.stat().st_size)
    with copy.open("r+b") as file:
        file.seek(3_500_000)
        file.write(bytes(100_000))
        file.truncate(18_000_000)

    assert_same(read_epoch(web.rec, CROP, **cache), expected)
    assert downloaded(web, web.rec, **cache)[1] == []


def test_ranks_share_one_bounded_cache(rec, web, cache):
    code = f"""if True:
        import hashlib, recio
        loader = recio.Loader({web.rec!r}, 16, recio.transforms.RandomResizedCrop(8), shuffle=True,
            cache="disk", cache_dir={str(cache["cache_dir"])!r}, cache_gb=0.012, dtype="uint8", layout="NHWC")
        print([sum(int(batch.images[: batch.valid].sum()) for batch in loader) for _ in range(2)])"""
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", code],
            env={**os.environ, "RANK": str(rank), "WORLD_SIZE": "3"},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in range(3)
    ]

    for rank, process in enumerate(ranks):
        local = recio.Loader(rec, 16, CROP, shuffle=True, rank=rank, world_size=3, **OPTIONS)
        assert process.communicate()[0].strip() == str([int(join(local).images.sum()) for _ in range(2)])
    assert 9e6 < used_bytes(cache["cache_dir"]) <= 12e6


def test_a_store_that_only_fsspec_reads_is_cached_too(rec, cache):
    assert_same(read_epoch(f"file://{rec}", CROP, **cache), read_epoch(rec, CROP))
    assert used_bytes(cache["cache_dir"]) > rec.stat().st_size


def test_a_file_without_a_version_is_not_cached(web, cache):
    web.fault = lambda path, span: "anonymous"

    with pytest.warns(RecioWarning, match="not cached"):
        read_epoch(web.rec, CROP, **cache)

    assert used_bytes(cache["cache_dir"]) == 0


def test_a_full_disk_only_ends_the_caching(rec, web, cache):
    pytest.importorskip("resource")
    code = f"""if True:
        import resource, recio
        resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, 3_000_000))
        loader = recio.Loader({web.rec!r}, 16, recio.transforms.RandomResizedCrop(8), dtype="uint8",
            cache="disk", cache_dir={str(cache["cache_dir"])!r})
        print(sum(int(batch.images.sum()) for batch in loader))"""

    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)

    assert "Nothing more is cached" in result.stderr
    assert int(result.stdout) == read_epoch(rec, CROP).images.sum()


def test_bad_cache_arguments_are_named(rec, web):
    with pytest.raises(ValueError, match='needs cache="disk"'):
        recio.Loader(rec, 16, CROP, cache_dir="somewhere")
    with pytest.raises(StorageError, match="cache_dir"):
        recio.Loader(web.rec, 16, CROP, cache="disk", cache_dir=rec)
