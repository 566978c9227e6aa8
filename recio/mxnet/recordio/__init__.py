"""MXNet's readers and writers of raw records, and the header that image records start with."""

from recio.mxnet import _errors
from recio.mxnet.recordio._files import MXIndexedRecordIO, MXRecordIO
from recio.mxnet.recordio._payloads import IRHeader, pack, pack_img, unpack, unpack_img

__all__ = ["IRHeader", "MXIndexedRecordIO", "MXRecordIO", "pack", "pack_img", "unpack", "unpack_img"]
__getattr__ = _errors.only_data_api(__name__)
