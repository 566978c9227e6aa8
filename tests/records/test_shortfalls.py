"""A .rec file that gives fewer samples than it should, or doubtful labels, must say so."""

import json
import os
import shutil
import warnings

import pytest
from cli import commands
from images import jpeg, write_rec
from records.recfiles import overwrite, write_faces

import recio
from recio import transforms as T

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*no seek file")
with_and_without_seek = pytest.mark.parametrize("has_seek", [True, False])

COUNT = 10


def write(path, has_seek=True, labels=None, count=COUNT):
    write_rec(path, [jpeg(40, 32, seed) for seed in range(count)], labels)
    if not has_seek:
        path.with_suffix(".seek").unlink()
    return path


def offsets_of(path):
    return [int(word) for word in path.with_suffix(".idx").read_text().split()[1::2]]


def keep_lines(path, kept, name=None):
    idx = path.with_suffix(".idx")
    lines = idx.read_text().splitlines(keepends=True)
    output = idx.with_name(name or idx.name)
    output.write_text("".join(lines[number] for number in kept))
    return output


@with_and_without_seek
@pytest.mark.parametrize("kept", [range(5), range(3, COUNT), [0, 1, 2, 3, 5, 6, 7, 8, 9]])
def test_records_that_the_idx_leaves_out_are_reported_everywhere(tmp_path, has_seek, kept):
    path = write(tmp_path / "a.rec", has_seek)
    keep_lines(path, kept)
    unlisted = COUNT - len(kept)

    with pytest.warns(recio.RecioWarning, match=f"a.idx: it lists only {len(kept)} of the records"):
        assert len(recio.Dataset(path)) == len(kept)

    described = json.loads(commands.recio("info", path, "--json").out)
    assert described["files"][0]["unlisted"] == unlisted
    result = commands.recio("check", path, status=1)
    assert f"leaves out {unlisted} of the records" in result.out + result.err


@with_and_without_seek
def test_a_subset_under_its_own_name_loads_without_a_word(tmp_path, has_seek):
    path = write(tmp_path / "a.rec", has_seek)
    subset = keep_lines(path, range(5), "half.idx")

    assert len(recio.Dataset(path, idx=subset)) == 5
    assert "leaves out 5 of the records" in commands.recio("check", path, "--idx", subset).err


def test_the_seek_file_reveals_a_cut_between_records(tmp_path):
    path = write(tmp_path / "a.rec")
    os.truncate(path, offsets_of(path)[6])
    path.with_suffix(".idx").unlink()

    with pytest.warns(recio.RecioWarning) as caught:
        recio.Dataset(path)

    assert any("its seek file lists 4 more records" in str(warning.message) for warning in caught)


@with_and_without_seek
def test_a_damaged_last_record_is_skipped(tmp_path, has_seek):
    path = write(tmp_path / "a.rec", has_seek)
    overwrite(path, offsets_of(path)[-1] + 7, b"\x01")

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*seek")
        loader = recio.Loader(path, 4, on_error="skip")

    assert sum(batch.valid for batch in loader) == COUNT - 1
    assert loader.stats().skipped == (COUNT - 1,)


def test_another_files_seek_file_changes_no_label_and_condemns_no_record(tmp_path):
    images = [jpeg(420, 420, seed, quality=95) for seed in range(4)] * 50
    clean = [index % 10 for index in range(200)]
    noisy = [0 if label == 5 else label for label in clean]
    path = write_rec(tmp_path / "clean.rec", images, clean)
    write_rec(tmp_path / "noisy.rec", images, noisy)
    shutil.copy(tmp_path / "noisy.seek", tmp_path / "clean.seek")

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*seek")
        assert recio.Dataset(path).labels.tolist() == clean
        assert recio.RecordFile(path).labels.tolist() == clean
    repaired = commands.recio("repair", path, "-o", tmp_path / "fixed.rec")

    assert "includes 20 records whose labels or ids have changed" in repaired.err
    assert recio.Dataset(tmp_path / "fixed.rec").labels.tolist() == clean
    assert commands.recio("check", path, status=1).out.count("its label or id has changed") == 20


@pytest.mark.parametrize("header_first", [True, False])
def test_a_face_set_whose_header_counts_other_images_is_reported(tmp_path, header_first):
    path = tmp_path / "faces.rec"
    write_faces(path, header_first, ranges=((20, 30), (1, 4), (4, 7)))
    message = "record 0 of this face set counts 19 images, but it has 6"

    with pytest.warns(recio.RecioWarning, match=message):
        recio.Dataset(path)

    result = commands.recio("check", path, status=1)
    assert message in result.out + result.err


def test_repair_says_that_its_output_lies_beside_the_damaged_file(tmp_path):
    path = write(tmp_path / "a.rec")
    (tmp_path / "elsewhere").mkdir()

    assert "may now read both" in commands.recio("repair", path).err
    assert "may now read both" not in commands.recio("repair", path, "-o", tmp_path / "elsewhere/a.rec").err


def detection_file(path, box):
    return write(path, labels=[[2, 5, 1, *box]] * 2, count=2)


@pytest.mark.parametrize(
    "box", [(10, 8, 40, 30), (0, 0, 40, 30), (0.5, 0.5, 0.2, 0.3), (0.1, 0.1, float("nan"), 0.5)], ids=str
)
def test_a_box_in_another_form_is_a_label_error(tmp_path, box):
    path = detection_file(tmp_path / "a.rec", box)
    message = "in fractions of the image's size"

    with pytest.raises(recio.LabelError, match=message):
        list(recio.Loader(path, 2, boxes=True, on_error="skip"))

    result = commands.recio("check", path, status=1)
    assert message in result.out + result.err


def test_a_box_that_reaches_a_little_past_the_image_is_cut_to_it(tmp_path):
    path = detection_file(tmp_path / "a.rec", (-0.125, 0.25, 1.125, 0.5))

    assert next(iter(recio.Loader(path, 2, boxes=True))).labels[0, 0].tolist() == [1, 0, 0.25, 1, 0.5]
    commands.recio("check", path)


def test_a_detection_file_is_told_to_ask_for_boxes(tmp_path):
    path = detection_file(tmp_path / "a.rec", (0.1, 0.2, 0.3, 0.4))

    with pytest.raises(recio.LabelError, match=r"is a detection label.*boxes=True"):
        list(recio.Loader(path, 2))


def test_a_lambda_warns_that_it_leaves_the_boxes_behind(tmp_path):
    path = detection_file(tmp_path / "a.rec", (0.1, 0.2, 0.3, 0.4))

    with pytest.warns(recio.RecioWarning, match="Lambda leaves the boxes as they are"):
        recio.Loader(path, 2, [T.Lambda(lambda image, _: image[:, ::-1]), T.Resize((8, 8))], boxes=True)
