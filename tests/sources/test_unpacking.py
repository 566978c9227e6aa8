"""What cannot be read in place is unpacked once, into the cache folder."""

import bz2
import gzip
import lzma
import pickle
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pyarrow as pa
import pytest
from images import write_rec
from sources.containers import images_of, labelled, tar_bytes, tiny
from sources.writers import arrow_bytes, examples, hub_table, parquet_bytes, save, tfrecord_bytes
from stores import Front, folder_answers

import recio
from recio.sources import _progress

IMAGES = [tiny(seed) for seed in range(3)]
CODECS = {
    "gzip": gzip.compress,
    "zlib": zlib.compress,
    "xz": lzma.compress,
    "bzip2": bz2.compress,
    "Zstandard": lambda data: pa.compress(data, "zstd", asbytes=True),
}
WRITERS = {
    "tar": lambda images, labels: gzip.compress(tar_bytes(labelled(images, labels)), 4),
    "parquet": lambda images, labels: parquet_bytes(hub_table(images, labels), compression="zstd"),
    "arrow": lambda images, labels: arrow_bytes(hub_table(images, labels), compression="zstd"),
}


@pytest.fixture(params=WRITERS)
def write(request, tmp_path):
    return lambda images, labels: save(tmp_path / "data/0", WRITERS[request.param](images, labels))


def copies_in(cache):
    return {copy: copy.stat().st_mtime_ns for copy in cache.glob("unpacked/*")}


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize(
    "content", [tar_bytes(labelled(IMAGES, range(3))), tfrecord_bytes(examples(IMAGES, range(3)))], ids=len
)
def test_a_compressed_container_is_known_by_its_content(tmp_path, codec, content):
    dataset = recio.Dataset(save(tmp_path / "0.tar", CODECS[codec](content)))

    assert (images_of(dataset), dataset.labels.tolist()) == (IMAGES, [0, 1, 2])
    with pytest.raises(recio.CorruptRecordError, match=rf"1\.tar: its {codec} data is (cut off|damaged)"):
        recio.Dataset(save(tmp_path / "1.tar", CODECS[codec](content)[:-9]))


@pytest.mark.parametrize("codec", ["gzip", "xz", "bzip2", "Zstandard"])
def test_streams_that_were_joined_lose_no_image(tmp_path, codec):
    content = b"".join(CODECS[codec](tfrecord_bytes([record])) for record in examples(IMAGES, range(3)))

    assert images_of(recio.Dataset(save(tmp_path / "0", content))) == IMAGES


def test_other_compressed_files_are_refused_without_being_unpacked(tmp_path, cache):
    rec = write_rec(tmp_path / "0.rec", IMAGES).read_bytes()

    with pytest.raises(recio.CorruptRecordError, match=r"gzip, and holds a \.rec file.*Decompress it"):
        recio.Dataset(save(tmp_path / "0.rec.gz", gzip.compress(rec)))
    with pytest.raises(recio.CorruptRecordError, match="gzip, and holds no container"):
        recio.Dataset(save(tmp_path / "labels.gz", gzip.compress(b"1,2,3")))
    assert not copies_in(cache)


def test_it_is_unpacked_once_and_nothing_is_written_beside_it(cache, write):
    path = write(IMAGES, range(3))
    with ThreadPoolExecutor(4) as pool:
        datasets = list(pool.map(recio.Dataset, [path] * 4))
    copies = copies_in(cache)

    datasets += [recio.Dataset(path), pickle.loads(pickle.dumps(datasets[0]))]

    assert list(map(images_of, datasets)) == [IMAGES] * 6
    assert (len(copies), copies_in(cache)) == (1, copies)
    assert list(path.parent.iterdir()) == [path]


def test_a_copy_is_never_believed_over_the_data(cache, write):
    recio.Dataset(write(IMAGES, range(3)))
    path = write(IMAGES[::-1], range(3))

    assert images_of(recio.Dataset(path)) == IMAGES[::-1]
    (copy,) = copies_in(cache)
    copy.write_bytes(bytes(copy.stat().st_size))
    assert images_of(recio.Dataset(path)) == IMAGES[::-1]
    copy.unlink()
    assert images_of(recio.Dataset(path)) == IMAGES[::-1]


def test_a_remote_file_is_downloaded_once(cache, write):
    path = write([image + bytes(range(256)) for image in IMAGES], range(3))
    with Front(folder_answers(path.parent)) as front:
        recio.Dataset(f"{front.url}/0")
        front.sent()

        assert images_of(recio.Dataset(f"{front.url}/0"))[2].startswith(IMAGES[2])
        assert len(front.sent("/0")) <= 3


def test_no_name_of_a_member_becomes_a_path(tmp_path, cache):
    names = ["../../escaped.jpg", (tmp_path / "absolute.jpg").as_posix()]
    path = save(tmp_path / "data/0.tgz", gzip.compress(tar_bytes(names)))

    assert len(recio.Dataset(path, image="jpg")) == 2
    assert not list(tmp_path.rglob("*.jpg"))


def test_a_bomb_is_refused_and_leaves_nothing(cache, write):
    path = write([bytes(24 << 20)] * 4, range(4))

    with pytest.raises(recio.CorruptRecordError, match="the limit is 100 times as many and 64 MiB"):
        recio.Dataset(path)
    assert not copies_in(cache)


@pytest.mark.parametrize("is_stream", [True, False])
@pytest.mark.parametrize("is_dictionary", [True, False])
def test_an_arrow_bomb_is_refused_before_pyarrow_unpacks_it(tmp_path, is_stream, is_dictionary):
    """The file claims a terabyte, which no allocation would get."""
    other = pa.array([bytes(123_456)])
    table = pa.table({"image": IMAGES[:1], "other": other.dictionary_encode() if is_dictionary else other})
    content = arrow_bytes(table, is_stream=is_stream, compression="zstd")
    claim, forged = ((size).to_bytes(8, "little") + b"\x28\xb5" for size in (123_456, 1 << 40))

    with pytest.raises(recio.CorruptRecordError, match=r"unpack to 1,099,511,62\d,\d+ or more"):
        recio.Dataset(save(tmp_path / "0", content.replace(claim, forged)))


def test_a_disk_that_is_too_full_is_an_error_that_leaves_nothing(cache, write, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1 << 20))

    with pytest.raises(recio.StorageError, match=r"must be unpacked into .*1,048,576 free.*XDG_CACHE_HOME"):
        recio.Dataset(write(IMAGES, range(3)))
    assert not copies_in(cache)


def test_a_long_unpacking_shows_a_bar(write, monkeypatch, capsys):
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(_progress, "_LOG_SECONDS", 0)

    recio.Dataset(write(IMAGES, range(3)))

    assert f"unpacking into the cache folder [{'#' * 20}]" in capsys.readouterr().err
