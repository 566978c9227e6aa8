"""The callable behind an external source.

What it returns is a function of DALI's (epoch, iteration) alone, which is what makes DALI's checkpoints
restore rightly. It keeps a pass open only as a shortcut for the usual question: the next iteration.
DALI calls it from the thread that runs the pipeline.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

from recio.order._schedule import Schedule
from recio.order._shuffles import Indices


class Fed(NamedTuple):
    data: tuple[Any, ...]  # each view of the images, then the labels
    indices: Indices
    valid: int


class Callback:
    """`run` makes one pass, from the place that `schedule` has been moved to."""

    def __init__(self, schedule: Schedule, run: Callable[[], Generator[Fed, None, None]]) -> None:
        self.schedule = schedule
        self._run = run
        self._pass: Generator[Fed, None, None] | None = None
        self._expected: tuple[int, int] | None = None
        self.epoch = 0  # the latest that DALI asked for
        self.was_called = False
        self.is_cut_short = False  # ends the epoch at once
        # For an `Iterator`: each batch's indices and valid count, or the error that it raises in their place.
        self.in_flight: deque[tuple[Indices, int] | Exception] | None = None

    def __call__(self, info: Any) -> tuple[Any, ...]:
        self.epoch, step, self.was_called = info.epoch_idx, info.iteration, True
        expected, self._expected = self._expected, None
        if self.is_cut_short:
            self._pass = None
            raise StopIteration
        try:
            if self._pass is None or expected != (self.epoch, step):
                self.schedule.seek(self.epoch, step)
                self._pass = self._run()
            fed = next(self._pass)
        except Exception as error:
            if self.in_flight is None or isinstance(error, StopIteration):
                raise
            self.in_flight.append(error)
            self.is_cut_short = True
            raise StopIteration from None
        self._expected = self.epoch, step + 1
        if self.in_flight is not None:
            self.in_flight.append((fed.indices, fed.valid))
        return fed.data


def callbacks_of(pipeline: Any) -> list[Callback]:
    callbacks: list[Callback] = vars(pipeline).setdefault("_recio_callbacks", [])
    return callbacks
