"""Looks inside a dataset's tables, for tests that damage a particular record or seek entry."""

from typing import NamedTuple

import numpy as np

from recio.packing._index import write_seek
from recio.sources._catalog import Catalog
from recio.sources._reader import CatalogReader
from recio.sources._source import SourceSpec
from recio.storage._extents import ENTRY, IMAGE


class Place(NamedTuple):
    """Where a sample is in its container, and where its entry is in the seek file."""

    offset: int
    size: int
    entry_offset: int
    entry_size: int


def places_in(reader):
    locations = reader.locate(np.arange(len(reader.catalog)))[["offset", "size"]].tolist()
    return [Place(*extents[IMAGE], *extents[ENTRY]) for extents in locations]


def places(path):
    return places_in(CatalogReader(Catalog.open(path)))


def is_indexed(path, seek=None):
    return not Catalog.open(path, seek=seek).unindexed


def index(path, threads=2):
    """Writes the seek file, and returns its path."""
    return type(path)(write_seek(SourceSpec(str(path)), threads=threads).path)
