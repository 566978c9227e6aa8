"""The part of Gluon that reads .rec files."""

from recio.mxnet import _errors
from recio.mxnet.gluon import data

__all__ = ["data"]
__getattr__ = _errors.only_data_api(__name__)
