import copy
import multiprocessing
import os
import pickle
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from records.recfiles import MAGIC, picture, write_pictures

import recio
import recio.mxnet as mx
from recio.mxnet.recordio import IRHeader, MXIndexedRecordIO, MXRecordIO, pack, pack_img, unpack, unpack_img

PAYLOADS = {7: b"seven", 3: b"", -1: b"abcd" + MAGIC + b"xyz"}


@pytest.fixture
def paths(tmp_path):
    idx, rec = tmp_path / "a.idx", tmp_path / "a.rec"
    writer = MXIndexedRecordIO(str(idx), str(rec), "w")
    for key, data in PAYLOADS.items():
        writer.write_idx(key, data)
    return idx, rec  # never closed, as in many scripts


@given(st.lists(st.lists(st.sampled_from([MAGIC, b"a", b"abcd"]), max_size=6).map(b"".join), max_size=5))
def test_any_payloads_come_back(tmp_path_factory, payloads):
    path = tmp_path_factory.mktemp("raw") / "a.rec"
    with MXRecordIO(path, "w") as writer:
        for data in payloads:
            writer.write(data)
        assert writer.tell() == path.stat().st_size

    assert list(iter(MXRecordIO(path, "r").read, None)) == payloads


def test_read_follows_seek_and_read_idx_and_reset_rewinds(paths):
    reader = MXIndexedRecordIO(*paths, "r")

    assert [reader.read_idx(np.int64(7)), reader.read()] == [b"seven", b""]
    reader.seek(-1.0)
    assert [reader.read(), reader.read(), reader.read()] == [PAYLOADS[-1], None, None]
    reader.reset()
    assert reader.read() == b"seven"
    with pytest.raises(KeyError, match=r"a\.idx has no key '7'"):
        reader.seek("7")


def test_read_idx_works_after_the_end_and_after_close(paths):
    reader = MXIndexedRecordIO(*paths, "r")
    list(iter(reader.read, None))

    assert reader.read_idx(7) == b"seven"
    reader.close()
    with pytest.raises(RuntimeError, match="closed"):
        reader.read()
    assert reader.read_idx(7) == b"seven"


def test_file_cut_between_the_parts_of_a_record_is_an_error(paths):
    os.truncate(paths[1], paths[1].stat().st_size - 12)
    reader = MXRecordIO(paths[1], "r")

    with pytest.raises(mx.MXNetError, match=r"a\.rec, byte 24") as caught:
        list(iter(reader.read, None))

    assert isinstance(caught.value, recio.CorruptRecordError)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), RuntimeError)


def test_key_past_the_end_is_an_error(paths):
    os.truncate(paths[1], 24)

    with pytest.raises(recio.CorruptRecordError, match="key -1 is past the file's end"):
        MXIndexedRecordIO(*paths, "r").read_idx(-1)


def test_pickling_leaves_the_reader_open_and_its_copy_starts_over(paths):
    reader = MXIndexedRecordIO(*paths, "r")
    reader.read()

    for twin in (pickle.loads(pickle.dumps(reader)), copy.deepcopy(reader)):
        assert (twin.read(), twin.read_idx(3), twin.keys) == (b"seven", b"", [7, 3, -1])
    assert reader.read() == b""


def test_pickling_a_writer_never_empties_its_file(tmp_path):
    writer = MXRecordIO(tmp_path / "a.rec", "w")
    writer.write(b"kept")

    with pytest.raises(TypeError, match="open for writing"):
        pickle.dumps(writer)
    writer.close()
    assert not pickle.loads(pickle.dumps(writer)).is_open
    assert MXRecordIO(tmp_path / "a.rec", "r").read() == b"kept"


def test_a_subclass_sees_open_and_close_when_mxnet_calls_them(paths):
    calls = []

    class Logged(MXRecordIO):
        def open(self):
            super().open()
            calls.append("open")

        def close(self):
            super().close()
            calls.append("close")

    Logged(paths[1], "r").reset()

    assert calls == ["open", "close", "open", "close"]


def test_a_write_that_fails_midway_leaves_whole_records(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with MXRecordIO(tmp_path / "a.rec", "w") as writer:
        writer.write(b"before")
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
        try:
            with pytest.raises(mx.MXNetError, match="cannot write the file"):
                writer.write(bytes(2 << 20))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        writer.write(b"after")

    assert list(iter(MXRecordIO(tmp_path / "a.rec", "r").read, None)) == [b"before", b"after"]


def test_header_can_be_pickled():
    assert pickle.loads(pickle.dumps(IRHeader(0, 1.5, 2, 3))) == IRHeader(flag=0, label=1.5, id=2, id2=3)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_forked_child_reads_but_cannot_write(paths, tmp_path):
    reader, writer = MXIndexedRecordIO(*paths, "r"), MXRecordIO(tmp_path / "b.rec", "w")
    writer.write(b"once")

    def child():
        assert reader.read_idx(3) == b""
        with pytest.raises(RuntimeError, match="fork"):
            writer.write(b"x")
        writer.close()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    writer.close()

    assert process.exitcode == 0
    assert reader.read() == b"seven"
    assert list(iter(MXRecordIO(tmp_path / "b.rec", "r").read, None)) == [b"once"]


def test_threads_share_read_idx(paths):
    keys = list(PAYLOADS) * 300
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(MXIndexedRecordIO(*paths, "r").read_idx, keys)) == [
            PAYLOADS[key] for key in keys
        ]


def test_index_saved_by_another_editor_reads_the_same(paths):
    paths[0].write_bytes(
        b"\xef\xbb\xbf" + paths[0].read_bytes().replace(b"\t", b" ").replace(b"\n", b"\r\n\r\n")
    )

    reader = MXIndexedRecordIO(*paths, "r")

    assert {key: reader.read_idx(key) for key in reader.keys} == PAYLOADS


def test_text_keys_come_back_or_are_refused(tmp_path):
    files, keys = (tmp_path / "a.idx", tmp_path / "a.rec"), ["cat/a b.jpg", "12 13", "é", "a,b", "#x"]
    with MXIndexedRecordIO(*files, "w", str) as writer:
        for key in keys:
            writer.write_idx(key, key.encode())
        with pytest.raises(ValueError, match="tab"):
            writer.write_idx("a\tb", b"")

    reader = MXIndexedRecordIO(*files, "r", str)
    assert [reader.read_idx(key).decode() for key in keys] == reader.keys == keys
    with pytest.raises(recio.CorruptIndexError, match="key_type=str"):
        MXIndexedRecordIO(*files, "r")


def test_misuse_raises_what_mxnet_raises(paths, tmp_path):
    with pytest.raises(ValueError, match="flag='a'"):
        MXRecordIO(paths[1], "a")
    with pytest.raises(mx.MXNetError, match=r"absent\.rec"):
        MXRecordIO(tmp_path / "absent.rec", "r")
    with pytest.raises(FileNotFoundError, match=r"absent\.idx"):
        MXIndexedRecordIO(tmp_path / "absent.idx", paths[1], "r")
    with pytest.raises(AssertionError, match="flag='r'"):
        MXRecordIO(paths[1], "r").write(b"")
    with pytest.raises(AssertionError, match="flag='w'"):
        MXRecordIO(tmp_path / "b.rec", "w").read()
    with pytest.raises(TypeError):
        MXRecordIO(tmp_path / "b.rec", "w").write("text")
    with pytest.raises(TypeError):
        pack((0, 1, 2, 0), "text")
    with pytest.raises(struct.error):
        pack((0, 1, -2, 0), b"")
    with pytest.raises(struct.error):
        unpack(bytes(23))
    with pytest.raises(ValueError, match="not an image record"):
        unpack(pack((0, [1, 2], 0, 0), b"")[:-1])


@pytest.mark.filterwarnings("error")
def test_rewriting_a_file_drops_its_seek_file(tmp_path):
    with recio.RecordWriter(tmp_path / "a.rec") as writer:
        writer.write(picture(0), 1)

    with MXIndexedRecordIO(tmp_path / "a.idx", tmp_path / "a.rec", "w") as writer:
        writer.write_idx(0, pack((0, 2, 0, 0), picture(1)))

    assert recio.RecordFile(tmp_path / "a.rec").labels.tolist() == [2]


@pytest.mark.parametrize(("iscolor", "shape"), [(-1, (5, 6, 4)), (0, (5, 6)), (1, (5, 6, 3))])
def test_pack_img_and_unpack_img_are_bgr(iscolor, shape):
    bgra = np.random.default_rng(0).integers(0, 256, (5, 6, 4), np.uint8)
    packed = pack_img(IRHeader(0, [1, 2], 9, 0), bgra, img_fmt=".PNG")

    header, image = unpack_img(packed, iscolor)

    assert (header.flag, header.label.tolist(), header.id, image.shape) == (2, [1, 2], 9, shape)
    np.testing.assert_array_equal(unpack_img(packed)[1], bgra)
    np.testing.assert_array_equal(mx.image.imdecode(unpack(packed)[1]).asnumpy(), bgra[..., 2::-1])
    assert unpack_img(pack(header, b"no image"))[1] is None


def test_real_mxnet_reads_what_is_written(paths, tmp_path):
    if not (python := os.environ.get("RECIO_MXNET_PYTHON")):
        pytest.skip("set RECIO_MXNET_PYTHON to a Python that has mxnet 1.9.1")
    write_pictures(tmp_path / "source.rec", 4)
    with MXIndexedRecordIO(tmp_path / "b.idx", tmp_path / "b.rec", "w") as writer:
        for key, data in enumerate(iter(MXRecordIO(tmp_path / "source.rec", "r").read, None)):
            writer.write_idx(key, pack_img(IRHeader(0, [key, 1], key, 0), unpack_img(data)[1]))
    arguments = {"path_imgrec": "b.rec", "path_imgidx": "b.idx", "data_shape": (3, 16, 16), "batch_size": 4}
    arguments |= {"label_width": 2, "mean_img": "mean.nd"}
    in_folder = {name: tmp_path / arguments[name] for name in ("path_imgrec", "path_imgidx", "mean_img")}
    ours = mx.io.ImageRecordIter(**arguments | in_folder, verbose=False).next()
    code = f"""
import mxnet as mx, numpy as np
reader = mx.recordio.MXIndexedRecordIO("a.idx", "a.rec", "r")
assert {{key: reader.read_idx(key) for key in reader.keys}} == {PAYLOADS!r}
batch = mx.io.ImageRecordIter(**{arguments!r}).next()
np.savez("theirs.npz", data=batch.data[0].asnumpy(), label=batch.label[0].asnumpy())
"""

    subprocess.run([python, "-c", code], cwd=tmp_path, check=True)

    theirs = np.load(tmp_path / "theirs.npz")
    np.testing.assert_allclose(ours.data[0].asnumpy(), theirs["data"], atol=1e-4)
    np.testing.assert_array_equal(ours.label[0].asnumpy(), theirs["label"])
