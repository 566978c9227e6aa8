"""Batches of encoded images and their labels, in the form that `fn.readers.mxnet` gives them."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from typing import Any

import numpy as np

from recio.dali._callback import Fed
from recio.loader._engine import read_encoded
from recio.order._schedule import Schedule
from recio.sources._reader import CatalogReader


def encoded_batches(reader: CatalogReader, schedule: Schedule) -> Generator[Fed, None, None]:
    """Make one pass. The labels form one array, unless they differ in length."""
    column = reader.catalog.label_column
    kept_values = slice(None) if column is None else slice(column, column + 1)
    _, requests = schedule.begin()
    with closing(read_encoded(reader, requests)) as batches:
        for request, samples in batches:
            images = [np.frombuffer(sample.image, np.uint8) for sample in samples]
            labels: Any = [sample.label[kept_values] for sample in samples]
            if len(set(map(len, labels))) == 1:
                labels = np.array(labels, np.float32)
            else:
                labels = [label.astype(np.float32) for label in labels]
            yield Fed((images, labels), request.indices, request.valid)
