"""The exceptions and the warning that recio raises. Bad arguments raise ValueError or TypeError instead."""

from __future__ import annotations

import os

__all__ = [
    "CorruptIndexError",
    "CorruptRecordError",
    "DecodeError",
    "DeviceError",
    "LabelError",
    "MissingDependencyError",
    "RecioError",
    "RecioWarning",
    "StorageError",
]


class RecioError(Exception):
    """The base of recio's errors.

    `path`, `record` (the sample's index) and `offset` (its byte in the file) are None where they
    do not apply. The message starts with those that do.
    """

    def __init__(
        self,
        message: str,
        *,
        path: str | os.PathLike[str] | None = None,
        record: int | None = None,
        offset: int | None = None,
    ) -> None:
        super().__init__(message)
        self.path = None if path is None else os.fspath(path)
        self.record = record
        self.offset = offset

    def __str__(self) -> str:
        place = [] if self.path is None else [self.path]
        if self.record is not None:
            place.append(f"record {self.record}" + ("" if self.offset is None else f" (byte {self.offset})"))
        elif self.offset is not None:
            place.append(f"byte {self.offset}")
        return f"{', '.join(place)}: {self.args[0]}" if place else str(self.args[0])


class CorruptRecordError(RecioError):
    """A .rec file is cut off, damaged, or not RecordIO."""


class CorruptIndexError(RecioError):
    """An .idx file cannot be parsed, or belongs to another .rec file."""


class DecodeError(RecioError):
    """A record holds no image that can be decoded and transformed."""


class LabelError(RecioError):
    """A label does not fit the type or the width that was asked for."""


class StorageError(RecioError):
    """The storage failed to read or write."""


class DeviceError(RecioError):
    """A CUDA device does not exist, or has too little memory."""


class MissingDependencyError(RecioError, ImportError):
    """An optional package is needed. The message names the install command."""


class RecioWarning(UserWarning):
    """Something costs speed or leaves data out, but the work goes on."""
