"""What fsspec does for us: it finds a URL's store, holds the credentials and lists the files."""

from __future__ import annotations

import glob
import os
import time
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import fsspec

from recio.errors import MissingDependencyError
from recio.storage._files import MissingFileError, is_web
from recio.storage._readers import within
from recio.storage._remote._retry import RefusedError, retrying

_PACKAGES = {"s3": "s3fs", "s3a": "s3fs", "http": '"fsspec[http]"', "https": '"fsspec[http]"'}
_FIRST_REQUEST, _LEAST_REQUEST = 256 << 10, 16 << 10

_request_bytes: dict[str, int] = {}  # by protocol: the most that `read_some` now asks for


def protocol(url: str) -> str:
    return url.partition("://")[0]


def is_s3(url: str) -> bool:
    return _PACKAGES.get(protocol(url)) == "s3fs"


def require_store(url: str) -> None:
    if "::" in url and not is_web(url):
        raise ValueError(
            f"path={url!r}: chained URLs are not supported. For a cache, give the plain URL with "
            'cache="disk". An archive must be unpacked first.'
        )
    try:
        fsspec.get_filesystem_class(protocol(url))
    except ImportError as error:
        package = _PACKAGES.get(protocol(url))
        remedy = f"Run: pip install {package}" if package else str(error)
        raise MissingDependencyError("this URL needs another package.", path=url, remedy=remedy) from error
    except ValueError as error:
        raise ValueError(f"path={url!r}: {error}") from None


def file_system(url: str) -> tuple[Any, str]:
    """fsspec's object for a URL, and the path within it. Some stores connect here, so call it in `retrying`."""
    options: dict[str, Any] = {"use_listings_cache": False}
    if is_s3(url):  # links would otherwise get a signature that newer buckets refuse
        configured = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {"signature_version": "s3v4", **configured}
    system, path = fsspec.core.url_to_fs(url, **options)
    return system, path


def _call(url: str, method: str, timeout: float, **options: Any) -> Any:
    system, path = file_system(url)
    call = partial(getattr(system, method), path, **options)
    if system.async_impl:
        return call(timeout=timeout)
    try:
        return within(timeout, call)
    except TimeoutError:
        system.clear_instance_cache()  # the next attempt must not queue behind this one's connection
        raise


def ask(url: str, method: str, **options: Any) -> Any:
    """One of fsspec's methods, on the URL's path."""
    require_store(url)
    return retrying(url, lambda timeout: _call(url, method, timeout, **options))


def read_some(url: str, offset: int, size: int) -> bytes:
    """The start of that range.

    fsspec shows no progress, so the timeout is on a whole request. To tell a slow store from a silent one,
    requests grow while the store answers quickly, and shrink when it does not.
    """
    store = protocol(url)

    def attempt(timeout: float) -> bytes:
        most, start = _request_bytes.get(store, _FIRST_REQUEST), time.monotonic()
        try:
            data: bytes = _call(url, "cat_file", timeout, start=offset, end=offset + min(size, most))
        finally:
            share = (time.monotonic() - start) / timeout
            if share > 1 / 2:
                _request_bytes[store] = max(most // 8, _LEAST_REQUEST)
        if not data:
            raise EOFError("an empty answer")
        if len(data) > min(size, most):
            raise RefusedError("the server does not serve byte ranges.", path=url)
        if share < 1 / 8 and len(data) == most:
            _request_bytes[store] = 2 * most
        return data

    return retrying(url, attempt)


def is_folder(url: str) -> bool:
    if is_web(url) or url.endswith("/"):
        return url.endswith("/")
    try:
        return not os.path.splitext(url)[1] and ask(url, "info")["type"] == "directory"
    except MissingFileError:
        return False


def is_pattern(url: str) -> bool:
    return glob.has_magic(urlsplit(url).path if is_web(url) else url)


def matching(pattern: str) -> list[str]:
    """The URLs of the files that fit a glob. On the web they are the links of the folder's index page."""
    try:
        found = ask(pattern, "glob", detail=True)
    except MissingFileError:
        return []
    names = [name for name, about in found.items() if about["type"] != "directory"]
    # Some protocols keep the host in their paths and some do not.
    prefix = pattern.removesuffix(file_system(pattern)[1])
    return (
        names
        if is_web(pattern)
        else [(f"{protocol(pattern)}://" if prefix == pattern else prefix) + name for name in names]
    )
