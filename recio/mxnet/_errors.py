"""Errors that both `except MXNetError` and a handler of recio's own types catch."""

from __future__ import annotations

import dis
import sys
from collections.abc import Callable
from typing import NoReturn

from recio import errors


class MXNetError(errors.RecioError, RuntimeError):
    """A file or an image cannot be read or written. Each one is also one of recio's more specific errors."""


class CorruptIndexError(errors.CorruptIndexError, MXNetError):
    pass


class CorruptRecordError(errors.CorruptRecordError, MXNetError):
    pass


class DecodeError(errors.DecodeError, MXNetError):
    pass


class DeviceError(errors.DeviceError, MXNetError):
    pass


class LabelError(errors.LabelError, MXNetError):
    pass


class StorageError(errors.StorageError, MXNetError):
    pass


class MissingFileError(StorageError, FileNotFoundError):
    pass


class MissingDependencyError(errors.MissingDependencyError, MXNetError):
    pass


# The most specific first.
_TWINS: dict[type[Exception], type[MXNetError]] = {
    FileNotFoundError: MissingFileError,
    **{twin.__bases__[0]: twin for twin in MXNetError.__subclasses__()},
}

# For a remedy that names something which only a Loader takes: that word, and what to say instead.
_REMEDIES = {
    "label_column": "Pack labels of one width, or take them from path_imglist.",
    "RandomResizedCrop": "With an empty aug_seq, every image must have the size of data_shape.",
}


def _twin(error: errors.RecioError) -> MXNetError:
    message = error.args[0]
    cause, _, remedy = message.rpartition(". ")
    for word, own_remedy in _REMEDIES.items():
        if word in remedy:
            message = f"{cause}. {own_remedy}"
    kind = next((twin for base, twin in _TWINS.items() if isinstance(error, base)), MXNetError)
    return kind(message, path=error.path, record=error.record, offset=error.offset)


class _Translation:
    """Makes recio's errors inside a `with` block into MXNetErrors, at less cost than a generator would."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, errors.RecioError) and not isinstance(error, MXNetError):
            raise _twin(error).with_traceback(error.__traceback__) from error.__cause__


mxnet_errors = _Translation()


def only_data_api(module: str) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`, for the names of MXNet that are not here."""

    def missing(name: str) -> NoReturn:
        message = (
            f"{module} has no {name!r}: recio replaces only MXNet's data API. "
            f"Here that is: {', '.join(sys.modules[module].__all__)}."
        )
        # `from module import name` would replace an AttributeError's message with its own.
        caller = sys._getframe(1)
        is_import = caller.f_code.co_code[caller.f_lasti] == dis.opmap["IMPORT_FROM"]
        raise (ImportError if is_import and not name.startswith("_") else AttributeError)(message)

    return missing
