"""Which columns of an Arrow schema are fields, and how their values become contents."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from recio.sources._container_table import Place
from recio.sources._field_tables import table_of_contents, table_of_places
from recio.sources._fields import ContentColumn, content_of, kind_by_ending
from recio.sources._table_file import Table
from recio.sources._unpacking import require_no_bomb
from recio.sources.columns._choice import Route, dotted
from recio.sources.columns._types import is_binary, is_file, is_list, is_number, is_text, value_type
from recio.storage._files import File


class FieldColumn(NamedTuple):
    """`route` leads to the values, which for a struct of bytes and a path are the bytes."""

    route: Route
    type: Any


def field_columns(schema: Any) -> dict[str, FieldColumn]:
    """A struct is one field of JSON, unless it holds bytes somewhere. Lists of bytes have no form as a field."""
    return dict(_columns_below(schema, ()))


def field_names(schema: Any, image: Route) -> list[str]:
    return [name for name, column in field_columns(schema).items() if column.route != image]


def _columns_below(parent: Any, above: Route) -> Iterator[tuple[str, FieldColumn]]:
    for child in parent:
        route = (*above, child.name)
        type = value_type(child.type)
        if pa.types.is_null(type):
            continue  # A shard in which no row has a value must not change the field's kind in the others.
        if is_file(type):
            yield dotted(route), FieldColumn((*route, "bytes"), type.field("bytes").type)
        elif is_binary(type) or not _holds_bytes(type):
            yield dotted(route), FieldColumn(route, type)
        elif pa.types.is_struct(type):
            yield from _columns_below(type, route)


def _holds_bytes(type: Any) -> bool:
    return is_binary(type) or any(_holds_bytes(type.field(number).type) for number in range(type.num_fields))


def _dtype_of(type: Any) -> str | None:
    """Return the NumPy type of a number, or of the numbers in nested lists."""
    while is_list(type):
        type = type.value_type
    # `to_pandas_dtype` would need pandas under older versions of pyarrow.
    return str(pa.array([], type).to_numpy(zero_copy_only=False).dtype.name) if is_number(type) else None


class FieldRows:
    """Collects one column: either its values, or the `places` of its bytes in the file."""

    def __init__(self, name: str, column: FieldColumn, file: File) -> None:
        self.route = column.route
        self.is_binary = is_binary(column.type)
        self.places: list[Place | None] = []
        self._name = name
        self._type = column.type
        self._file = file
        self._dtype = _dtype_of(column.type)
        self._is_vector = (
            self._dtype is not None and is_list(column.type) and is_number(column.type.value_type)
        )
        self._lengths: set[int | None] = set()  # These are of vectors. None stands for any that hold a null.
        self._contents = ContentColumn()

    def __len__(self) -> int:
        return len(self.places) or len(self._contents)

    def add_values(self, array: Any) -> None:
        # Each row that refers to a dictionary's value gets a copy of it, so those are added one by one.
        values = self._values(array)
        step = 1 if pa.types.is_dictionary(array.type) else max(len(values), 1)
        for start in range(0, len(values), step):
            self._contents.extend(map(content_of, values[start : start + step]))
            require_no_bomb(self._contents.nbytes, self._file.size, self._file.path)

    def _values(self, array: Any) -> list[Any]:
        if pa.types.is_dictionary(array.type):
            distinct = self._values(array.dictionary)
            return [None if index is None else distinct[index] for index in array.indices.to_pylist()]
        if self._is_vector and not (numbers := array.flatten()).null_count:
            lengths = array.value_lengths().to_pylist()
            self._lengths.update(length for length in lengths if length is not None)
            flat = numbers.to_numpy(zero_copy_only=False)
            bounds = pairwise(np.cumsum([0, *(length or 0 for length in lengths)]).tolist())
            return [
                None if length is None else flat[start:end]
                for length, (start, end) in zip(lengths, bounds, strict=True)
            ]
        if self._is_vector:
            self._lengths.add(None)
        if pa.types.is_temporal(array.type) or pa.types.is_decimal(array.type):
            array = array.cast(pa.string())
        return list(array.to_pylist())

    def table(self) -> Table:
        kind = self._kind()
        if self.places:
            return table_of_places(self.places, kind)
        return table_of_contents(self._contents, kind, self._dtype)

    def _kind(self) -> str:
        type = self._type
        if self.is_binary:
            return kind_by_ending(self._name)
        if is_text(type) or pa.types.is_temporal(type) or pa.types.is_decimal(type):
            return "json" if kind_by_ending(self._name) == "json" else "text"
        is_even = self._is_vector and len(self._lengths) <= 1 and None not in self._lengths
        return "array" if is_even or is_number(type) else "json"
