"""Finding seek points. Each function releases the GIL while it works."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recio._core import _native
from recio.errors import RecioError
from recio.sources._faults import fault_error
from recio.sources._reader import CatalogReader
from recio.sources._sizes import complete_sizes
from recio.sources._table_file import Columns

Search = Callable[[_native.IndexRun], None]


class IndexedRun(NamedTuple):
    """What a seek file stores of some samples. The entries lie end to end, and an unreadable sample's is empty."""

    entries: bytes
    entry_sizes: NDArray[np.uint32]
    columns: Columns
    errors: list[RecioError]


def seek_entry(image: bytes) -> bytes:
    """Return an image's entry in a seek file. It holds only checksums if the window decoder does not take the image."""
    return _native.seek_entry(image)


def index_samples(
    reader: CatalogReader, indices: NDArray[np.int64], search: Search | None = None
) -> IndexedRun:
    """With `search`, kernels find the points. The result is the same."""
    resolved = reader.resolve(indices, with_entries=False)
    _descriptors = reader.store.hold()
    entries, entry_sizes, sides, image_bytes, header_checksums, faults = _native.index_samples(
        reader.store.table, resolved.locations, search
    )
    image_sizes = sides.reshape(-1, 2)
    complete_sizes(reader, indices, resolved, image_sizes)
    errors = [fault_error(fault) for fault in faults.values()]
    for row, error in zip(faults, errors, strict=True):
        reader.catalog.place_error(error, int(indices[row]))
    columns: Columns = {
        "image_sizes": image_sizes,
        "image_bytes": image_bytes,
        "header_checksums": header_checksums,
    }
    return IndexedRun(entries, entry_sizes, columns, errors)


def takes_fast_path(image: bytes) -> bool:
    """Whether this is a well-formed JPEG of a kind that the window decoder and the GPU take."""
    return _native.takes_fast_path(image)
