"""ImageDetRecordIter's batches.

A crop depends on the sample's boxes, so each sample runs in Python, on a pool of threads. The decoders and
OpenCV release the GIL for the pixel work. A task writes only its own row of the batch.
"""

from __future__ import annotations

import os
import traceback
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from recio.errors import LabelError, RecioError
from recio.loader._skipping import Skipper
from recio.mxnet.image._decoding import decode_one
from recio.mxnet.io._box_augment import augment
from recio.mxnet.io._engine import Arrays
from recio.mxnet.io._mean_image import mean_image
from recio.mxnet.io._parameters import Detection
from recio.mxnet.io._source import Epochs, Records
from recio.mxnet.ndarray._memory import HostMemory
from recio.order._sharding import BatchRequest
from recio.sources._faults import TransformError
from recio.sources._labels import detection_objects
from recio.sources._reader import CatalogReader
from recio.sources._record_file import read_record

_ROW_HEADER = 4  # channels, rows, columns, and the label's length


class DetectionBatches:
    dtype = "float32"

    def __init__(self, options: Detection) -> None:
        self.options = options
        self._memory = HostMemory(options.device_id, options.prefetch + 2)
        records = Records(options)
        self._reader = CatalogReader(records.catalog)
        self._epochs = records.part
        self._listed = records.listed
        self._skipper = Skipper(options.skip_limit)
        # Of the whole file, so that all parts have one shape.
        longest = (
            self._listed.longest
            if self._listed
            else int(records.catalog.labels(may_estimate=True).counts.max())
        )
        if 0 < options.label_pad_width < longest:
            raise ValueError(
                f"label_pad_width={options.label_pad_width}: the longest label has {longest} values"
            )
        self.label_shape = (options.batch_size, _ROW_HEADER + max(longest, options.label_pad_width))

        self._mean, self._gain = _per_channel([0]), _per_channel([1])
        if options.has_channel_means:
            self._mean = _per_channel(options.mean)
        elif options.mean_img:
            self._mean = mean_image(options, lambda: self._run(records.whole, 0, 0))
        self._gain = _per_channel([options.scale / std if std > 0 else options.scale for std in options.std])

    def run(self, epoch: int, first: int) -> Generator[Arrays, None, None]:
        return self._run(self._epochs, epoch, first)

    def _run(self, epochs: Epochs, epoch: int, first: int) -> Generator[Arrays, None, None]:
        key, steps = epochs.key(epoch), epochs.steps(epoch, first)
        pool, process = ThreadPoolExecutor(self.options.preprocess_threads, "recio"), os.getpid()
        pending: deque[tuple[Arrays, list[Future[None]]]] = deque()
        try:
            while True:
                room = self.options.prefetch + 1 - len(pending)
                pending.extend(self._submit(pool, key, rows) for rows in islice(steps, room))
                if not pending:
                    return
                yield self._collect(*pending.popleft())
        except RecioError as error:
            traceback.clear_frames(error.__traceback__)  # a cycle through them would keep the files open
            raise
        finally:
            if os.getpid() == process:  # a forked child may find the pool's locks held
                pool.shutdown(wait=False, cancel_futures=True)  # a running task keeps its own batch alive

    def _submit(
        self, pool: ThreadPoolExecutor, key: int, rows: BatchRequest
    ) -> tuple[Arrays, list[Future[None]]]:
        count = self.options.batch_size
        images = self._memory.empty((count, *self.options.data_shape), self.dtype)
        labels = self._memory.empty(self.label_shape, "float32")
        batch = Arrays(images, labels, np.empty(count, np.uint64), rows.valid, rows.indices)
        return batch, [
            pool.submit(self._fill, batch, row, (key, int(rows.slots[row]))) for row in range(count)
        ]

    def _collect(self, batch: Arrays, tasks: list[Future[None]]) -> Arrays:
        """Raises the first error, or moves the good rows to the front and repeats them."""
        errors = {row: error for row, task in enumerate(tasks) if (error := task.exception())}
        if not errors:
            return batch
        for error in errors.values():
            if isinstance(error, RecioError) and error._is_damage:
                error.cause = f"{error.cause.rstrip('.')}."
                error.remedy = 'Pass on_error="skip" to continue without it.'
        places = np.arange(len(tasks))  # as slots, which then say where each kept row was
        kept = self._skipper.without_errors(
            self._reader.catalog, BatchRequest(batch.indices, places, batch.valid, 0), errors
        )
        for array in (batch.images, batch.labels, batch.ids):
            array[...] = array[kept.slots] if len(errors) < len(tasks) else 0
        return batch._replace(valid=kept.valid)

    def _fill(self, batch: Arrays, row: int, seed: tuple[int, int]) -> None:
        options = self.options
        record = read_record(self._reader, int(batch.indices[row]))
        batch.ids[row] = record.id
        label = (
            self._listed.find(batch.ids[row : row + 1])[0] if self._listed else np.atleast_1d(record.label)
        )
        if 0 < options.label_width != len(label):
            raise LabelError(f"its label has {len(label)} values, but label_width is {options.label_width}.")
        if (objects := detection_objects(label)) is None:
            raise LabelError(
                f"its label of {len(label)} value(s) is not a detection label: A, B, A - 2 more values, "
                "then objects of B values (class, xmin, ymin, xmax, ymax, ...).",
                remedy="Pack with --pack-label.",
            )
        header = label[: int(label[0])]
        objects = objects[(objects[:, 3:5] > objects[:, 1:3]).all(axis=1)]

        image = decode_one(record.data, options.color, exif="mxnet")
        rng = np.random.default_rng(seed)
        for _ in range(options.aug_seq):
            image, objects = augment(image, objects, rng, options)
        height, width, channels = image.shape
        if height > options.data_shape[1] or width > options.data_shape[2]:
            raise TransformError(
                f"it is {height} pixels high and {width} wide, and with an empty aug_seq nothing resizes it."
            )

        if (channels, height, width) != options.data_shape:
            batch.images[row] = 0
        out = batch.images[row, :, :height, :width]
        np.subtract(image.transpose(2, 0, 1), self._mean[:, :height, :width], out=out)
        out *= self._gain
        values = np.concatenate(
            [[channels, height, width, header.size + objects.size], header, objects.ravel()]
        )
        batch.labels[row, : len(values)] = values
        batch.labels[row, len(values) :] = options.label_pad_value


def _per_channel(values: list[float]) -> NDArray[np.float32]:
    return np.array(values, np.float32).reshape(-1, 1, 1)
