"""Decode every image and list the bad ones. The exit status is 1 if there are any."""

from __future__ import annotations

import argparse

from recio.cli._arguments import add_dataset, add_threads, local_specs
from recio.cli._terminal import count_of, note, progress, say
from recio.errors import CorruptRecordError, DecodeError, LabelError, RecioError
from recio.packing._check import check_samples
from recio.packing._repair import Tally, check
from recio.sources._formats import format_of, open_sources, total_bytes
from recio.sources._source import SourceSpec
from recio.storage._parallel import Advance


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser)
    add_threads(parser)


def command(arguments: argparse.Namespace) -> int:
    specs = local_specs(arguments)
    bad_formats = set()
    with progress("Checking", total_bytes(specs), in_bytes=True) as advance:
        for spec in specs:
            format, tally = _check(spec, arguments.threads, advance)
            limit = "" if tally.has_checksums else " (no checksums compared: that takes a .seek file)"
            say(f"{spec.path}: {count_of(tally.good, 'good image')}, {count_of(tally.bad, 'problem')}{limit}")
            if tally.bad:
                bad_formats.add(format)
    if "rec" in bad_formats:
        say("To keep what survives: recio repair FILE.rec -o NEW.rec")
    return 1 if bad_formats else 0


def _report(error: RecioError) -> None:
    say(str(error))


def _check(spec: SourceSpec, threads: int, advance: Advance) -> tuple[str | None, Tally]:
    """Return the container's format too. One that cannot be opened is a problem, and the others are still checked."""
    try:
        if (format := format_of(spec)) == "rec":
            return format, check(spec.path, spec.idx or None, threads, _report, advance)
        (source,) = open_sources([spec])
    except (CorruptRecordError, DecodeError, LabelError) as error:
        _report(error)
        return None, Tally(0, 1, has_checksums=True)
    for warning in source.warnings:
        note(f"warning: {warning}")
    if not len(source):
        _report(DecodeError("it holds no images.", path=spec.path))
        return format, Tally(0, 1, has_checksums=True)
    return format, check_samples(source, threads, _report, advance)
