"""recio turns RecordIO (.rec) image files into training batches."""

from recio import recipes, samplers, transforms
from recio.errors import (
    CorruptIndexError,
    CorruptRecordError,
    DecodeError,
    DeviceError,
    LabelError,
    MissingDependencyError,
    RecioError,
    RecioWarning,
    StorageError,
)
from recio.loader._batch import Batch
from recio.loader._loader import Loader
from recio.loader._stats import Stats
from recio.mxnet.io import ImageRecordIter
from recio.packing._writer import RecordWriter
from recio.sources.recordio._format import Record
from recio.sources.recordio._record_file import RecordFile

__all__ = [
    "Batch",
    "CorruptIndexError",
    "CorruptRecordError",
    "DecodeError",
    "DeviceError",
    "ImageRecordIter",
    "LabelError",
    "Loader",
    "MissingDependencyError",
    "RecioError",
    "RecioWarning",
    "Record",
    "RecordFile",
    "RecordWriter",
    "Stats",
    "StorageError",
    "recipes",
    "samplers",
    "transforms",
]
