"""The names of the files that a .rec file was packed from: NAME.names.json, which docs/formats.md specifies."""

from __future__ import annotations

import json
import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from recio._cached import cached_property
from recio.errors import RecioWarning
from recio.storage._paths import beside, exists, open_file
from recio.storage._strings import Strings

NAMES_SUFFIX = ".names.json"
_VERSION = 1


def names_file(rec_digest: bytes, ids: Sequence[int], names: Sequence[str]) -> bytes:
    """Return the content of the file. The digest of the .rec file shows when the two no longer belong together."""
    return (
        json.dumps({"version": _VERSION, "digest": rec_digest.hex(), "ids": ids, "names": names}).encode()
        + b"\n"
    )


class RecordNames:
    """Names each record by its id. The file is read when the first name is asked for.

    With no `rec_digest`, the names are taken even if the .rec file has changed, as it has if it is damaged.
    """

    def __init__(self, rec_path: str, rec_digest: bytes | None) -> None:
        self._path = beside(rec_path, NAMES_SUFFIX)
        self._digest = rec_digest

    @cached_property
    def _stored(self) -> tuple[NDArray[np.uint64], Strings] | None:
        """The ids in ascending order, and their names."""
        if not exists(self._path):
            return None
        with open_file(self._path) as file:
            text = file.read(0, file.size)
        try:
            content = json.loads(text)
            if content["version"] != _VERSION:
                problem = f"has version {content['version']}, which takes a later release of recio"
            elif self._digest is not None and content["digest"] != self._digest.hex():
                problem = "belongs to another .rec file"
            else:
                pairs = sorted(zip(content["ids"], content["names"], strict=True))
                return np.array([id for id, _ in pairs], np.uint64), Strings.of(name for _, name in pairs)
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
            problem = "is damaged"
        message = f"{self._path}: this file of names {problem}, so the samples are named by their ids."
        warnings.warn(message, RecioWarning, stacklevel=2)
        return None

    def stored_names(self, ids: NDArray[np.uint64]) -> list[str | None]:
        """Return None for each id that has no name."""
        if self._stored is None or not len(self._stored[0]):
            return [None] * len(ids)
        known_ids, names = self._stored
        places = np.minimum(np.searchsorted(known_ids, ids), len(known_ids) - 1)
        is_known = known_ids[places] == ids
        return [
            names[place] if known else None for place, known in zip(places.tolist(), is_known, strict=True)
        ]

    def of(self, rows: NDArray[np.int64], ids: NDArray[np.uint64]) -> list[str]:
        return [name or str(id) for name, id in zip(self.stored_names(ids), ids.tolist(), strict=True)]
