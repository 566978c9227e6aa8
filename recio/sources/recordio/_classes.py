"""The class names of a .rec file: NAME.classes.txt, whose line i names label i."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache

from recio.storage._paths import beside, exists, open_file
from recio.storage._readers import gather

SUFFIX = ".classes.txt"


def class_lines(names: Sequence[str]) -> bytes:
    return "".join(re.sub("[\r\n]", " ", name) + "\n" for name in names).encode(errors="surrogateescape")


def read_class_names(rec_paths: Sequence[str]) -> list[str]:
    """Empty unless all these files have the same names. NAME-00000.rec, NAME-00001.rec, ... share theirs."""
    read = cache(_read)

    def names_of(rec_path: str) -> tuple[str, ...]:
        unsharded = re.sub(r"-\d{5,}(?=\.rec$)", "", rec_path)
        return read(beside(rec_path, SUFFIX)) or read(beside(unsharded, SUFFIX))

    found = set(gather(names_of, rec_paths))
    return list(found.pop()) if len(found) == 1 else []


def _read(path: str) -> tuple[str, ...]:
    if not exists(path):
        return ()
    with open_file(path) as file:
        lines = file.read(0, file.size).rstrip(b"\r\n").splitlines()
    return tuple(line.decode("utf-8-sig", "surrogateescape") for line in lines)
