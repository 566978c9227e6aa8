"""The C++ core."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from recio._core.steps import Step

THREADS_PER_BLOCK: int

def instruction_sets() -> list[str]: ...
def seek_entry(payload: bytes, instruction_set: str | None = None) -> bytes: ...
def seek_entries(locations: NDArray[np.uint8]) -> tuple[bytes, bytes]: ...
def takes_fast_path(image: bytes) -> bool: ...
def decode_jpeg(
    image: bytes, luma: bool, bgr: bool, exif: bool, shorter_side: int
) -> NDArray[np.uint8] | None: ...
def least_scratch(count: int) -> int: ...
def run_on_host(kernel: int, blocks: int, arguments: bytes) -> None: ...

class DecodeSpec:
    def __init__(
        self,
        views: Sequence[tuple[Sequence[Step], tuple[int, int], list[float], list[float]]],
        shared_steps: int,
        channels: int,
        dtype: int,
        interleaved: bool,
        bgr: bool,
        color: int,
        exif: bool,
        label_width: int,
        label_column: int,
        boxes: bool,
        instruction_set: str | None,
    ) -> None: ...
    def view_offset(self, view: int, rows: int) -> int: ...
    def measure(
        self, view: int, location: NDArray[np.uint8], helper: object
    ) -> tuple[int, str, int, int]: ...
    def least_staging(self, count: int) -> int: ...

class Job:
    @property
    def done(self) -> bool: ...
    def labels(self) -> bytes: ...
    def ids(self) -> bytes: ...
    def faults(self) -> list[tuple[int, int, str]]: ...
    def counters(self) -> tuple[int, ...]: ...
    def staged_bytes(self) -> int: ...
    def launches(self, staging: int, scratch: int, out: int) -> list[tuple[int, int, bytes]]: ...

class Queue:
    def __init__(self, threads: int) -> None: ...
    def submit(
        self,
        recipe: DecodeSpec,
        locations: NDArray[np.uint8],
        slots: NDArray[np.uint64],
        key: int,
        memory: int,
        staging_size: int,
        scratch_size: int,
        cached: NDArray[np.uint64] | None,
        mix: tuple[int, int, int, int, float],
        urgent: bool,
    ) -> Job: ...
    def wait(self, job: Job, seconds: float) -> bool: ...
    def set_paused(self, paused: bool) -> None: ...
    def stop(self) -> None: ...
    def serve(self, recipe: DecodeSpec, helper: object) -> None: ...

# offsets, sizes, label counts, image sizes, labels: see `_survey.Survey`
_Columns: TypeAlias = tuple[
    NDArray[np.int64], NDArray[np.uint32], NDArray[np.uint32], NDArray[np.uint32], NDArray[np.float32]
]

_Source: TypeAlias = int | Callable[[int, int], bytes]  # a descriptor, or `read(offset, size)`

def crc32c(data: bytes | bytearray | memoryview | NDArray[Any], crc: int = 0) -> int:
    """CRC-32C of a contiguous buffer. Pass an earlier result as `crc` to continue it."""

def map_file(fd: int, size: int, /) -> NDArray[np.uint8]:
    """A shared read-only mapping, which outlives the descriptor."""

def read_soon(
    fds: NDArray[np.int32], offsets: NDArray[np.int64], sizes: NDArray[np.int64], stop: NDArray[np.uint8], /
) -> bool:
    """Have the kernel start reading these ranges, until `stop[0]` is set. True if any was not cached."""

def scan(source: _Source, file_size: int, offset: int, limit: int, /) -> _Columns:
    """Up to `limit` consecutive records. Stops before a damaged one, and raises if that is the first."""

def peek(source: _Source, file_size: int, offsets: NDArray[np.int64], /) -> _Columns:
    """The records at `offsets`; a damaged one has size 0."""

def read(source: _Source, file_size: int, offset: int, expected: int = 0, /) -> tuple[bytes, int]:
    """The joined payload at `offset`, and the offset of the next record. `expected` guesses its size."""

def parse_idx(text: bytes, with_keys: bool, /) -> tuple[NDArray[np.int64], list[bytes], int]:
    """Offsets, keys, and the position of the first line that cannot be parsed (else `len(text)`)."""

class Locator:
    def add(
        self,
        fd: int,
        offsets: NDArray[np.int64],
        sizes: NDArray[np.uint32],
        seek_fd: int = -1,
        entry_starts: NDArray[np.int64] | None = None,
        entry_ends: NDArray[np.int64] | None = None,
        mapped_size: int = 0,
    ) -> None:
        """Append one file's samples. `mapped_size` is the size of the .seek file that the columns map."""

    def locate(self, indices: NDArray[np.int64], out: NDArray[np.uint8]) -> int:
        """Fill `out` with locations. Returns -1, or the number of a file whose mapped .seek has changed."""
