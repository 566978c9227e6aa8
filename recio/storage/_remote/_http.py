"""Ranged HTTP requests over kept-alive connections, whose bodies go straight into the caller's buffer.

fsspec's own clients copy each byte several times while they hold the GIL, and its HTTP client reports a
server that is down as a missing file, which would silently drop an .idx.
"""

from __future__ import annotations

import base64
import os
import weakref
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from http.client import HTTPConnection, HTTPResponse, InvalidURL
from urllib.parse import SplitResult, quote, unquote, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

from recio.storage._readers import waiting_on
from recio.storage._remote._tls import TlsSocket

_PORTS = {"http": 80, "https": 443}
_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_REDIRECTS = 8
_LEFT_UNQUOTED = "%/:=&?~+!$,;'@()*[]"

_Idle = defaultdict[tuple[int, str, str], list[HTTPConnection]]  # by process, scheme and host


class Connections:
    """Safe under threads and fork. The idle connections close when this is collected."""

    def __init__(self) -> None:
        self._idle: _Idle = defaultdict(list)
        self._proxy_for = lru_cache(None)(_proxy_for)
        weakref.finalize(self, _close_all, self._idle)

    @contextmanager
    def get(
        self, url: str, headers: Mapping[str, str], span: range, timeout: float
    ) -> Iterator[HTTPResponse]:
        """The answer, whatever its status, to a request for the bytes `span`. Follows redirects."""
        parts = urlsplit(url)
        origin = parts[:2]
        for hop in range(_MOST_REDIRECTS + 1):
            sent = dict(headers) if parts[:2] == origin else {}  # they may hold a token
            sent["Range"] = f"bytes={span.start}-{span.stop - 1}"
            with self._exchange(parts, sent, timeout) as response:
                target = response.getheader("Location") if response.status in _REDIRECTS else None
                if target is None or hop == _MOST_REDIRECTS:
                    yield response
                    return
            parts = urlsplit(urljoin(parts.geturl(), target))

    @contextmanager
    def _exchange(self, url: SplitResult, headers: dict[str, str], timeout: float) -> Iterator[HTTPResponse]:
        host = url.netloc.rpartition("@")[2]
        target = quote((url.path or "/") + ("?" + url.query if url.query else ""), _LEFT_UNQUOTED)
        if url.scheme not in _PORTS or not url.hostname:
            raise InvalidURL("this is no HTTP address, or it redirects to none")
        headers |= {"Host": host, **_login("Authorization", url)}
        proxy = self._proxy_for(url.scheme, host)
        if proxy and url.scheme == "http":
            target = f"http://{host}{target}"
            headers |= _login("Proxy-Authorization", proxy)
        idle = self._idle[os.getpid(), url.scheme, host]
        while True:
            reused = None
            with suppress(IndexError):
                reused = idle.pop()
            connection = reused or _connect(url, proxy, timeout)
            response, is_whole = None, False
            try:
                waiting_on(getattr(connection.sock, "plain", connection.sock))
                if connection.sock.gettimeout() != timeout:
                    connection.sock.settimeout(timeout)
                try:
                    connection.request("GET", target, headers=headers)
                    response = connection.getresponse()
                except ConnectionError:
                    if reused:  # the server closed it while it was idle
                        continue
                    raise
                yield response
                is_whole = response.length == 0 and response.isclosed() and not response.will_close
                return
            finally:
                waiting_on(None)
                if is_whole:
                    idle.append(connection)
                else:
                    if response is not None:
                        response.close()
                    connection.close()


def _connect(url: SplitResult, proxy: SplitResult | None, timeout: float) -> HTTPConnection:
    peer = proxy or url
    connection = HTTPConnection(peer.hostname or "", peer.port or _PORTS[peer.scheme], timeout=timeout)
    is_secure = url.scheme == "https"
    if proxy and is_secure:
        connection.set_tunnel(url.hostname or "", url.port or 443, _login("Proxy-Authorization", proxy))
    try:
        connection.connect()
        connection.auto_open = False  # it would do so without TLS
        if is_secure:
            waiting_on(connection.sock)
            connection.sock = TlsSocket(connection.sock, url.hostname or "")
    except BaseException:
        connection.close()
        raise
    return connection


def _proxy_for(scheme: str, host: str) -> SplitResult | None:
    proxy = getproxies().get(scheme)
    if not proxy or proxy_bypass(host):
        return None
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}")


def _login(header: str, url: SplitResult) -> dict[str, str]:
    if url.username is None:
        return {}
    pair = unquote(f"{url.username}:{url.password or ''}")
    return {header: "Basic " + base64.b64encode(pair.encode()).decode()}


def _close_all(idle: _Idle) -> None:
    for connections in idle.values():
        for connection in connections:
            with suppress(OSError):
                connection.close()


_shared: weakref.WeakValueDictionary[None, Connections] = weakref.WeakValueDictionary()


def shared_connections() -> Connections:
    """One pool for all remote files, which lasts while any of them is open."""
    return _shared.setdefault(None, Connections())
