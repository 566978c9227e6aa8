"""No slip of the hand, full disk or signal costs a file that was there before."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from cli.commands import im2rec, rec2idx, recio, snapshot, stop_midway
from records.recfiles import (
    disk_full_after,
    keys_of,
    payload,
    picture,
    write_faces,
    write_pictures,
    write_rec,
)
from tables import is_indexed

from recio import RecordFile
from recio.packing import _images

COMMANDS = {"recio": recio, "im2rec": im2rec, "rec2idx": rec2idx}
IM2REC = Path(__file__).parents[2] / "tools/im2rec.py"

needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pictures(Path("a.rec"), 100)
    write_pictures(Path("b.rec"), first_seed=100)
    recio("index", "a.rec")
    Path("notes.txt").write_text("mine")
    Path("images").mkdir()
    for seed in range(4):
        Path(f"images/{seed}.jpg").write_bytes(picture(seed))


def run(line, status):
    name, *arguments = line.split()
    return COMMANDS[name](*arguments, status=status)


def here():
    return snapshot(Path()), sorted(os.listdir())


@pytest.mark.parametrize(
    "line",
    [
        *(f"recio index a.rec -o {name}" for name in ("a.rec", "a.idx", "b.rec", "notes.txt", "link.seek")),
        *(f"recio repair a.rec -o {name}" for name in ("a.rec", "./a", "b.rec", "b", "link.rec")),
        *(f"recio preview a.rec -o {name}" for name in ("a.rec", "link.png", "a.psd")),
        *(f"recio unpack a.rec -o {name}" for name in (".", "a.rec")),
        *(
            f"rec2idx {names}"
            for names in ("a.idx a.rec", "a.rec b.rec", "a.rec notes.txt", "a.rec link.idx")
        ),
        "recio repair killed.rec.partial -o killed.rec",
        "recio repair killed.recordio -o ./killed.rec",
        *(
            f"recio {name} a.rec -o memory://data/a{end}"
            for name, end in [("index", ".seek"), ("index", "/")]
        ),
        "recio repair a.rec -o memory://data/a.rec",
        "recio preview a.rec -o memory://data/a.png",
        "recio unpack a.rec -o memory://data/a",
        "rec2idx a.rec memory://data/a.idx",
        "im2rec images -o memory://data/a.rec",
        "im2rec memory://data/a images --list",
    ],
)
def test_a_wrong_output_is_refused(line):
    for ending in ("rec", "seek", "idx", "png"):
        os.link("a.rec", f"link.{ending}")
    for name in ("killed.rec.partial", "killed.recordio"):
        shutil.copy("a.rec", name)
    before = here()

    run(line, status=2)

    assert here() == before


def test_rec2idx_replaces_only_an_idx_that_is_named():
    write_faces(path := Path("faces.rec"))

    assert "rec2idx faces.rec faces.idx" in rec2idx(path, status=2).err
    assert keys_of(path) == [1, 2, 3, 4, 5, 6, 0, 7, 8]
    rec2idx(path, "faces.idx")
    assert keys_of(path) == list(range(9))


@pytest.mark.parametrize(
    "line",
    [
        "im2rec images -o a.rec --no-shuffle",
        "im2rec images -o a.rec --no-shuffle --shard-size 1",
        "recio index a.rec",
        "recio repair a.rec",
        "recio preview a.rec",
        "rec2idx a.rec a.idx",
    ],
)
def test_a_full_disk_leaves_earlier_output_and_nothing_else(line):
    if "repair" not in line:
        run(line, status=0)
    Path("images/z.jpg").write_bytes(picture(0, size=(300, 300), quality=100))
    before = here()

    with disk_full_after(500 if "rec2idx" in line else 4000):
        result = run(line, status=1)

    assert "cannot write the file" in result.err
    assert here() == before


def long_packing():
    Path("a.lst").write_text("".join(f"{i}\t0\t0.jpg\n" for i in range(20_000)))
    return [IM2REC, "a", "images", "--resize", "400"], "a.rec.partial", "im2rec images -o a.rec"


def long_indexing():
    write_rec(Path("a.rec"), [payload(0, 0, picture(0, (2000, 2000), quality=1, optimize=True))] * 1000)
    return (
        ["-m", "recio.cli._recio", "index", "a.rec", "--threads", "1"],
        "a.seek.partial",
        "recio index a.rec",
    )


@needs_signals
@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"])
@pytest.mark.parametrize("job", [long_packing, long_indexing])
def test_a_killed_command_leaves_earlier_output_and_the_next_run_works(job, name):
    arguments, partial, again = job()
    before, is_killed = snapshot(Path()), name == "SIGKILL"

    status = stop_midway(arguments, Path(partial), signal.Signals[name])

    assert status == (-signal.SIGKILL if is_killed else 130)
    assert {name: data for name, data in snapshot(Path()).items() if not name.endswith(".partial")} == before
    assert os.path.exists(partial) == is_killed
    run(again, status=0)
    assert not list(Path().glob("*.partial"))
    assert is_indexed("a.rec")


def test_an_interrupt_does_not_mix_new_shards_with_old_ones(monkeypatch):
    im2rec("images", "-o", "s.rec", "--shard-size", 1)
    publish = _images.publish_records

    def interrupted(path):
        publish(path)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(_images, "publish_records", interrupted)
    im2rec("images", "-o", "s.rec", "--shard-size", 2, "--no-shuffle")

    assert [record.data for record in RecordFile("s-*.rec")] == [picture(seed) for seed in range(4)]


def test_a_second_run_cannot_take_over_finished_shards(monkeypatch):
    Path("s.lst").write_text("0\t0\t0.jpg\n1\t0\t1.jpg\n")
    line, publish = "im2rec s images --shard-size 1 --pass-through", _images.publish_shards

    def after_a_second_run(*arguments):
        monkeypatch.setattr(_images, "publish_shards", publish)
        assert "another writer" in run(line, status=1).err
        return publish(*arguments)

    monkeypatch.setattr(_images, "publish_shards", after_a_second_run)
    run(line, status=0)

    assert [record.data for record in RecordFile("s-*.rec")] == [picture(0), picture(1)]
