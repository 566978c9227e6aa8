"""The benchmark jobs, and how a loader is timed on them.

The photo job is a folder of JPEGs packed unchanged: shuffle, RandomResizedCrop(224), flip, normalise.
The face job is the same photos at 112 x 112 and quality 95: shuffle, flip, normalise.
Each is repeated to at least 1 GB, so that it fits no CPU cache.
"modern" and "dino" are those recipes of recio.recipes on the photo job's file.
"timm" is the training recipe of timm's `create_transform` with TIMM_OPTIONS, on the same file.
"""

from __future__ import annotations

import argparse
import io
import os
import platform
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

from markdown_tables import with_range
from PIL import Image

import recio
from recio import transforms as T

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
LEAST_BYTES = 10**9
TIMM_OPTIONS: dict[str, Any] = {
    "is_training": True,
    "auto_augment": "rand-m9-mstd0.5-inc1",
    "interpolation": "random",
    "re_prob": 0.25,
    "re_mode": "pixel",
}

_Name = TypeVar("_Name")
_Result = TypeVar("_Result")

TRANSFORMS = {
    "photo": recio.recipes.imagenet_train(),
    "modern": recio.recipes.imagenet_modern(),
    "dino": recio.recipes.dino(),
    "face": [T.RandomHorizontalFlip(), T.Normalize(MEAN, STD)],
}


def transforms_of(job: str) -> Any:
    """timm's recipe is made only on request, because release 1 imports this module too and lacks its steps."""
    if job != "timm":
        return TRANSFORMS[job]
    return [
        T.RandomResizedCrop(224, interpolation="random"),
        T.RandomHorizontalFlip(),
        T.TimmRandAugment(TIMM_OPTIONS["auto_augment"], fill=(124, 116, 104)),
        T.Normalize(MEAN, STD),
        T.RandomErasing(TIMM_OPTIONS["re_prob"], (0.02, 1 / 3), (0.3, 1 / 0.3), value="random"),
    ]


def photo_files(photos: str | Path) -> list[Path]:
    files = sorted(file for file in Path(photos).iterdir() if file.suffix.lower() in (".jpg", ".jpeg"))
    if not files:
        raise SystemExit(f"{photos} holds no JPEG files")
    return files


def _pack(photos: str | Path, path: Path, convert: Callable[[bytes], bytes]) -> Path:
    if not path.exists():
        files = photo_files(photos)
        path.parent.mkdir(parents=True, exist_ok=True)
        written = 0
        with recio.RecordWriter(path) as writer:
            for label, data in cycle(enumerate([convert(file.read_bytes()) for file in files])):
                writer.write(data, label % 1000)
                if (written := written + len(data)) >= LEAST_BYTES:
                    break
    return path


def _as_face(data: bytes) -> bytes:
    buffer = io.BytesIO()
    Image.open(io.BytesIO(data)).convert("RGB").resize((112, 112)).save(buffer, "JPEG", quality=95)
    return buffer.getvalue()


def photo_job(photos: str | Path, work: str | Path) -> Path:
    return _pack(photos, Path(work, "photo.rec"), bytes)


def face_job(photos: str | Path, work: str | Path) -> Path:
    return _pack(photos, Path(work, "face.rec"), _as_face)


JOBS = {"photo": photo_job, "face": face_job, "modern": photo_job, "dino": photo_job, "timm": photo_job}


def without_seek(path: Path) -> Path:
    """The same .rec and .idx under another name, which has no seek file."""
    bare = path.with_stem(f"{path.stem}-bare")
    for suffix in (".rec", ".idx"):
        if not bare.with_suffix(suffix).exists():
            os.link(path.with_suffix(suffix), bare.with_suffix(suffix))
    return bare


def warm(path: Path) -> Path:
    """Read a job's files, or all the files below a folder, into the page cache."""
    files = path.rglob("*.*") if path.is_dir() else path.parent.glob(f"{path.stem}.*")
    for file in files:
        with file.open("rb", buffering=0) as stream:
            while stream.read(1 << 22):
                pass
    return path


def arguments(description: str | None, seconds: float | None = 4) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", help="a folder of JPEG photographs")
    parser.add_argument("--work", default="build/bench", help="where the jobs' files are kept")
    parser.add_argument("--seconds", type=float, default=seconds, help="the length of each measurement")
    return parser


def processor() -> str:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    return f"{names[0].split(': ')[1] if names else platform.processor()}, {os.cpu_count()} cores"


def epochs(loader: Iterable[Any], consume: Callable[[Any], object] = id) -> Iterator[int]:
    """The size of each batch, for ever. The gaps between epochs are part of the time."""
    while True:
        for batch in loader:
            consume(batch)
            yield len(batch[1])


class Rate(NamedTuple):
    images_per_second: float
    cpu_seconds_per_million: float  # of this process


def measure(sizes: Iterator[int], seconds: float, warm_up: int = 8, group: int = 1) -> Rate:
    """Times whole groups of batches, for loaders whose workers deliver in bursts."""
    for _ in range(warm_up):
        next(sizes)
    images, start, cpu_start = 0, time.perf_counter(), time.process_time()
    while (elapsed := time.perf_counter() - start) < seconds:
        images += sum(next(sizes) for _ in range(group))
    return Rate(images / elapsed, (time.process_time() - cpu_start) / images * 1e6)


def in_rounds(runs: Mapping[_Name, Callable[[], _Result]], rounds: int) -> dict[_Name, list[_Result]]:
    """Call every run once in each round. Every other round goes backwards, so that a drift favours none."""
    results: dict[_Name, list[_Result]] = {name: [] for name in runs}
    names = list(runs)
    for _ in range(rounds):
        for name in names:
            results[name].append(runs[name]())
        names.reverse()
    return results


class Ratio(NamedTuple):
    """The ratios of two rates that were measured in the same rounds."""

    median: float
    lowest: float
    highest: float

    @classmethod
    def of(cls, rates: Iterable[float], baselines: Iterable[float]) -> Ratio:
        ratios = [rate / baseline for rate, baseline in zip(rates, baselines, strict=True)]
        return cls(statistics.median(ratios), min(ratios), max(ratios))

    def __str__(self) -> str:
        return with_range(self, ".1f" if self.median >= 2 else ".2f")


def conclude(targets: Mapping[str, bool]) -> NoReturn:
    """Print whether each target is met, and exit with a failure if any is not."""
    print()
    for target, is_met in targets.items():
        print("met:   " if is_met else "MISSED:", target)
    sys.exit(0 if all(targets.values()) else 1)
