"""`annotations=`: finds each sample's record, and offers the records as fields."""

from __future__ import annotations

import os
import unicodedata
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recio._core._native import Packing
from recio.errors import FieldError, StorageError
from recio.sources._fields import OBJECT_KINDS, StoredField, extents_in_table
from recio.sources._files_by_stem import WatchedFolders, watched_table
from recio.sources._images import has_image_ending
from recio.sources._source import Source
from recio.sources._table_file import Table
from recio.sources.annotations._coco import scan_coco
from recio.sources.annotations._table import IDS
from recio.sources.annotations._yolo import scan_yolo
from recio.sources.annotations._yolo_description import (
    YAML_ENDINGS,
    Description,
    find_description,
    labels_folder,
    read_yaml,
)
from recio.storage._files import MissingFileError, StrPath, is_url, storage_error

_UNLISTED = -1


def open_annotations(given: StrPath, data_paths: Sequence[str]) -> Annotations:
    """Check `annotations=`. A relative path starts from the current folder, or else from the data's parent."""
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"annotations: expected a COCO file or a YOLO folder, but got {type(given).__name__}")
    path = os.path.expanduser(given)
    if is_url(path):
        raise StorageError("annotations must be on a local disk.", path=path, remedy="Download them.")
    places = [path]
    if not is_url(data_paths[0]):
        places.append(os.path.join(os.path.dirname(os.path.abspath(data_paths[0])), path))
    if (found := next(filter(os.path.exists, places), None)) is None:
        raise MissingFileError("there is no such file or folder of annotations.", path=path)
    found = os.path.abspath(found)
    if os.path.isdir(found):
        return Annotations(found, find_description(found))
    if found.lower().endswith(YAML_ENDINGS):
        return Annotations(labels_folder(data_paths, found), read_yaml(found))
    return Annotations(found)


class Annotations:
    """One COCO file, or a YOLO folder with its `description`. It is scanned or taken from the cache.

    Any thread may use it.
    """

    def __init__(self, path: str, description: Description | None = None) -> None:
        self.path = path
        self.is_yolo = description is not None
        self._description = description
        self._table = watched_table(["annotations", path, repr(description)], path, self._scan)
        facts = self._table.facts
        self.field_names: list[str] = facts["fields"]
        self.classes: list[str] | None = facts["classes"]
        self.most_objects: int = facts["most_objects"]
        self.shapeless_objects: int = facts["shapeless_objects"]
        self.doubt: str | None = facts["doubt"]
        self._mirrored = tuple(facts["mirrored"])
        self.names = self._table.strings("names").to_list()
        # Frames of videos share their stems by the thousand, so a name is looked up with its folders.
        self._rows_by_path: dict[str, list[int]] = {}
        self._rows_by_end: dict[str, list[int]] = {}
        for row, name in enumerate(self.names):
            whole, *ends = _ends_of(_parts_of(name))
            self._rows_by_path.setdefault(whole, []).append(row)
            for end in ends:
                self._rows_by_end.setdefault(end, []).append(row)
        self._rows: weakref.WeakKeyDictionary[Source, NDArray[np.int64]] = weakref.WeakKeyDictionary()

    def _scan(self, watched: WatchedFolders) -> Table:
        if self._description is not None:
            return scan_yolo(self.path, self._description, watched)
        try:
            watched.watch(self.path)
            with open(self.path, "rb") as file:
                return scan_coco(file.read(), self.path)
        except OSError as error:
            raise storage_error(error, "read the annotations", self.path) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Annotations, (self.path, self._description)

    def rows_of(self, source: Source) -> NDArray[np.int64]:
        """Return each sample's place among `names`, or -1."""
        if (rows := self._rows.get(source)) is None:
            rows = self._rows[source] = self._match(source.names())
        return rows

    def _match(self, samples: list[str]) -> NDArray[np.int64]:
        """Apart from their endings, one of the two paths must end with the other. The closest pairs are taken."""
        rows = np.full(len(samples), _UNLISTED)
        claims: dict[int, list[tuple[tuple[int, bool], int]]] = {}
        for place, sample in enumerate(samples):
            parts = _parts_of(sample)
            fits = sorted((_fit(sample, parts, self.names[row]), row) for row in self._closest_rows(parts))
            if len(fits) > 1 and fits[-1][0] == fits[-2][0]:
                raise self._ambiguity(self.names[fits[-2][1]], self.names[fits[-1][1]], sample)
            if fits:
                claims.setdefault(fits[-1][1], []).append((fits[-1][0], place))
        for row, rivals in claims.items():
            best = max(rivals)[0]
            places = [place for fit, place in rivals if fit == best]
            if len(distinct := sorted({samples[place] for place in places})) > 1:
                raise self._ambiguity(distinct[0], distinct[1], self.names[row])
            rows[places] = row
        return rows

    def _closest_rows(self, parts: list[str]) -> list[int]:
        """Return those that have this path, or else end with it, or else are the longest end of it."""
        whole, *ends = _ends_of(parts)
        shorter = (self._rows_by_path[end] for end in ends if end in self._rows_by_path)
        return self._rows_by_path.get(whole) or self._rows_by_end.get(whole) or next(shorter, [])

    def _ambiguity(self, first: str, second: str, name: str) -> FieldError:
        cause = f"both {first!r} and {second!r} could belong to {name!r}."
        return FieldError(cause, path=self.path, remedy="Open the images and the annotations of one split.")

    def fields(self, source: Source, names: Sequence[str]) -> dict[str, StoredField]:
        rows = self.rows_of(source)
        fields = {}
        for name in names:
            prefix = "" if name in OBJECT_KINDS else IDS
            columns = dict(self._table.columns)
            for column in (f"{prefix}offsets", f"{prefix}sizes", f"{prefix}packings"):
                columns[column] = columns[column][rows]
            # In a YOLO table, the row -1 is the record without objects.
            if not self.is_yolo:
                columns[f"{prefix}packings"][rows == _UNLISTED] = int(Packing.ABSENT)
            extents = extents_in_table(Table({}, columns), prefix)
            fields[name] = StoredField(
                extents, name if name in OBJECT_KINDS else "json", mirrored=self._mirrored
            )
        return fields


def _parts_of(name: str) -> list[str]:
    """Split a path from any system, without its ending. `cat.jpg.txt` has two.

    YOLO's folder "labels" counts as the "images" that it mirrors.
    """
    name = name if name.isascii() else unicodedata.normalize("NFC", name)
    name = name[:-4] if name.lower().endswith(".txt") else name
    name = name.rpartition(".")[0] if has_image_ending(name) else name
    *folders, stem = name.replace("\\", "/").split("/")
    return [
        *("images" if part == "labels" else part for part in folders if part not in ("", ".", "..")),
        stem,
    ]


def _ends_of(parts: list[str]) -> list[str]:
    """Return the whole path, and then ever shorter ends of it."""
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _fit(sample: str, parts: list[str], name: str) -> tuple[int, bool]:
    """Return a score that grows with the parts that the paths share, and whether the file names are the same."""
    others = _parts_of(name)
    count = min(len(parts), len(others))
    shared = 2 * count + (len(parts) == len(others))
    return shared, name.removesuffix(".txt").endswith(os.path.basename(sample))
