"""Finding and reading files. The rest of the package reaches storage only through this module.

A `File` reads by position, so threads and forked children can share one. Its descriptor closes
with `close` or on collection. Every failure is a `StorageError` that names the file.
URLs are handed to `_remote`, which is imported only when one is met.
"""

from __future__ import annotations

import errno
import glob
import os
import posixpath
import re
import stat
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from recio import _system
from recio.errors import StorageError
from recio.records import _native

StrPath: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = StrPath | Sequence[StrPath]

PARTIAL = ".partial"  # ends the name of a file that is still being written
_COMPANIONS = (".idx", ".seek", ".lst", ".txt", PARTIAL)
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


def _split_query(path: str) -> tuple[str, str]:
    name, mark, query = path.partition("?") if is_web(path) else (path, "", "")
    return name, mark + query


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


def open_file(path: str) -> File:
    """A local or a remote file."""
    if is_url(path):
        from recio.records._remote import RemoteFile

        return RemoteFile(path)
    return File(path)


def exists(path: str) -> bool:
    if is_url(path):
        from recio.records._remote import url_exists

        return url_exists(path)
    return os.path.exists(path)


def absolute(path: StrPath) -> str:
    return os.fspath(path) if is_url(os.fspath(path)) else os.path.abspath(path)


def _is_folder(path: str) -> bool:
    if is_url(path):
        from recio.records._remote import is_folder

        return is_folder(path)
    return os.path.isdir(path)


def _remote_rec_files(url: str) -> list[str]:
    from recio.records._remote import is_pattern, matching

    if is_pattern(url) and ("*" in url or not exists(url)):  # a name may hold brackets
        return [match for match in matching(url) if not match.endswith(_COMPANIONS)]
    return matching(url.rstrip("/") + "/*.rec") if _is_folder(url) else [url]


def as_list(paths: Paths) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def find_rec_files(paths: Paths) -> list[str]:
    """The files that paths, globs and folders stand for. Each glob or folder is sorted by name."""
    found = []
    for path in map(os.path.expanduser, as_list(paths)):
        if is_url(path):
            matches = _remote_rec_files(path)
        elif os.path.isdir(path):
            matches = glob.glob(os.path.join(glob.escape(path), "*.rec"))
        elif exists(path) or glob.escape(path) == path:
            matches = [path]
        else:
            matches = [m for m in glob.glob(path, recursive=True) if os.path.isfile(m)]
            matches = [m for m in matches if not m.endswith(_COMPANIONS)]
        if not matches:
            raise MissingFileError("found no .rec file there.", path=path)
        found += sorted(matches, key=lambda match: match.replace(os.sep, "/"))  # one order on all systems
    if not found:
        raise ValueError("path=[]: expected at least one .rec file")
    return found


def beside(rec_path: str, suffix: str) -> str:
    """`train.rec` gives `train.idx`; `train.rec.part000` gives `train.rec.part000.idx`."""
    name, query = _split_query(rec_path)
    stem, extension = os.path.splitext(name)
    return (stem if extension.lower() in (".rec", ".recordio") else name) + suffix + query


def companions(rec_paths: Sequence[str], given: Paths, suffix: str) -> list[str]:
    """One path for each .rec file, from a list of as many, or from the folder that holds them."""
    paths = [os.path.expanduser(path) for path in as_list(given)]
    if len(paths) == 1 and _is_folder(paths[0]):
        names = [os.path.basename(beside(_split_query(rec)[0], suffix)) for rec in rec_paths]
        join = posixpath.join if is_url(paths[0]) else os.path.join
        paths = [join(paths[0], name) for name in names]
        if len(set(paths)) < len(set(rec_paths)):
            raise ValueError(f"some .rec files share a name, so one folder cannot hold their {suffix} files")
    if len(paths) != len(rec_paths):
        raise ValueError(
            f"got {len(paths)} {suffix} paths for {len(rec_paths)} .rec files: expected one each, or a folder"
        )
    return paths


def cache_folder() -> str:
    return os.path.join(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(os.path.join("~", ".cache")), "recio"
    )
