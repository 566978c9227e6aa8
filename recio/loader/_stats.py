"""Where a loader's time goes, and what to change."""

from __future__ import annotations

import operator
from dataclasses import dataclass

from recio.decode._workers import Counters

_NEGLIGIBLE_WAIT = 0.05  # of the elapsed time


@dataclass(frozen=True, slots=True, kw_only=True)
class Stats:
    """Totals over a loader's life, on this rank."""

    images: int
    batches: int
    seconds: float  # while iterating, the consumer's own work included
    wait_seconds: float  # of those, spent waiting for batches
    read_seconds: float  # summed over the threads
    decode_seconds: float  # likewise; when the GPU decodes, only the threads' share
    bytes_read: int
    from_seek_points: int  # images that were decoded each way
    without_seek_points: int
    from_pillow: int
    skipped: tuple[int, ...]  # indices
    bottleneck: str  # "storage", "decoding", "copy" or "consumer"
    advice: str

    @property
    def images_per_second(self) -> float:
        return self.images / self.seconds if self.seconds else 0.0

    def __str__(self) -> str:
        share = self.wait_seconds / self.seconds if self.seconds else 0.0
        return (
            f"{self.images:,} images at {self.images_per_second:,.0f}/s, {share:.0%} of the time waiting for "
            f"batches, {len(self.skipped)} skipped. Bottleneck: {self.bottleneck}. {self.advice}"
        )


class Meter:
    """Only the consumer's thread adds to it."""

    def __init__(self) -> None:
        self.images = self.batches = 0
        self.loader_seconds = self.consumer_seconds = 0.0
        self.worker_wait_seconds = self.gpu_wait_seconds = 0.0  # parts of loader_seconds
        self.download_wait_seconds = 0.0  # another part
        self.skipped: set[int] = set()
        self._counters = Counters()

    def count_batch(self, images: int, seconds: float) -> None:
        self.images += images
        self.batches += 1
        self.loader_seconds += seconds

    def count_job(self, counters: Counters) -> None:
        self._counters = Counters(*map(operator.add, self._counters, counters))

    def report(self, held_back_seconds: float, copy_wait_seconds: float, could_use_gpu: bool) -> Stats:
        """`held_back_seconds` were spent waiting for the consumer's own GPU work to release memory."""
        counters = self._counters
        seconds = self.loader_seconds + self.consumer_seconds
        waited = self.loader_seconds - held_back_seconds
        bottleneck, advice = self._diagnose(
            waited <= _NEGLIGIBLE_WAIT * seconds, copy_wait_seconds, could_use_gpu
        )
        return Stats(
            images=self.images,
            batches=self.batches,
            seconds=seconds,
            wait_seconds=waited,
            read_seconds=counters.read_ns / 1e9,
            decode_seconds=(counters.busy_ns - counters.read_ns) / 1e9,
            bytes_read=counters.bytes_read,
            from_seek_points=counters.from_seek_points,
            without_seek_points=counters.walked,
            from_pillow=counters.general,
            skipped=tuple(sorted(self.skipped)),
            bottleneck=bottleneck,
            advice=advice,
        )

    def _diagnose(self, keeps_up: bool, copy_wait_seconds: float, could_use_gpu: bool) -> tuple[str, str]:
        counters = self._counters
        samples = counters.from_seek_points + counters.walked + counters.general
        if not self.batches:
            return "consumer", "No batch has been asked for yet."
        if keeps_up:
            return "consumer", "The loader keeps up; changing it will not speed up the loop."
        if self.download_wait_seconds > max(
            self.worker_wait_seconds, self.gpu_wait_seconds, copy_wait_seconds
        ):
            return (
                "storage",
                'Batches wait for downloads. Use shuffle="blocks" and cache="disk", or a closer store.',
            )
        if copy_wait_seconds > max(self.worker_wait_seconds, self.gpu_wait_seconds):
            return "copy", 'Copy fewer bytes: decode="gpu", or dtype="uint8" or "float16".'
        if self.gpu_wait_seconds > self.worker_wait_seconds:
            return (
                "decoding",
                'The GPU is busy. Raise prefetch, or use decode="cpu" if there are cores to spare.',
            )
        if counters.read_ns > max(counters.busy_ns / 2, counters.cached_read_ns(samples)):
            return (
                "storage",
                'Use shuffle="blocks" or a faster disk, or leave more memory for the page cache.',
            )
        if counters.general > samples / 10:
            return "decoding", "Many images are not baseline JPEGs: repack with `im2rec --baseline`."
        if counters.walked > samples / 10:
            return "decoding", "Many images have no seek points: run `recio index` on the files."
        return "decoding", "Give the loader more threads and cores" + (
            ', or use decode="gpu".' if could_use_gpu else "."
        )
