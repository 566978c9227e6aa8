"""Random access to the samples of .rec files."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from recio._cached import cached_property
from recio.errors import LabelError, StorageError
from recio.sources._dataset import Dataset
from recio.sources.recordio._format import Record
from recio.storage._files import Paths
from recio.storage._paths import absolute, as_list


class RecordFile:
    """The image records of a .rec file, indexed like a list.

    `path` may also be a URL, a glob, a folder or a list, whose files are read as one. The samples are the
    records in file order: those that the .idx lists if there is one, without the image-less records
    of an InsightFace file. `idx` and `seek` say where those files are, when not beside the .rec.

    One object can be shared by threads and forked processes, and can be pickled.
    """

    def __init__(self, path: Paths, *, idx: Paths | None = None, seek: Paths | None = None) -> None:
        self._dataset = Dataset(path, idx, seek)
        self._sources = [
            None if paths is None else [absolute(os.path.expanduser(path)) for path in as_list(paths)]
            for paths in (self._dataset.paths, idx, seek)
        ]

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: SupportsIndex) -> Record:
        index = operator.index(index)
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} samples")
        return self._dataset.record(index % len(self))

    def __iter__(self) -> Iterator[Record]:
        return map(self._dataset.record, range(len(self)))

    @cached_property
    def labels(self) -> NDArray[np.float32]:
        """Every label, read-only: shape (N,), or (N, width) for vectors. A face set gives its classes.

        They are stored in the .seek file; without one, every record's header is read.
        """
        labels = self._dataset.labels()
        if not labels.counts.all():
            self._dataset.record(int(labels.counts.argmin()))  # raises what is wrong with that record
        if self._dataset.is_face_set or labels.width == 1:
            values = np.ascontiguousarray(labels.first_column())
        elif labels.width:
            values = labels.values.reshape(-1, labels.width)
        else:
            other = int(np.argmax(labels.counts != labels.counts[0]))
            raise self._label_error(
                other,
                f"it has {labels.counts[other]} label values and record 0 has {labels.counts[0]}, so the "
                "labels do not form an array. Read each record's own `label`.",
            )
        values.flags.writeable = False
        return values

    @cached_property
    def num_classes(self) -> int:
        """The largest label plus one. Negative labels, which mark unlabelled samples, are passed over."""
        labels = self.labels
        if labels.ndim > 1:
            raise self._label_error(0, f"its label is a vector of {labels.shape[1]} values, not a class.")
        is_whole = np.isfinite(labels) & (labels == np.floor(labels))
        if not is_whole.all():
            index = int(is_whole.argmin())
            raise self._label_error(index, f"its label, {labels[index]}, is not a class number.")
        return int(labels.max(initial=-1)) + 1

    def _label_error(self, index: int, message: str) -> LabelError:
        path, offset = self._dataset.describe(index)
        return LabelError(message, path=path, record=index, offset=offset)

    def close(self) -> None:
        """Release the files now. Collecting the object does so too."""
        self._dataset.close()

    def __enter__(self) -> RecordFile:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        # What a subclass has added travels along; the files are opened again.
        state = {name: value for name, value in vars(self).items() if name not in ("_dataset", "labels")}
        return {**state, "_fingerprint": self._dataset.fingerprint}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._dataset = Dataset(*state["_sources"])
        if state.pop("_fingerprint") != self._dataset.fingerprint:
            message = "the file has changed since this RecordFile was pickled. Open it again."
            raise StorageError(message, path=self._dataset.paths[0])
        vars(self).update(state)

    def __repr__(self) -> str:
        paths = self._dataset.paths
        more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        return f"<RecordFile {paths[0]!r}{more}: {len(self)} samples>"
