"""Writes WebDataset shards for the benchmarks."""

from __future__ import annotations

import io
import tarfile
import time
from collections.abc import Iterable


def shard_bytes(samples: Iterable[tuple[str, bytes, int]]) -> bytes:
    """Return a tar file with a "cls" and a "jpg" member for each key, image and label.

    As in the shards that `webdataset` writes, the fractional time gives every member a PAX header.
    """
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for key, image, label in samples:
            for ending, content in (("cls", str(label).encode()), ("jpg", image)):
                member = tarfile.TarInfo(f"{key}.{ending}")
                member.size = len(content)
                member.mtime = time.time()
                archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()
