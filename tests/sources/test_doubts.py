"""Warnings about a dataset as a whole. Each test also has the healthy twin, which must load without a word."""

import shutil

import pytest
from cli import commands
from epochs import small_rec
from records.recfiles import write_faces
from sources.containers import labelled, open_with_warnings, tiny, write_folder, write_tar

import recio


def write_shards(folder, numbers):
    return [write_tar(folder / f"{number:06}.tar", labelled([tiny(number)], [number])) for number in numbers]


def warnings_of(path):
    return "".join(open_with_warnings(path)[1])


def test_a_copy_of_a_shard_is_named(tmp_path):
    first, _ = write_shards(tmp_path, range(2))
    assert not warnings_of(tmp_path / "*.tar")

    shutil.copy(first, tmp_path / "copy.tar")

    assert f"{first} and {tmp_path / 'copy.tar'} seem to hold the same samples" in warnings_of(
        tmp_path / "*.tar"
    )


def test_a_shard_that_two_patterns_match_is_named(tmp_path):
    first, _ = write_shards(tmp_path, range(2))

    assert f"{first} is named more than once" in warnings_of([tmp_path / "*.tar", tmp_path / "*0.tar"])


def test_a_repaired_copy_beside_its_original_is_named(tmp_path):
    path = small_rec(tmp_path / "a.rec", 4)
    small_rec(tmp_path / "a.repaired.rec", 3)

    assert f"both {path} and its repaired copy" in warnings_of(tmp_path / "*.rec")


def test_a_gap_in_numbered_shards_is_named_only_if_that_file_does_not_exist(tmp_path):
    shards = write_shards(tmp_path, range(5))
    left_out = shards.pop(2)
    assert not warnings_of(shards)

    left_out.unlink()

    assert f"{left_out} is missing" in warnings_of(tmp_path / "*.tar")


def test_numbers_that_do_not_follow_each_other_are_no_run(tmp_path):
    assert not warnings_of(write_shards(tmp_path, [1440764, 1443537, 1484850, 1484851]))


def test_two_face_sets_that_share_identity_numbers_are_named(tmp_path):
    paths = [tmp_path / "first.rec", tmp_path / "second.rec"]
    write_faces(paths[0])
    write_faces(paths[1], header_first=True)

    assert "different people may share a label" in warnings_of(paths)


def test_a_part_without_labels_among_labelled_ones_is_named(tmp_path):
    [shard] = write_shards(tmp_path, [1])
    flat = write_folder(tmp_path / "flat", ["a.jpg"])

    assert f"{flat} has no labels" in warnings_of([shard, flat])


@pytest.mark.parametrize("stray", ["n/a", "NaN", "#DIV/0!"])
def test_a_word_among_numeric_labels_is_named(tmp_path, stray):
    metadata = f"file_name,label\na.jpg,{stray}\nb.jpg,5\nc.jpg,7\n"
    root = write_folder(tmp_path, ["a.jpg", "b.jpg", "c.jpg", ("metadata.csv", metadata)])

    assert f"most of its labels are numbers, but {stray!r} is not" in warnings_of(root)


def test_digits_among_the_classes_of_an_alphabet_are_no_doubt(tmp_path):
    assert not warnings_of(write_folder(tmp_path, [f"{character}/0.jpg" for character in "012ab"]))


def test_images_that_a_folder_has_lost_since_indexing_are_counted(tmp_path):
    root = write_folder(tmp_path / "data", ["cat/0.jpg", "cat/1.jpg", "dog/2.jpg", "dog/3.jpg"])
    commands.recio("index", root)
    (root / "cat/1.jpg").unlink()
    (root / "dog/2.jpg").unlink()

    with pytest.warns(
        recio.RecioWarning, match=r"2 image\(s\) that its seek file lists no longer exist.*cat/1.jpg"
    ):
        recio.Dataset(root)

    commands.recio("index", root)
    assert not warnings_of(root)
