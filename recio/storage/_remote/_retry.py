"""How long a failing store is tried, and the errors that end the trying."""

from __future__ import annotations

import errno
import os
import random
import ssl
import time
from collections.abc import Callable
from http.client import InvalidURL
from typing import TypeVar

from recio.errors import RecioError, StorageError
from recio.storage._files import MissingFileError, UnavailableError
from recio.storage._readers import pause

_T = TypeVar("_T")

_VARIABLE = "RECIO_STORAGE_TIMEOUT"
_DEFAULT_SECONDS = 30.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 2.0
_ATTEMPTS_IF_SILENT = 3  # that fit in the time limit when the server accepts requests and says nothing

_jitter = random.SystemRandom()  # leaves the user's generator alone


class RefusedError(StorageError):
    """The store rejects the request, and would again."""


class DeniedError(RefusedError, PermissionError):
    """The store denies access."""


def time_limit() -> float:
    text = os.environ.get(_VARIABLE, "").strip()
    try:
        seconds = float(text or _DEFAULT_SECONDS)
    except ValueError:
        seconds = 0.0
    if not 0 < seconds <= 1e6:
        raise ValueError(f"the environment variable {_VARIABLE}={text!r} is not a positive number of seconds")
    return seconds


def retrying(path: str, attempt: Callable[[float], _T]) -> _T:
    """`attempt(timeout)`, repeated with growing pauses until it returns, fails for good or time is up."""
    limit = time_limit()
    deadline, wait, cause = time.monotonic() + limit, _FIRST_PAUSE, ""
    while (left := deadline - time.monotonic()) > 0:
        try:
            return attempt(min(left, limit / _ATTEMPTS_IF_SILENT))
        except RecioError:
            raise
        except Exception as error:  # each of fsspec's back ends has its own types
            cause = (str(error) or type(error).__name__).rstrip(".")
            if lasting := _lasting(error, cause, path):
                raise lasting from error
        pause(max(0.0, min(wait * _jitter.uniform(0.5, 1), deadline - time.monotonic())))
        wait = min(2 * wait, _LONGEST_PAUSE)
    raise UnavailableError(
        f"the server has sent no data for {limit:g} s (last: {cause}).",
        remedy=f"Check the server and the network, or set {_VARIABLE} to wait longer.",
        path=path,
    )


def _lasting(error: Exception, cause: str, path: str) -> StorageError | None:
    if isinstance(error, (FileNotFoundError, NotADirectoryError)):
        return MissingFileError("cannot open the file: the server has no such file.", path=path)
    if isinstance(error, PermissionError) or "Credentials" in type(error).__name__:
        public = ", or set FSSPEC_S3_ANON=true for a public bucket" if path.startswith("s3") else ""
        return DeniedError(f"access is denied: {cause}.", path=path, remedy=f"Check the credentials{public}.")
    if isinstance(error, ssl.SSLCertVerificationError):
        message = f"the server is not trusted: {error.verify_message.rstrip('.')}."
        return RefusedError(message, path=path, remedy="Check the URL and SSL_CERT_FILE.")
    is_invalid = getattr(error, "errno", None) == errno.EINVAL or "Validation" in type(error).__name__
    if is_invalid or isinstance(error, (ValueError, TypeError, ImportError, InvalidURL, NotImplementedError)):
        return RefusedError(f"cannot read the file: {cause}.", path=path)
    return None
