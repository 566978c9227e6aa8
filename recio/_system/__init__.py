"""All that the Python code does differently on Windows. `_posix` says what each name means.

Files behave as under POSIX: they are binary, threads read one descriptor at different positions, locks
are advisory, and a file that recio has open can still be replaced or removed. Failures are `OSError`.
"""

import sys

if sys.platform == "win32":
    from recio._system import _windows as _here
else:
    from recio._system import _posix as _here

SPARSE_UNIT = _here.SPARSE_UNIT
MORE_DESCRIPTORS = _here.MORE_DESCRIPTORS
CUDA_DRIVER = _here.CUDA_DRIVER
CUDNN_IN_WHEEL = _here.CUDNN_IN_WHEEL

open_to_read = _here.open_to_read
open_to_write = _here.open_to_write
open_to_update = _here.open_to_update
allow_descriptors = _here.allow_descriptors
pread = _here.pread
pread_into = _here.pread_into
pwrite = _here.pwrite
try_lock = _here.try_lock
lock_shared = _here.lock_shared
unlock = _here.unlock
replace = _here.replace
remove = _here.remove
require_removable = _here.require_removable
bytes_on_disk = _here.bytes_on_disk
interrupt = _here.interrupt
load_library = _here.load_library
