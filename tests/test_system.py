"""Files behave alike on every system."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from records.recfiles import picture

from recio import RecordFile, RecordWriter, _system
from recio._core import _native
from recio.errors import StorageError
from recio.sources._formats import find_rec_files
from recio.storage._extents import EXTENT
from recio.storage._files import File
from recio.storage._paths import companions

TEXT_MODE_BAIT = b"\n\r\n\x1a\x00\r"


def write_dataset(path, count):
    with RecordWriter(path) as writer:
        for seed in range(count):
            writer.write(picture(seed), 0)


@pytest.fixture
def opened():
    with ExitStack() as stack:

        def open_with(function, path):
            stack.callback(os.close, fd := function(str(path)))
            return fd

        yield open_with


def test_bytes_are_written_and_read_unchanged_under_any_name(tmp_path, opened):
    path = tmp_path / "猫 é [1].bin"
    os.write(opened(_system.open_to_write, path), TEXT_MODE_BAIT)

    with File(path) as file:
        assert file.read(0, 100) == path.read_bytes() == TEXT_MODE_BAIT
        assert file.read(6, 1) == file.read(1 << 40, 1) == file.read(0, 0) == b""


def test_threads_read_one_descriptor_at_different_places(tmp_path):
    (path := tmp_path / "data").write_bytes(data := np.random.default_rng(0).bytes(1 << 20))
    starts = range(0, len(data), 997)

    with File(path) as file, ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda at: file.read(at, 5000), starts)) == [
            data[at : at + 5000] for at in starts
        ]


def test_positions_past_4_gib_work_and_gaps_take_no_space(tmp_path, opened):
    write_dataset(small := tmp_path / "small.rec", 1)
    record, far, path = small.read_bytes(), (5 << 30) + 4, tmp_path / "sparse"
    fd = opened(_system.open_to_update, path)

    assert _system.pwrite(fd, record, far) == len(record)

    assert 0 < _system.bytes_on_disk(str(path)) <= 1 << 20
    assert _system.pread(fd, 1 << 20, far) == record
    assert _system.pread(fd, 8, far % (1 << 32)) == bytes(8)
    payload, end = _native.read_payload(fd, far + len(record), far, 0)
    assert (payload, end) == (record[8 : 8 + len(payload)], far + len(record))
    assert _native.map_file(fd, end)[far:].tobytes() == record


def test_a_closed_descriptor_is_an_error_and_no_crash(tmp_path):
    write_dataset(path := tmp_path / "a.rec", 1)
    os.close(fd := _system.open_to_read(str(path)))

    for read in (
        lambda: _native.read_payload(fd, 100, 0, 0),
        lambda: _native.map_file(fd, 8),
        lambda: _system.pread(fd, 1, 0),
    ):
        with pytest.raises(OSError, match="Bad file descriptor"):
            read()


def test_advice_survives_any_range(tmp_path, opened):
    (path := tmp_path / "data").write_bytes(bytes(5 << 20))
    fd = opened(_system.open_to_read, path)
    files = _native.FileTable()
    real, closed, absent = files.add_open(fd), files.add_open(9999), files.add_closed(b"absent", 0, 0)
    extents = np.zeros(5, EXTENT)
    extents[["file", "offset", "size"]] = [
        (real, 1, 5 << 20),
        (real, 9 << 20, 1),
        (real, 0, 0),
        (closed, 0, 1),
        (absent, 0, 1),
    ]

    for stop in (0, 1):
        was_cold = files.read_soon(extents, np.array([stop], np.uint8))

    assert not was_cold  # once stopped, it asks for nothing


def test_locks_exclude_other_descriptors_but_not_their_reads_and_writes(tmp_path, opened):
    first, second, third = (opened(_system.open_to_update, tmp_path / "lock") for _ in range(3))

    assert (_system.try_lock(first), _system.try_lock(second)) == (True, False)
    _system.pwrite(second, b"count", 0)
    assert _system.pread(third, 9, 0) == b"count"
    _system.unlock(second)
    assert not _system.try_lock(third)
    _system.unlock(first)
    _system.lock_shared(first)
    _system.lock_shared(second)
    _system.unlock(first)
    assert not _system.try_lock(third)
    _system.unlock(second)
    assert _system.try_lock(third)


def test_a_lock_excludes_another_process_until_its_holder_is_killed(tmp_path, opened):
    code = (
        "import sys; from recio import _system as s; print(s.try_lock(s.open_to_write(sys.argv[1]))); input()"
    )
    fd = opened(_system.open_to_write, path := tmp_path / "lock")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}

    with subprocess.Popen([sys.executable, "-uc", code, path], text=True, **pipes) as holder:
        assert holder.stdout.readline() == "True\n"
        assert not _system.try_lock(fd)
        holder.kill()

    _system.lock_shared(fd)  # returns once the system has let go of the lock


def test_an_open_and_mapped_file_can_be_replaced_and_removed(tmp_path):
    (path := tmp_path / "data").write_bytes(b"old")
    (new := tmp_path / "new").write_bytes(b"new")

    with File(path) as old:
        mapped = old.map()
        _system.replace(str(new), str(path))
        with File(path) as current:
            _system.remove(str(path))
            path.write_bytes(b"third")
            assert (old.read(0, 9), mapped.tobytes(), current.read(0, 9)) == (b"old", b"old", b"new")
        del mapped

    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"data": b"third"}


def test_a_dataset_can_be_written_again_while_it_is_read(tmp_path):
    write_dataset(path := tmp_path / "a.rec", 3)

    with RecordFile(path) as old:
        last = old[2].data
        write_dataset(path, 1)
        assert (old[2].data, len(RecordFile(tmp_path / "*"))) == (last, 1)


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows has this limit")
@pytest.mark.parametrize("suffix", [".rec", ".idx", ".seek"])
def test_a_file_that_another_program_holds_is_an_error_that_loses_nothing(tmp_path, suffix):
    write_dataset(path := tmp_path / "a.rec", 3)
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}

    with path.with_suffix(suffix).open("rb"), pytest.raises(StorageError, match=rf"a\{suffix}: cannot write"):
        write_dataset(path, 1)

    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_shards_come_in_one_order_whatever_the_separator(tmp_path):
    for folder in ("a1", "a"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "x.rec").touch()

    found = find_rec_files(f"{tmp_path.as_posix()}/*/*.rec")

    assert [os.path.basename(os.path.dirname(path)) for path in found] == ["a", "a1"]


def test_a_remote_folder_is_joined_with_a_slash():
    assert companions(["x.rec"], "memory://store/idx/", ".idx") == ["memory://store/idx/x.idx"]
