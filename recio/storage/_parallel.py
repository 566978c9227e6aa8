"""Work on many threads whose results come back in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeAlias, TypeVar

Advance: TypeAlias = Callable[[int], object]  # It is told how many more items are done.


_T = TypeVar("_T")
_R = TypeVar("_R")


def ordered_map(function: Callable[[_T], _R], items: Iterable[_T], threads: int) -> Generator[_R, None, None]:
    """`map`, a bounded distance ahead of the consumer. Closing it cancels what has not begun."""
    pool = ThreadPoolExecutor(threads, thread_name_prefix="recio-task")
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
