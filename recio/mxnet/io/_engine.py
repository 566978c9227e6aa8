"""The one module here that assembles the loader's pipeline from its parts."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recio._core.steps import Step
from recio.decode._spec import DecodeSpec
from recio.loader._assembly import Settings
from recio.loader._batch import Batch
from recio.loader._pipeline import Pipeline
from recio.loader._routes import CpuRoute
from recio.mxnet.io._parameters import Shared
from recio.mxnet.ndarray._memory import HostMemory
from recio.order._sharding import BatchRequest
from recio.order._shuffles import Indices
from recio.sources._dataset import Dataset
from recio.transforms._compiled import CompiledTransforms, View


class Arrays(NamedTuple):
    """One batch. The rows after the first `valid` are filler."""

    images: NDArray[Any]
    labels: NDArray[np.float32]
    ids: NDArray[np.uint64]
    valid: int
    indices: Indices


class Decoder:
    """Runs steps over records in the native workers. `label_width` 0 reads no labels."""

    def __init__(
        self,
        dataset: Dataset,
        options: Shared,
        memory: HostMemory,
        steps: Sequence[Step],
        dtype: str = "uint8",
        scale_and_bias: tuple[Sequence[float], Sequence[float]] | None = None,
        label_width: int = 0,
    ) -> None:
        channels, height, width = options.data_shape
        scale, bias = scale_and_bias or ([1.0] * channels, [0.0] * channels)
        recipe = DecodeSpec(
            CompiledTransforms((View(list(steps), (height, width), list(scale), list(bias)),)),
            dtype=dtype,
            color=options.color,
            exif=True,
            label_width=label_width,
            label_column=0 if dataset.is_face_set and label_width == 1 else None,
        )
        settings = Settings(
            batch_size=options.batch_size,
            threads=options.preprocess_threads,
            prefetch=options.prefetch,
            label_dtype="float32",
            max_errors=options.skip_limit,
        )
        route = CpuRoute(recipe, options.batch_size, memory.device, memory.pools)
        self._pipeline = Pipeline(dataset, recipe, route, memory.pools, settings)

    def run(self, key: int, steps: Iterator[BatchRequest]) -> Generator[Arrays, None, None]:
        with closing(self._pipeline.run(key, steps)) as batches:
            yield from map(_arrays, batches)


def _arrays(delivery: tuple[Batch, int]) -> Arrays:
    batch = delivery[0]
    return Arrays(batch.images, batch.labels, batch._contents.ids.copy(), batch.valid, batch.indices)
