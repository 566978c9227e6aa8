"""What a loader yields."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from recio.decode._decoder import Destination
from recio.order._sharding import BatchRequest
from recio.pinned._arrays import LeasedArray
from recio.pinned._devices import as_streams, parse_device
from recio.pinned._memory import hand_out
from recio.sources._catalog import SampleNames


class BatchStyle(NamedTuple):
    """What all batches of a pass have in common."""

    destination: Destination
    is_multi_view: bool
    names: SampleNames


class Batch:
    """Unpacks as `(images, labels)`. Loaders make batches, and the memory is yours while you keep any view of it.

    Example:
        >>> batch = next(iter(recio.Loader("photos", 2, [T.Resize((8, 8))])))
        >>> images, labels = batch
        >>> images.shape, batch.names
        ((2, 3, 8, 8), ['cat/0.jpg', 'cat/1.jpg'])
    """

    __slots__ = ("_arrays", "_ids", "_pair", "_ready", "_request", "_style")

    def __init__(
        self, request: BatchRequest, arrays: list[LeasedArray], ready: Any, ids: bytes, style: BatchStyle, /
    ) -> None:
        self._request = request
        self._arrays = arrays  # These are each view's images, and then the labels.
        self._ready = ready  # Wait for this CUDA event, if there is one, before reading the arrays.
        self._ids = np.frombuffer(ids, np.uint64)  # These are from the headers of RecordIO records.
        self._style = style
        framework = style.destination.framework
        if arrays[0].lease.device.kind != "cpu":
            hand_out(arrays, ready, framework)
        views = []
        for array in arrays:
            views.append(array.array(framework))
        labels = views.pop()
        self._pair = tuple(views) if style.is_multi_view else views[0], labels

    @property
    def images(self) -> Any:
        """An array or, with `MultiView`, a tuple of them."""
        return self._pair[0]

    @property
    def labels(self) -> Any:
        """An array with a label for each row."""
        return self._pair[1]

    @property
    def indices(self) -> NDArray[np.int64]:
        """The samples' places in the dataset."""
        return self._request.indices

    @property
    def names(self) -> list[str]:
        """The samples' names, as in `Dataset.names`."""
        return self._style.names.of(self.indices, self._ids)

    @property
    def valid(self) -> int:
        """How many leading rows are real. The rest are repeats."""
        return self._request.valid

    def __iter__(self) -> Iterator[Any]:
        return iter(self._pair)

    def __getitem__(self, place: int) -> Any:
        return self._pair[place]

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Batch cannot be pickled or copied: use its images and labels")

    def __repr__(self) -> str:
        views = self.images if self._style.is_multi_view else [self.images]
        shapes = ", ".join(str(list(view.shape)) for view in views)
        return f"<Batch of {self._arrays[0].dtype}{shapes} on {self._arrays[0].lease.device}, {self.valid} valid>"

    def to(self, device: Any, non_blocking: bool = True) -> Batch:
        """Return this batch on another device. NumPy arrays become CuPy's on a GPU, and the reverse.

        Args:
            device: As for `Loader`.
            non_blocking: From pinned memory the copy runs on a side stream, which the current stream waits for and
                the host does not. False makes the host wait too.
        """
        target = parse_device(device)
        if target == self._arrays[0].lease.device:
            return self
        destination = self._style.destination
        if destination.framework in ("numpy", "cupy"):
            destination = destination._replace(framework="cupy" if target.kind == "cuda" else "numpy")
        arrays, ready = destination.memory.copy(self._arrays, target)
        if ready is not None and not non_blocking:
            ready.synchronize()
        return Batch(
            self._request, arrays, ready, self._ids.tobytes(), self._style._replace(destination=destination)
        )

    def record_stream(self, stream: Any) -> None:
        """Keep the memory until the work that is on a stream, when the batch is dropped, is done.

        Args:
            stream: A torch or CuPy stream. Those that are current when the batch is delivered or dropped need no call.
        """
        for array in self._arrays:
            array.lease.streams.update(as_streams(stream, array.lease.device.ordinal))
