"""From the label values that the workers read to a batch's labels."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recio.decode._spec import DecodeSpec
from recio.errors import LabelError
from recio.sources._dataset import Dataset


def label_format(recipe: DecodeSpec, label_dtype: str) -> tuple[tuple[int, ...], str]:
    """The shape of one row, and its type."""
    if recipe.boxes:
        return (recipe.label_width // 5, 5), "float32"
    if classes := recipe.program.num_classes:
        return (classes,), "float32"
    return () if recipe.label_width == 1 else (recipe.label_width,), label_dtype


def write_labels(
    recipe: DecodeSpec, values: NDArray[np.float32], own_share: float, out: NDArray[Any]
) -> dict[int, LabelError]:
    """Returns an error for the first row whose label does not fit. `own_share` is what mixing leaves a row."""
    classes = recipe.program.num_classes
    if classes and recipe.label_width == 1:
        wrong = ~((values >= 0) & (values < classes) & (values == np.floor(values)))
        numbers, rows = np.where(wrong, 0, values).astype(np.int64), np.arange(len(values))
        out[...] = 0
        out[rows, numbers] = own_share
        out[rows, numbers[rows - 1]] += 1 - own_share
        problem = f"is not a class from 0 to {classes - 1}. Check num_classes."
    else:
        values = values.reshape(out.shape)
        with np.errstate(invalid="ignore"):
            out[...] = own_share * values + (1 - own_share) * np.roll(values, 1, 0) if classes else values
        if out.dtype != np.int64:
            return {}
        wrong = out != values
        problem = 'is not an integer. Pass label_dtype="float32".'
    if not wrong.any():
        return {}
    return {int(wrong.nonzero()[0][0]): LabelError(f"its label {values[wrong][0]!s} {problem}")}


def too_wide_for_jax(labels: NDArray[np.int64]) -> dict[int, LabelError]:
    """An error for the first row that JAX would silently cut to 32 bits."""
    import jax

    if not (lost := labels.astype(jax.dtypes.canonicalize_dtype(np.int64)) != labels).any():
        return {}
    message = f"its label {labels[lost][0]} needs 64 bits, which JAX has only with jax_enable_x64."
    return {int(lost.nonzero()[0][0]): LabelError(message)}


def most_objects(dataset: Dataset) -> int:
    """In any record's detection label, and at least 1. Other labels are left for the workers to name."""
    values, counts = dataset.labels()
    starts = (np.cumsum(counts, dtype=np.int64) - counts)[counts >= 2]
    header, width, count = values[starts], values[starts + 1], counts[counts >= 2]
    usable = (header >= 2) & (header <= count) & (width >= 5)
    return int(((count[usable] - header[usable]) // width[usable]).max(initial=1))
