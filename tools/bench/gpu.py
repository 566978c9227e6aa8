"""recio on a GPU, to float16, with a consumer that waits for each batch. It fails if a target is missed.

photo     the photo job with and without an index and a cache, beside nvJPEG, torchvision and a DataLoader
jobs      the other jobs, and batches of 32
phone     the photo job on 12-megapixel images, beside nvJPEG
stages    where one batch's time goes, and the loader's GPU memory
start     the time to the first batch, and an epoch that is not in the page cache
training  ResNets on the loader, against a constant batch
"""

from __future__ import annotations

import gc
import os
import re
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import nvjpeg
import peers
import torch
import torchvision
from container_files import copy_into, seek_folder
from format_jobs import phone_photo
from jobs import (
    JOBS,
    TIMM_OPTIONS,
    Rate,
    Ratio,
    arguments,
    conclude,
    epochs,
    in_rounds,
    measure,
    processor,
    transforms_of,
    warm,
    without_seek,
)
from markdown_tables import Table

import recio

BATCH = {"photo": 256, "face": 1024, "modern": 256, "dino": 256, "timm": 256}
HOST_CACHE = '1 thread, `cache="host"`'
NVJPEG = "nvJPEG's hardware engines, decoding only"
CPU_COLUMN = "Host CPU seconds for a million"
MEMORY_COLUMN = "GPU memory, MB"

HOST_STAGES = ("Host, summed over threads: reading", "Host: parsing, planning and staging")
# Each stage on the GPU has a pattern that the names of its kernels or copies start with.
GPU_STAGES = {
    "Copies, beside the kernels": "Memcpy",
    "Fetching from the host's pages": "fetch_scans",
    "Finding seek points": "guess_chunks|join_chunks|write_points",
    "Tables and weights": "prepare",
    "Huffman decoding and inverse DCT": "decode_segments",
    "Upsampling and colour": "convert_color",
    "Resizing, blur and the store": "run_resamples",
    "Effects and mixing": "count_levels|build_tables|run_effects|mix_images",
}
ALL_KERNELS = "All kernels"

Targets = dict[str, bool]


def loader(job: str, path: Path | recio.Dataset, threads: int, **options: Any) -> recio.Loader:
    options = {
        "device": "cuda",
        "framework": "torch",
        "dtype": "float16",
        "batch_size": BATCH[job],
        "transform": transforms_of(job),
        **options,
    }
    return recio.Loader(path, shuffle=True, threads=threads, **options)


def wait(batch: object) -> None:
    torch.cuda.current_stream().synchronize()


class Reading(NamedTuple):
    images_per_second: float
    cpu_seconds_per_million: float
    gpu_megabytes: float


def reading_of(job: str, path: Path | recio.Dataset, threads: int, seconds: float, **options: Any) -> Reading:
    """Time a loader, and make sure that the GPU decoded every image."""
    gc.collect()  # An earlier loader's memory must be gone before this one's is measured.
    free = torch.cuda.mem_get_info()[0]
    with loader(job, path, threads, **options) as batches, closing(epochs(batches, wait)) as sizes:
        rate = measure(sizes, seconds)
        used = free - torch.cuda.mem_get_info()[0]
        left_to_cpu = batches.stats().left_to_cpu
    if any(left_to_cpu.values()) and options.get("decode") != "cpu":
        raise SystemExit(f"the {job} job left images to the CPU: {left_to_cpu}")
    return Reading(*rate, used / 1e6)


class Race:
    """A table of rates on one file's images. Its first row is the best rate of nvJPEG's hardware engines."""

    def __init__(self, title: str, path: Path, nvjpeg_batch_size: int, seconds: float) -> None:
        records = recio.RecordFile(path)
        images = [records[index * 7 % len(records)].data for index in range(nvjpeg_batch_size)]
        best = Rate(*max(nvjpeg.hardware_rate(images, threads, seconds / 2) for threads in (1, 2, 4, 7)))
        self.nvjpeg_rate = best.images_per_second
        self._seconds = seconds
        self._table = Table(title, "Images/s", "Against nvJPEG", CPU_COLUMN, MEMORY_COLUMN)
        self.add(NVJPEG, *best)

    def add(self, name: str, rate: float, cpu: float | None = None, megabytes: float | None = None) -> None:
        self._table.add(name, rate, f"{rate / self.nvjpeg_rate:.1f}", cpu and f"{cpu:.1f}", megabytes)

    def run(self, source: str, path: Path, threads: int, **options: str) -> Reading:
        reading = reading_of("photo", path, threads, self._seconds, **options)
        settings = "".join(f', `{name}="{value}"`' for name, value in options.items())
        self.add(f"recio, {source}{settings}, {threads} thread{'s' * (threads > 1)}", *reading)
        return reading


def unpacked(path: Path) -> tuple[Path, Path]:
    """Return a folder and a tar file that hold the images of a .rec file, and make them if need be."""
    folder = path.with_name(f"{path.stem}-folder")
    archive = path.with_name(f"{path.stem}-archive.tar")
    if not archive.exists():
        records = recio.RecordFile(path)
        with tarfile.open(archive, "w", format=tarfile.USTAR_FORMAT) as tar:
            for index in range(len(records)):
                file = folder / f"{index % 100:02}" / f"{index}.jpg"
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(records[index].data)
                tar.add(file, file.name)
    return folder, archive


def add_peers(race: Race, path: Path, seconds: float) -> None:
    records = recio.RecordFile(path)
    tensors = [
        torch.frombuffer(bytearray(records[index * 7].data), dtype=torch.uint8) for index in range(256)
    ]

    def decode() -> Iterator[int]:
        while True:
            wait(torchvision.io.decode_jpeg(tensors, torchvision.io.ImageReadMode.RGB, device="cuda"))
            yield len(tensors)

    race.add("torchvision on CUDA, decoding only", *measure(decode(), seconds))
    data_loader = peers.data_loader("photo", path, 256, 16, "torchvision", floats=False, pinned=True)
    with closing(epochs(data_loader, lambda batch: wait(batch[0].cuda(non_blocking=True)))) as sizes:
        rate = measure(sizes, seconds, warm_up=32, group=32)
    race.add("DataLoader to uint8, 16 workers", rate.images_per_second)


def photo(paths: dict[str, Path], seconds: float) -> Targets:
    indexed = paths["photo"]
    bare = without_seek(indexed)
    folder, archive = unpacked(indexed)
    race = Race("Photo job", indexed, 256, seconds)
    add_peers(race, indexed, seconds)
    race.run("indexed", indexed, 16, decode="cpu")

    targets = {}
    race.run("`.rec` file, no index", bare, 2)
    for name, path, least in [("`.rec` file", bare, 4), ("tar file", archive, 4), ("folder", folder, 3)]:
        rate = race.run(f"{name}, no index", path, 6).images_per_second
        targets[f"a {name} with no index is {least} times nvJPEG"] = rate >= least * race.nvjpeg_rate
    race.run("`.rec` file, no index", bare, 1, cache="host")
    race.run("folder, no index", folder, 1, cache="host")
    for threads in (1, 2, 5, 8):
        race.run("indexed", indexed, threads)
    race.run("indexed", indexed, 1, cache="host")
    cached = race.run("indexed", indexed, 2, cache="host")
    race.run("indexed", indexed, 2, cache="gpu")
    return targets | {
        'cache="host" is 15 times nvJPEG on 2 threads': cached.images_per_second >= 15 * race.nvjpeg_rate,
        'cache="host" takes at most 8 CPU seconds for a million images': cached.cpu_seconds_per_million <= 8,
    }


def other_jobs(paths: dict[str, Path], seconds: float) -> Targets:
    from timm.data import create_transform

    root = paths["timm"].with_name("containers")
    copy_into("folder", paths["timm"], root)
    folder = recio.Dataset(warm(root / "folder"), seek=warm(seek_folder(root, "folder")))
    table = Table("Job", "Threads", "Samples/s", CPU_COLUMN, MEMORY_COLUMN)

    def run(name: str, job: str, path: Path | recio.Dataset, threads: int, **options: Any) -> float:
        rate, cpu, megabytes = reading_of(job, path, threads, seconds, **options)
        table.add(name, threads, rate, f"{cpu:.1f}", megabytes)
        return rate

    small_rate = run("photo, in batches of 32", "photo", paths["photo"], 6, batch_size=32)
    run(f"face, in batches of {BATCH['face']:,}", "face", paths["face"], 5)
    run("modern", "modern", paths["modern"], 5)
    run("dino", "dino", paths["dino"], 5)
    timm_objects = create_transform(224, **TIMM_OPTIONS)
    timm_rate = run("timm, from an indexed folder", "timm", folder, 6, transform=timm_objects)
    return {
        "batches of 32 reach 110,000 images/s": small_rate >= 110_000,
        "timm's recipe reaches 60,000 images/s": timm_rate >= 60_000,
    }


def phone(paths: dict[str, Path], seconds: float) -> Targets:
    path = paths["photo"].with_stem("phone")
    if not path.exists():
        records = recio.RecordFile(paths["photo"])
        images = [phone_photo(lambda index: records[index].data, number) for number in range(4)]
        with recio.RecordWriter(path) as writer:
            for index in range(4 * BATCH["photo"]):
                writer.write(images[index % len(images)], 0)
    race = Race("Phone job", warm(path), 32, seconds)
    indexed = race.run("indexed", path, 6)
    bare = race.run("no index", without_seek(path), 6)
    return {
        "phone photos are 4 times nvJPEG": indexed.images_per_second >= 4 * race.nvjpeg_rate,
        "phone photos with no index are 2 times nvJPEG": bare.images_per_second >= 2 * race.nvjpeg_rate,
        "phone photos take at most 3 GB of GPU memory": max(indexed.gpu_megabytes, bare.gpu_megabytes)
        <= 3000,
    }


def milliseconds_by_stage(job: str, path: Path, cache: str | None) -> dict[str, float]:
    """Nothing is prefetched, so that each kernel has the GPU to itself."""
    with loader(job, path, 5, cache=cache, prefetch=0) as batches:
        sum(1 for _ in batches)
        before = batches.stats()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            count = sum(batch.valid for batch in batches) / BATCH[job]
        after = batches.stats()
    seconds = dict.fromkeys([*HOST_STAGES, *GPU_STAGES, ALL_KERNELS], 0.0)
    seconds[HOST_STAGES[0]] = after.read_seconds - before.read_seconds
    seconds[HOST_STAGES[1]] = after.decode_seconds - before.decode_seconds
    for event in profile.key_averages():
        for stage, pattern in GPU_STAGES.items():
            if re.match(pattern, event.key):
                seconds[stage] += event.device_time_total / 1e6
        if not event.key.startswith("Memcpy"):
            seconds[ALL_KERNELS] += event.device_time_total / 1e6
    return {stage: 1e3 * total / count for stage, total in seconds.items()}


def stages(paths: dict[str, Path], seconds: float) -> Targets:
    cases = {
        "photo": ("photo", paths["photo"], None),
        "photo, no index": ("photo", without_seek(paths["photo"]), None),
        'photo, `cache="host"`': ("photo", paths["photo"], "host"),
        **{job: (job, paths[job], None) for job in ("face", "modern", "dino")},
    }
    columns = {name: milliseconds_by_stage(*case) for name, case in cases.items()}
    table = Table("Milliseconds for a batch", *columns)
    for stage in columns["photo"]:
        table.add(stage, *(f"{column[stage]:.2f}" if column[stage] else None for column in columns.values()))
    return {"the photo job's kernels take at most 0.6 ms": columns["photo"][ALL_KERNELS] <= 0.6}


FIRST_BATCH = """
import sys, time, cupy, recio, jobs
cupy.cuda.runtime.free(0)  # the context, which the model needs anyway
start = time.perf_counter()
next(iter(recio.Loader(sys.argv[1], 256, jobs.TRANSFORMS["photo"], shuffle=True, device="cuda", dtype="float16")))
print(f"{time.perf_counter() - start:.2f} s")
"""


def start(paths: dict[str, Path], seconds: float) -> Targets:
    table = Table("Starting", "Result")
    with tempfile.TemporaryDirectory() as cache:
        for kernels in ("not yet compiled", "cached"):
            command = [sys.executable, "-c", FIRST_BATCH, paths["photo"].resolve()]
            environment = {**os.environ, "CUPY_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
            taken = subprocess.check_output(command, cwd=Path(__file__).parent, env=environment, text=True)
            table.add(f"The first batch, with the kernels {kernels}", taken.strip())
    with loader("photo", paths["photo"], 5) as batches:
        sum(1 for _ in batches)
        for suffix in (".rec", ".seek"):
            with paths["photo"].with_suffix(suffix).open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        begin = time.perf_counter()
        count = sum(batch.valid for batch in batches)
        rate = count / (time.perf_counter() - begin)
    table.add("An epoch from the machine's disk, on 5 threads", f"{rate:,.0f} images/s")
    warm(paths["photo"])
    return {}


def train(model: torch.nn.Module, batches: Iterator[Any], seconds: float, warm_up: int) -> float:
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9)

    def step() -> int:
        images, labels = next(batches)
        with torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return len(images)

    for _ in range(warm_up):
        step()
    wait(None)
    count, begin = 0, time.perf_counter()
    while time.perf_counter() - begin < seconds:
        count += step()
    wait(None)
    return count / (time.perf_counter() - begin)


def training(paths: dict[str, Path], seconds: float) -> Targets:
    def ours(path: Path, threads: int, **options: Any) -> Iterator[Any]:
        options.update(dtype="bfloat16", layout="channels_last", last_batch="drop")
        with loader("photo", path, threads, **options) as batches:
            while True:
                yield from batches

    columns = (HOST_CACHE, f"{HOST_CACHE}, no index", "2 threads, no cache")
    table = Table("Model", "Images/s on a constant batch", *columns)
    targets = {}
    for name, least in (("resnet18", 0.97), ("resnet50", 0.99)):
        model = torchvision.models.get_model(name).to("cuda", memory_format=torch.channels_last)
        sources = {
            "constant batch": repeat(next(ours(paths["photo"], 1))),
            HOST_CACHE: ours(paths["photo"], 1, cache="host"),
            f"{HOST_CACHE}, no index": ours(without_seek(paths["photo"]), 1, cache="host"),
            "2 threads, no cache": ours(paths["photo"], 2),
        }
        train(model, sources["constant batch"], 0.5, 8)
        runs = {source: partial(train, model, batches, seconds / 2, 2) for source, batches in sources.items()}
        rates = in_rounds(runs, 3)
        constant = rates.pop("constant batch")
        shares = {source: Ratio.of(rates[source], constant).median for source in columns}
        table.add(name, statistics.median(constant), *(f"{share:.1%}" for share in shares.values()))
        targets[f"{name} keeps {least:.0%} of its speed"] = shares[HOST_CACHE] >= least
    return targets


PARTS = {
    "photo": photo,
    "jobs": other_jobs,
    "phone": phone,
    "stages": stages,
    "start": start,
    "training": training,
}


def main() -> None:
    parser = arguments(__doc__, seconds=3)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    warnings.simplefilter("ignore", recio.RecioWarning)
    print(f"{torch.cuda.get_device_name()}; {processor()}")
    paths = {job: warm(make(options.photos, options.work)) for job, make in JOBS.items()}
    targets: Targets = {}
    for part in options.parts:
        targets |= PARTS[part](paths, options.seconds)
    conclude(targets)


if __name__ == "__main__":
    main()
