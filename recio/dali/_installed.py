"""Imported first, so that a missing DALI gives the install command."""

from recio.errors import MissingDependencyError

try:
    import nvidia.dali  # noqa: F401
except ImportError as error:
    raise MissingDependencyError(
        "recio.dali needs NVIDIA DALI.", remedy="Run: pip install nvidia-dali-cuda120"
    ) from error
