import io
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from cli.commands import im2rec, snapshot
from PIL import Image
from records.recfiles import picture

from recio import RecordFile
from recio.decode._seek import takes_fast_path

GOLDEN = (
    "list list_no_shuffle list_flat list_exts list_split list_chunks plain pass_through resize resize_png"
)
GOLDEN += " pack_label no_pack_label center_crop_gray det det_extra"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)


@pytest.fixture
def tree():
    """Each image's bytes, with its label."""
    files = {f"{name}/{i}.jpg": label for label, name in enumerate(["cat", "dog", "emu"]) for i in range(10)}
    files["dog/puppies/deep.JPG"] = 1
    for seed, name in enumerate(files):
        save(f"images/{name}", picture(seed))
    return {picture(seed): label for seed, label in enumerate(files.values())}


def pixels(data):
    return np.asarray(Image.open(io.BytesIO(data))).astype(int)


@pytest.mark.parametrize("name", GOLDEN.split())
def test_golden_cases(shared, name):
    golden = shared / "golden"
    case = next(
        c for c in json.loads((golden / "cases.json").read_text())["cases"] if c["id"] == f"im2rec_{name}"
    )
    shutil.copytree(golden / "images", "images")
    for path in case["inputs"]:
        save(path, (golden / path).read_bytes())

    result = im2rec(*case["argv"])

    assert result.out == case.get("stdout", result.out)
    made = {path.as_posix() for path in Path("im2rec").rglob("*.*") if path.suffix != ".seek"}
    assert made == {*case["inputs"], *case["outputs"]}
    assert ("--pack-label to keep" in result.err) == (name == "no_pack_label")
    for path in case["outputs"]:
        if case["byte_exact"]:
            assert Path(path).read_bytes() == (golden / path).read_bytes()
        elif path.endswith(".idx"):
            assert Path(path).read_text().split()[::2] == (golden / path).read_text().split()[::2]
        else:
            for ours, theirs in zip(RecordFile(path), RecordFile(golden / path), strict=True):
                np.testing.assert_equal(ours[:3], theirs[:3])
                np.testing.assert_array_equal(pixels(ours.data), pixels(theirs.data))


@pytest.mark.parametrize(
    "name",
    [
        "absolute_non_ascii",
        "backslash_paths",
        "detection_header2",
        "float_labels_spaces_in_names",
        "imagenet_val",
        "multi_hot",
        "spaces_around_tabs",
    ],
)
def test_published_lists_pack(shared, tmp_path, name):
    text = (shared / f"wild-rec/lst/{name}.lst").read_text("utf-8").replace("\t/", f"\t{tmp_path}/")
    save("a.lst", text.encode())
    rows = [[field.strip() for field in line.split("\t")] for line in text.splitlines()]
    for row in rows:
        save(row[-1].replace("\\", "/"), row[-1].encode())

    im2rec("a", ".", "--pass-through", "--pack-label")

    packed = [(r.id, np.atleast_1d(r.label).tolist(), r.data.decode()) for r in RecordFile("a.rec")]
    assert packed == [(int(row[0]), np.float32(row[1:-1]).tolist(), row[-1]) for row in rows]


@pytest.mark.parametrize("name", ["not_im2rec_bom_crlf", "not_im2rec_caffe_style"])
def test_published_lists_of_other_formats_get_a_line_and_a_cause(shared, name):
    shutil.copy(shared / f"wild-rec/lst/{name}.lst", "a.lst")

    assert "a.lst: line 1: it has " in im2rec("a", ".", status=1).err
    assert os.listdir() == ["a.lst"]


@pytest.mark.posix
def test_a_folder_is_packed_unchanged_with_its_class_names(tree):
    save("images/.ipynb_checkpoints/x.jpg", picture(90))
    save("images/cat/._0.jpg", b"resource fork")
    save("images/loose.jpg", picture(91))
    os.symlink("..", "images/cat/loop")

    result = im2rec("images", "-o", "out/train.rec")

    records = RecordFile("out/train.rec")
    assert len(records) == 31
    assert {record.data: record.label for record in records} == tree
    assert records.labels.tolist() != sorted(records.labels)
    assert Path("out/train.classes.txt").read_text() == "cat\ndog\nemu\n"
    assert sorted(os.listdir("out")) == [
        f"train.{ending}" for ending in ("classes.txt", "idx", "names.json", "rec", "seek")
    ]
    assert result.err == "skipped images/loose.jpg: it is in no class's folder.\n"


def test_a_folder_without_subfolders_is_one_class(tree):
    im2rec("images/cat", "-o", "cats.rec")

    assert RecordFile("cats.rec").labels.tolist() == [0] * 10


def test_splitting_loses_no_image_to_rounding(tree):
    im2rec("images", "-o", "a.rec", "--train-ratio", 0.5, "--test-ratio", 0.5)

    assert (len(RecordFile("a_test.rec")), len(RecordFile("a_train.rec"))) == (15, 16)
    assert {record.data for record in RecordFile("a_*.rec")} == set(tree)


@pytest.mark.parametrize("flags", [[], ["--resize", 20], ["--baseline"]])
@pytest.mark.posix
def test_bad_images_are_listed_and_threads_change_no_byte(tree, tmp_path, flags):
    bad = {"empty.jpg": b"", "text.jpg": b"[bold]hello", "cut.png": picture(0, format="PNG")[:200]}
    for name, data in bad.items():
        save(f"images/cat/{name}", data)
    os.symlink("nowhere", "images/cat/broken.jpg")

    for threads in (1, 5):
        result = im2rec("images", "-o", f"{threads}/a.rec", "--num-thread", threads, *flags)
        assert all(f"skipped images/cat/{name}: " in result.err for name in [*bad, "broken.jpg"])
        assert "31 images" in result.out
        assert "skipped 4" in result.out
    assert snapshot(tmp_path / "1") == snapshot(tmp_path / "5")


def test_baseline_reencodes_only_what_is_slow():
    exif = Image.Exif()
    exif[0x0112] = 6
    images = [picture(0), picture(1, progressive=True, exif=exif), picture(2, format="PNG", mode="L")]
    images.append(picture(3, mode="CMYK"))
    for number, data in enumerate(images):
        save(f"images/{number}.jpg", data)

    im2rec("images", "-o", "a.rec", "--baseline", "--no-shuffle")

    packed = [record.data for record in RecordFile("a.rec")]
    assert [takes_fast_path(data) for data in images] == [True, False, False, False]
    assert all(map(takes_fast_path, packed))
    assert packed[0] == images[0]
    assert Image.open(io.BytesIO(packed[1])).getexif()[0x0112] == 6
    for before, after in zip(images, packed, strict=True):
        before, after = (np.asarray(Image.open(io.BytesIO(d)).convert("RGB"), int) for d in (before, after))
        assert np.abs(before - after).mean() < 4


@pytest.mark.parametrize(("color", "mode"), [(1, "RGB"), (0, "L"), (-1, "RGBA")])
def test_color_sets_the_channels(color, mode):
    save("images/a.png", picture(0, format="PNG", mode="RGBA"))

    im2rec("images", "-o", "a.rec", "--color", color, "--encoding", ".png")

    assert Image.open(io.BytesIO(RecordFile("a.rec")[0].data)).mode == mode


def test_shards_hold_the_same_records_and_replace_an_earlier_set(tree):
    im2rec("images", "-o", "whole.rec")

    im2rec("images", "-o", "a.rec", "--shard-size", "4kB")
    assert list(RecordFile("a-*.rec")) == list(RecordFile("whole.rec"))
    assert all(2000 < sum(len(r.data) for r in RecordFile(f"a-0000{i}.rec")) <= 4000 for i in range(5))

    im2rec("images", "-o", "a.rec", "--shard-size", 20)
    assert [len(RecordFile(path)) for path in sorted(Path().glob("a-*.rec"))] == [20, 11]


def test_a_prefix_packs_its_own_lists_only(tree):
    for name in ("x_train", "x_0_val", "x_other", "xy"):
        save(f"lists/{name}.lst", b"0\t0\tcat/0.jpg\n")

    assert "x_other.lst is left alone" in im2rec("lists/x", "images").err
    assert {path.name for path in Path("lists").glob("*.rec")} == {"x_train.rec", "x_0_val.rec"}
    im2rec("lists", "images")
    assert len(list(Path("lists").glob("*.rec"))) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0\t1\tcat/0.jpg\n1\t16777217\tcat/1.jpg\n", "line 2: label 16777217 would be stored as 16777216"),
        ("0\t1\telsewhere/0.jpg\n", "every image was skipped"),
        ("\n", "names no images"),
    ],
)
def test_a_failed_list_leaves_earlier_output(tree, tmp_path, text, message):
    im2rec("images", "-o", "a.rec")
    save("a.lst", text.encode())
    before = snapshot(tmp_path)

    assert message in im2rec("a", "images", status=1).err
    assert snapshot(tmp_path) == before


def test_repeated_ids_and_missing_files_are_reported_by_line(tree):
    save("a.lst", b"7\t0\tcat/0.jpg\n\n7\t0\tcat/1.jpg\n8\t0\tcat/gone.jpg\n")

    result = im2rec("a.lst", "images")

    assert "line 3 repeats the id 7 of line 1" in result.err
    assert f"skipped images{os.sep}cat/gone.jpg (a.lst, line 4): " in result.err
    assert len(RecordFile("a.rec")) == 2


@pytest.mark.posix
def test_files_of_other_kinds_are_counted_and_a_link_to_itself_is_survived(tree):
    for name in ("a.HEIC", "b.heic", "README"):
        save(f"images/cat/{name}", b"x")
    os.symlink("self.jpg", "images/cat/self.jpg")

    result = im2rec("images", "-o", "a.rec")

    assert "other kinds (2 .heic, 1 without an ending)" in result.err
    assert "31 images" in result.out


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such names")
def test_a_name_stays_one_line_of_plain_text(tree):
    save("images/cat/\x1b[2J\nWrote [b]all.jpg", b"")

    lines = im2rec("images", "-o", "a.rec").err.splitlines()

    assert lines == [r"skipped images/cat/\x1b[2J\nWrote [b]all.jpg: the file is empty."]
    assert r"arguments: \x1b[2J" in im2rec("a", "images", "\x1b[2J", status=2).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--chunks", 10**12], "found only 31 images"),
        (["--train-ratio", "half"], "expected a number from 0 to 1, not half"),
        (["--test-ratio", "nan"], "expected a number from 0 to 1, not nan"),
        (["--num-thread", 10**6], "expected a whole number from 1 to 1024"),
        (["--resize", 70_000], "expected a whole number from 0 to 65500"),
    ],
)
def test_a_bad_number_is_refused_at_once(tree, flags, message):
    assert message in im2rec("images", "-o", "a.rec", *flags, status=2).err


def test_an_image_is_not_enlarged_past_what_a_loader_takes():
    save("images/a.jpg", picture(0))

    assert "the limit is 178,956,970" in im2rec("images", "-o", "a.rec", "--resize", 50_000, status=1).err


def test_what_would_surprise_later_is_warned_of(tree):
    save("a.lst", b"0\t1\tcat/0.jpg\n1\tNaN\tcat/1.jpg\n")

    first = im2rec("a", "images", "--train-ratio", 0.5).err
    second = im2rec("a", "images", "--shard-size", 1).err

    assert "line 2 has the label nan" in first
    assert "no effect without --list" in first
    assert "earlier run" not in first
    assert "a.rec is of an earlier run" in second
