"""The commands keep healthy images, name the real cause of a failure, and leave no half-written file."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from cli.commands import im2rec, recio
from images import encode, jpeg, picture, write_rec
from PIL import ImageFile

from recio import RecordFile


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)


@pytest.mark.parametrize("flags", [[], ["--baseline"], ["--resize", 20], ["--color", -1]], ids=str)
def test_jpegs_without_their_end_marker_are_packed_and_pass_the_check(flags):
    for seed in range(6):
        save(f"photos/a/{seed}.jpg", encode(picture(40, 30, seed), progressive=seed % 2)[:-2])

    im2rec("photos", "-o", "a.rec", *flags)

    assert "6 good images, 0 problems" in recio("check", "a.rec").out


def test_the_macosx_folder_is_no_class():
    for name in ("cat", "dog"):
        save(f"photos/{name}/a.jpg", jpeg(16, 16))
        save(f"photos/__MACOSX/{name}/._a.jpg", b"\0\5\x16\7" + bytes(80))

    im2rec("photos", "-o", "a.rec")
    listed = im2rec("b", "photos", "--list", "--recursive")

    assert sorted(RecordFile("a.rec").labels.tolist()) == [0, 1]
    assert Path("a.classes.txt").read_text().split() == ["cat", "dog"]
    assert (listed.out.splitlines(), listed.err) == (["cat 0", "dog 1"], "")


def test_a_hidden_folder_that_a_list_makes_a_class_is_named():
    save("photos/cat/a.jpg", jpeg(16, 16))
    save("photos/cat/.ipynb_checkpoints/a.jpg", jpeg(16, 16))

    assert "hidden folder cat/.ipynb_checkpoints" in im2rec("a", "photos", "--list", "--recursive").err


@pytest.mark.parametrize(
    ("name", "encoding"), [("狗", "gbk"), ("été", "cp1252"), ("犬", "shift_jis"), ("a", "utf-16")]
)
def test_a_list_in_another_encoding_is_named_as_such(name, encoding):
    save(f"photos/{name}.jpg", jpeg(16, 16))
    save("photos/plain.jpg", jpeg(16, 16))
    save("a.lst", f"0\t0\t{name}.jpg\n1\t0\tplain.jpg\n".encode(encoding))

    result = im2rec("a", "photos", status=1)

    assert "a.lst: line 1: it is not UTF-8 text. Save the list as UTF-8." in result.err
    assert not os.path.exists("a.rec")


def test_a_missing_file_suggests_the_encoding_only_if_its_name_is_not_ascii():
    save("photos/plain.jpg", jpeg(16, 16))
    save(
        "a.lst", "0\t0\t猫.jpg\n1\t0\tabsent.jpg\n2\t0\tplain.jpg\n".encode("gbk")
    )  # This is valid UTF-8 too.

    assert ["UTF-8" in line for line in im2rec("a", "photos").err.splitlines()] == [True, False]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only Unicode names")
def test_names_that_are_not_utf8_on_the_disk_are_listed_and_packed():
    save(os.fsdecode(b"photos/\xe9t\xe9.jpg"), jpeg(16, 16))

    im2rec("a", "photos", "--list")
    im2rec("a", "photos")

    assert len(RecordFile("a.rec")) == 1


@pytest.mark.parametrize(
    ("command", "arguments", "place"),
    [
        (recio, ["check", "a.rec"], "a.rec, byte "),
        (recio, ["check", "photos"], "photos, record 1"),
        (recio, ["repair", "a.rec"], "a.rec, byte "),
        (im2rec, ["photos", "-o", "b.rec"], "large.jpg"),
        (im2rec, ["photos", "-o", "b.rec", "--baseline"], "large.jpg"),
    ],
)
def test_lack_of_memory_stops_a_command_and_drops_nothing(command, arguments, place, monkeypatch):
    images = [jpeg(16, 16), encode(picture(99, 99), progressive=True)]
    write_rec("a.rec", images)
    save("photos/a/first.jpg", images[0])
    save("photos/a/large.jpg", images[1])
    before = set(os.listdir())
    prepare = ImageFile.ImageFile.load_prepare

    def allocate_only_small_images(image):
        if image.width > 50:
            raise MemoryError
        prepare(image)

    monkeypatch.setattr(ImageFile.ImageFile, "load_prepare", allocate_only_small_images)

    result = command(*arguments, status=1)

    assert "out of memory" in result.err
    assert place in result.err
    assert (result.out, set(os.listdir())) == ("", before)


UNPACK_SMALL_FILES = """
import resource, sys
from recio.cli._recio import main
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
sys.exit(main(["unpack", sys.argv[1], "-o", sys.argv[2]]))
"""


@pytest.mark.posix
def test_a_failed_unpack_leaves_only_whole_images(tmp_path):
    small = jpeg(16, 16)
    path = write_rec(tmp_path / "a.rec", [small, jpeg(400, 400)])

    done = subprocess.run(
        [sys.executable, "-c", UNPACK_SMALL_FILES, path, "out"], capture_output=True, text=True
    )

    assert (done.returncode, "1.jpg: cannot write" in done.stderr) == (1, True)
    assert [file.read_bytes() for file in Path("out").rglob("*") if file.is_file()] == [small]
