"""Writing a .rec file together with its .idx and .seek."""

from __future__ import annotations

import operator
import os
import threading
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from recio.decode._seek import seek_entry
from recio.errors import LabelError, RecioWarning, StorageError
from recio.packing._outputs import require_local
from recio.sources._seek import SeekWriter, content_digest, idx_stamp
from recio.sources.recordio._format import IMAGE_HEADER, frame, image_start, pack_header
from recio.sources.recordio._idx import idx_line
from recio.sources.recordio._samples import is_face_set
from recio.storage._files import File, StrPath
from recio.storage._staging import StagedFile, publish_records, record_files

_EXACT_LIMIT = 1 << 24  # float32 holds every integer up to this
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class Packed(NamedTuple):
    """A record that is ready to be appended. Making one is most of the work, and any thread may do it."""

    key: object
    stored: bytes
    labels: bytes  # float32 values
    entry: bytes  # empty for what may be an InsightFace range record


def pack(payload: bytes, key: object) -> Packed:
    start = image_start(payload)
    labels = payload[IMAGE_HEADER.size : start] or payload[4:8]
    may_be_range_record = len(labels) == 8 and start == len(payload)
    entry = b"" if may_be_range_record else seek_entry(payload)
    return Packed(key, frame(payload), labels if start <= len(payload) else b"", entry)


def require_exact(value: float) -> None:
    """Refuse a label that float32 would turn into another integer."""
    if _EXACT_LIMIT < abs(value) < float("inf") and value == int(value):
        stored = float(np.float32(value)) if abs(value) <= _FLOAT32_MAX else float("inf")
        if stored != value:
            raise LabelError(
                f"label {int(value)} would be stored as {stored:.0f}: labels are float32, which holds every "
                f"integer only up to {_EXACT_LIMIT:,}. Renumber the classes, or split the label in two."
            )


class RecordSink:
    """The three staged files. One thread appends, then calls `finish` and `publish` or `release`."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.count = self.size = 0
        self._files: list[StagedFile] = []
        try:
            self._files.extend(map(StagedFile, record_files(path)))
            self._rec, self._idx, seek = self._files
            self._seek = SeekWriter(seek)
        except BaseException:
            self.discard()
            raise

    def append(self, record: Packed) -> None:
        self._rec.write(record.stored)
        self._idx.write(idx_line(record.key, self.size))
        self._seek.add(self.size, len(record.stored), record.labels, record.entry)
        self.size += len(record.stored)
        self.count += 1

    def finish(self) -> None:
        self._rec.sync()
        self._idx.sync()
        with File(self._rec.partial_path) as rec, File(self._idx.partial_path) as idx:
            if is_face_set(rec):
                self._seek.drop_rows_without_entry()
            self._seek.finish(content_digest(rec), idx_stamp(idx), lists_all=True)
        self._files[-1].sync()

    def publish(self) -> None:
        publish_records(self.path)
        self.release()

    def release(self) -> None:
        """Leave the finished files staged, for `publish_records`."""
        for file in self._files:
            file.release()

    def discard(self) -> None:
        for file in self._files:
            file.discard()


class RecordWriter:
    """Writes `path` and, beside it, its .idx and .seek files.

    The files appear when the writer is closed. Until then, and for good if the `with` block ends in an
    exception, any earlier files of those names stay as they are. Threads may share a writer;
    processes may not.
    """

    def __init__(self, path: StrPath) -> None:
        require_local(os.fspath(path))
        self._owner = os.getpid()
        self._sink = RecordSink(os.path.abspath(os.path.expanduser(path)))
        self._lock = threading.RLock()
        self._has_failed = False
        self._abandon = weakref.finalize(self, _abandon, self._sink, self._owner)

    def write(self, data: bytes | bytearray | memoryview, label: ArrayLike, id: int | None = None) -> None:
        """Append an encoded image (the bytes of a JPEG or PNG file, say), unchanged.

        `label` is a number or a sequence of numbers, stored as float32. `id` goes into the record and is
        its key in the .idx file; by default it is the number of records written before.
        """
        image = _encoded_image(data)
        if id is not None and not 0 <= (id := operator.index(id)) < 1 << 64:
            raise ValueError(f"id={id}: expected 0 <= id < 2**64")
        self._require_owner()
        with self._lock:
            if not self._abandon.alive:
                raise ValueError("the RecordWriter is closed")
            id = self._sink.count if id is None else id
            record = pack(pack_header(self._checked(label), id) + image, id)
            with self._all_or_nothing():
                self._sink.append(record)

    def _require_owner(self) -> None:
        if os.getpid() != self._owner:
            raise ValueError("this RecordWriter belongs to another process: give each its own file")

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        try:
            yield
        except BaseException:  # half a record may have been written
            self._has_failed = True
            self._discard()
            raise

    def _checked(self, label: ArrayLike) -> ArrayLike:
        values = np.asarray(label)
        is_numeric = values.dtype.kind in "biuf" or isinstance(label, int)
        if not is_numeric or not values.size:
            raise TypeError(f"label={label!r}: expected a number, or a sequence of one or more numbers")
        try:
            for value in values.ravel().tolist():
                require_exact(value)
        except LabelError as error:
            error.path, error.record = self._sink.path, self._sink.count
            raise
        return values if values.ndim else float(values)

    def close(self) -> None:
        """Finish the files and put them in place. Closing again does nothing."""
        self._require_owner()
        with self._lock:
            if self._has_failed:
                raise StorageError("nothing was saved, because a write failed.", path=self._sink.path)
            if self._abandon.alive:
                with self._all_or_nothing():
                    self._sink.finish()
                    self._sink.publish()
                self._abandon.detach()

    def _discard(self) -> None:
        self._abandon.detach()
        self._sink.discard()

    def __enter__(self) -> RecordWriter:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if os.getpid() != self._owner:  # a forked child is leaving its parent's block
            return
        with self._lock:
            if kind is None:
                self.close()
            else:
                self._discard()


def _encoded_image(data: bytes | bytearray | memoryview) -> bytes:
    try:
        view = memoryview(data)
    except TypeError:
        view = None
    # cv2.imencode gives a row or a column of bytes; any other array holds pixels.
    if view is None or view.itemsize != 1 or view.nbytes not in (view.shape or ()):
        raise TypeError(f"data: expected the bytes of an encoded image file, not this {type(data).__name__}")
    return data if isinstance(data, bytes) else view.tobytes()


def _abandon(sink: RecordSink, owner: int) -> None:
    if os.getpid() != owner:  # a forked child must not flush or remove its parent's files
        sink.release()
        return
    sink.discard()
    message = f"{sink.path}: nothing was saved, because its RecordWriter was never closed."
    warnings.warn(message, RecioWarning, stacklevel=1)
