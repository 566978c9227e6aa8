"""The strided copy. A flip is the copy of a view whose strides are negated."""

from __future__ import annotations

from recio.ops._core._launch import Launch, fill_launch
from recio.ops._core._views import ArrayView, Operand, run_length


def copy_launch(source: ArrayView, target: ArrayView) -> Launch:
    """Takes the addresses of both, which have one shape and dtype."""
    length = run_length(source)
    read, written = (
        Operand.of(view.axes(target.memory_order()).as_bits(), length) for view in (source, target)
    )
    types = [read.type, written.type]
    return fill_launch("_core/_copy.cu", "copy", types, target.size, length, 2, read.words + written.words)
