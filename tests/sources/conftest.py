import warnings

import pytest

import recio


@pytest.fixture(autouse=True)
def _no_unexpected_warning():
    """Clean data must load without a word, so each test says which warnings it expects."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", recio.RecioWarning)
        yield


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The cache folder of a machine that has seen no data."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "recio"
