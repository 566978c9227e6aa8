"""Opens a face set of 42 million tiny records, and one of a tenth, and fails if a target is missed.

The files take about 11 GB, and are deleted afterwards. Each reading is made in a new process, from the page
cache. Private memory is the peak of the whole process's anonymous memory. Linux only.
"""

from __future__ import annotations

import argparse
import io
import multiprocessing
import re
import shutil
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from jobs import processor, warm
from numpy.typing import NDArray
from PIL import Image

import recio
from recio.decode._seek import seek_entry
from recio.sources._dataset import Dataset
from recio.sources._seek import SeekWriter, content_digest, idx_stamp
from recio.sources.recordio._format import frame, pack_header
from recio.sources.recordio._labels import Labels
from recio.storage._files import File

MOST_SECONDS, MOST_MB = 2, 300
NOISE = 1.2  # allowed on top of linear growth
RANKS, BATCH = 8, 256
CLASSES = 250  # sample i is a flat grey image of the level and the label i % CLASSES
AT_ONCE = 1000 * CLASSES
BYTES_PER_RECORD = 270  # in all three files, at most
SPAWN = multiprocessing.get_context("spawn")


def payload(level: int) -> bytes:
    buffer = io.BytesIO()
    Image.new("L", (8, 8), level).save(buffer, "JPEG", quality=100, optimize=True)
    return pack_header(level, 1) + buffer.getvalue()


def idx_lines(keys: NDArray[np.int64], offsets: NDArray[np.int64]) -> bytes:
    """Each value's digits go into a fixed number of cells, and the leading zeros are then left out."""
    cells = []
    for values, end in ((keys, "\t"), (offsets, "\n")):
        for place in reversed(range(len(str(values[-1])))):
            high = values // 10**place
            cells.append(np.where(high > 0, high - high // 10 * 10 + ord("0"), 0).astype(np.uint8))
        cells.append(np.full(len(values), ord(end), np.uint8))
    return np.stack(cells, axis=1).tobytes().replace(b"\0", b"")


def generate(path: Path, count: int) -> Path:
    """In InsightFace's layout, whose float32 key ranges are wrong past 16,777,216 records."""
    payloads = [payload(level) for level in range(CLASSES)] * (AT_ONCE // CLASSES)
    records = [frame(each) for each in payloads[:CLASSES]] * (AT_ONCE // CLASSES)
    entries = [seek_entry(each) for each in payloads[:CLASSES]] * (AT_ONCE // CLASSES)
    sizes, entry_sizes = (np.array([*map(len, each)], np.uint32) for each in (records, entries))
    starts = np.cumsum(sizes, dtype=np.int64) - sizes
    levels, ones = np.arange(AT_ONCE, dtype=np.float32) % CLASSES, np.ones(AT_ONCE, np.uint32)
    idx_path = path.with_suffix(".idx")
    with path.with_suffix(".seek").open("wb") as sink:
        seek = SeekWriter(sink)
        with path.open("wb") as rec, idx_path.open("wb") as idx:
            idx.write(b"0\t0\n")
            rec.write(frame(pack_header([count + 1, count + 2], 0)))
            for first in range(0, count, AT_ONCE):
                some = slice(min(AT_ONCE, count - first))
                offsets = rec.tell() + starts[some]
                rec.write(b"".join(records[some]))
                idx.write(idx_lines(first + 1 + np.arange(len(offsets)), offsets))
                labels = Labels(levels[some], ones[some])
                seek.add_many(offsets, sizes[some], labels, b"".join(entries[some]), entry_sizes[some])
            idx.write(f"{count + 1}\t{rec.tell()}\n".encode())
            rec.write(frame(pack_header([1, count + 1], count + 1)))
        with File(str(path)) as rec_file, File(str(idx_path)) as idx_file:
            seek.finish(content_digest(rec_file), idx_stamp(idx_file), lists_all=True)
    return path


def megabytes(field: str, text: str) -> float:
    return int(re.findall(rf"^{field}:\s+(\d+) kB", text, re.MULTILINE)[0]) * 1024 / 1e6


def private_mb() -> float:
    return megabytes("RssAnon", Path("/proc/self/status").read_text())


def first_batch(path: Path, **options: Any) -> tuple[recio.Loader, recio.Batch]:
    loader = recio.Loader(path, BATCH, dtype="uint8", **options)
    batch = next(iter(loader))
    levels = batch.indices % CLASSES
    is_right = (batch.labels == levels).all() and (levels == batch.images.T).all()
    if not is_right or loader.stats().from_seek_points < BATCH:
        raise SystemExit("the batch is wrong, or was decoded without the seek file")
    return loader, batch


def time_and_memory(path: Path) -> tuple[float, float]:
    readings, is_over = [], threading.Event()

    def watch() -> None:
        while not is_over.wait(0.005):
            readings.append(private_mb())

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    loader, _ = first_batch(path, shuffle=True)
    seconds = time.perf_counter() - start
    loader.state_dict()
    is_over.set()
    return seconds, max([*readings, private_mb()])


def share_of_rank(path: Path, rank: int, everyone: threading.Barrier) -> tuple[float, float, float]:
    """Its private memory, what it has mapped of the seek file, and its share of those pages."""
    loader, _ = first_batch(path, shuffle=True, rank=rank, world_size=RANKS)
    loader._dataset.locate(np.arange(0, len(loader._dataset), 256))  # touches every page, as an epoch does
    everyone.wait(300)
    mappings = Path("/proc/self/smaps").read_text().partition(str(path.with_suffix(".seek")))[2]
    everyone.wait(300)
    return private_mb(), megabytes("Rss", mappings), megabytes("Pss", mappings)


def in_new_processes(function: Callable[..., Any], *columns: list[Any]) -> list[Any]:
    with ProcessPoolExecutor(len(columns[0]), SPAWN) as pool:
        return list(pool.map(function, *columns))


def median_of_five(path: Path) -> list[float]:
    readings = [in_new_processes(time_and_memory, [path])[0] for _ in range(5)]
    return [statistics.median(column) for column in zip(*readings, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--records", type=int, default=42_000_000)
    parser.add_argument("--work", default="build/bench", help="where the files are generated")
    options = parser.parse_args()
    count, work = options.records, Path(options.work).resolve()
    work.mkdir(parents=True, exist_ok=True)
    if shutil.disk_usage(work).free < count * BYTES_PER_RECORD:
        raise SystemExit(f"{work} needs {count * BYTES_PER_RECORD / 1e9:.0f} GB of free space")
    print(processor())

    figures = []
    for records in (count // 10, count):
        with tempfile.TemporaryDirectory(dir=work) as folder:
            path = warm(generate(Path(folder, "train.rec"), records))
            seconds, private = median_of_five(path)
            figures.append((seconds, private))
            size = path.stat().st_size
            print(
                f"{records:,} records, {size / 1e9:.1f} GB: first batch in {seconds:.2f} s, {private:.0f} MB"
            )
            if records == count:
                with SPAWN.Manager() as manager:
                    barriers = [manager.Barrier(RANKS)] * RANKS
                    ranks = in_new_processes(share_of_rank, [path] * RANKS, [*range(RANKS)], barriers)
                first_batch(path, sampler=np.arange(count - BATCH, count))
                with Dataset(path, seek=False) as bare:
                    counted = len(bare)
    privates, mapped, shares = zip(*ranks, strict=True)
    print(f"{RANKS} ranks: {max(privates):.0f} MB private and {max(mapped):.0f} MB mapped in each;", end=" ")
    print(f"the mapped pages take {sum(shares):.0f} MB in all")

    targets = {
        f"the first batch within {MOST_SECONDS} s": seconds <= MOST_SECONDS,
        f"within {MOST_MB} MB of private memory": max(private, *privates) <= MOST_MB,
        "time grows no faster than linearly": seconds <= 10 * NOISE * figures[0][0],
        "memory grows no faster than linearly": private <= 10 * figures[0][1],
        "the ranks share one mapped copy": sum(shares) <= NOISE * max(mapped),
        "the last records lie past 4 GiB, and decode": size > 4 << 30,
        "without the seek file, the face set is counted exactly": counted == count,
    }
    for target, is_met in targets.items():
        print("met:   " if is_met else "MISSED:", target)
    sys.exit(not all(targets.values()))


if __name__ == "__main__":
    main()
