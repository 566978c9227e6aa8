"""The files that release 1 wrote are read as before, and the same input still gives the same .rec and .idx."""

import shutil
from unittest import mock

import numpy as np
import pytest
from release1.batches import to_numpy
from release1.stored import DATASETS, FILES, contents_of, info_of, recorded, run_command

import recio
import recio.mxnet as mx
from recio import transforms as T

pytestmark = pytest.mark.filterwarnings("error::recio.RecioWarning")

CONTENTS = recorded("contents")
INTACT_DATASETS = [dataset for dataset in DATASETS if dataset != "damaged"]

# Release 1 leaves the PNG and the progressive JPEG in photos.rec to Pillow.
IMAGES_WITHOUT_SEEK_POINTS = {"photos": 2}


def recorded_labels(dataset):
    labels = [sample["label"] for sample in CONTENTS[dataset]]
    if dataset == "faces":
        return [label[0] for label in labels]
    return labels


def assert_same_bytes(folder, names):
    for name in names:
        assert (folder / name).read_bytes() == (FILES / name).read_bytes(), name


def assert_contains(actual, expected, place):
    """Require the expected value everywhere, but let each dictionary have further keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{place} has lost the key {key}"
            assert_contains(actual[key], value, f"{place}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), place
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{place}[{index}]")
    else:
        assert actual == expected, place


def test_one_stored_file_is_too_large_to_be_hashed_whole():
    assert (FILES / "many.rec").stat().st_size > 131_072


@pytest.mark.parametrize("dataset", DATASETS)
def test_the_records_have_the_same_ids_labels_and_images(copied_files, dataset):
    assert contents_of(copied_files / DATASETS[dataset]) == CONTENTS[dataset]


@pytest.mark.parametrize("dataset", [dataset for dataset in DATASETS if dataset != "boxes"])
def test_the_table_of_labels_is_the_same(copied_files, dataset):
    with recio.RecordFile(copied_files / DATASETS[dataset]) as records:
        assert records.labels.dtype == np.float32
        assert records.labels.tolist() == recorded_labels(dataset)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("dataset", INTACT_DATASETS)
def test_a_loader_decodes_from_the_stored_seek_points(copied_files, dataset, device):
    path = copied_files / DATASETS[dataset]
    options = {"boxes": True} if dataset == "boxes" else {"label_dtype": "float32"}

    with recio.Loader(path, 50, T.CenterCrop(8), device=device, **options) as loader:
        labels = np.concatenate([to_numpy(batch.labels) for batch in loader])
        stats = loader.stats()

    assert stats.from_seek_points == len(CONTENTS[dataset]) - IMAGES_WITHOUT_SEEK_POINTS.get(dataset, 0)
    if dataset != "boxes":
        assert labels.tolist() == recorded_labels(dataset)


def test_the_stored_idx_and_seek_files_are_used_from_another_folder(copied_files, tmp_path):
    path = shutil.copy(FILES / "many.rec", tmp_path / "renamed.rec")

    with recio.Loader(path, 100, idx=copied_files / "many.idx", seek=copied_files / "many.seek") as loader:
        list(loader)

        assert loader.stats().from_seek_points == 400


def test_the_same_records_are_skipped(copied_files):
    with recio.Loader(copied_files / "damaged.rec", 4, T.CenterCrop(8), on_error="skip") as loader:
        list(loader)

        assert sorted(loader.stats().skipped) == [2, 3, 8]


def test_the_stored_files_pass_the_check(copied_files):
    run_command("recio", "check", *(copied_files / DATASETS[dataset] for dataset in INTACT_DATASETS))


def test_the_detection_iterator_gives_the_same_labels(copied_files):
    iterator = mx.io.ImageDetRecordIter(
        path_imgrec=str(copied_files / "boxes.rec"), data_shape=(3, 16, 16), batch_size=8, device_id=-1
    )

    rows = iterator.next().label[0].asnumpy().tolist()

    for row, label in zip(rows, recorded_labels("boxes"), strict=True):
        padding = [-1] * (len(row) - 4 - len(label))
        assert row[3:] == [len(label), *label, *padding]


@pytest.mark.parametrize("dataset", DATASETS)
def test_info_keeps_its_keys_and_their_values(copied_files, dataset):
    expected = recorded("info")[dataset]
    # A later release may decode more kinds of image on its fast path.
    expected["images"]["fast_path"] = mock.ANY

    assert_contains(info_of(copied_files, dataset), expected, "info")


@pytest.mark.parametrize("dataset", ["many", "vectors", "boxes", "damaged"])
def test_a_record_writer_writes_the_same_bytes(copied_files, tmp_path, dataset):
    name = DATASETS[dataset]

    with recio.RecordFile(copied_files / name) as records, recio.RecordWriter(tmp_path / name) as writer:
        for record, sample in zip(records, CONTENTS[dataset], strict=True):
            if dataset == "vectors":
                writer.write(record.data, sample["label"], id=sample["id"])
            else:
                writer.write(record.data, sample["label"])

    assert_same_bytes(tmp_path, [f"{dataset}.rec", f"{dataset}.idx"])


def restore_image_folder(files, dataset, folder):
    """Put the images back into class folders. Their ids were their places in the sorted folder."""
    class_names = (files / f"{dataset}.classes.txt").read_text(encoding="utf-8").splitlines()
    with recio.RecordFile(files / DATASETS[dataset]) as records:
        for record in records:
            suffix = ".png" if record.data[1:4] == b"PNG" else ".jpg"
            file = folder / class_names[int(record.label)] / f"{record.id:02}{suffix}"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(record.data)


@pytest.mark.parametrize(
    ("dataset", "flags", "stems"),
    [("photos", [], ["photos"]), ("shards", ["--shard-size", 6], ["shards-00000", "shards-00001"])],
    ids=["one file", "shards"],
)
def test_im2rec_writes_the_same_bytes(copied_files, tmp_path, dataset, flags, stems):
    restore_image_folder(copied_files, dataset, tmp_path / "images")

    run_command("im2rec", tmp_path / "images", "-o", tmp_path / f"{dataset}.rec", *flags)

    for stem in stems:
        assert_same_bytes(tmp_path, [f"{stem}.rec", f"{stem}.idx"])
    assert info_of(tmp_path, dataset)["classes"]["names"] == recorded("info")[dataset]["classes"]["names"]


def test_rec2idx_writes_the_same_bytes(tmp_path):
    shutil.copy(FILES / "many.rec", tmp_path)

    run_command("rec2idx", tmp_path / "many.rec")

    assert_same_bytes(tmp_path, ["many.idx"])
