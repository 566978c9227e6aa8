"""Reading and writing pixels in the filters' NumPy twins."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recio.ops._core._dtypes import real_for


def to_pixels(values: NDArray[Any], out: NDArray[Any]) -> None:
    out[...] = np.clip(np.rint(values), 0, 255) if out.dtype == np.uint8 else values


def mirrored(image: NDArray[Any], rows: int, columns: int) -> NDArray[Any]:
    """A CHW image as reals, with a mirrored border."""
    values = image.astype(real_for(image.dtype.name))
    return np.pad(values, ((0, 0), (rows, rows), (columns, columns)), mode="reflect")
