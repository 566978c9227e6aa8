"""MXNet's functions on single HWC images."""

from recio.mxnet import _errors
from recio.mxnet.image._decoding import imdecode, imread
from recio.mxnet.image._functions import center_crop, color_normalize, fixed_crop, imresize, resize_short

__all__ = ["center_crop", "color_normalize", "fixed_crop", "imdecode", "imread", "imresize", "resize_short"]
__getattr__ = _errors.only_data_api(__name__)
