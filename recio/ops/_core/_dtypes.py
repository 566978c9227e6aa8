"""Element types. Inside this package a dtype is its NumPy name, which is also its name in the kernels."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recio.errors import MissingDependencyError

SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
ITEMSIZE = {"bool": 1} | {name: int(name.lstrip("ubfloatin")) // 8 for name in SIGNED + UNSIGNED + FLOATS}


def dtype_name(dtype: Any) -> str:
    """The name of a NumPy, torch or JAX dtype. TypeError unless the operators support it."""
    if type(dtype).__module__ == "torch":
        name = str(dtype).removeprefix("torch.")
    else:
        name = dtype if isinstance(dtype, str) and dtype in ITEMSIZE else np.dtype(dtype).name
    if name not in ITEMSIZE:
        raise TypeError(f"dtype {name} is not supported: expected one of {', '.join(ITEMSIZE)}")
    return name


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError as error:
        raise MissingDependencyError(
            "bfloat16 in NumPy or CuPy needs ml_dtypes.", remedy="Run: pip install ml_dtypes"
        ) from error
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def encoded(values: Any, name: str) -> NDArray[Any]:
    """A new array with the bytes of `values` as this dtype. It rounds to bfloat16 without ml_dtypes."""
    with np.errstate(over="ignore"):
        if name != "bfloat16":
            return np.array(values, name, order="C")
        floats = np.array(values, np.float32, order="C")
    bits = floats.view(np.uint32).astype(np.int64)
    return np.where(np.isnan(floats), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def real_for(name: str) -> str:
    """The type in which pixels of this type are computed."""
    return "float64" if name == "float64" else "float32"
