"""recio turns images in folders and in tar, zip, Parquet, Arrow, TFRecord and .rec files into training batches.

Start with `Loader`. The examples in all docstrings assume the imports below, and small datasets such as "photos", a
folder with the subfolders "cat" and "dog".

Example:
    >>> import numpy as np
    >>> import recio
    >>> from recio import transforms as T
    >>> for images, labels in recio.Loader("photos", 8, [T.RandomResizedCrop(224)], shuffle=True):
    ...     print(images.shape)
    (8, 3, 224, 224)
"""

from recio import recipes, samplers, transforms
from recio.errors import (
    CorruptIndexError,
    CorruptRecordError,
    DecodeError,
    DeviceError,
    FieldError,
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
from recio.sources._dataset import Dataset
from recio.sources._record_file import RecordFile
from recio.sources.recordio._format import Record

__version__ = "0.2.0"  # The build reads the version from this line.

__all__ = [
    "Batch",
    "CorruptIndexError",
    "CorruptRecordError",
    "Dataset",
    "DecodeError",
    "DeviceError",
    "FieldError",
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
