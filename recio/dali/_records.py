"""Batches of encoded images and their labels, in the form that `fn.readers.mxnet` gives them."""

from __future__ import annotations

import time
from collections.abc import Generator
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recio.dali._callback import Fed
from recio.decode._workers import Counters
from recio.errors import RecioError
from recio.loader._read_ahead import ReadAhead, Storage
from recio.loader._stats import Meter
from recio.order._schedule import Schedule
from recio.order._shuffles import Indices
from recio.sources._dataset import Dataset
from recio.sources.recordio._format import IMAGE_HEADER, image_start, unpack
from recio.sources.recordio._survey import read_raw
from recio.storage._readers import IN_FLIGHT, gather

_SCALAR_LABEL = slice(4, 8)  # in an image record's header


def encoded_batches(storage: Storage, schedule: Schedule) -> Generator[Fed, None, None]:
    """One pass. A slow local disk is told what comes next; remote records are fetched a batch at a time."""
    dataset, steps = storage.dataset, schedule.begin()[1]
    if dataset.remote:
        for rows in steps:
            yield Fed(_split(dataset, _read(dataset, rows.indices)), rows.indices, rows.valid)
        return
    with closing(ReadAhead(storage, steps, Meter(), check=lambda: None)) as ahead:
        while step := next(ahead.take(1, must_wait=True), None):
            rows, start = step.rows, time.perf_counter_ns()
            payloads = _read(dataset, rows.indices)
            cost = Counters(read_ns=time.perf_counter_ns() - start, bytes_read=sum(map(len, payloads)))
            storage.observe(cost, len(payloads))
            yield Fed(_split(dataset, payloads), rows.indices, rows.valid)


def _read(dataset: Dataset, indices: Indices) -> list[bytes]:
    def read(place: tuple[int, int, int, int]) -> bytes:
        index, number, offset, size = place
        try:
            payload = read_raw(dataset.files[number], offset, size)[0]
            if image_start(payload) > len(payload):
                unpack(payload)  # raises what is wrong with it
        except RecioError as error:
            error.path, error.record, error.offset = dataset.paths[number], index, offset
            raise
        return payload

    locations, numbers = dataset.locate(indices), np.searchsorted(dataset.starts, indices, "right") - 1
    columns = (column.tolist() for column in (indices, numbers, locations["offset"], locations["size"]))
    places = list(zip(*columns, strict=True))
    return gather(read, places, IN_FLIGHT) if dataset.remote else list(map(read, places))


def _split(dataset: Dataset, payloads: list[bytes]) -> tuple[list[NDArray[np.uint8]], Any]:
    images, labels = [], []
    for payload in payloads:
        start = image_start(payload)
        images.append(np.frombuffer(payload, np.uint8, offset=start))
        label = payload[IMAGE_HEADER.size : start] or payload[_SCALAR_LABEL]
        labels.append(label[:4] if dataset.is_face_set else label)
    if len(set(map(len, labels))) > 1:
        return images, [np.frombuffer(label, "<f4") for label in labels]
    return images, np.frombuffer(b"".join(labels), "<f4").reshape(len(labels), -1)
