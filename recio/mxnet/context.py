"""MXNet's names for where an array lives."""

from recio.mxnet import _errors
from recio.mxnet._context import Context, cpu, cpu_pinned, gpu

__all__ = ["Context", "cpu", "cpu_pinned", "gpu"]
__getattr__ = _errors.only_data_api(__name__)
