"""The compiled C++ core. A checkout that has not been built says here what to run."""

import importlib.util
from pathlib import Path

if importlib.util.find_spec("recio._core._native") is None:
    _package = Path(__file__).parents[1]
    raise ImportError(
        f"recio was imported from {_package}, where its C++ core has not been built. "
        f"Run `pip install -e .` in {_package.parent}. If you have already installed recio "
        "with `pip install .`, start Python in another folder, so that it finds the installed copy."
    )
