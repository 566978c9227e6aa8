"""MXNet's names for where an array lives. Making one touches no device."""

from __future__ import annotations

from dataclasses import dataclass

from recio._checks import integer, one_of


@dataclass(frozen=True, slots=True, repr=False)
class Context:
    device_type: str
    device_id: int = 0

    def __post_init__(self) -> None:
        one_of("device_type", self.device_type, ("cpu", "cpu_pinned", "gpu"))
        integer("device_id", self.device_id, 0)

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"


def cpu(device_id: int = 0) -> Context:
    """Plain host memory."""
    return Context("cpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """Host memory that is page-locked for one GPU."""
    return Context("cpu_pinned", device_id)


def gpu(device_id: int = 0) -> Context:
    """A GPU. It is only a name: this package's arrays stay on the host."""
    return Context("gpu", device_id)
