"""What fsspec does for us: it finds a URL's store, holds the credentials and lists the files."""

from __future__ import annotations

import glob
import os
from typing import Any
from urllib.parse import urlsplit

import fsspec

from recio.errors import MissingDependencyError
from recio.records._remote._retry import retrying
from recio.records._storage import MissingFileError, is_web

_PACKAGES = {"s3": "s3fs", "s3a": "s3fs", "http": '"fsspec[http]"', "https": '"fsspec[http]"'}


def protocol(url: str) -> str:
    return url.partition("://")[0]


def is_s3(url: str) -> bool:
    return _PACKAGES.get(protocol(url)) == "s3fs"


def file_system(url: str) -> tuple[Any, str]:
    """fsspec's object for a URL, and the path within it."""
    options: dict[str, Any] = {"use_listings_cache": False}
    if is_s3(url):  # links would otherwise get a signature that newer buckets refuse
        configured = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {"signature_version": "s3v4", **configured}
    try:
        system, path = fsspec.core.url_to_fs(url, **options)
    except ImportError as error:
        package = _PACKAGES.get(protocol(url))
        remedy = f"pip install {package}" if package else str(error)
        raise MissingDependencyError(f"this URL needs another package: {remedy}", path=url) from error
    except ValueError as error:
        raise ValueError(f"path={url!r}: {error}") from None
    return system, path


def ask(url: str, method: str, **options: Any) -> Any:
    """One of fsspec's methods, on the URL's path."""
    system, path = file_system(url)

    def attempt(timeout: float) -> Any:
        limit = {"timeout": timeout} if system.async_impl else {}
        answer = getattr(system, method)(path, **options, **limit)
        if method == "cat_file" and not answer:
            raise EOFError("an empty answer")
        return answer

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
