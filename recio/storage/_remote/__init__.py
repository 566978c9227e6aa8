"""Files behind URLs. `_storage` imports this package, and so fsspec, only when it meets one."""

from recio.storage._remote._file import RemoteFile, url_exists
from recio.storage._remote._stores import is_folder, is_pattern, matching

__all__ = ["RemoteFile", "is_folder", "is_pattern", "matching", "url_exists"]
