"""What becomes of a batch with bad records: an error that names the first, or other rows in their place."""

from __future__ import annotations

import logging
import math

import numpy as np
from numpy.typing import NDArray

from recio.errors import CorruptRecordError, DecodeError, RecioError
from recio.order._sharding import BatchRequest
from recio.sources._dataset import Dataset

_log = logging.getLogger("recio")


def locate_error(error: BaseException, dataset: Dataset, index: int) -> BaseException:
    """Adds the file and the record to one of recio's own errors."""
    if isinstance(error, RecioError) and error.path is None:
        error.path, error.offset = dataset.describe(index)
        error.record = index
    return error


class Skipper:
    """It adds to `skipped`. With `max_errors` of None it skips nothing."""

    def __init__(self, dataset: Dataset, max_errors: int | None, skipped: set[int]) -> None:
        self._dataset = dataset
        self._limit = max_errors
        self._skipped = skipped

    def without_errors(self, rows: BatchRequest, errors: dict[int, BaseException]) -> BatchRequest:
        """Raises the first error unless all can be skipped."""
        for row in sorted(errors):
            index = int(rows.indices[row])
            self._skip(index, locate_error(errors[row], self._dataset, index), counts=row < rows.valid)
        good = np.delete(np.arange(len(rows.indices)), list(errors))
        if not good.size:
            return rows._replace(indices=_elsewhere(rows.indices, len(self._dataset)), valid=0)
        kept = np.resize(good, len(rows.indices))
        return BatchRequest(rows.indices[kept], rows.slots[kept], int((good < rows.valid).sum()), rows.end)

    def _skip(self, index: int, error: BaseException, counts: bool) -> None:
        if self._limit is None or not isinstance(error, (CorruptRecordError, DecodeError)):
            raise error
        if not counts or index in self._skipped:
            return
        cause, _, remedy = error.args[0].rpartition(". ")
        if len(self._skipped) >= self._limit:
            remedy = "Run `recio check`." if "on_error" in remedy else remedy
            error.args = (f"{cause}. That is more than max_errors={self._limit} bad records. {remedy}",)
            raise error
        self._skipped.add(index)
        error.args = (cause,)
        _log.warning("skipped %s", error)


def _elsewhere(indices: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    """Jumps of the golden section spread evenly over the dataset, and so soon leave any damaged run."""
    jump = next(step for step in range(int(count * 0.618034), count + 1) if math.gcd(step, count) == 1)
    return (indices + jump) % count
