import hashlib
import io
import json
import multiprocessing
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from PIL import Image
from records.recfiles import (
    MAGIC,
    overwrite,
    payload,
    picture,
    write_faces,
    write_idx,
    write_pictures,
    write_rec,
)

from recio import RecordFile
from recio.errors import CorruptIndexError, CorruptRecordError, DecodeError, LabelError, StorageError
from recio.sources.recordio._lst import read_lst

with_and_without_idx = pytest.mark.parametrize("idx", [True, False])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "train.rec"


def ids(path, **options):
    return [record.id for record in RecordFile(path, **options)]


@with_and_without_idx
def test_records_are_indexed_like_a_list(path, idx):
    write_pictures(path, 5, idx)

    records = RecordFile(path)

    assert list(records) == [(i % 3, i, 0, picture(i)) for i in range(5)]
    assert records[-1] == records[np.int64(4)] == (1, 4, 0, picture(4))
    assert (len(records), records.labels.tolist(), records.num_classes) == (5, [0, 1, 2, 0, 1], 3)
    with pytest.raises(IndexError):
        records[5]


def test_an_idx_selects_records_but_does_not_order_them(path):
    offsets = write_pictures(path)
    write_idx(path, [offsets[7], offsets[2], offsets[7], offsets[3]])

    assert ids(path) == [2, 3, 7]


def test_files_are_read_as_one_from_a_glob_a_folder_or_a_list(tmp_path):
    for name, count in (("b", 2), ("empty", 0), ("a", 3)):
        write_pictures(tmp_path / f"{name}.rec", count)

    assert ids(tmp_path / "*.rec") == ids(tmp_path / "*") == ids(tmp_path) == [0, 1, 2, 0, 1]
    assert ids([tmp_path / "b.rec", str(tmp_path / "a.rec")]) == [0, 1, 0, 1, 2]


@pytest.mark.parametrize("name", ["absent.rec", "absent*.rec"])
def test_a_missing_file_is_named(tmp_path, name):
    with pytest.raises(FileNotFoundError, match="absent") as caught:
        RecordFile(tmp_path / name)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), StorageError)


@with_and_without_idx
@pytest.mark.parametrize("header_first", [True, False])
def test_range_records_of_a_face_set_are_no_samples(path, idx, header_first):
    write_faces(path, header_first, idx)

    assert ids(path) == [1, 2, 3, 4, 5, 6]
    assert RecordFile(path).labels.tolist() == [0, 0, 0, 1, 1, 1]


def test_key_ranges_are_not_trusted_for_counting(path):
    write_faces(path, header_first=True, ranges=((6, 8), (1, 4), (4, 6)))

    assert ids(path) == [1, 2, 3, 4, 5, 6]


def test_a_subset_of_a_face_set_is_a_face_set(path):
    offsets = write_faces(path)
    write_idx(path, [offsets[0], offsets[4], offsets[6]])

    assert RecordFile(path).labels.tolist() == [0, 1]


@with_and_without_idx
def test_vector_labels_do_not_make_a_face_set(path, idx):
    write_rec(path, [payload([3 + i, 9], i, picture(i) if i < 3 else b"") for i in range(4)], idx)

    assert RecordFile(path).labels.tolist() == [[3, 9], [4, 9], [5, 9], [6, 9]]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([[1, 2], [1, 2, 3]], "record 1 .* 3 label values"),
        ([1, 0.5], "record 1 .* 0.5"),
        ([[1, 2]], "vector"),
    ],
)
def test_labels_that_are_no_classes_say_so(path, labels, message):
    write_rec(path, [payload(label, 0, b"x") for label in labels])

    with pytest.raises(LabelError, match=message):
        _ = RecordFile(path).num_classes


@pytest.mark.parametrize("name", ["classic", "header_first", "flat"])
def test_golden_face_sets(shared, name):
    folder = shared / "golden/insightface" / name
    expected = json.loads((folder / "expected.json").read_text())

    records = RecordFile(folder / "train.rec")

    assert [record.id for record in records] == expected["image_keys"]
    assert records.labels.tolist() == expected["labels"]
    pixels = (Image.open(io.BytesIO(record.data)).tobytes() for record in records)
    assert [hashlib.sha256(image).hexdigest() for image in pixels] == expected["rgb_sha256"]


@pytest.mark.parametrize(
    ("name", "count"), [("chars_train", 1380), ("cicada_training", 60), ("cars_det", 12)]
)
def test_published_files(shared, name, count):
    records = RecordFile(shared / f"wild-rec/{name}.rec")

    assert len(records) == count
    assert {Image.open(io.BytesIO(record.data)).format for record in records} == {"JPEG"}
    if (listing := shared / f"wild-rec/{name}.lst").exists():
        listed = [np.float32(entry.labels).tolist() for entry in read_lst(listing)]
        assert [np.atleast_1d(record.label).tolist() for record in records] == listed


def test_protobuf_records_are_said_not_to_be_images(shared):
    with pytest.raises(DecodeError, match="its records are not images"):
        RecordFile(shared / "wild-rec/seq2seq_protobuf.rec")


@with_and_without_idx
def test_another_kind_of_file_is_said_not_to_be_recordio(path, idx):
    write_pictures(path, 3, idx)
    path.write_bytes(b"<html>" * 1000)

    with pytest.raises(CorruptRecordError, match="not a RecordIO file"):
        RecordFile(path)


@with_and_without_idx
@pytest.mark.parametrize("record", [0, 5, 11])
@pytest.mark.parametrize("kept", [2, 6, 100])
def test_a_cut_off_file_names_the_record(path, idx, record, kept):
    offsets = write_pictures(path, idx=idx)
    os.truncate(path, offsets[record] + kept)

    if idx and record == len(offsets) - 1:
        # The .idx shows that only the last record is affected, so the file opens and that record's read fails.
        fail = partial(RecordFile(path).__getitem__, record)
        message = r"the file ends.*Copy the file again"
    else:
        fail = partial(RecordFile, path)
        message = r"the file ends.*recio repair"

    with pytest.raises(CorruptRecordError, match=message) as caught:
        fail()
    assert (caught.value.path, caught.value.record, caught.value.offset) == (
        str(path),
        record,
        offsets[record],
    )


def test_the_idx_reveals_a_cut_between_records(path):
    os.truncate(path, write_pictures(path)[9])

    with pytest.raises(CorruptRecordError, match=r"cut off.* 3 more"):
        RecordFile(path)


def test_a_huge_length_in_a_tiny_file_is_refused(path):
    path.write_bytes(MAGIC + ((1 << 29) - 1).to_bytes(4, "little") + bytes(40))

    with pytest.raises(CorruptRecordError, match="declares 536870911 bytes but the file ends after 40"):
        RecordFile(path)


@pytest.mark.parametrize(
    "edit",
    [
        lambda offsets: [offset + 4 * (offset > 0) for offset in offsets],
        lambda offsets: [*offsets, 1 << 40],
        lambda offsets: [*offsets[:-1], offsets[-1] // 40 * 4],
        lambda offsets: [*offsets[:5], offsets[5] + 1],
        lambda offsets: [],
    ],
)
def test_a_wrong_idx_is_refused(path, edit):
    write_idx(path, edit(write_pictures(path, 100)))

    with pytest.raises(CorruptIndexError, match="rec2idx") as caught:
        RecordFile(path)
    assert caught.value.path == str(path.with_suffix(".idx"))


def test_one_damaged_record_leaves_the_others_readable(path):
    offsets = write_pictures(path)
    overwrite(path, offsets[4], b"junk")

    records = RecordFile(path)

    assert records[5].id == 5
    with pytest.raises(CorruptRecordError, match=rf"record 4 \(byte {offsets[4]}\): no record starts here"):
        records[4]


def test_a_file_cut_off_while_open_is_a_named_error(path):
    offsets = write_pictures(path)
    records = RecordFile(path)
    os.truncate(path, offsets[3] + 20)

    for index in (3, 9):
        with pytest.raises(CorruptRecordError, match=f"record {index}"):
            records[index]


def test_offsets_past_4_gib(path):
    offsets = write_pictures(path, 2)
    second = path.read_bytes()[offsets[1] :]
    overwrite(path, 5 << 30, second)  # leaves a hole, which takes no space
    write_idx(path, [0, 5 << 30])

    assert [record.data for record in RecordFile(path)] == [picture(0), picture(1)]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.posix
def test_threads_and_forks_share_one_open_file(path):
    write_pictures(path)
    records, expected = RecordFile(path), [picture(i) for i in range(12)]

    def verify(seed):
        assert all(records[i].data == expected[i] for i in np.random.default_rng(seed).integers(12, size=300))

    forks = [multiprocessing.get_context("fork").Process(target=verify, args=(seed,)) for seed in range(8)]
    for fork in forks:
        fork.start()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(verify, range(8)))
    for fork in forks:
        fork.join()
    assert [fork.exitcode for fork in forks] == [0] * 8


def test_a_pickle_opens_the_same_data_or_fails(path, monkeypatch):
    write_pictures(path)
    monkeypatch.chdir(path.parent)
    records = RecordFile(path.name)
    monkeypatch.chdir("/")
    pickled = pickle.dumps(records)

    assert list(pickle.loads(pickled)) == list(records)
    write_pictures(path, first_seed=50)
    with pytest.raises(StorageError, match="has changed"):
        pickle.loads(pickled)


def test_reading_after_close_is_an_error(path):
    write_pictures(path)
    with RecordFile(path) as records:
        pass

    with pytest.raises(StorageError, match="closed"):
        records[0]


def test_a_pickle_finds_an_idx_under_the_home_folder(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    offsets = write_pictures(tmp_path / "a.rec")
    write_idx(tmp_path / "some.rec", offsets[:3])

    assert len(pickle.loads(pickle.dumps(RecordFile("~/a.rec", idx="~/some.idx")))) == 3
