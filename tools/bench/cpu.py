"""recio against DALI and a torch DataLoader on the CPU, to float32 NCHW.

Each loader runs at every batch size given, in turns, and its best rate counts.
"""

from __future__ import annotations

import warnings
from contextlib import closing
from pathlib import Path

import peers
from jobs import JOBS, arguments, epochs, measure, processor, transforms_of, warm, without_seek
from markdown_tables import Table

import recio

LOADERS = ("recio", "recio, no index", "DALI", *(f"DataLoader, {decoder}" for decoder in peers.DECODERS))


def best_rates(
    job: str, path: Path, threads: int, batch_sizes: list[int], seconds: float, only_recio: bool
) -> dict[str, float]:
    def ours(file: Path, size: int):
        return epochs(recio.Loader(file, size, transforms_of(job), shuffle=True, threads=threads))

    loaders = {
        "recio": lambda size: ours(path, size),
        "recio, no index": lambda size: ours(without_seek(path), size),
    }
    if not only_recio and job != "dino":
        if job in ("photo", "face"):
            loaders["DALI"] = lambda size: peers.dali_on_cpu(job, path, size, threads)
        # timm's transforms take only Pillow's images.
        for decoder in ["pillow"] if job == "timm" else peers.DECODERS:
            loaders[f"DataLoader, {decoder}"] = lambda size, decoder=decoder: epochs(
                peers.data_loader(job, path, size, threads, decoder)
            )
    best = dict.fromkeys(loaders, 0.0)
    for size in batch_sizes:
        for name, make in loaders.items():
            with closing(make(size)) as sizes:
                rate = measure(sizes, seconds, warm_up=3 * threads, group=threads).images_per_second
            best[name] = max(best[name], rate)
    return best


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[64, 256])
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--only-recio", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore", recio.RecioWarning)
    print(f"{processor()}; {options.threads} threads")
    table = Table("Samples/s", *LOADERS)
    for job in options.jobs:
        path = warm(JOBS[job](options.photos, options.work))
        rates = best_rates(
            job, path, options.threads, options.batch_sizes, options.seconds, options.only_recio
        )
        table.add(job, *map(rates.get, LOADERS))


if __name__ == "__main__":
    main()
