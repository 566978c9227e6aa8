"""Fuzzes whole datasets: the input stands for one of the .rec, .idx and .seek files of a small one.

    files.py rec|idx|seek --replay FILE...
    files.py rec|idx|seek [libFuzzer's arguments]      (needs atheris)

Reading it may raise only recio's own errors, and a damaged .seek file must change nothing.
"""

from __future__ import annotations

import contextlib
import logging
import struct
import sys
import tempfile
import warnings
from pathlib import Path

import seeds

import recio
from recio import transforms
from recio._core._native import crc32c
from recio.sources import _seek
from recio.sources.recordio import _idx, _samples, _shard, _survey

DATASET = seeds.dataset()


def with_checksums(seek: bytes) -> bytes:
    """So that damage gets past them, as a forger's would."""
    data = bytearray(seek.ljust(_seek._HEADER_SIZE, b"\0"))
    header = _seek._Header(*_seek._FIELDS.unpack_from(data))
    first_bound = header.tables_offset + 8 * header.samples
    bounds = data[first_bound : first_bound + 8 * min(header.samples + 1, 16)]
    starts = struct.unpack_from(f"<{len(bounds) // 8}Q", bounds)
    for start, end in zip(starts, starts[1:], strict=False):  # noqa: RUF007
        if start + 4 <= end <= len(data):
            struct.pack_into("<I", data, start, crc32c(data[start + 4 : end]))
    fields = _seek._FIELDS.pack(*header._replace(tables_crc=crc32c(data[header.tables_offset :])))
    return fields + struct.pack("<I", crc32c(fields)) + data[_seek._HEADER_SIZE :]


def read(files: dict[str, bytes]) -> list[bytes]:
    """Whatever can be had from the dataset."""
    found = []
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(recio.RecioError):
        path = Path(folder, "data.rec")
        for suffix, data in files.items():
            path.with_suffix(suffix).write_bytes(data)
        with recio.RecordFile(path) as records:
            with contextlib.suppress(recio.RecioError):
                found.append(records.labels.tobytes())
            for index in range(min(len(records), 8)):
                with contextlib.suppress(recio.RecioError):
                    found.append(records[index].data)
            if not len(records):
                return found
        options = {"threads": 1, "dtype": "uint8", "on_error": "skip", "max_errors": 8}
        with recio.Loader(path, 4, transforms.RandomResizedCrop(8), **options) as loader:
            found += [batch.images.tobytes() for batch in loader]
    return found


def fuzz(target: str, data: bytes) -> None:
    if target == "seek":
        assert read({**DATASET, ".seek": data}) == EXPECTED
        read({**DATASET, ".seek": with_checksums(data)})
    elif target == "idx":
        with_seek = read({**DATASET, ".idx": data})
        assert with_seek == read({".rec": DATASET[".rec"], ".idx": data})
    else:
        read({".rec": data})
        read({**DATASET, ".rec": data})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable()
    EXPECTED = read(DATASET)
    assert len(EXPECTED) == 6
    if sys.argv[2] == "--replay":
        for name in sys.argv[3:]:
            print("Running:", name, file=sys.stderr)
            fuzz(sys.argv[1], Path(name).read_bytes())
    else:
        import atheris

        for module in (_idx, _samples, _seek, _shard, _survey):
            for owner in (module, *(each for each in vars(module).values() if isinstance(each, type))):
                for function in vars(owner).values():
                    if hasattr(function, "__code__") and function.__module__ == module.__name__:
                        atheris.instrument_func(function)
        atheris.Setup(sys.argv[1:], lambda data: fuzz(sys.argv[1], data))
        atheris.Fuzz()
