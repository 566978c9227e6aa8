"""One open .rec file and the table of its samples."""

from __future__ import annotations

import warnings
from contextlib import nullcontext
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from recio._core import _native
from recio.errors import RecioWarning, StorageError
from recio.sources._seek import SeekFile, UnusableSeekError, content_digest, usual_seek_paths
from recio.sources.recordio._labels import Labels
from recio.sources.recordio._samples import find_samples, is_face_set, require_images
from recio.sources.recordio._survey import peek
from recio.storage._files import File, UnavailableError
from recio.storage._paths import beside, exists, open_file

Companion: TypeAlias = str | Literal[False] | None  # a path; do without; look in the usual places

# Without a .seek file, a sample's size reaches to the next one that the .idx lists. Beyond this it is
# measured, so that a remote sample never brings a large part of the file along.
_WIDE_GAP = 16 << 20


def find_idx(rec_path: str, idx: Companion) -> str | None:
    if idx is None and exists(usual := beside(rec_path, ".idx")):
        return usual
    return idx or None


class Shard:
    """`offsets` and `sizes` have a row for each sample. They come from the .seek file when that was made
    with the present .idx, and otherwise from the .idx or a scan, with the entries that still apply."""

    offsets: NDArray[np.int64]
    sizes: NDArray[np.uint32]

    def __init__(self, path: str, idx: Companion, seek: Companion, copy_limit: int) -> None:
        self.file = open_file(path)
        self.seek: SeekFile | None = None
        try:
            self.idx_path = find_idx(path, idx)
            self.digest = content_digest(self.file)
            self.is_face_set = is_face_set(self.file)
            complaint = self._open_seek(seek, copy_limit)
            with nullcontext() if self.idx_path is None else open_file(self.idx_path) as idx_file:
                self._find_samples(idx_file)
            if complaint:
                warnings.warn(complaint, RecioWarning, stacklevel=4)
        except BaseException:
            self.close()
            raise

    def _open_seek(self, seek: Companion, copy_limit: int) -> str | None:
        """Take the first usable .seek file. If there are only unusable ones, say what is wrong."""
        usual = usual_seek_paths(self.file.path, self.digest)
        complaint, where = None, "" if self.file.is_remote else f" {self.file.path}"
        for path in filter(exists, usual if seek is None else [seek] if seek else []):
            try:
                found = SeekFile(open_file(path), self.digest, copy_limit)
                if found.sizes.max(initial=0) > self.file.size:  # sizes bound what a reader allocates
                    found.file.close()
                    raise UnusableSeekError("is damaged")
                self.seek = found
                return None
            except UnavailableError:
                raise
            except (UnusableSeekError, StorageError) as error:
                cause = "cannot be read" if isinstance(error, StorageError) else str(error)
                complaint = complaint or (
                    f"{path}: this seek file {cause}. It is ignored, which only costs speed. "
                    f"Replace it with `recio index{where}`."
                )
        return complaint

    def _find_samples(self, idx: File | None) -> None:
        seek = self.seek
        self._entries: tuple[NDArray[np.int64], NDArray[np.int64]] | None = None
        self._is_from_seek = self.is_indexed = seek is not None and seek.describes(idx)
        if seek is not None and self._is_from_seek:
            if not seek.labels.counts[:1].any():
                require_images(self.file)
            self.offsets, self.sizes = seek.offsets, seek.sizes
            self._entries = seek.entry_bounds[:-1], seek.entry_bounds[1:]
            return
        self.offsets, self.sizes, _ = find_samples(self.file, idx)
        if self.file.is_remote and (wide := np.flatnonzero(self.sizes > _WIDE_GAP)).size:
            measured = peek(self.file, self.offsets[wide]).sizes
            self.sizes[wide] = np.minimum(self.sizes[wide], np.where(measured > 0, measured, _WIDE_GAP))
        if seek is not None and len(seek.offsets):
            rows = np.minimum(np.searchsorted(seek.offsets, self.offsets), len(seek.offsets) - 1)
            known = seek.offsets[rows] == self.offsets
            self.sizes = np.where(known, np.minimum(seek.sizes[rows], self.sizes), self.sizes)
            self._entries = seek.entry_bounds[rows], seek.entry_bounds[rows + known]
            self.is_indexed = bool(known.all())

    def __len__(self) -> int:
        return len(self.offsets)

    def add_to(self, locator: _native.Locator) -> None:
        if self.seek is None or self._entries is None:
            locator.add(self.file.fd, self.offsets, self.sizes)
        else:
            mapped_size = self.seek.file.size if self.seek.is_mapped and self._is_from_seek else 0
            locator.add(
                self.file.fd, self.offsets, self.sizes, self.seek.file.fd, *self._entries, mapped_size
            )

    def labels(self) -> Labels:
        if self.seek is not None and self._is_from_seek:
            return self.seek.labels
        survey = peek(self.file, self.offsets)
        return Labels(survey.labels, survey.label_counts)

    def close(self) -> None:
        self.file.close()
        if self.seek is not None:
            self.seek.file.close()
