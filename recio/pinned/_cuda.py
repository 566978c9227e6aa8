"""The one door to CuPy: importing it, checking a device, and compiling kernels."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from recio.errors import DeviceError, MissingDependencyError

INSTALL_CUPY = 'pip install "cupy-cuda12x[ctk]" (CUDA 12) or "cupy-cuda13x[ctk]" (CUDA 13)'

# Without fused multiply-add, float results equal the CPU's, except that CuPy flushes float32 subnormals to zero.
# Call fmaf() where it is wanted.
NVRTC_OPTIONS = ("--std=c++17", "--fmad=false")


@functools.cache
def cupy() -> Any:
    """The CuPy module."""
    try:
        import cupy
    except ImportError as error:
        raise MissingDependencyError("GPU support needs CuPy.", remedy=f"Run: {INSTALL_CUPY}") from error
    return cupy


def device_count() -> int:
    """How many CUDA devices recio can use: 0 without CuPy or a driver. Creates no context."""
    try:
        runtime = cupy().cuda.runtime
    except MissingDependencyError:
        return 0
    try:
        return int(runtime.getDeviceCount())
    except runtime.CUDARuntimeError:
        return 0


def check_device(ordinal: int) -> None:
    """Raise DeviceError unless the device exists."""
    count = device_count()
    if 0 <= ordinal < count:
        return
    message = f"invalid device ordinal {ordinal}: found {count} CUDA device{'' if count == 1 else 's'}."
    try:
        cupy()
    except MissingDependencyError as error:
        raise DeviceError(f"{message} {error.cause}", remedy=error.remedy) from None
    raise DeviceError(message)


def out_of_memory(nbytes: int, purpose: str) -> DeviceError:
    return DeviceError(
        f"out of memory: cannot allocate {nbytes:,} bytes ({nbytes / 2**20:,.0f} MiB) for {purpose}"
    )


@contextmanager
def allocating(nbytes: int, purpose: str) -> Iterator[None]:
    """Turn a failed CUDA allocation inside the block into a DeviceError that gives the size."""
    cuda = cupy().cuda
    try:
        yield
    except (cuda.memory.OutOfMemoryError, cuda.runtime.CUDARuntimeError) as error:
        if getattr(error, "status", 2) != 2:  # cudaErrorMemoryAllocation
            raise
        raise out_of_memory(nbytes, purpose) from error


def read_source(path: Path) -> str:
    """A .cu file with its quoted includes pasted in.

    CuPy keys its disk cache on this text, so a changed header must change it.
    """
    seen: set[Path] = set()

    def expand(file: Path) -> Iterator[str]:
        seen.add(file)
        for line in file.read_text(encoding="utf-8").splitlines():
            if line.startswith('#include "'):
                header = (file.parent / line.split('"')[1]).resolve()
                if header not in seen:
                    yield from expand(header)
            elif line != "#pragma once":
                yield line

    return "\n".join(expand(path.resolve()))


@functools.cache
def kernels(path: Path, names: tuple[str, ...]) -> list[Any]:
    """Kernels such as "scan<int, long long>", compiled together on first use and cached on disk."""
    module = cupy().RawModule(code=read_source(path), options=NVRTC_OPTIONS, name_expressions=names)
    return [module.get_function(name) for name in names]


def kernel(path: Path, name: str) -> Any:
    return kernels(path, (name,))[0]
