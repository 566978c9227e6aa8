"""Matches the files of an attached folder to samples, by their stems."""

from __future__ import annotations

import os
import re
import threading
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from recio.errors import FieldError
from recio.sources._fields import StoredField
from recio.sources._files_by_stem import (
    NOT_FIELDS,
    WatchedFolders,
    file_field,
    spelling,
    table_of_files,
    watched_table,
)
from recio.sources._images import has_image_ending
from recio.sources._source import Source
from recio.sources._table_cache import digest_of
from recio.sources._table_file import Table
from recio.storage._files import Stamp

_LAST_WORD = re.compile(r"[-_.][^\W\d_][^\W_]*$")


def split_pattern(path: str) -> tuple[str, str | None]:
    """Return the folder, and the pattern such as `*_mask.png` that may follow it."""
    folder, last = os.path.split(path)
    return (folder or ".", last) if last.count("*") == 1 and not os.path.isdir(path) else (path, None)


class _FilesByStem(NamedTuple):
    """It has the files by their paths without endings, and by the last parts of those."""

    by_stem: dict[str, list[str]]
    by_last_part: dict[str, list[str]]
    stamps: dict[str, Stamp]


class AttachedFolder:
    """All the containers of a dataset share one, on any threads, so that the folder is listed at most once.

    `shared_files` are those that have been given to more than one sample. `gives_own_images` tells that the file
    found for a container's first sample was that sample's image.
    """

    def __init__(self, path: str) -> None:
        self.shared_files: set[str] = set()
        self.gives_own_images = False
        self._path, self._pattern = split_pattern(path)
        self._given_files: set[str] = set()
        self._listing: _FilesByStem | None = None
        self._lock = threading.Lock()

    def field_of(self, source: Source) -> StoredField:
        """Find the file of each sample of one container."""
        names = source.names()
        identity: list[object] = ["attached", self._path, self._pattern, digest_of(names).hex()]
        table = watched_table(identity, self._path, lambda watched: self._match(names, watched))
        paths = table.strings("paths")
        if names and Path(self._path, paths[0]) == Path(os.path.abspath(source.describe(0)[0])):
            self.gives_own_images = True
        # A sample that is listed twice is the same image, and rightly has the same file.
        uses = Counter(filter(None, dict(zip(names, paths.to_list(), strict=True)).values()))
        with self._lock:
            self.shared_files.update(
                path for path, count in uses.items() if count > 1 or path in self._given_files
            )
            self._given_files.update(uses)
        return file_field(os.path.join(self._path, ""), paths, table.facts["kind"])

    @property
    def is_unused(self) -> bool:
        return not self._given_files

    def _stem_of(self, path: str) -> str | None:
        """With a pattern, the stem is what its star stands for, and a file that does not fit has none."""
        if self._pattern is None:
            return None if path.endswith(NOT_FIELDS) else os.path.splitext(path)[0]
        start, _, end = spelling(self._pattern).partition("*")
        folder, slash, name = path.rpartition("/")
        fits = name.startswith(start) and name[len(start) :].endswith(end)
        return folder + slash + name[len(start) :].removesuffix(end) if fits else None

    def _listed(self, watched: WatchedFolders) -> _FilesByStem:
        with self._lock:
            if self._listing is None:
                listing = _FilesByStem({}, {}, watched.stamps)
                for path in watched.files_below(self._path):
                    if stem := self._stem_of(spelling(path)):
                        listing.by_stem.setdefault(stem, []).append(path)
                        listing.by_last_part.setdefault(os.path.basename(stem), []).append(path)
                self._listing = listing
        watched.stamps = self._listing.stamps
        return self._listing

    def _match(self, names: list[str], watched: WatchedFolders) -> Table:
        """A sample's file has its path, apart from the ending. Failing that, it has the end of its path."""
        listing = self._listed(watched)
        spellings = [spelling(name).replace(os.sep, "/") for name in names]
        stems = [os.path.splitext(name)[0] if has_image_ending(name) else name for name in spellings]
        if self._pattern and not any(os.path.basename(stem) in listing.by_last_part for stem in stems):
            stems = _without_shared_word(stems)
        namesakes = Counter(map(os.path.basename, set(stems)))
        folders = set(map(_folder_name, stems)) - {""}
        paths = []
        for name, stem in zip(spellings, stems, strict=True):
            found = (
                listing.by_stem.get(name)
                or listing.by_stem.get(stem)
                or _by_end_of_path(stem, listing, namesakes, folders)
            )
            if len(found) > 1:
                cause = f"both {found[0]!r} and {found[1]!r} could belong to the sample {name!r}."
                remedy = "Keep one file for each sample there, or choose with a pattern such as masks/*.png."
                raise FieldError(cause, path=self._path, remedy=remedy)
            paths.append(found[0] if found else "")
        return table_of_files(paths)


def _without_shared_word(stems: list[str]) -> list[str]:
    """Remove a last word that they all have, as Cityscapes' images have `_leftImg8bit`."""
    word = _LAST_WORD.search(stems[0]) if stems else None
    if word and all(stem.endswith(word[0]) for stem in stems):
        return [stem.removesuffix(word[0]) for stem in stems]
    return stems


def _by_end_of_path(
    stem: str, listing: _FilesByStem, namesakes: Counter[str], folders: set[str]
) -> list[str]:
    """A name may start with folders that the attached one lacks. Its last part alone counts only if it is unique.

    Even then, `val/7.png` is not for `train/7.jpg`, if "val" is among the `folders` that hold samples.
    """
    parts = stem.split("/")
    for start in range(1, len(parts) - 1):
        if found := listing.by_stem.get("/".join(parts[start:])):
            return found
    found = listing.by_last_part.get(parts[-1], []) if namesakes[parts[-1]] == 1 else []
    own = _folder_name(stem)
    return [path for path in found if _folder_name(path) == own or _folder_name(path) not in folders]


def _folder_name(path: str) -> str:
    return os.path.basename(os.path.dirname(path))
