"""Finding and reading files. The rest of the package reaches storage only through this module.

A `File` reads by position, so threads and forked children can share one. Its descriptor closes
with `close` or on collection. Every failure is a `StorageError` that names the file.
URLs are handed to `_remote`, which is imported only when one is met.
"""

from __future__ import annotations

import errno
import os
import re
import stat
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from recio import _system
from recio._core import _native
from recio.errors import StorageError

StrPath: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = StrPath | Sequence[StrPath]

PARTIAL = ".partial"  # ends the name of a file that is still being written
_URL = re.compile(r"([a-z]+::)*[a-z][a-z0-9+.-]+://")  # with any of fsspec's chained protocols

_P = ParamSpec("_P")
_T = TypeVar("_T")


class UnavailableError(StorageError):
    """A remote store has sent nothing for the whole time limit."""


class MissingFileError(StorageError, FileNotFoundError):
    """A file does not exist."""


def storage_error(error: OSError, action: str, path: str) -> StorageError:
    """`error` as one of ours. `action` completes the words "cannot ..."."""
    message = f"cannot {action}: {error.strerror or error}."
    if error.errno == errno.EMFILE:
        message += f" Each .rec and .seek file needs a descriptor: {_system.MORE_DESCRIPTORS}."
    elif error.errno in (errno.ENOSPC, errno.EDQUOT):
        message += " Free some space, or write elsewhere."
    return (MissingFileError if error.errno == errno.ENOENT else StorageError)(message, path=path)


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def is_web(path: str) -> bool:
    return path.startswith(("http://", "https://"))


@contextmanager
def writing(path: str, what: str = "file") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise storage_error(error, f"write the {what}", path) from None


class File:
    """A local file open for reading. `size` is its size when it was opened."""

    is_remote = False

    def __init__(self, path: StrPath) -> None:
        self.path = os.fspath(path)
        if is_url(self.path):
            raise StorageError("this works only on local files. Download the file first.", path=self.path)
        try:
            self.fd = _system.open_to_read(self.path)
        except OSError as error:
            raise storage_error(error, "open the file", self.path) from None
        self._close = weakref.finalize(self, os.close, self.fd)
        self._close.atexit = False  # a loader's threads may still be reading then
        status = os.fstat(self.fd)
        self.size = status.st_size
        if not stat.S_ISREG(status.st_mode):
            self.close()
            raise StorageError("not a regular file.", path=self.path)

    def call(self, function: Callable[Concatenate[Any, _P], _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        """`function(descriptor, ...)`, for whatever reads the file by itself."""
        if not self._close.alive:
            raise StorageError("the file has been closed.", path=self.path)
        try:
            return function(self.fd, *args, **kwargs)
        except OSError as error:
            raise storage_error(error, "read the file", self.path) from None

    def read(self, offset: int, size: int) -> bytes:
        """`size` bytes, or fewer at the end of the file."""
        data = self.call(_system.pread, size, offset)
        while 0 < len(data) < size and (
            more := self.call(_system.pread, size - len(data), offset + len(data))
        ):
            data += more
        return data

    def each(self, read: Callable[[Any], _T], items: Sequence[Any]) -> list[_T]:
        """`read` of each item. A remote file runs them at the same time."""
        return [read(item) for item in items]

    def blocks(self, offset: int = 0, size: int = 1 << 18) -> Iterator[bytes]:
        """The file from `offset` on, in pieces of `size` bytes."""
        return (self.read(at, min(size, self.size - at)) for at in range(offset, self.size, size))

    def checksum(self, offset: int = 0) -> int:
        """CRC-32C of the file from `offset` on."""
        crc = 0
        for block in self.blocks(offset):
            crc = _native.crc32c(block, crc)
        return crc

    def map(self) -> NDArray[np.uint8]:
        """The whole file, in pages that all processes share."""
        return self.call(_native.map_file, self.size)

    def close(self) -> None:
        self._close()

    def __enter__(self) -> File:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def text_lines(path: str, limit: int) -> Iterator[str]:
    """The lines of a UTF-8 file, in pieces of at most `limit` characters."""
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            yield from iter(lambda: file.readline(limit), "")
    except OSError as error:
        raise storage_error(error, "read the file", path) from None


def cache_folder() -> str:
    return os.path.join(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(os.path.join("~", ".cache")), "recio"
    )
