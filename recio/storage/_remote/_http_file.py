"""A file that is read by ranged HTTP requests: on the web, in S3 or on the Hugging Face Hub."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.client import HTTPException

from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError

from recio.storage._files import changed_error, closed_error
from recio.storage._remote._file import RemoteFile
from recio.storage._remote._http import Connections, Link, receive_into, shared_connections
from recio.storage._remote._retry import RefusedError, retrying

# A connection that fails loses the piece that it is in.
_PIECE_BYTES = 1 << 20
_MOST_REDIRECTS = 8


class _StatusError(Exception):
    """An answer without data. Only the store's code and message are kept, since the rest may repeat a token."""

    def __init__(self, response: BaseHTTPResponse) -> None:
        body = response.read(1 << 16).decode(errors="replace")
        reasons = re.findall(r"<(?:Code|Message)>([^<\n]{1,300})", body)[:2]
        reasons += response.headers.getlist("X-Error-Message")
        super().__init__(": ".join([f"HTTP {response.status} {response.reason}", *reasons]))
        self.status = response.status
        self.headers = response.headers


class HttpFile(RemoteFile):
    """`new_link(timeout)` says where to ask. The link that answers, after any redirects, is used until it fails.

    Each answer's size and version are checked, so two versions of a file are never mixed.
    """

    def __init__(self, url: str, new_link: Callable[[float], Link]) -> None:
        self.path = url
        self._new_link = new_link
        self._link: Link | None = None
        self._connections: Connections | None = shared_connections()
        self.size, self.version = retrying(url, self._describe)

    @contextmanager
    def _get(self, span: range, timeout: float) -> Iterator[BaseHTTPResponse]:
        if (connections := self._connections) is None:
            raise closed_error(self.path)
        known_link = self._link
        link = known_link or self._new_link(timeout)
        for _ in range(_MOST_REDIRECTS + 1):
            try:
                with connections.get(link, span, timeout) as response:
                    if location := response.get_redirect_location():
                        link = link.redirected(location)
                    elif response.status in (200, 206, 416):
                        self._link = link
                        yield response
                        return
                    else:
                        raise _StatusError(response)
            except Exception as error:
                self._link = None
                has_expired = isinstance(error, _StatusError) and error.status in (400, 401, 403, 404, 410)
                if not (has_expired and link is known_link):
                    raise
                known_link = None
                link = self._new_link(timeout)
        raise RefusedError(f"the server redirects more than {_MOST_REDIRECTS} times.", path=self.path)

    def _bounds(self, response: BaseHTTPResponse, span: range, size: int) -> tuple[range, int]:
        """Return the bytes that an answer holds, and the file's size, which is thought to be `size`."""
        remedy = "Download the file, or use another server."
        content_range = response.headers.get("Content-Range", "")
        if found := re.fullmatch(r"bytes (\d+)-(\d+)/(\d+|\*)", content_range, re.IGNORECASE):
            if found[3] == "*":
                raise RefusedError("the server does not tell the file's size.", path=self.path, remedy=remedy)
            return range(int(found[1]), int(found[2]) + 1), int(found[3])
        # A server may answer 200 when the range is the whole file.
        size = int(response.headers.get("Content-Length", size))
        if response.status == 200 and span.start == 0 and size <= span.stop:
            return range(size), size
        raise RefusedError("the server does not serve byte ranges.", path=self.path, remedy=remedy)

    def _describe(self, timeout: float) -> tuple[int, str]:
        """This is a GET, since a link is signed for one method. It also shows whether ranges are served."""
        with self._get(range(1), timeout) as response:
            if response.status == 416:
                return 0, _version(response)
            return self._bounds(response, range(1), len(response.read(2)))[1], _version(response)

    def _receive(self, offset: int, out: memoryview, timeout: float) -> int:
        """Make one request. An answer that is cut short counts for what it has brought."""
        span = range(offset, offset + len(out))
        done = 0
        try:
            with self._get(span, timeout) as response:
                if response.status == 416:
                    raise changed_error(self.path)
                held, size = self._bounds(response, span, self.size)
                if (size, _version(response)) != (self.size, self.version):
                    raise changed_error(self.path)
                if held.start != offset:
                    raise HTTPError(f"bytes from {held.start} in place of {offset}")
                out = out[: len(held)]
                while done < len(out) and (count := receive_into(response, out[done : done + _PIECE_BYTES])):
                    done += count
        except (HTTPError, HTTPException, OSError):
            if not done:
                raise
        if not done:
            raise EOFError("an empty answer")
        return done

    def _read_some(self, offset: int, out: memoryview) -> int:
        return retrying(self.path, partial(self._receive, offset, out))

    def close(self) -> None:
        self._connections = None


def _version(response: BaseHTTPResponse) -> str:
    return response.headers.get("ETag") or response.headers.get("Last-Modified") or ""
