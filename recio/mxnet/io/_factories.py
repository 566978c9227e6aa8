"""`ImageRecordIter` and its relatives, which are functions, as in MXNet."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from recio.errors import RecioWarning
from recio.mxnet._errors import mxnet_errors
from recio.mxnet.io._classification import ClassificationBatches
from recio.mxnet.io._detection import DetectionBatches
from recio.mxnet.io._iterator import Batches, MXDataIter
from recio.mxnet.io._parameters import Classification, Detection, Shared

_Options = TypeVar("_Options", bound=Shared)


def _iterator(
    kind: Callable[[_Options], Batches], parameters: type[_Options], function: str, arguments: dict[str, Any]
) -> MXDataIter:
    options = parameters.parse(function, arguments)
    for message in options.idle_arguments():
        warnings.warn(message, RecioWarning, stacklevel=3)
    with mxnet_errors:
        return MXDataIter(kind(options))


def ImageRecordIter(**kwargs: Any) -> MXDataIter:
    """Augmented RGB batches of `batch_size` by `data_shape` from the file `path_imgrec`.

    `device_id=n` gives memory that is page-locked for GPU n, and -1 plain memory, without touching CUDA.
    The default is GPU 0 if there is one.
    """
    return _iterator(ClassificationBatches, Classification, "ImageRecordIter", kwargs)


def ImageRecordUInt8Iter(**kwargs: Any) -> MXDataIter:
    """`ImageRecordIter` with uint8 pixels, which are not normalised."""
    kwargs["dtype"] = "uint8"
    return _iterator(ClassificationBatches, Classification, "ImageRecordUInt8Iter", kwargs)


def ImageRecordInt8Iter(**kwargs: Any) -> MXDataIter:
    """`ImageRecordIter` with int8 pixels: the rounded mean is subtracted, and the result clamped."""
    kwargs["dtype"] = "int8"
    return _iterator(ClassificationBatches, Classification, "ImageRecordInt8Iter", kwargs)


def ImageDetRecordIter(**kwargs: Any) -> MXDataIter:
    """Batches for object detection, whose boxes follow the augmentation."""
    return _iterator(DetectionBatches, Detection, "ImageDetRecordIter", kwargs)
