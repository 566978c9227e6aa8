"""Making the .seek file, or the .idx file, of an existing .rec file. Each call stands alone."""

from __future__ import annotations

import errno
from contextlib import closing, nullcontext
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recio.decode._seek import seek_entries
from recio.packing._outputs import require_apart
from recio.packing._parallel import Advance, ordered_map, runs
from recio.sources._dataset import LOCATION
from recio.sources._seek import SeekWriter, cached_seek_path, content_digest, idx_stamp
from recio.sources.recordio._idx import idx_line
from recio.sources.recordio._labels import Labels
from recio.sources.recordio._samples import RANGE_RECORD_SIZE, find_samples
from recio.sources.recordio._shard import find_idx
from recio.sources.recordio._survey import peek, scan
from recio.storage._files import PARTIAL, File
from recio.storage._paths import beside
from recio.storage._staging import StagedFile


class Indexed(NamedTuple):
    path: str  # of the .seek file
    samples: int
    unreadable: int


def write_seek(
    rec_path: str,
    output: str | None = None,
    *,
    idx: str | None = None,
    threads: int,
    advance: Advance = lambda _: None,
) -> Indexed:
    """Write to `output`, else beside the .rec file, else to the user's cache. `advance` counts its bytes."""
    idx_path = find_idx(rec_path, idx)
    with File(rec_path) as rec:
        with nullcontext() if idx_path is None else File(idx_path) as idx_file:
            stamp = idx_stamp(idx_file)
            samples = find_samples(rec, idx_file)
        digest = content_digest(rec)
        if output is None:
            require_apart(output := beside(rec_path, ".seek"), rec_path, idx_path)
            output = cached_seek_path(digest) if _is_read_only(output) else output
        require_apart(output, rec_path, idx_path)

        def walk(run: slice) -> tuple[NDArray[np.void], Labels, bytes, NDArray[np.uint32]]:
            survey = peek(rec, samples.offsets[run])
            where = np.zeros(len(survey.offsets), LOCATION)
            where["fd"], where["offset"] = rec.fd, survey.offsets
            # A damaged record keeps the bounds that it has without a .seek file, and so gives the same error.
            bounds = samples.sizes[run]
            where["size"] = np.where(survey.sizes > 0, np.minimum(survey.sizes, bounds), bounds)
            return where, Labels(survey.labels, survey.label_counts), *seek_entries(where)

        covered = unreadable = 0
        with (
            StagedFile(output) as sink,
            closing(ordered_map(walk, runs(samples.offsets), threads)) as results,
        ):
            writer = SeekWriter(sink)
            for where, labels, entries, entry_sizes in results:
                writer.add_many(where["offset"], where["size"], labels, entries, entry_sizes)
                unreadable += int((entry_sizes == 0).sum())
                covered += (size := int(where["size"].sum(dtype=np.int64)))
                advance(size)
            is_whole = covered + RANGE_RECORD_SIZE * samples.range_records == rec.size
            writer.finish(digest, stamp, lists_all=is_whole and not unreadable)
        advance(rec.size - covered)
    return Indexed(output, len(samples.offsets), unreadable)


def _is_read_only(output: str) -> bool:
    """Found by making the staged file, since `os.access` is wrong on Windows and on some network mounts."""
    try:
        open(output + PARTIAL, "ab").close()
    except OSError as error:
        return error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)
    return False


def write_idx(rec_path: str, output: str, advance: Advance = lambda _: None) -> int:
    """Give the records, of any kind, the keys 0, 1, 2, ... and return their count. `advance` counts bytes."""
    count = 0
    with File(rec_path) as rec:
        require_apart(output, rec_path)
        with StagedFile(output) as sink:
            for survey in scan(rec):
                sink.write(b"".join(idx_line(*row) for row in enumerate(survey.offsets.tolist(), count)))
                count += len(survey.offsets)
                advance(int(survey.sizes.sum(dtype=np.int64)))
    return count
