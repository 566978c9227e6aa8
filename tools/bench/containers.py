"""The photo job from a .rec file, a class folder and WebDataset shards. It fails if a target is missed.

Each container is read with and without a seek file. All loaders run in turns, and a ratio is the median over the
rounds. On the CPU, an ImageFolder and webdataset run too, each in a DataLoader with as many workers as recio has
threads. A trial picks their decoders and every loader's batch size. On a GPU the batches are 256 images in float16,
the consumer waits for each, and cache="gpu" is timed too. The data takes 3 GB.
"""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import peers
from jobs import (
    TRANSFORMS,
    Ratio,
    arguments,
    conclude,
    epochs,
    in_rounds,
    measure,
    photo_job,
    processor,
    warm,
    without_seek,
)
from shards import shard_bytes

import recio
from recio.cli._recio import main as recio_command

CONTAINERS = ("rec", "folder", "tar")
SHARD_SAMPLES = 1000
CPU_BATCH_SIZES = (64, 256)
GPU_BATCH_SIZE = 256

LEAST_LEAD_OVER_PEERS = 4
LEAST_SHARES_OF_REC = {"cpu": {"folder": 0.9, "tar": 0.9}, "cuda": {"folder": 0.7, "tar": 0.9}}
PEERS = {"folder": ("ImageFolder", peers.image_folder), "tar": ("webdataset", peers.web_dataset)}

# A run measures one loader once, and returns its images per second.
Run = Callable[[], float]


class Timing(NamedTuple):
    """`consume` is called with each batch."""

    seconds: float
    consume: Callable[[Any], object] = id


class Data(NamedTuple):
    """The seek files of the folder and the shards lie apart from them, so that one copy serves both ways."""

    rec: Path
    root: Path

    def open(self, container: str, is_indexed: bool) -> recio.Dataset:
        if container == "rec":
            return recio.Dataset(self.rec if is_indexed else without_seek(self.rec))
        return recio.Dataset(self.root / container, seek=self.root / "seek" if is_indexed else None)


def write_shard_and_files(records: recio.RecordFile, root: Path, first: int) -> None:
    indices = range(first, min(first + SHARD_SAMPLES, len(records)))
    samples = []
    for index in indices:
        record = records[index]
        samples.append((f"{index:08}", record.data, int(record.label)))
    (root / "tar" / f"{first // SHARD_SAMPLES:04}.tar").write_bytes(shard_bytes(samples))
    for key, image, label in samples:
        class_folder = root / "folder" / f"{label:04}"
        class_folder.mkdir(parents=True, exist_ok=True)
        (class_folder / f"{key}.jpg").write_bytes(image)


def prepare(photos: str, work: str) -> Data:
    """Copy the photo job's images into a class folder and into shards, unless an earlier run has done so."""
    rec = photo_job(photos, work)
    root = Path(work, "containers")
    if not root.exists():
        unfinished = root.with_name("containers-unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        (unfinished / "tar").mkdir(parents=True)
        with recio.RecordFile(rec) as records, ThreadPoolExecutor(4) as pool:
            write = partial(write_shard_and_files, records, unfinished)
            list(pool.map(write, range(0, len(records), SHARD_SAMPLES)))
        for container in ("folder", "tar"):
            if recio_command(["index", str(unfinished / container), "-o", str(unfinished / "seek")]):
                raise SystemExit("indexing failed")
        unfinished.rename(root)
        os.sync()  # Otherwise the kernel would write the new files back during the measurements.
    return Data(warm(rec), warm(root))


def loader_run(data: Data, container: str, is_indexed: bool, timing: Timing, **options: Any) -> Run:
    dataset = data.open(container, is_indexed)
    if len(dataset) != len(data.open("rec", is_indexed=True)):
        raise SystemExit(f"{data.root} was made from another photo job. Delete it.")
    loader = recio.Loader(dataset, transform=TRANSFORMS["photo"], shuffle=True, **options)

    def run() -> float:
        with closing(epochs(loader, timing.consume)) as sizes:
            rate = measure(sizes, timing.seconds).images_per_second
        if (loader.stats().from_seek_points > 0) != is_indexed:
            raise SystemExit(f"{row_name(container, is_indexed)}: it was not decoded in that way")
        return rate

    return run


def peer_rate(make_loader: Callable[[], Any], workers: int, seconds: float) -> float:
    with closing(epochs(make_loader())) as sizes:
        return measure(sizes, seconds, warm_up=3 * workers, group=workers).images_per_second


def row_name(container: str, is_indexed: bool, cache: str | None = None) -> str:
    name = f"{container}, {'indexed' if is_indexed else 'no seek file'}"
    return name if cache is None else f'{name}, cache="{cache}"'


def fastest(name: str, runs: dict[Any, Run]) -> Any:
    """Try each setting once, and return the best."""
    rates = {setting: run() for setting, run in runs.items()}
    print(f"trial of {name}:", "; ".join(f"{setting}: {rate:,.0f}/s" for setting, rate in rates.items()))
    return max(rates, key=rates.__getitem__)


def cpu_runs(data: Data, threads: int, seconds: float) -> dict[str, Run]:
    def ours(container: str, is_indexed: bool, batch_size: int) -> Run:
        return loader_run(
            data, container, is_indexed, Timing(seconds), batch_size=batch_size, threads=threads
        )

    batch_size = fastest("recio", {size: ours("rec", True, size) for size in CPU_BATCH_SIZES})
    runs = {
        row_name(container, is_indexed): ours(container, is_indexed, batch_size)
        for is_indexed, container in product((True, False), CONTAINERS)
    }
    for container, (name, make_peer) in PEERS.items():
        settings = {}
        for decoder, size in product(peers.DECODERS, CPU_BATCH_SIZES):
            make_loader = partial(make_peer, data.root / container, size, threads, decoder)
            settings[f"{decoder} at {size}"] = partial(peer_rate, make_loader, threads, seconds)
        runs[name] = settings[fastest(name, settings)]
    return runs


def gpu_runs(data: Data, threads: int, seconds: float) -> dict[str, Run]:
    import torch

    print(torch.cuda.get_device_name())
    timing = Timing(seconds, lambda batch: torch.cuda.current_stream().synchronize())
    options = {"device": "cuda", "framework": "torch", "dtype": "float16", "threads": threads}
    return {
        row_name(container, is_indexed, cache): loader_run(
            data, container, is_indexed, timing, batch_size=GPU_BATCH_SIZE, cache=cache, **options
        )
        for is_indexed, cache in ((True, None), (False, None), (True, "gpu"))
        for container in CONTAINERS
    }


def print_rates(rates: dict[str, list[float]]) -> None:
    print(f"\n{'':32}images/s   against the .rec file, read in the same way")
    for name, own_rates in rates.items():
        container, _, way = name.partition(", ")
        ratio = Ratio.of(own_rates, rates[f"rec, {way}"]) if container in ("folder", "tar") else ""
        print(f"{name:30}{statistics.median(own_rates):10,.0f}   {ratio}")


def targets_of(rates: dict[str, list[float]], device: str) -> dict[str, bool]:
    targets = {}
    for container, least_share in LEAST_SHARES_OF_REC[device].items():
        name = row_name(container, is_indexed=True)
        share = Ratio.of(rates[name], rates[row_name("rec", is_indexed=True)])
        targets[f"{name}, has at least {least_share} of the .rec rate: {share}"] = share.median >= least_share
    if device == "cpu":
        for container, (peer, _) in PEERS.items():
            name = row_name(container, is_indexed=False)
            lead = Ratio.of(rates[name], rates[peer])
            target = f"{name}, is at least {LEAST_LEAD_OVER_PEERS} times {peer}: {lead}"
            targets[target] = lead.median >= LEAST_LEAD_OVER_PEERS
    return targets


def parse_arguments() -> argparse.Namespace:
    parser = arguments(__doc__, seconds=None)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, help="default: 2 on the CPU, and 6 on a GPU")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    on_gpu = options.device == "cuda"
    options.threads = options.threads or (6 if on_gpu else 2)
    options.seconds = options.seconds or (0.6 if on_gpu else 3)
    return options


def main() -> None:
    options = parse_arguments()
    warnings.filterwarnings("ignore", ".* has no seek file", recio.RecioWarning)
    data = prepare(options.photos, options.work)
    print(f"{processor()}; {options.threads} threads; {options.rounds} rounds of {options.seconds} s")
    make_runs = gpu_runs if options.device == "cuda" else cpu_runs
    rates = in_rounds(make_runs(data, options.threads, options.seconds), options.rounds)
    print_rates(rates)
    conclude(targets_of(rates, options.device))


if __name__ == "__main__":
    main()
