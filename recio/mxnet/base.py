"""`MXNetError`, under the name by which MXNet's users import it."""

from recio.mxnet import _errors
from recio.mxnet._errors import MXNetError

__all__ = ["MXNetError"]
__getattr__ = _errors.only_data_api(__name__)
