"""The steps of the C++ core, under a name of their own so that steps.pyi can give their types."""

from recio._core._native.steps import *  # noqa: F403
