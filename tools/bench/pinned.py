"""CPU decoding into pinned batches: scaling with threads, a consumer that is busy in Python, and the copy."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import closing

import numpy as np
import torch
from jobs import TRANSFORMS, arguments, epochs, measure, photo_job, processor, warm
from markdown_tables import Table, with_range

import recio

IMAGENET = 1_281_167  # samples in an epoch
PAIRS = 7  # of an idle and a busy run, since the rate of a shared host drifts by a tenth within seconds


def spin(seconds: float) -> None:
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        sum(value * value for value in range(200))


def gigabytes_per_second(copy: Callable[[], object], nbytes: int) -> float:
    times = []
    for _ in range(20):
        start = time.perf_counter()
        copy()
        torch.cuda.current_stream().synchronize()
        times.append(time.perf_counter() - start)
    return nbytes / sorted(times)[10] / 1e9


def main() -> None:
    parser = arguments(__doc__, seconds=3)
    parser.add_argument("--threads", type=int, default=16)
    options = parser.parse_args()
    path = warm(photo_job(options.photos, options.work))
    print(f"{torch.cuda.get_device_name()}; {processor()}; photo job, float32, batch 256")

    count = len(recio.RecordFile(path))

    def loader(threads: int, epoch: int = IMAGENET) -> recio.Loader:
        repeated = np.random.default_rng(0).permutation(epoch) % count
        order = {"shuffle": True} if epoch == count else {"sampler": repeated}
        return recio.Loader(
            path, 256, TRANSFORMS["photo"], threads=threads, device="pinned", framework="torch", **order
        )

    def rate(batches: recio.Loader, busy_seconds: float = 0) -> float:
        with closing(epochs(batches, lambda batch: spin(batch.valid * busy_seconds))) as sizes:
            return measure(sizes, options.seconds).images_per_second

    table = Table("Measurement", "Result")
    for threads in (1, options.threads // 2, options.threads):
        table.add(f"Images/s on {threads} of the threads", rate(loader(threads)))
    for epoch in (IMAGENET, count):
        shares = []
        for _ in range(PAIRS):
            idle = rate(loader(options.threads, epoch))
            shares.append(rate(loader(options.threads, epoch), 0.95 / idle) / idle)
        table.add(f"The rate beside a busy consumer, in epochs of {epoch:,}", with_range(shares, ".0%"))

    batch = next(iter(loader(options.threads)))
    plain, target = batch.images.clone().pin_memory(), torch.empty_like(batch.images, device="cuda")
    ours = gigabytes_per_second(lambda: batch.to("cuda"), plain.nbytes)
    theirs = gigabytes_per_second(lambda: target.copy_(plain, non_blocking=True), plain.nbytes)
    table.add('`Batch.to("cuda")`', f"{ours:.1f} GB/s, {ours / theirs:.0%} of a plain pinned copy")


if __name__ == "__main__":
    main()
