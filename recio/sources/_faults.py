"""The error and the remedy for each fault that the C++ core reports about a sample."""

from __future__ import annotations

from recio._core._native import Fault, FaultKind
from recio.errors import CorruptRecordError, DecodeError, LabelError, RecioError, StorageError
from recio.storage._files import MissingFileError

_SKIP = 'pass on_error="skip" to continue without it'

BAD_IMAGE_REMEDY = (
    f"`recio check` lists all such samples; remove it (from a .rec, with `recio repair`), or {_SKIP}."
)
LABEL_WIDTH_REMEDY = "Give all samples labels of one width, or pick one value with label_column."
IMAGE_SIZE_REMEDY = (
    "Use a transform, such as Resize or RandomResizedCrop, that brings every image to one size."
)

_ERRORS: dict[FaultKind, tuple[type[RecioError], str]] = {
    FaultKind.STORAGE: (StorageError, "Check the disk or the mount."),
    FaultKind.MISSING: (MissingFileError, "Put it back, or open the dataset again."),
    FaultKind.CHANGED: (
        StorageError,
        "Open the dataset again. If it has a seek file, first run `recio index`.",
    ),
    FaultKind.CUT_OFF: (CorruptRecordError, f"Copy the file again, or {_SKIP}."),
    FaultKind.RECORD: (CorruptRecordError, f"Copy the file and its .idx again, or {_SKIP}."),
    FaultKind.DECODE: (DecodeError, BAD_IMAGE_REMEDY),
    FaultKind.MEMORY: (DecodeError, BAD_IMAGE_REMEDY),
    FaultKind.LABEL_WIDTH: (LabelError, LABEL_WIDTH_REMEDY),
    FaultKind.LABEL_VALUE: (LabelError, 'Pass label_dtype="float32".'),
    FaultKind.BOXES: (LabelError, "boxes=True needs labels as `im2rec --pack-label` packs a detection list."),
    FaultKind.TRANSFORM: (DecodeError, IMAGE_SIZE_REMEDY),
}


def fault_error(fault: Fault) -> RecioError:
    """The caller adds the file and the sample."""
    error_type, remedy = _ERRORS[fault.kind]
    return error_type(f"{fault.cause.rstrip('.')}.", remedy=remedy)
