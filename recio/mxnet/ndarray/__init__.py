"""NumPy arrays that answer to the few NDArray calls that data pipelines make."""

from recio.mxnet import _errors
from recio.mxnet.ndarray._array import NDArray, array, empty, flip, transpose, zeros

__all__ = ["NDArray", "array", "empty", "flip", "transpose", "zeros"]
__getattr__ = _errors.only_data_api(__name__)
