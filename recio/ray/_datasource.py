"""`read_records`, and the tasks that it gives Ray.

The driver only counts the samples. Each read task opens one file and decodes a run of it with a `Loader`, so
every node must see the files under the same paths.
"""

from __future__ import annotations

import secrets
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from recio._checks import integer, one_of
from recio.errors import MissingDependencyError, RecioWarning, StorageError
from recio.loader._loader import Loader
from recio.storage._files import Paths
from recio.storage._paths import absolute, companions
from recio.transforms import Transform

try:
    import ray.data
    from ray.data.block import BlockAccessor, BlockMetadata
except ImportError as error:
    raise MissingDependencyError('recio.ray needs Ray Data: pip install "ray[data,train]"') from error

# Those of a `Loader` that say what a sample is. Order, sharding and devices are Ray's affair.
_OPTIONS = ("dtype", "layout", "color", "label_dtype", "label_column", "on_error", "max_errors", "exif")
_BLOCK_BYTES = 32 << 20
_BLOCK_ROWS = 4096


def read_records(
    path: Paths,
    transform: Transform | Sequence[Transform] | None = None,
    *,
    seed: int | None = None,
    idx: Paths | None = None,
    seek: Paths | None = None,
    threads: int = 1,
    concurrency: int | None = None,
    override_num_blocks: int | None = None,
    **options: Any,
) -> ray.data.Dataset:
    """A Ray dataset with the columns "image", "label" and "index", decoded in Ray's workers.

    `options` are a `Loader`'s dtype, layout, color, label_dtype, label_column, on_error, max_errors and exif.
    `concurrency` and `override_num_blocks` are Ray's. Each task reserves `threads` CPUs, and may skip
    `max_errors` records. Without a `seed`, random transforms draw anew each time that the dataset runs.
    """
    seed = None if seed is None else integer("seed", seed)
    if unknown := sorted(options.keys() - _OPTIONS):
        raise TypeError(
            f"read_records() has no argument {unknown[0]!r}. It passes {', '.join(_OPTIONS)} on to the "
            "Loader. To shuffle, shard or batch, use the methods of Ray's dataset."
        )
    options |= {"transform": transform, "threads": integer("threads", threads, 1), "world_size": 1}
    with Loader(path, 1, idx=idx, seek=seek, **options) as loader:
        dataset, recipe = loader._dataset, loader._recipe
        one_of("dtype", recipe.dtype, ("float32", "float16", "uint8"))  # Arrow has no bfloat16
        one_of("layout", recipe.layout, ("NCHW", "NHWC"))
        if recipe.program.multi_view or recipe.program.mixers:
            raise ValueError(
                "transform: Ray regroups the rows, so MultiView, MixUp and CutMix cannot be used"
            )
        options["label_column"] = recipe.label_column
        idxs, seeks = _for_each(dataset.paths, idx, ".idx"), _for_each(dataset.paths, seek, ".seek")
        files = [
            _File(
                absolute(shard.file.path), idxs[i], seeks[i], shard.digest, dataset.starts[i], len(shard), i
            )
            for i, shard in enumerate(dataset.shards)
        ]
    source = _RecordsDatasource(files, recipe.nbytes(1) + 8 * recipe.label_width + 8, seed, options)
    return ray.data.read_datasource(
        source, num_cpus=threads, concurrency=concurrency, override_num_blocks=override_num_blocks
    )


def _for_each(recs: Sequence[str], given: Paths | None, suffix: str) -> Sequence[str | None]:
    return [None] * len(recs) if given is None else list(map(absolute, companions(recs, given, suffix)))


@dataclass(frozen=True, slots=True)
class _File:
    path: str
    idx: str | None
    seek: str | None
    digest: bytes
    first: int  # its first sample's index in the dataset
    samples: int
    number: int


class _RecordsDatasource(ray.data.Datasource):  # type: ignore[misc]
    def __init__(self, files: list[_File], row_bytes: int, seed: int | None, options: dict[str, Any]) -> None:
        super().__init__()
        self._files = files
        self._row_bytes = row_bytes
        self._seed = seed
        self._options = options
        self._samples = sum(file.samples for file in files)

    def get_name(self) -> str:
        return "Records"

    def estimate_inmemory_data_size(self) -> int:
        return self._samples * self._row_bytes

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[Any]:
        share = max(1, -(-self._samples // parallelism))
        blocks_per_task = -(-share // max(1, min(_BLOCK_BYTES // self._row_bytes, _BLOCK_ROWS)))
        block_rows = -(-share // blocks_per_task)
        task_rows = block_rows * blocks_per_task
        tasks = []
        for file in self._files:
            for start in range(0, file.samples, task_rows):
                rows = min(task_rows, file.samples - start)
                metadata = BlockMetadata(
                    num_rows=None if self._options.get("on_error") == "skip" else rows,
                    size_bytes=rows * self._row_bytes,
                    input_files=[file.path],
                    exec_stats=None,
                )
                steps = range(start // block_rows, start // block_rows + blocks_per_task)
                read = partial(_read, file, steps, block_rows, self._seed, self._options)
                tasks.append(ray.data.ReadTask(read, metadata))
        return tasks


def _read(file: _File, steps: range, rows: int, seed: int | None, options: dict[str, Any]) -> Iterator[Any]:
    """A sample's draws depend on the seed, its file and its place there, and not on how the work is cut."""
    seed = secrets.randbits(64) if seed is None else seed + (file.number << 64)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RecioWarning)  # the driver has given them
        loader = Loader(file.path, rows, seed=seed, idx=file.idx, seek=file.seek, prefetch=0, **options)
    with loader:
        if (loader._dataset.shards[0].digest, len(loader._dataset)) != (file.digest, file.samples):
            message = "this worker finds other data here than read_records did. Call it again."
            raise StorageError(message, path=file.path)
        loader._schedule.seek(0, steps.start)
        for batch in islice(loader, len(steps)):
            columns = {"image": batch.images, "label": batch.labels, "index": batch.indices + file.first}
            if batch.valid:
                yield BlockAccessor.batch_to_block(
                    {name: all_[: batch.valid] for name, all_ in columns.items()}
                )
