"""`Loader`: checks its arguments and joins the dataset, the schedule and the pipeline."""

from __future__ import annotations

import dataclasses
import shlex
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from itertools import starmap
from typing import Any, NoReturn

import numpy as np

from recio._checks import integer, one_of, real
from recio.decode._gpu import scratch_bytes
from recio.decode._spec import CHANNELS, DTYPES, DecodeSpec
from recio.errors import CorruptRecordError, DecodeError, RecioWarning, StorageError
from recio.loader._assembly import Settings
from recio.loader._batch import Batch
from recio.loader._gpu_cache import GpuCache
from recio.loader._labels import most_objects
from recio.loader._pipeline import Pipeline
from recio.loader._routes import CpuRoute, GpuRoute
from recio.loader._skipping import locate_error
from recio.loader._stats import Stats
from recio.order._blocks import LANES, block_length
from recio.order._environment import Ranks, default_threads
from recio.order._sampling import check_sampler
from recio.order._schedule import EpochSetter, Schedule
from recio.order._sharding import LAST_BATCHES, Sharding
from recio.pinned._arrays import FRAMEWORKS, check_framework
from recio.pinned._devices import parse_device
from recio.pinned._memory import Memory
from recio.sources._dataset import Dataset
from recio.storage._files import Paths, StrPath, is_url
from recio.transforms import Transform
from recio.transforms._compiled import compile_transform

_PROBES = 64  # records tried for the batch's size before giving up


class Loader:
    """Batches from .rec files. Each pass over it is one epoch. docs/api.md describes the arguments.

    Its output depends on the data, the arguments, the seed and the epoch, and never on threads, timing,
    prefetch or the seek file. Threads exist only during a pass.
    """

    def __init__(
        self,
        path: Paths,
        batch_size: int,
        transform: Transform | Sequence[Transform] | None = None,
        *,
        shuffle: bool | str = False,
        seed: int = 0,
        device: Any = "cpu",
        framework: str | None = None,
        dtype: Any = "float32",
        layout: str = "NCHW",
        color: str = "rgb",
        label_dtype: Any = "int64",
        label_column: int | None = None,
        idx: Paths | None = None,
        seek: Paths | None = None,
        decode: str = "auto",
        threads: int | None = None,
        prefetch: int = 3,
        rank: int | None = None,
        world_size: int | None = None,
        last_batch: str = "partial",
        sampler: Iterable[int] | None = None,
        on_error: str = "raise",
        max_errors: int = 100,
        cache: str | None = None,
        cache_dir: StrPath | None = None,
        cache_gb: float | None = None,
        boxes: bool = False,
        exif: bool = False,
    ) -> None:
        batch_size = integer("batch_size", batch_size, 1, 1 << 24)
        dtype = one_of("dtype", _type_name(dtype), DTYPES)
        layout = one_of("layout", layout, ("NCHW", "NHWC", "channels_last"))
        color = one_of("color", color, ("rgb", "bgr", "gray"))
        program = compile_transform(transform, CHANNELS[color], floats=dtype != "uint8")
        shuffle = one_of("shuffle", shuffle, (False, True, "blocks"))
        check_sampler(sampler, shuffle)
        ranks = Ranks(rank, world_size)
        sharding = Sharding(batch_size, last_batch=one_of("last_batch", last_batch, LAST_BATCHES))

        self._device = device = parse_device(device)
        on_gpu = device.kind == "cuda"
        framework = one_of("framework", framework or ("cupy" if on_gpu else "numpy"), FRAMEWORKS)
        check_framework(framework, device, dtype)
        if framework == "jax" and layout == "channels_last":
            raise ValueError('layout="channels_last": JAX arrays have no strides; use "NHWC"')
        gpu_decodes = one_of("decode", decode, ("auto", "cpu", "gpu")) != "cpu" and on_gpu
        for name, value in (("decode", decode), ("cache", one_of("cache", cache, (None, "gpu", "disk")))):
            if value == "gpu" and not gpu_decodes:
                raise ValueError(f'{name}="gpu" needs device="cuda" and decoding on the GPU')
        if cache_dir is not None and cache != "disk":
            raise ValueError(f'cache_dir={cache_dir!r} needs cache="disk"')
        if cache_gb is not None and cache is None:
            raise ValueError(f"cache_gb={cache_gb!r} needs a cache")
        cache_bytes = None if cache_gb is None else int(real("cache_gb", cache_gb, 0) * 1e9)
        skips = one_of("on_error", on_error, ("raise", "skip")) == "skip"
        settings = Settings(
            batch_size=batch_size,
            threads=default_threads() if threads is None else integer("threads", threads, 1, 1024),
            prefetch=integer("prefetch", prefetch, 0, 1024),
            framework=framework,
            label_dtype=one_of("label_dtype", _type_name(label_dtype), ("int64", "float32")),
            max_errors=integer("max_errors", max_errors, 0) if skips else None,
        )
        label_column = None if label_column is None else integer("label_column", label_column, 0, 1 << 27)
        if boxes and label_column is not None:
            raise ValueError("boxes and label_column both say how to read labels: leave one out")

        self._dataset = dataset = Dataset(path, idx, seek)
        if cache == "disk":
            dataset.cache_on_disk(cache_dir, cache_bytes)
        self._schedule = Schedule(dataset, sharding, integer("seed", seed), shuffle, sampler, ranks)
        if label_column is None and dataset.is_face_set:
            label_column = 0
        label_width = 1
        if label_column is None or boxes:
            label_width = 5 * most_objects(dataset) if boxes else dataset.label_width
        recipe = DecodeSpec(program, dtype, layout, color, bool(exif), label_width, label_column, bool(boxes))
        self._recipe = recipe = _fit_to_dataset(recipe, dataset)
        warn_if_unindexed(dataset)

        self._memory = Memory(spare=settings.prefetch + 2)
        self._batch_size, self._gpu_decodes, self._gpu_cache = batch_size, gpu_decodes, None
        if cache == "gpu":
            reserve = scratch_bytes(batch_size) + recipe.nbytes(batch_size) * 2 * (settings.prefetch + 3)
            self._gpu_cache = GpuCache(dataset, device, reserve, cache_bytes)
        reach = LANES * block_length(len(dataset), dataset.nbytes) if shuffle == "blocks" else 0
        self._pipeline: Pipeline | None = Pipeline(
            dataset, recipe, self._route(recipe), self._memory, settings, reach
        )
        self._meter = self._pipeline.meter
        self._left_threads: list[threading.Thread] = []

    def _route(self, recipe: DecodeSpec) -> CpuRoute:
        if self._gpu_decodes:
            return GpuRoute(
                recipe, self._batch_size, self._device, self._memory, self._dataset, self._gpu_cache
            )
        return CpuRoute(recipe, self._batch_size, self._device, self._memory)

    def _open_pipeline(self) -> Pipeline:
        if self._pipeline is None:
            raise ValueError("the loader is closed")
        return self._pipeline

    def __len__(self) -> int:
        """The batches in a whole epoch, the same on every rank."""
        return len(self._schedule)

    def __iter__(self) -> Iterator[Batch]:
        schedule = self._schedule
        with closing(self._open_pipeline().run(*schedule.begin(), schedule.expected())) as batches:
            epoch, generation = schedule.epoch, schedule.generation

            def consume(batch: Batch, end: int) -> Batch:
                if generation == schedule.generation:
                    schedule.advance(epoch, end)
                return batch

            yield from starmap(consume, batches)  # a loop variable here would keep each batch alive

    @property
    def epoch(self) -> int:
        """The epoch of the running or latest pass, or the one that `set_epoch` or a restored state named."""
        return self._schedule.epoch

    @property
    def sampler(self) -> EpochSetter:
        """For Lightning, and loops that call `loader.sampler.set_epoch(epoch)`."""
        return EpochSetter(self._schedule)

    @property
    def batch_sampler(self) -> None:
        """Lightning reads it."""
        return None

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch. A restored place within it is kept."""
        self._schedule.set_epoch(epoch)

    def set_transform(self, transform: Transform | Sequence[Transform] | None) -> None:
        """Use other transforms from the next pass on. They are not part of the saved state."""
        pipeline, old = self._open_pipeline(), self._recipe
        program = compile_transform(transform, CHANNELS[old.color], floats=old.dtype != "uint8")
        recipe = _fit_to_dataset(dataclasses.replace(old, program=program), self._dataset)
        self._memory.clear()  # its blocks have the old sizes
        pipeline.set_recipe(recipe, self._route(recipe))
        self._recipe = recipe

    def state_dict(self) -> dict[str, Any]:
        """The place after the last delivered batch, as JSON-able data. Any rank's restores all ranks."""
        return self._schedule.state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass the rest of the saved epoch. Raises ValueError for other data or another order."""
        self._schedule.restore(state)

    def stats(self) -> Stats:
        """Where the time has gone so far, and what to change."""
        on_device, on_host = self._memory.waited_seconds("cuda"), self._memory.waited_seconds("pinned")
        if self._device.kind == "cuda":
            return self._meter.report(on_device, on_host, could_use_gpu=not self._gpu_decodes)
        return self._meter.report(on_device + on_host, 0.0, could_use_gpu=self._device.kind == "pinned")

    def close(self) -> None:
        """Stop the threads, and release the files and idle memory. Delivered batches stay valid."""
        pipeline, self._pipeline, self._gpu_cache = self._pipeline, None, None
        if pipeline is not None:
            self._left_threads = pipeline.close()
        # Under a thread that is stuck, the files stay open until another `close` or a collection.
        if not any(thread.is_alive() for thread in self._left_threads):
            with suppress(StorageError):
                _ = self._dataset.fingerprint  # which `state_dict` may still be asked for
            self._dataset.close()
        self._memory.clear()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a Loader cannot be pickled: make one in each process, and pass its state_dict() if need be"
        )

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _type_name(dtype: Any) -> str:
    """Of a string, or a NumPy, torch or JAX type."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def _fit_to_dataset(recipe: DecodeSpec, dataset: Dataset) -> DecodeSpec:
    """Checks the transforms against the labels, and takes unknown sizes from the first sample that decodes."""
    program = recipe.program
    if recipe.boxes and (program.multi_view or program.mixers):
        raise ValueError("boxes=True cannot be used with MultiView, MixUp or CutMix")
    if program.mixers and recipe.label_width not in (1, program.num_classes):
        raise ValueError(
            f"num_classes={program.num_classes}, but the labels have {recipe.label_width} values. "
            "Pick the class with label_column."
        )
    if all(view.size for view in program.views):
        return recipe
    errors = []
    for index in range(min(len(dataset), _PROBES)):
        try:
            location, _owner = dataset.fetch(np.array([index], np.int64))
            return recipe.measured(location)
        except (CorruptRecordError, DecodeError) as error:
            errors.append(locate_error(error, dataset, index))
    if errors:
        raise errors[0]
    return recipe


def warn_if_unindexed(dataset: Dataset) -> None:
    if paths := dataset.unindexed:
        others = f" and {len(paths) - 1} more have" if len(paths) > 1 else " has"
        command = f"recio index {shlex.quote(paths[0])}{' ...' if len(paths) > 1 else ''}"
        if is_url(paths[0]):
            command = "recio index, on a local copy, and upload it beside the .rec file"
        message = f"{paths[0]}{others} no seek file. Loading is faster with one; make it once with: {command}"
        warnings.warn(message, RecioWarning, stacklevel=3)
