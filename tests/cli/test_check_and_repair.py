"""`recio check` finds each kind of damage, and `recio repair` keeps the rest."""

import os

import pytest
from cli.commands import recio, snapshot
from records.recfiles import (
    flip_bit,
    keys_of,
    overwrite,
    payload,
    picture,
    write_faces,
    write_idx,
    write_pictures,
    write_rec,
)
from tables import places

from recio import RecordFile


@pytest.fixture
def path(tmp_path):
    return tmp_path / "train.rec"


def splice(path, start, stop, data=b""):
    whole = path.read_bytes()
    path.write_bytes(whole[:start] + data + whole[stop:])


DAMAGE = {  # what happens to a file with these offsets, and the records that it costs
    "magic": (lambda path, at: overwrite(path, at[4], b"junk"), [4]),
    "first magic": (lambda path, at: overwrite(path, 0, b"junk"), [0]),
    "long length": (lambda path, at: overwrite(path, at[4] + 4, (3000).to_bytes(4, "little")), [4]),
    "image header": (lambda path, at: overwrite(path, at[4] + 32, b"junk"), [4]),
    "label count": (lambda path, at: overwrite(path, at[4] + 8, b"junk"), [4]),
    "zeroed block": (lambda path, at: overwrite(path, at[4] + 100, bytes(at[6] - at[4])), [4, 5, 6]),
    "cut off": (lambda path, at: os.truncate(path, at[10] + 99), [10, 11]),
    "bytes removed": (lambda path, at: splice(path, at[4] + 100, at[4] + 133), [4]),
    "bytes added": (lambda path, at: splice(path, at[4] + 34, at[4] + 34, b"\xff\xd9" * 25 + b"x"), [4]),
}


@pytest.mark.parametrize("companions", ["none", "idx", "idx and seek"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_check_finds_damage_and_repair_keeps_the_rest(path, tmp_path, damage, companions):
    offsets = write_pictures(path, idx=companions != "none")
    if "seek" in companions:
        recio("index", path)
    apply, lost = DAMAGE[damage]
    apply(path, offsets)
    before, repaired = snapshot(tmp_path), tmp_path / "new/train.rec"

    checked = recio("check", path, status=1)
    recio("repair", path, "-o", repaired)

    assert f"record {lost[0]} (byte {offsets[lost[0]]}): " in checked.out
    assert f"{12 - len(lost)} good images" in checked.out
    kept = [i for i in range(12) if i not in lost]
    assert list(RecordFile(repaired)) == [(i % 3, i, 0, picture(i)) for i in kept]
    assert keys_of(repaired) == kept
    assert snapshot(tmp_path) == before
    recio("check", repaired)


@pytest.mark.parametrize("count", [12, 400])  # in the small file, damage also makes the .seek stale
def test_a_flipped_bit_is_found_through_the_seek_file(path, count):
    offsets = write_pictures(path, count)
    recio("index", path)
    flip_bit(path, offsets[7] + 60)  # This is in a quantisation table, so the image still decodes.

    assert f"record 7 (byte {offsets[7]}): its bytes have changed" in recio("check", path, status=1).out
    assert f"{count - 1} images; dropped 1" in recio("repair", path).out


def test_a_damaged_or_foreign_seek_file_condemns_no_record(path):
    write_pictures(path)
    recio("index", path)
    flip_bit(path.with_suffix(".seek"), places(path)[3].entry_offset + 4)
    assert "seek file is damaged" in recio("check", path).err

    write_pictures(path, first_seed=50)
    assert "belongs to another" in recio("check", path).err


def test_check_reports_a_wrong_idx_and_a_cut_between_records(path):
    offsets = write_pictures(path)
    write_idx(path, [offset + 8 for offset in offsets])
    assert "does not belong" in recio("check", path, status=1).out

    write_idx(path, offsets)
    recio("index", path)
    os.truncate(path, offsets[9])
    assert "train.idx lists 3 more" in recio("check", path, status=1).out

    path.with_suffix(".idx").unlink()
    assert "seek file lists 3 more" in recio("check", path, status=1).out


@pytest.mark.parametrize("idx", [True, False])
def test_repair_keeps_a_face_set_and_its_keys(path, idx):
    write_faces(path, idx=idx)

    recio("repair", path)

    repaired = path.with_name("train.repaired.rec")
    assert repaired.read_bytes() == path.read_bytes()
    assert keys_of(repaired) == [1, 2, 3, 4, 5, 6, 0, 7, 8]
    assert len(RecordFile(repaired)) == 6


def test_repair_gives_distinct_keys_to_records_with_one_id(path):
    write_rec(path, [payload(0, 0, picture(i)) for i in range(3)], idx=False)

    recio("repair", path)

    assert keys_of(path.with_name("train.repaired.rec")) == [0, 1, 2]


def test_check_goes_on_after_a_file_without_images_and_an_unreadable_seek_file(tmp_path):
    write_rec(tmp_path / "a.rec", [b"some text"] * 3)
    write_pictures(tmp_path / "b.rec")
    (tmp_path / "b.seek").mkdir()

    result = recio("check", tmp_path, status=1)

    assert "its records are not images" in result.out
    assert "b.rec: 12 good images, 0 problems" in result.out
    assert "b.seek: this seek file cannot be read" in result.err
