"""Which files of a folder are samples, in which order, and of which class."""

import os
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sources.containers import images_of, labels_by_name, open_with_warnings, tiny, write_folder, write_tar

import recio


def assert_matches_image_folder(root):
    torchvision = pytest.importorskip("torchvision")
    theirs = torchvision.datasets.ImageFolder(root, allow_empty=True)

    ours, _ = open_with_warnings(root)

    assert ours.classes == theirs.classes
    assert ours.labels.tolist() == theirs.targets
    assert [root / name for name in ours.names] == [root / path for path, _ in theirs.samples]
    assert images_of(ours) == [(root / name).read_bytes() for name in ours.names]


PARTS = st.sampled_from(["a", "a b", "a-b", "a.b", "a0", "B", "_", "__c__", "10", "2", "[x]", "ж"])
ENDINGS = st.sampled_from([".jpg", ".JPEG", ".Png", ".webp"])
PATHS = st.builds(
    lambda parts, ending: "/".join(parts) + ending, st.lists(PARTS, min_size=2, max_size=4), ENDINGS
)


@pytest.mark.posix
@settings(max_examples=25)
@given(paths=st.lists(PATHS, min_size=1, max_size=12, unique=True))
def test_order_classes_and_labels_are_those_of_image_folder(tmp_path_factory, paths):
    root = write_folder(tmp_path_factory.mktemp("folder"), [*paths, "empty/", ("a/notes.txt", "text")])

    assert_matches_image_folder(root)


@pytest.mark.posix
def test_links_to_files_and_folders_are_followed_as_image_folder_follows_them(tmp_path):
    store = write_folder(tmp_path / "store", ["dogs/1.jpg", "more/deep/2.jpg", "blob"])
    root = write_folder(tmp_path / "data", ["cat/1.jpg"])
    (root / "dog").symlink_to(store / "dogs")
    (root / "cat/more").symlink_to("../../store/more")
    (root / "cat/0.jpg").symlink_to(store / "blob")

    assert len(recio.Dataset(root)) == 4
    assert_matches_image_folder(root)


@pytest.mark.posix
def test_links_that_lead_in_a_circle_add_no_sample_and_no_class(tmp_path):
    root = write_folder(tmp_path, ["cat/1.jpg", "dog/1.jpg"])
    (root / "all").symlink_to(".")
    (root / "cat/up").symlink_to("..")
    (root / "dog/here").symlink_to(root / "dog")

    dataset = recio.Dataset(root)

    assert (dataset.names, dataset.classes) == (["cat/1.jpg", "dog/1.jpg"], ["cat", "dog"])


@pytest.mark.posix
def test_a_folder_that_a_link_makes_appear_twice_is_reported(tmp_path):
    root = write_folder(tmp_path, ["cat/1.jpg", "dog/1.jpg"])
    (root / "kitten").symlink_to("cat")

    with pytest.warns(recio.RecioWarning, match="read again.*'kitten'"):
        assert len(recio.Dataset(root)) == 3


@pytest.mark.posix
def test_links_that_lead_nowhere_are_reported(tmp_path):
    root = write_folder(tmp_path, ["cat/1.jpg"])
    (root / "cat/2.jpg").symlink_to("absent.jpg")
    (root / "dog").symlink_to("dog")

    with pytest.warns(recio.RecioWarning, match=r"2 link\(s\) lead nowhere.*cat/2.jpg"):
        assert recio.Dataset(root).names == ["cat/1.jpg"]


@pytest.mark.parametrize("write", [write_folder, write_tar])
def test_hidden_folders_and_what_macos_adds_are_neither_classes_nor_samples(tmp_path, write):
    litter = [
        ".git/1.jpg",
        "__MACOSX/cat/._1.jpg",
        "cat/._1.jpg",
        "cat/.ipynb_checkpoints/1.jpg",
        ".DS_Store",
    ]

    dataset = recio.Dataset(write(tmp_path / "data", ["cat/1.jpg", "dog/1.jpg", "__MACOSX/", *litter]))

    assert (images_of(dataset), dataset.classes) == ([tiny(0), tiny(1)], ["cat", "dog"])


@pytest.mark.parametrize("write", [write_folder, write_tar])
def test_an_image_whose_name_starts_with_a_dot_is_reported(tmp_path, write):
    path = write(tmp_path / "data", ["cat/1.jpg", "cat/.5.jpg", "dog/1.jpg"])

    with pytest.warns(recio.RecioWarning, match=r"hidden.*'cat/\.5\.jpg'"):
        assert len(recio.Dataset(path)) == 2


@pytest.mark.parametrize("write", [write_folder, write_tar])
def test_images_beside_the_class_folders_are_left_out_and_reported(tmp_path, write):
    path = write(tmp_path / "data", ["cat/1.jpg", "cover.png", "dog/1.jpg"])

    with pytest.warns(recio.RecioWarning, match=r"no class's folder.*'cover\.png'"):
        assert recio.Dataset(path).labels.tolist() == [0, 1]


@pytest.mark.parametrize("write", [write_folder, write_tar])
def test_an_empty_class_keeps_its_number(tmp_path, write):
    dataset = recio.Dataset(write(tmp_path / "data", ["__background__/1.jpg", "cat/", "dog/1.jpg"]))

    assert (dataset.classes, dataset.labels.tolist()) == (["__background__", "cat", "dog"], [0, 2])


def test_a_flat_folder_has_no_labels(tmp_path):
    dataset = recio.Dataset(write_folder(tmp_path, ["b.jpg", "a.PNG", ("captions/a.txt", "text")]))

    assert (labels_by_name(dataset), dataset.classes) == ([("a.PNG", -1), ("b.jpg", -1)], None)


@pytest.mark.parametrize(
    ("classes", "doubt"),
    [
        (["1", "10", "2"], "sorted as text"),
        (["01", "02", "10"], None),
        (["train", "val"], "look like splits"),
        (["annotations", "train2017", "val2017"], "look like splits"),
        (["Train"], "look like splits"),
        (["bus", "train"], None),
    ],
)
def test_class_names_that_may_not_be_meant_so_are_reported(tmp_path, classes, doubt):
    dataset, warned = open_with_warnings(write_folder(tmp_path, [f"{name}/1.jpg" for name in classes]))

    assert dataset.classes == classes
    assert doubt in warned if doubt else not warned


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("write", [write_folder, write_tar])
def test_names_that_are_not_utf8_come_back_as_python_spells_them(tmp_path, write):
    odd = os.fsdecode(b"caf\xe9")
    path = write(tmp_path / odd, [f"{odd}/{odd}.jpg", "tea/line\nbreak.jpg"])

    for _ in ("scanned", "cached"):
        with recio.Loader(path, 2) as loader:
            (batch,) = loader
        assert loader.dataset.classes == [odd, "tea"]
        assert [name.removesuffix(".jpg") for name in batch.names] == [f"{odd}/{odd}", "tea/line\nbreak"]


def test_a_folder_without_images_is_an_error_that_points_to_the_archives_below_it(tmp_path):
    write_tar(tmp_path / "train/0.tar", ["1.jpg"])

    with pytest.raises(recio.StorageError, match=r"found no images.*'train/0\.tar'.*glob"):
        recio.Dataset(tmp_path)


def test_a_folder_of_both_tar_files_and_images_needs_a_format(tmp_path):
    write_folder(tmp_path, ["1.jpg"])
    write_tar(tmp_path / "0.tar", ["2.jpg", "3.jpg"])

    assert recio.Dataset(tmp_path, format="folder").names == ["1.jpg"]
    assert recio.Dataset(tmp_path, format="tar").names == ["2", "3"]
    with pytest.raises(ValueError, match="both tar files and images"):
        recio.Dataset(tmp_path)


@pytest.mark.posix
def test_a_pipe_with_the_name_of_an_image_is_an_error_and_no_hang(tmp_path):
    os.mkfifo(write_folder(tmp_path, ["1.jpg"]) / "2.jpg")

    with pytest.raises(recio.StorageError, match=r"2\.jpg.*not a regular file"):
        list(recio.Loader(tmp_path, 2))
