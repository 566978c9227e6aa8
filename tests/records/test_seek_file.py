import hashlib
import os
import shutil
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from records.recfiles import flip_bit, overwrite, payload, write_faces, write_idx, write_pictures, write_rec
from tables import index, places_in

from recio import RecordFile
from recio._core._native import crc32c
from recio.decode._seek import seek_entry
from recio.errors import RecioWarning, StorageError
from recio.sources import _formats
from recio.sources._catalog import Catalog
from recio.sources._reader import CatalogReader

# The warnings about left-out and repeated samples have tests of their own.
pytestmark = pytest.mark.filterwarnings(
    "error::recio.errors.RecioWarning", "ignore:.*it lists only", "ignore:.*the same samples"
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "train.rec"


@pytest.fixture(params=["copied", "mapped"])
def _either_way(request, monkeypatch):
    if request.param == "mapped":
        monkeypatch.setattr(_formats, "_COPY_BUDGET", 0)


def open_reader(path):
    return CatalogReader(Catalog.open(path))


def offsets_of(reader):
    return [place.offset for place in places_in(reader)]


def has_entries(reader):
    """Whether each sample has an entry. Those that it has must be its own."""
    found = []
    for number, place in enumerate(places_in(reader)):
        if place.entry_size:
            seek = reader.catalog.find(number)[0].entries.seek.file
            assert seek.read(place.entry_offset, place.entry_size) == seek_entry(
                reader.read_one(number).image
            )
        found.append(bool(place.entry_size))
    return found


def unindexed(reader):
    return [source.path for source in reader.catalog.unindexed]


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("write", [write_pictures, write_faces])
@pytest.mark.parametrize("idx", [True, False])
def test_a_seek_file_adds_entries_and_changes_nothing_else(path, write, idx):
    def facts(reader):
        labels, catalog = RecordFile(path).labels.tolist(), reader.catalog
        return offsets_of(reader), catalog.fingerprint, catalog.label_width, catalog.label_column, labels

    write(path, idx=idx)
    plain = open_reader(path)
    expected = facts(plain)
    index(path)

    indexed = open_reader(path)

    assert facts(indexed) == expected
    assert (unindexed(plain), any(has_entries(plain))) == ([str(path)], False)
    assert (unindexed(indexed), all(has_entries(indexed))) == ([], True)


def test_files_with_equal_offsets_are_told_apart(tmp_path):
    for name in "ab":
        write_rec(tmp_path / f"{name}.rec", [payload(0, i, name.encode()) for i in range(3)])
    index(tmp_path / "b.rec")

    reader = open_reader(tmp_path)

    assert [sample.image for sample in reader.read(np.array([4, 1, 3, 2]))] == [b"b", b"a", b"b", b"a"]
    assert offsets_of(reader) == [0, 36, 72] * 2
    assert reader.describe(4) == (str(tmp_path / "b.rec"), 36)
    assert has_entries(reader) == [False] * 3 + [True] * 3
    for outside in (-1, 6):
        with pytest.raises(IndexError):
            reader.locate(np.array([outside]))


def test_an_idx_edited_after_indexing_is_honoured(path):
    offsets = write_pictures(path)
    write_idx(path, offsets[2:5])
    index(path)
    size = path.with_suffix(".idx").stat().st_size

    write_idx(path, offsets[3:6])
    assert path.with_suffix(".idx").stat().st_size == size
    assert (offsets_of(open_reader(path)), has_entries(open_reader(path))) == (
        offsets[3:6],
        [True, True, False],
    )
    assert unindexed(open_reader(path)) == [str(path)]

    write_idx(path, offsets[3:4])
    assert (offsets_of(open_reader(path)), unindexed(open_reader(path))) == (offsets[3:4], [])

    path.with_suffix(".idx").unlink()
    assert offsets_of(open_reader(path)) == offsets


@pytest.mark.usefixtures("_either_way")
def test_damage_anywhere_in_header_or_tables_costs_a_warning(path):
    offsets = write_pictures(path, 2)
    seek = index(path)
    whole = seek.read_bytes()
    first, last = places_in(open_reader(path))
    entries = range(first.entry_offset, last.entry_offset + last.entry_size)

    for position in [*range(entries.start), *range(entries.stop, len(whole))]:
        for damage in (flip_bit, os.truncate):
            seek.write_bytes(whole)
            damage(seek, position)
            with pytest.warns(RecioWarning, match="recio index"):
                reader = open_reader(path)
            assert (offsets_of(reader), has_entries(reader)) == (offsets, [False, False])


def test_a_seek_file_is_tied_to_content_and_not_to_time(path):
    write_pictures(path)
    index(path)
    os.utime(path, (0, 0))
    assert not unindexed(open_reader(path))

    flip_bit(path, 300)
    with pytest.warns(RecioWarning, match="stale"):
        assert unindexed(open_reader(path))


@pytest.mark.parametrize("image_size", [10, 100_000])
def test_version_1_as_specified_opens(path, image_size):
    image = np.random.default_rng(0).bytes(image_size)
    offsets = write_rec(path, [payload(7, 0, image), payload([8, 9], 1, image)], idx=False)
    rec, size = path.read_bytes(), path.stat().st_size
    starts = [k * (size - 4096) // 31 for k in range(32)]
    sampled = rec if size <= 131_072 else b"".join(rec[start : start + 4096] for start in starts)
    digest = hashlib.blake2b(struct.pack("<Q", size) + sampled, digest_size=16).digest()
    tables = struct.pack("<2q3q2I3f2I", *offsets, 80, 96, 120, offsets[1], size - offsets[1], 7, 8, 9, 1, 2)
    header = b"RECSEEK\n" + struct.pack("<II16sqIIQQQI", 1, 1, digest, -1, 0, 0, 2, 3, 120, crc32c(tables))
    path.with_suffix(".seek").write_bytes(header + struct.pack("<I", crc32c(header)) + bytes(40) + tables)

    reader = open_reader(path)

    where = [(place.offset, place.entry_offset, place.entry_size) for place in places_in(reader)]
    assert where == [(0, 80, 16), (offsets[1], 96, 24)]
    assert [column.tolist() for column in reader.catalog.labels(may_estimate=True)] == [[7, 8, 9], [1, 2]]


def test_a_later_version_is_named(path):
    write_pictures(path)
    overwrite(index(path), 8, b"\3")

    with pytest.warns(RecioWarning, match="has version 3"):
        open_reader(path)


@pytest.mark.usefixtures("_either_way")
@pytest.mark.posix
def test_emptying_the_seek_file_while_it_is_open_does_not_crash(path):
    offsets = write_pictures(path)
    seek = index(path)
    reader = open_reader(path)
    os.truncate(seek, 0)

    if reader.catalog.sources[0].entries.mapped_size:
        with pytest.raises(StorageError, match="overwritten while in use"):
            offsets_of(reader)
    else:
        assert offsets_of(reader) == offsets


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_closing_unmaps_the_seek_file(path, monkeypatch):
    monkeypatch.setattr(_formats, "_COPY_BUDGET", 0)
    write_pictures(path)
    seek, maps = str(index(path)), Path("/proc/self/maps")
    with RecordFile(path) as records:
        labels = records.labels
        assert seek in maps.read_text()
    assert seek not in maps.read_text()
    assert len(labels) == len(records)


def test_fingerprint_follows_the_samples_and_not_the_path(path):
    offsets = write_pictures(path)
    shutil.copy(path, path.with_name("copy.rec"))
    seen = [Catalog.open(path).fingerprint]
    assert Catalog.open(path.with_name("copy.rec")).fingerprint == seen[0]

    for subset in (offsets[:5], offsets[1:6]):
        write_idx(path, subset)
        seen.append(Catalog.open(path).fingerprint)
    flip_bit(path, 300)
    assert len({*seen, Catalog.open(path).fingerprint}) == 4


def test_more_shards_than_the_soft_limit_open_and_close(tmp_path):
    resource = pytest.importorskip("resource")
    write_pictures(tmp_path / "0.rec", 2)
    index(tmp_path / "0.rec")
    for number in range(1, 600):
        for suffix in (".rec", ".idx", ".seek"):
            os.link(tmp_path / f"0{suffix}", tmp_path / f"{number}{suffix}")
    before, limits = len(os.listdir("/dev/fd")), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (before + 100, limits[1]))
    try:
        reader = open_reader(tmp_path)
        assert (len(reader.catalog), unindexed(reader), reader.read_one(1199).id) == (1200, [], 1)
        del reader
        assert len(os.listdir("/dev/fd")) <= before
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
