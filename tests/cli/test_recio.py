import json
import os
import re
import shutil

import numpy as np
import pytest
from cli.commands import im2rec, rec2idx, recio, snapshot
from PIL import Image
from records.recfiles import (
    flip_bit,
    overwrite,
    payload,
    picture,
    write_faces,
    write_idx,
    write_pictures,
    write_rec,
)

from recio import RecordFile
from recio.records._dataset import Dataset


@pytest.fixture
def path(tmp_path):
    return tmp_path / "train.rec"


def keys_of(rec_path):
    return [int(key) for key in rec_path.with_suffix(".idx").read_text().split()[::2]]


def test_index_writes_the_same_bytes_anywhere_on_any_threads(path, tmp_path):
    write_rec(path, [payload(i, i, picture(i) + bytes(300_000)) for i in range(20)])

    recio("index", path, "--threads", 1)
    recio("index", path, "--threads", 5, "-o", tmp_path / "other.seek")
    recio("index", path, "-o", f"{tmp_path}/folder/")

    made = [tmp_path / name for name in ("train.seek", "other.seek", "folder/train.seek")]
    assert len({file.read_bytes() for file in made}) == 1
    made[0].unlink()
    assert [bool(Dataset(path, seek=seek).unindexed) for seek in (None, made[1], made[2].parent)] == [1, 0, 0]


def test_a_read_only_dataset_is_indexed_into_the_cache(path, tmp_path, monkeypatch):
    write_pictures(path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not bind root

    assert f"{tmp_path}/cache/recio/" in recio("index", path).out
    assert not path.with_suffix(".seek").exists()
    assert not Dataset(path).unindexed


def test_no_command_writes_over_its_input(path, tmp_path):
    write_pictures(path)
    os.symlink(path, tmp_path / "link.rec")
    before = snapshot(tmp_path)

    for output in (path, path.with_suffix(".idx")):
        recio("index", path, "-o", output, status=2)
    for output in (path, tmp_path / "link.rec", tmp_path / "train"):
        recio("repair", path, "-o", output, status=2)
    recio("unpack", path, "-o", tmp_path, status=2)
    recio("preview", path, "-o", path, status=2)
    rec2idx(path.with_suffix(".idx"), path, status=2)

    assert snapshot(tmp_path) == before


def test_rec2idx_numbers_records_of_any_kind(shared, tmp_path):
    rec2idx(shared / "wild-rec/cars_det.rec", tmp_path / "cars.idx")
    rec2idx(shared / "wild-rec/seq2seq_protobuf.rec", tmp_path / "protobuf.idx")

    assert (tmp_path / "cars.idx").read_bytes() == (shared / "wild-rec/cars_det.idx").read_bytes()
    assert keys_of(tmp_path / "protobuf.rec") == list(range(9447))


def test_rec2idx_keeps_the_old_idx_if_the_file_is_cut_off(path, tmp_path):
    os.truncate(path, write_pictures(path)[5] + 50)
    before = snapshot(tmp_path)

    assert "the file ends" in rec2idx(path, status=1).err
    assert snapshot(tmp_path) == before


def test_info_describes_labels_and_images(path):
    images = [
        picture(0),
        picture(1, (64, 16)),
        picture(2, progressive=True),
        picture(3, format="PNG"),
        b"junk",
    ]
    write_rec(path, [payload(label, 0, data) for label, data in zip([0, 0, 0, 2, 5], images, strict=True)])
    path.with_name("train.classes.txt").write_text("[red]cat\n\x1b[2Jdog\n")

    facts, text = json.loads(recio("info", path, "--json").out), recio("info", path).out

    assert (facts["samples"], facts["bytes"], facts["layout"]) == (5, path.stat().st_size, "classes")
    assert (facts["classes"]["count"], facts["classes"]["last"]) == (3, 5)
    assert facts["classes"]["samples"] == {"min": 1, "median": 1, "max": 3}
    assert facts["images"]["formats"] == {
        "JPEG RGB": 2,
        "JPEG progressive RGB": 1,
        "PNG RGB": 1,
        "unreadable": 1,
    }
    assert facts["images"]["width"] == {"min": 40, "median": 40, "max": 64}
    assert facts["images"]["fast_path"] == 0.4
    assert all(part in text for part in ("40.0%", "recio index", r"[red]cat, \x1b[2Jdog"))


@pytest.mark.parametrize(
    ("name", "layout", "samples"),
    [
        ("golden/insightface/classic/train.rec", "insightface", 10),
        ("golden/im2rec/pack_label/data.rec", "vectors", 24),
        ("wild-rec/cars_det.rec", "detection", 12),
        ("wild-rec/chars_train.rec", "classes", 1380),
    ],
)
def test_outside_files_are_recognised_and_pass_the_check(shared, name, layout, samples):
    facts = json.loads(recio("info", shared / name, "--json", "--sample", 20).out)

    assert (facts["layout"], facts["samples"]) == (layout, samples)
    assert f"{samples:,} good images, 0 problems" in recio("check", shared / name).out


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
    flip_bit(path, offsets[7] + 14)  # in the label

    assert f"record 7 (byte {offsets[7]}): its bytes have changed" in recio("check", path, status=1).out
    assert f"{count - 1} images; dropped 1" in recio("repair", path).out


def test_a_damaged_or_foreign_seek_file_condemns_no_record(path):
    write_pictures(path)
    recio("index", path)
    flip_bit(path.with_suffix(".seek"), int(Dataset(path).locate(np.array([3]))["seek_offset"][0]) + 4)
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


def test_preview_draws_each_image_and_survives_a_bad_one(path, tmp_path):
    red, blue = (tmp_path / "red.png", tmp_path / "blue.png")
    for file in (red, blue):
        Image.new("RGB", (30, 20), file.stem).save(file)
    write_rec(path, [payload(0, 0, data) for data in (red.read_bytes(), b"junk", blue.read_bytes())])
    path.with_name("train.classes.txt").write_text("女" * 500, "utf-8")

    result = recio("preview", path, "-o", tmp_path / "sheet.png")

    sheet = Image.open(tmp_path / "sheet.png")
    centres = [sheet.getpixel((sheet.width * sixth // 6, 80)) for sixth in (1, 3, 5)]
    assert centres == [(255, 0, 0), (200, 200, 200), (0, 0, 255)]
    assert "record 1" in result.err


def test_unpack_restores_the_folders(path, tmp_path):
    write_pictures(path)
    path.with_name("train.classes.txt").write_text("cat\nbig dog\nemu\n")

    recio("unpack", path, "-o", tmp_path / "out")

    assert snapshot(tmp_path / "out/big dog") == {f"{i:02}.jpg": picture(i) for i in (1, 4, 7, 10)}


@pytest.mark.parametrize("names", ["../up\nb\nc\n", "a\nA\nc\n", "a\nb\n"])
def test_unpack_numbers_the_folders_if_the_names_do_not_suit(path, tmp_path, names):
    write_pictures(path)
    path.with_name("train.classes.txt").write_text(names)

    recio("unpack", path, "-o", tmp_path / "out")

    assert sorted(os.listdir(tmp_path / "out")) == ["0", "1", "2", "images.lst"]


def test_unpacked_images_pack_into_the_same_file(shared, tmp_path):
    original = shutil.copy(shared / "wild-rec/cars_det.rec", tmp_path)

    recio("unpack", original, "-o", tmp_path / "out")
    im2rec(tmp_path / "out/images", tmp_path / "out", "--pass-through", "--pack-label")

    assert (tmp_path / "out/images.rec").read_bytes() == (tmp_path / "cars_det.rec").read_bytes()


def test_bench_reports_a_rate_and_what_to_change(path):
    write_rec(path, [payload(0.5, i, picture(i, (300, 200)) if i else b"junk") for i in range(12)])

    unindexed = recio("bench", path, "--seconds", 0.1, "--batch-size", 4).out
    recio("index", path)
    indexed = recio("bench", path, "--seconds", 0.1, "--batch-size", 4).out

    assert re.search(r"Speed +[1-9][\d,]* images/s", indexed)
    assert all(part in indexed for part in ("RandomResizedCrop(224)", "1 bad record", "Bottleneck"))
    assert " 0% from seek points" in unindexed
    assert " 0% without them" in indexed
