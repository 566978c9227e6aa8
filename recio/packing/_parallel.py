"""Work on many threads whose results come back in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Advance: TypeAlias = Callable[[int], object]  # told how many more items are done

_RUN_BYTES = 2 << 20

_T = TypeVar("_T")
_R = TypeVar("_R")


def ordered_map(function: Callable[[_T], _R], items: Iterable[_T], threads: int) -> Generator[_R, None, None]:
    """`map`, a bounded distance ahead of the consumer. Closing it cancels what has not begun."""
    pool = ThreadPoolExecutor(threads, thread_name_prefix="recio-packing")
    pending: deque[Future[_R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 3 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def runs(offsets: NDArray[np.int64]) -> Iterator[slice]:
    """Ascending record offsets, cut into tasks of some 50 ms of work."""
    start = 0
    while start < len(offsets):
        stop = int(np.searchsorted(offsets, offsets[start] + _RUN_BYTES))
        yield slice(start, stop)
        start = stop
