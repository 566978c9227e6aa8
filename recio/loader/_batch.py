"""What a loader yields."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from recio.pinned._arrays import Field
from recio.pinned._devices import as_streams, parse_device
from recio.pinned._memory import Memory, hand_out


class Contents(NamedTuple):
    fields: Sequence[Field]  # each view's images, then the labels
    ready: Any  # the CUDA event after which they are, or None
    framework: str
    memory: Memory
    indices: NDArray[np.int64]
    ids: NDArray[np.uint64]  # from the records' headers
    valid: int
    multi_view: bool


class Batch:
    """Unpacks as `(images, labels)`. Loaders make batches; the memory is yours while you keep any view of it."""

    __slots__ = ("_contents", "_pair")

    def __init__(self, _contents: Contents, /) -> None:
        self._contents = _contents
        hand_out(_contents.fields, _contents.ready, _contents.framework)
        *views, labels = (field.array(_contents.framework) for field in _contents.fields)
        self._pair = tuple(views) if _contents.multi_view else views[0], labels

    @property
    def images(self) -> Any:
        """An array or, with `MultiView`, a tuple of them."""
        return self._pair[0]

    @property
    def labels(self) -> Any:
        return self._pair[1]

    @property
    def indices(self) -> NDArray[np.int64]:
        """The samples' places in the dataset."""
        return self._contents.indices

    @property
    def valid(self) -> int:
        """How many leading rows are real. The rest are repeats."""
        return self._contents.valid

    def __iter__(self) -> Iterator[Any]:
        return iter(self._pair)

    def __getitem__(self, place: int) -> Any:
        return self._pair[place]

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Batch cannot be pickled or copied: use its images and labels")

    def __repr__(self) -> str:
        views = self.images if self._contents.multi_view else [self.images]
        first, shapes = self._contents.fields[0], ", ".join(str(list(view.shape)) for view in views)
        return f"<Batch of {first.dtype}{shapes} on {first.lease.device}, {self.valid} valid>"

    def to(self, device: Any, non_blocking: bool = True) -> Batch:
        """This batch on another device. NumPy arrays become CuPy's on a GPU, and the reverse.

        From pinned memory the copy runs on a side stream, which the current stream waits for and the host
        does not. `non_blocking=False` makes the host wait too.
        """
        target, contents = parse_device(device), self._contents
        if target == contents.fields[0].lease.device:
            return self
        framework = contents.framework
        if framework in ("numpy", "cupy"):
            framework = "cupy" if target.kind == "cuda" else "numpy"
        fields, ready = contents.memory.copy(contents.fields, target)
        if ready is not None and not non_blocking:
            ready.synchronize()
        return Batch(contents._replace(fields=fields, ready=ready, framework=framework))

    def record_stream(self, stream: Any) -> None:
        """Keep the memory until the work on this torch or CuPy stream, when the batch is dropped, is done.

        The streams that are current when the batch is delivered or dropped need no call.
        """
        for field in self._contents.fields:
            field.lease.streams.update(as_streams(stream, field.lease.device.ordinal))
