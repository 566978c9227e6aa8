"""A file behind a URL. fsspec reads every store but HTTP and S3.

Those two are read by `_http`, S3 through links that fsspec signs. Where a store refuses such links, fsspec
reads it too. Every request is retried, and a read that is cut short goes on from where it stopped.
"""

from __future__ import annotations

import re
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from http.client import HTTPException, HTTPResponse
from typing import Any, Concatenate, ParamSpec, TypeVar

import fsspec
import numpy as np
from numpy.typing import NDArray

from recio.errors import RecioWarning, StorageError
from recio.storage._files import (
    File,
    MissingFileError,
    Stamp,
    changed_error,
    closed_error,
    is_web,
    split_query,
)
from recio.storage._readers import gather, pause
from recio.storage._remote._http import Connections, shared_connections
from recio.storage._remote._retry import DeniedError, RefusedError, retrying
from recio.storage._remote._stores import ask, file_system, is_s3, protocol, read_some, require_store

_P = ParamSpec("_P")
_T = TypeVar("_T")

_REQUEST_BYTES = 8 << 20  # a longer `read` is split into requests that run together
_FIRST_PIECE = 1 << 20
_LINK_SECONDS, _LINK_RENEWAL_SECONDS = 3600, 120
_TRANSIENT = (408, 425, 429)  # and all from 500 on
_VERSION_KEYS = ("etag", "generation", "mtime", "lastmodified", "last_modified", "updated", "created")


def url_exists(url: str) -> bool:
    """A store that may not be listed answers "denied" for a missing file, so that counts as missing."""
    try:
        RemoteFile(url).close()
    except (MissingFileError, DeniedError):
        return False
    return True


class RemoteFile(File):
    """`version` changes whenever the content does. It is empty if the store tells nothing of the kind."""

    is_remote = True

    def __init__(self, url: str) -> None:
        if not is_web(url):
            require_store(url)
        self.path = url
        self._connections: Connections | None = shared_connections()
        self._headers = fsspec.config.conf.get(protocol(url), {}).get("headers", {}) if is_web(url) else {}
        self._signed = "", 0.0  # the link, and when to renew it
        self._is_direct = is_web(url) or is_s3(url)
        try:
            self.size, self.version = retrying(url, self._probe) if self._is_direct else self._describe()
        except RefusedError as error:
            if not (self._is_direct and is_s3(url)):
                raise
            self._is_direct = False
            self.size, self.version = self._describe()
            warnings.warn(
                f"this S3 store refuses signed links ({error.cause.rstrip('.')}), so it is read "
                "through s3fs, which is slower. Check that AWS_DEFAULT_REGION names the bucket's region.",
                RecioWarning,
                stacklevel=1,
            )

    @property
    def identity(self) -> str:
        return split_query(self.path)[0]

    @property
    def stamp(self) -> Stamp | None:
        return [self.size, self.version] if self.version else None

    def _describe(self) -> tuple[int, str]:
        about = {key.lower(): value for key, value in ask(self.path, "info").items()}
        if about["type"] == "directory":
            raise StorageError("not a regular file.", path=self.path)
        if about.get("size") is None:
            raise StorageError(
                "the store does not tell its size.", path=self.path, remedy="Download the file."
            )
        return int(about["size"]), next((str(about[key]) for key in _VERSION_KEYS if about.get(key)), "")

    def _link(self, timeout: float) -> str:
        if is_web(self.path):
            return self.path
        if time.time() >= self._signed[1]:
            system, path = file_system(self.path)
            link = system.sign(path, expiration=_LINK_SECONDS, timeout=timeout)
            self._signed = link, time.time() + _LINK_RENEWAL_SECONDS
        return self._signed[0]

    def _open_connections(self) -> Connections:
        if (connections := self._connections) is None:
            raise closed_error(self.path)
        return connections

    def _probe(self, timeout: float) -> tuple[int, str]:
        """By GET, since a link is signed for one method. This also shows whether ranges are served."""
        with self._open_connections().get(self._link(timeout), self._headers, range(1), timeout) as response:
            if response.status == 416 or (response.status == 200 and response.length == 0):
                return 0, _version(response)
            _, _, size = self._bounds(response)
            response.read(1)
            return size, _version(response)

    def _bounds(self, response: HTTPResponse) -> tuple[int, int, int]:
        """The first and last byte that a good answer holds, and the file's size. Raises for any other."""
        status = f"HTTP {response.status} {response.reason}"
        if response.status >= 500 or response.status in _TRANSIENT:
            raise HTTPException(status)
        if response.status in (404, 410):
            raise FileNotFoundError
        if response.status in (401, 403):
            raise PermissionError(status)
        if response.status == 416:
            raise changed_error(self.path)
        if response.status not in (200, 206):
            raise RefusedError(f"the server answers {status}.", path=self.path)
        if found := re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", response.getheader("Content-Range", "")):
            return int(found[1]), int(found[2]), int(found[3])
        remedy = "Download the file, or use another server."
        raise RefusedError("the server does not serve byte ranges.", path=self.path, remedy=remedy)

    def _receive(self, offset: int, out: memoryview, timeout: float) -> int:
        """One request. Returns how much of `out` it has filled, and raises if that is nothing."""
        span, done = range(offset, offset + len(out)), 0
        with self._open_connections().get(self._link(timeout), self._headers, span, timeout) as response:
            first, last, size = self._bounds(response)
            if (size, _version(response)) != (self.size, self.version):
                raise changed_error(self.path)
            if first != offset:
                raise HTTPException(f"bytes from {first} in place of {offset}")
            out = out[: last + 1 - first]
            try:
                # Each piece is as long as all before it, so a reset connection loses at most half.
                while done < len(out) and (count := response.readinto(out[done : 2 * done + _FIRST_PIECE])):
                    done += count
            except (OSError, HTTPException):
                if not done:
                    raise
        if not done:
            raise EOFError("an empty answer")
        return done

    def _read_some(self, offset: int, out: memoryview) -> int:
        if not self._is_direct:
            data = read_some(self.path, offset, len(out))
            out[: len(data)] = data
            return len(data)
        try:
            return retrying(self.path, lambda timeout: self._receive(offset, out, timeout))
        except RefusedError:
            if not is_s3(self.path):
                raise
        self._signed = "", 0.0  # the credentials behind the link may have expired
        return retrying(self.path, lambda timeout: self._receive(offset, out, timeout))

    def read_into(self, offset: int, out: memoryview) -> None:
        """Fill `out`, which must not reach past the end of the file."""
        self._open_connections()
        done = 0
        while done < len(out):
            if done:
                pause(0)
            done += self._read_some(offset + done, out[done:])

    def require_unchanged(self) -> None:
        """Raise unless all that has been read is of `version`. Direct answers are checked as they come."""
        if not self._is_direct and self._describe() != (self.size, self.version):
            raise changed_error(self.path)

    def read(self, offset: int, size: int) -> bytes:
        view = np.empty(max(0, min(size, self.size - offset)), np.uint8).data
        if len(view) <= _REQUEST_BYTES:
            self.read_into(offset, view)
        else:
            starts = range(0, len(view), _REQUEST_BYTES)
            gather(lambda at: self.read_into(offset + at, view[at : at + _REQUEST_BYTES]), starts)
        return view.tobytes()

    def each(self, read: Callable[[Any], _T], items: Sequence[Any]) -> list[_T]:
        return gather(read, items)

    def blocks(self, offset: int = 0, size: int = 8 * _REQUEST_BYTES) -> Iterator[bytes]:
        return super().blocks(offset, size)

    def call(self, function: Callable[Concatenate[Any, _P], _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return function(self.read, *args, **kwargs)

    def map(self) -> NDArray[np.uint8]:
        raise StorageError("a remote file cannot be mapped.", path=self.path)

    def release(self) -> None:
        """A remote file holds no descriptor."""

    def close(self) -> None:
        self._connections = None


def _version(response: HTTPResponse) -> str:
    return response.getheader("ETag") or response.getheader("Last-Modified") or ""
