"""Write the .seek file, with which the loader decodes only what a crop needs."""

from __future__ import annotations

import argparse
import os
from collections.abc import Generator, Sequence
from contextlib import closing

from recio.cli._arguments import add_dataset, add_threads, local_specs
from recio.cli._terminal import count_of, note, progress, say
from recio.packing import _cluster
from recio.packing._cluster import SeekJob
from recio.packing._index import Indexed, write_seek
from recio.packing._outputs import require_local
from recio.sources._formats import total_bytes
from recio.storage._parallel import Advance
from recio.storage._paths import companions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser)
    parser.add_argument(
        "-o",
        "--output",
        help="a .seek file, or a folder; default: with the data, or your cache folder if that is read-only",
    )
    add_threads(parser)
    parser.add_argument("--ray", action="store_true", help="spread the files over a Ray cluster")


def _write_here(jobs: Sequence[SeekJob], threads: int, advance: Advance) -> Generator[Indexed, None, None]:
    return (write_seek(spec, output, threads=threads, advance=advance) for spec, output in jobs)


def command(arguments: argparse.Namespace) -> None:
    specs = local_specs(arguments)
    size = total_bytes(specs)
    output = arguments.output
    if output and not output.endswith(".seek"):
        require_local(output)
        if os.path.isfile(output):
            raise ValueError(f"-o {output}: expected a folder, or a name that ends in .seek")
        os.makedirs(output, exist_ok=True)
    outputs = companions([spec.path for spec in specs], output, ".seek") if output else [None] * len(specs)
    jobs: list[SeekJob] = list(zip(specs, outputs, strict=True))
    write_seeks = _cluster.write_seeks if arguments.ray else _write_here
    with (
        progress("Indexing", size, in_bytes=True) as advance,
        closing(write_seeks(jobs, arguments.threads, advance)) as written,
    ):
        for spec, done in zip(specs, written, strict=True):
            for warning in done.warnings:
                note(f"warning: {warning}")
            say(f"Wrote {done.path}: {count_of(done.samples, 'sample')}")
            if done.unreadable:
                damaged = count_of(done.unreadable, "damaged record")
                note(f"warning: {spec.path} has {damaged}. List them with `recio check`.")
