"""MXNet's iterator protocol: the classes that its users subclass and pass around."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from recio._checks import integer


class _NameAndShape(NamedTuple):
    name: str
    shape: Sequence[int]


class DataDesc(_NameAndShape):
    """Unpacks as `(name, shape)`. `dtype` and `layout` are attributes only."""

    dtype: Any = np.float32
    layout: str = "NCHW"

    def __new__(
        cls, name: str, shape: Sequence[int], dtype: Any = np.float32, layout: str = "NCHW"
    ) -> DataDesc:
        description = super().__new__(cls, name, shape)
        description.dtype, description.layout = dtype, layout
        return description

    def __repr__(self) -> str:
        return f"DataDesc[{self.name},{self.shape},{self.dtype},{self.layout}]"

    @staticmethod
    def get_batch_axis(layout: str | None) -> int:
        """The place of N, or -1 without one."""
        return 0 if layout is None else layout.find("N")

    @staticmethod
    def get_list(
        shapes: Iterable[tuple[str, Sequence[int]]], types: Iterable[tuple[str, Any]] | None
    ) -> list[DataDesc]:
        dtypes = None if types is None else dict(types)
        return [
            DataDesc(name, shape, np.float32 if dtypes is None else dtypes[name]) for name, shape in shapes
        ]


class DataBatch:
    """`data` and `label` are lists of arrays. The last `pad` rows are filler."""

    def __init__(
        self,
        data: Any,
        label: Any = None,
        pad: int | None = None,
        index: Any = None,
        bucket_key: Any = None,
        provide_data: list[DataDesc] | None = None,
        provide_label: list[DataDesc] | None = None,
    ) -> None:
        for name, arrays in (("data", data), ("label", label)):
            if arrays is not None and not isinstance(arrays, (list, tuple)):
                raise TypeError(f"{name}: expected a list of arrays, but got {type(arrays).__name__}")
        self.data, self.label, self.pad, self.index = data, label, pad, index
        self.bucket_key, self.provide_data, self.provide_label = bucket_key, provide_data, provide_label

    def __str__(self) -> str:
        data, label = (
            [each.shape for each in arrays] if arrays else None for arrays in (self.data, self.label)
        )
        return f"{type(self).__name__}: data shapes: {data} label shapes: {label}"


class DataIter:
    """Its own iterator. Subclasses override `reset`, and either `next` or `iter_next` and the getters."""

    def __init__(self, batch_size: int = 0) -> None:
        self.batch_size = batch_size

    def __iter__(self) -> DataIter:
        return self

    def __next__(self) -> DataBatch:
        return self.next()

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        return DataBatch(self.getdata(), self.getlabel(), self.getpad(), self.getindex())

    def reset(self) -> None:
        """Start the next epoch."""

    def iter_next(self) -> bool:
        """Move to the next batch, and say whether there is one."""
        return False

    def getdata(self) -> Any:
        return None

    def getlabel(self) -> Any:
        return None

    def getpad(self) -> int | None:
        return None

    def getindex(self) -> Any:
        return None


class ResizeIter(DataIter):
    """Exactly `size` batches in each epoch. `data_iter` is reset whenever it runs out."""

    def __init__(self, data_iter: Any, size: int, reset_internal: bool = True) -> None:
        super().__init__(data_iter.batch_size)
        self.data_iter, self.size, self.reset_internal = data_iter, integer("size", size, 0), reset_internal
        self.cur = 0
        self.current_batch: Any = None
        self.provide_data, self.provide_label = data_iter.provide_data, data_iter.provide_label
        if hasattr(data_iter, "default_bucket_key"):
            self.default_bucket_key = data_iter.default_bucket_key

    def reset(self) -> None:
        self.cur = 0
        if self.reset_internal:
            self.data_iter.reset()

    def iter_next(self) -> bool:
        if self.cur >= self.size:
            return False
        try:
            self.current_batch = self.data_iter.next()
        except StopIteration:
            self.data_iter.reset()
            self.current_batch = self.data_iter.next()
        self.cur += 1
        return True

    def getdata(self) -> Any:
        return self.current_batch.data

    def getlabel(self) -> Any:
        return self.current_batch.label

    def getpad(self) -> Any:
        return self.current_batch.pad

    def getindex(self) -> Any:
        return self.current_batch.index
