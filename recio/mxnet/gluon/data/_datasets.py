"""Gluon's `Dataset`, its views, and the records or the images of a file as one."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from recio._checks import integer
from recio.mxnet._errors import MXNetError
from recio.mxnet.image import imdecode
from recio.mxnet.recordio import MXIndexedRecordIO, unpack
from recio.storage._files import StrPath


class Dataset:
    """Subclasses define `__getitem__` and `__len__`."""

    def __getitem__(self, idx: int) -> Any:
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def sample(self, sampler: Iterable[int]) -> Dataset:
        return _View(self, list(sampler))

    def filter(self, fn: Callable[[Any], Any]) -> Dataset:
        """Reads every item now."""
        return self.sample(i for i in range(len(self)) if fn(self[i]))

    def take(self, count: int | None) -> Dataset:
        return _View(self, range(len(self))[: None if count is None else integer("count", count, 0)])

    def shard(self, num_shards: int, index: int) -> Dataset:
        """A contiguous run. The first `len % num_shards` shards have one more item."""
        size, extra = divmod(len(self), integer("num_shards", num_shards, 1))
        start = integer("index", index, 0, num_shards - 1) * size + min(index, extra)
        return _View(self, range(start, start + size + (index < extra)))

    def transform(self, fn: Callable[..., Any], lazy: bool = True) -> Dataset:
        """`fn` gets the parts of a tuple as separate arguments."""
        everything = range(len(self))
        view = _View(self, everything, fn)
        return view if lazy else _View([view[i] for i in everything], everything)

    def transform_first(self, fn: Callable[[Any], Any], lazy: bool = True) -> Dataset:
        return self.transform(partial(_on_first, fn), lazy)


def _on_first(fn: Callable[[Any], Any], first: Any, *rest: Any) -> Any:
    return (fn(first), *rest) if rest else fn(first)


class _View(Dataset):
    def __init__(
        self, items: Dataset | list[Any], indices: Sequence[int], fn: Callable[..., Any] | None = None
    ) -> None:
        self._items, self._indices, self._fn = items, indices, fn

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, idx: int) -> Any:
        item = self._items[self._indices[idx]]
        if self._fn is None:
            return item
        return self._fn(*item) if isinstance(item, tuple) else self._fn(item)


class RecordFileDataset(Dataset):
    """Item i is the payload of the record on line i of the .idx file beside `filename`."""

    def __init__(self, filename: StrPath) -> None:
        self.filename = os.fspath(filename)
        self.idx_file = os.path.splitext(self.filename)[0] + ".idx"
        self._record = MXIndexedRecordIO(self.idx_file, self.filename, "r")

    def __len__(self) -> int:
        return len(self._record.keys)

    def __getitem__(self, idx: int) -> Any:
        return self._record.read_idx(self._record.keys[idx])


class ImageRecordDataset(RecordFileDataset):
    """Items are `(image, label)`, or `transform(image, label)`. `flag` is `imdecode`'s."""

    def __init__(
        self, filename: StrPath, flag: int = 1, transform: Callable[[Any, Any], Any] | None = None
    ) -> None:
        super().__init__(filename)
        self._flag, self._transform = flag, transform

    def __getitem__(self, idx: int) -> Any:
        header, data = unpack(super().__getitem__(idx))
        try:
            image = imdecode(data, self._flag)
        except MXNetError as error:
            error.path, error.record = self.filename, int(idx) % len(self)
            raise
        return (image, header.label) if self._transform is None else self._transform(image, header.label)
