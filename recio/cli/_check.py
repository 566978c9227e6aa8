"""Decode every image and list the bad records. The exit status is 1 if there are any."""

from __future__ import annotations

import argparse

from recio.cli._arguments import add_dataset, add_threads, for_each, total_size
from recio.cli._terminal import count_of, progress, say
from recio.packing._repair import check
from recio.storage._paths import find_rec_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser)
    add_threads(parser)


def command(arguments: argparse.Namespace) -> int:
    paths = find_rec_files(arguments.paths)
    idxs = for_each(paths, arguments.idx, ".idx")
    bad = 0
    with progress("Checking", total_size(paths), in_bytes=True) as advance:
        for path, idx in zip(paths, idxs, strict=True):
            tally = check(path, idx, arguments.threads, lambda error: say(str(error)), advance)
            limit = "" if tally.has_checksums else " (no checksums compared: that takes a .seek file)"
            say(f"{path}: {count_of(tally.good, 'good image')}, {count_of(tally.bad, 'problem')}{limit}")
            bad += tally.bad
    if bad:
        say("To keep what survives: recio repair FILE.rec -o NEW.rec")
    return 1 if bad else 0
