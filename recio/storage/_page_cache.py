"""Tells from the time that reads take whether they come from the page cache or from a disk."""

from __future__ import annotations

# Reading from the page cache is faster than this. Disks and network mounts are slower.
CACHED_NS_PER_SAMPLE = 15_000
CACHED_NS_PER_BYTE = 0.6

_SLOW_BATCHES = 2  # This many in a row start the advice. A single one may only have lost its CPU.
_BEYOND_DOUBT = 5  # A batch that is this many times slower starts it at once.
_QUIET_ROUNDS = 3  # This many rounds that find everything cached end it.
_MOST_TOLERANCE = 4


class PageCacheWatch:
    """Decides when the kernel is told which bytes come next. It lasts from one pass to the next.

    `cold_rounds` is how many more rounds of reading ahead will give such advice. After false alarms, which a
    machine with a slow page cache gives, reads may be `tolerance` times slower before they count as slow.
    """

    def __init__(self) -> None:
        self.cold_rounds = 0
        self.tolerance = 1
        self._slow_batches = 0

    def observe(self, samples: int, bytes_read: int, read_ns: int) -> None:
        """Take note of one batch's reads."""
        cached_ns = (samples * CACHED_NS_PER_SAMPLE + bytes_read * CACHED_NS_PER_BYTE) * self.tolerance
        self._slow_batches = self._slow_batches + 1 if read_ns > cached_ns else 0
        if self._slow_batches >= _SLOW_BATCHES or read_ns > _BEYOND_DOUBT * cached_ns:
            self.cold_rounds = _QUIET_ROUNDS

    def advised(self, was_cold: bool) -> None:
        """A reader thread calls this. A race with the consumer only moves the end of the advice by a round."""
        if was_cold:
            self.cold_rounds = _QUIET_ROUNDS
            self.tolerance = 1
        else:
            self.tolerance = min(2 * self.tolerance, _MOST_TOLERANCE)
