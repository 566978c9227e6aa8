import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from records.recfiles import MAGIC

from recio._core._native import crc32c
from recio.errors import CorruptIndexError, CorruptRecordError
from recio.sources.recordio._format import frame, pack_header, unpack
from recio.sources.recordio._idx import idx_line, read_keyed_offsets, read_offsets
from recio.sources.recordio._survey import read_raw, scan
from recio.storage._files import File


@pytest.mark.parametrize("name", ["edge", "sparse_keys", "str_keys"])
def test_golden_files_are_read_and_written_byte_for_byte(shared, name):
    stem = shared / "golden/raw" / name
    rows = json.loads(stem.with_suffix(".json").read_text())
    payloads = [bytes.fromhex(row["payload_hex"]) for row in rows]
    rec = File(stem.with_suffix(".rec"))

    keys, offsets = read_keyed_offsets(File(stem.with_suffix(".idx")))

    assert keys == [str(row["key"]) for row in rows]
    assert offsets.tolist() == [row["offset"] for row in rows] == next(scan(rec)).offsets.tolist()
    assert [read_raw(rec, offset) for offset in offsets] == list(
        zip(payloads, [*offsets[1:], rec.size], strict=True)
    )
    assert b"".join(map(frame, payloads)) == stem.with_suffix(".rec").read_bytes()
    assert b"".join(map(idx_line, keys, offsets)) == stem.with_suffix(".idx").read_bytes()


def test_golden_headers_pack_and_unpack(shared):
    for row in json.loads((shared / "golden/raw/headers.json").read_text()):
        packed = pack_header(*row["header"][1:]) + bytes.fromhex(row["payload_hex"])
        record = unpack(packed)

        assert packed.hex() == row["packed_hex"]
        np.testing.assert_array_equal(record.label, row["unpacked"][1])
        assert [record.id, record.id2] == row["unpacked"][2:]
        assert record.data.hex() == row["unpacked_payload_hex"]


payloads = st.lists(st.just(MAGIC) | st.binary(max_size=9), max_size=8).map(b"".join)


@given(payloads, st.data())
def test_any_payload_survives_framing_and_any_cut_is_noticed(tmp_path_factory, payload, data):
    path = tmp_path_factory.getbasetemp() / "framed.rec"
    stored = frame(payload)
    path.write_bytes(stored)
    assert read_raw(File(path), 0) == (payload, len(stored))

    path.write_bytes(stored[: data.draw(st.integers(1, len(stored) - 1))])
    with pytest.raises(CorruptRecordError, match="the file ends"):
        list(scan(File(path)))


def test_checksum_is_crc32c():
    assert crc32c(b"123456789") == crc32c(b"6789", crc32c(b"12345")) == 0xE3069283


@pytest.mark.parametrize(
    "text",
    [
        b"5\t0\n7\t64",
        b"5\t0\r\n7\t64\r\n",
        b"5\t0\r7\t64\r",
        b"\xef\xbb\xbf5\t0\n7\t64\n",
        b"\n5\t0\n\n\t\n7\t64\n\n",
        b"key\toffset\n5\t0\n7\t64\n",
        b"5 0\n 7   64 \n",
        b"5,0\n7, 64\n,\n",
        b'"5";"0"\n"7";"64"\n',
        b"5\t0\t64\n7 \t 64\t12\n",
    ],
)
def test_an_idx_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "a.idx").write_bytes(text)

    keys, offsets = read_keyed_offsets(File(tmp_path / "a.idx"))

    assert (keys, offsets.tolist()) == (["5", "7"], [0, 64])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"0\t0\n1\n", "line 2 should hold"),
        (b"0\t0\r\n\r\n1\t-4\r\n", "line 3 should hold"),
        (b"0\t0\n1\t1.2E+07\n", "line 2 should hold"),
        (b"0\t" + b"9" * 30, "line 1 should hold"),
        (b"not an index\n", "line 1 should hold"),
        pytest.param(b"0\t0\n" + b"1" * (3 << 20), "line 2 should hold", id="endless"),
        ("0\t0\n".encode("utf-16"), "line 1 is not UTF-8"),
    ],
)
def test_a_bad_idx_line_is_named(tmp_path, text, message):
    (tmp_path / "a.idx").write_bytes(text)

    with pytest.raises(CorruptIndexError, match=message):
        read_offsets(File(tmp_path / "a.idx"))


def test_keys_that_are_not_utf8_are_written_back_unchanged(tmp_path):
    (tmp_path / "a.idx").write_bytes(b"caf\xe9\t0\n")

    (key,), (offset,) = read_keyed_offsets(File(tmp_path / "a.idx"))

    assert idx_line(key, offset) == b"caf\xe9\t0\n"


def test_a_long_idx_loses_no_line_between_blocks(tmp_path):
    offsets = np.arange(200_000) * 100_004
    (tmp_path / "a.idx").write_bytes(b"".join(map(idx_line, range(200_000), offsets.tolist())))

    np.testing.assert_array_equal(read_offsets(File(tmp_path / "a.idx")), offsets)
