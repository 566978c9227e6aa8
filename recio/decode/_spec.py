"""What to make of each record, in the form that the native core takes, and its way back into Python."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recio._cached import cached_property
from recio._checks import one_of
from recio._core import _native
from recio.decode._general import decode_image, known_formats
from recio.errors import CorruptRecordError, DecodeError, LabelError, StorageError
from recio.transforms._base import Size
from recio.transforms._compiled import CompiledTransforms

# In the order of `DType` and `Color` in kernels/.
DTYPES = ("float32", "float16", "bfloat16", "uint8")
_COLOR_CODES = {"rgb": 0, "bgr": 0, "gray": 1, "luma": 2, "rgba": 3}
CHANNELS = {"rgb": 3, "bgr": 3, "gray": 1, "luma": 1, "rgba": 4}

# By `Fault::Kind` in native/io/record.hpp: the error and the remedy.
_SKIP = 'pass on_error="skip" to continue without it'
_FAULTS = {
    1: (StorageError, "Check the disk or the mount."),
    2: (CorruptRecordError, f"Copy the file and its .idx again, or {_SKIP}."),
    3: (DecodeError, f"`recio check` lists all such records; remove it with `recio repair`, or {_SKIP}."),
    4: (LabelError, "Give all records labels of one width, or pick one value with label_column."),
    5: (
        DecodeError,
        "Use a transform, such as Resize or RandomResizedCrop, that brings every image to one size.",
    ),
    6: (LabelError, "boxes=True needs labels as `im2rec --pack-label` packs a detection list."),
}
_DECODE_FAULT = 3


@dataclass(frozen=True)
class DecodeSpec:
    program: CompiledTransforms
    dtype: str = "float32"
    layout: str = "NCHW"
    color: str = "rgb"
    exif: bool = False
    label_width: int = 1  # 0 reads no labels
    label_column: int | None = None
    boxes: bool = False  # labels are `label_width` / 5 objects

    @cached_property
    def sizes(self) -> list[Size]:
        """By view. One that is not known yet, or that no sample can tell, counts as a single pixel."""
        return [view.size or (1, 1) for view in self.program.views]

    def shape(self, view: int, count: int) -> tuple[int, ...]:
        """Of a batch, as it is stored."""
        channels, size = CHANNELS[self.color], self.sizes[view]
        return (count, channels, *size) if self.layout == "NCHW" else (count, *size, channels)

    def nbytes(self, count: int) -> int:
        """Of all views together."""
        return self.native.view_offset(len(self.sizes), count)

    @cached_property
    def native(self) -> _native.DecodeSpec:
        known_formats()  # before any pass: a fork during another thread's import leaves the child its lock
        chosen = os.environ.get("RECIO_INSTRUCTION_SET") or None
        views = [
            (view.steps, size, view.scale, view.bias)
            for view, size in zip(self.program.views, self.sizes, strict=True)
        ]
        return _native.DecodeSpec(
            views=views,
            shared_steps=self.program.shared_steps,
            channels=CHANNELS[self.color],
            dtype=DTYPES.index(self.dtype),
            interleaved=self.layout != "NCHW",
            bgr=self.color == "bgr",
            color=_COLOR_CODES[self.color],
            exif=self.exif,
            label_width=self.label_width,
            label_column=-1 if self.label_column is None else self.label_column,
            boxes=self.boxes,
            instruction_set=chosen and one_of("RECIO_INSTRUCTION_SET", chosen, _native.instruction_sets()),
        )

    def measured(self, location: NDArray[np.void]) -> DecodeSpec:
        """With the sizes that one sample gives to the views that have none."""
        helper, views = PythonCallbacks(self), list(self.program.views)
        for number, view in enumerate(views):
            if view.size is None:
                kind, cause, height, width = self.native.measure(number, location.view(np.uint8), helper)
                if kind:
                    raise helper.error(kind, cause)
                views[number] = view._replace(size=(height, width))
        return replace(self, program=replace(self.program, views=tuple(views)))


def _as_image(result: object, channels: int) -> NDArray[np.uint8]:
    array = np.ascontiguousarray(result)
    image = np.atleast_3d(array)
    if array.dtype != np.uint8 or array.ndim not in (2, 3) or image.shape[2] not in (1, channels):
        found = type(result).__name__ if array.dtype == object else f"{array.dtype} of shape {array.shape}"
        raise TypeError(f"Lambda: expected an HWC uint8 image, but got {found}")
    return image


class PythonCallbacks:
    """The work that native threads hand to Python. It never raises into them: it returns a ticket instead."""

    def __init__(self, recipe: DecodeSpec) -> None:
        self._recipe = recipe
        self._color = "rgb" if recipe.color == "bgr" else recipe.color
        self._tickets = itertools.count()
        self._errors: dict[str, BaseException] = {}

    def decode(self, image: bytes) -> NDArray[np.uint8] | str:
        return self._guarded(lambda: decode_image(image, self._color, self._recipe.exif))

    def call(
        self, view: int, step: int, pixels: bytearray, shape: tuple[int, ...], seed: int
    ) -> NDArray[np.uint8] | str:
        function = self._recipe.program.views[view].steps[step].function
        assert function is not None
        image = np.frombuffer(pixels, np.uint8).reshape(shape)
        return self._guarded(lambda: function(image, np.random.default_rng(seed)))

    def _guarded(self, work: Callable[[], Any]) -> NDArray[np.uint8] | str:
        try:
            return _as_image(work(), CHANNELS[self._color])
        except BaseException as error:
            if isinstance(error, DecodeError):  # a fresh one, without the frames that hold the image
                error = self.error(_DECODE_FAULT, error.args[0])
            ticket = str(next(self._tickets))
            self._errors[ticket] = error
            return ticket

    def error(self, kind: int, cause: str) -> BaseException:
        """The exception for a native fault. The caller adds the file and the record."""
        if kind not in _FAULTS:
            return self._errors.pop(cause)
        error_type, remedy = _FAULTS[kind]
        return error_type(f"{cause.rstrip('.')}. {remedy}")
