"""The photo and face jobs on .rec files, in this build of recio and in another. It fails if a target is missed.

Make the other build with `pip install --target OTHER CHECKOUT`. Each build indexes the same .rec files for itself,
and this one also runs on the other's seek files. Every reading is made in a new process. The builds run in turns,
and a ratio is the median over the rounds. A job is timed as it is, and also with its file listed so often that an
epoch is as long as ImageNet's. On a GPU the batches are float16, and the consumer waits for each.

It also counts the Python calls of one `next()` in the middle of an epoch, on the consumer's thread.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from jobs import JOBS, TRANSFORMS, Ratio, arguments, conclude, epochs, in_rounds, measure, processor, warm

import recio

LEAST_RATIO = 0.97
MOST_CALLS = 30

COMPARED_JOBS = ("photo", "face")
BATCH_SIZES = {"cpu": {"photo": 256, "face": 256}, "cuda": {"photo": 256, "face": 1024}}
IMAGENET_SAMPLES = 1_281_167
UNCOUNTED_BATCHES = 8
COUNTED_BATCHES = 15

THIS_BUILD = Path(recio.__file__).resolve().parents[1]
OTHER = "the other build"
THIS = "this build"
THIS_ON_OTHER_FILES = "this build, the other's seek files"


def count_calls(step: Callable[[], object]) -> int:
    """Count the Python functions that a step enters or resumes on this thread."""
    calls = 0

    def note(frame: object, event: str, argument: object) -> None:
        nonlocal calls
        if event == "call":
            calls += 1

    sys.setprofile(note)
    try:
        step()
    finally:
        sys.setprofile(None)
    return calls


def calls_per_batch(loader: recio.Loader) -> list[int]:
    batches = iter(loader)
    counts = [count_calls(batches.__next__) for _ in range(UNCOUNTED_BATCHES + COUNTED_BATCHES)]
    return counts[UNCOUNTED_BATCHES:]


def take_readings(build: str, folder: str, device: str, threads: int, seconds: float) -> None:
    """Print one reading of every job as JSON. This runs in a new process, which has imported either build."""
    if Path(build) != THIS_BUILD:
        raise SystemExit(f"expected the recio in {build}, but Python imported the one in {THIS_BUILD}")
    warnings.filterwarnings("ignore", ".* is named more than once")
    options: dict[str, Any] = {"shuffle": True, "threads": threads}
    consume: Callable[[Any], object] = id
    if device == "cuda":
        import torch

        def consume(batch: object) -> None:
            torch.cuda.current_stream().synchronize()

        options |= {"device": "cuda", "framework": "torch", "dtype": "float16"}

    def make_loader(job: str, copies: int) -> recio.Loader:
        paths = [Path(folder, f"{job}.rec")] * copies
        return recio.Loader(paths, BATCH_SIZES[device][job], TRANSFORMS[job], **options)

    rates = {}
    for job in COMPARED_JOBS:
        samples = len(recio.RecordFile(Path(folder, f"{job}.rec")))
        for copies in (1, math.ceil(IMAGENET_SAMPLES / samples)):
            with make_loader(job, copies) as loader, closing(epochs(loader, consume)) as sizes:
                rate = measure(sizes, seconds).images_per_second
                if not loader.stats().from_seek_points:
                    raise SystemExit(f"the build in {build} did not use the {job} job's seek file")
            rates[f"{job} job, epochs of {copies * samples:,}"] = rate
    with make_loader("photo", 1) as loader:
        calls = calls_per_batch(loader)
    print(json.dumps({"rates": rates, "calls": calls}))


def run_python(build: Path, *words: object) -> str:
    """Run Python with this build of recio on its path, and return what it prints."""
    environment = {**os.environ, "PYTHONPATH": str(build)}
    command = [sys.executable, *map(str, words)]
    result = subprocess.run(command, cwd=Path(__file__).parent, env=environment, stdout=subprocess.PIPE)
    if result.returncode:
        raise SystemExit(f"the build in {build} failed")
    return result.stdout.decode()


def indexed_by(build: Path, rec_files: list[Path], folder: Path) -> Path:
    """Link the files into a new folder, where they share the page cache, and let a build index them."""
    folder.mkdir()
    for rec in rec_files:
        for file in (rec, rec.with_suffix(".idx")):
            os.link(file, folder / file.name)
    run_python(build, "-m", "recio.cli._recio", "index", folder)
    return folder


def readings_of(build: Path, folder: Path, options: argparse.Namespace) -> dict[str, Any]:
    values = (str(build), str(folder), options.device, options.threads, options.seconds)
    return json.loads(
        run_python(build, "-c", f"import against_release; against_release.take_readings{values!r}")
    )


def compare_rates(readings: dict[str, list[dict[str, Any]]]) -> dict[str, bool]:
    targets = {}
    for job in readings[OTHER][0]["rates"]:
        rates = {name: [each["rates"][job] for each in rounds] for name, rounds in readings.items()}
        print(f"\n{job:38}images/s   against the other build")
        print(f"{OTHER:36}{statistics.median(rates[OTHER]):10,.0f}")
        for name in (THIS, THIS_ON_OTHER_FILES):
            ratio = Ratio.of(rates[name], rates[OTHER])
            print(f"{name:36}{statistics.median(rates[name]):10,.0f}   {ratio}")
            targets[f"at most {1 - LEAST_RATIO:.0%} slower: {job}, {name}"] = ratio.median >= LEAST_RATIO
    return targets


def compare_calls(readings: dict[str, list[dict[str, Any]]]) -> dict[str, bool]:
    print("\nPython calls in one next() of the photo job")
    medians = {}
    for name in (OTHER, THIS):
        counts = [count for each in readings[name] for count in each["calls"]]
        medians[name] = statistics.median_high(counts)
        print(f"{name:36}{medians[name]:10}   ({min(counts)} to {max(counts)})")
    return {f"a steady next() makes at most {MOST_CALLS} Python calls": medians[THIS] <= MOST_CALLS}


def parse_arguments() -> argparse.Namespace:
    parser = arguments(__doc__, seconds=None)
    parser.add_argument("other", type=Path, help="the folder that holds the other build's recio package")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, help="default: 2 on the CPU, and 6 on a GPU")
    parser.add_argument("--rounds", type=int, default=6)
    options = parser.parse_args()
    options.other = options.other.resolve()
    if not (options.other / "recio").is_dir():
        parser.error(f"{options.other} holds no recio package")
    on_gpu = options.device == "cuda"
    options.threads = options.threads or (6 if on_gpu else 2)
    options.seconds = options.seconds or (0.6 if on_gpu else 2)
    return options


def main() -> None:
    options = parse_arguments()
    work = Path(options.work).resolve()
    rec_files = [warm(JOBS[job](options.photos, work)) for job in COMPARED_JOBS]
    print(f"{processor()}; {options.device}; {options.threads} threads")
    print(f"{options.rounds} rounds of {options.seconds} s", flush=True)
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        own_files = indexed_by(THIS_BUILD, rec_files, Path(scratch, "this"))
        other_files = indexed_by(options.other, rec_files, Path(scratch, "other"))
        # The other build runs in the middle, so that it is next to both of the runs that are compared with it.
        runs = {
            THIS: partial(readings_of, THIS_BUILD, own_files, options),
            OTHER: partial(readings_of, options.other, other_files, options),
            THIS_ON_OTHER_FILES: partial(readings_of, THIS_BUILD, other_files, options),
        }
        readings = in_rounds(runs, options.rounds)
    conclude(compare_rates(readings) | compare_calls(readings))


if __name__ == "__main__":
    main()
