"""recio as a source of Ray Data. docs/distributed.md describes it."""

from recio.ray._datasource import read_records

__all__ = ["read_records"]
