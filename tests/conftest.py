import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from recio.decode import _workers
from recio.pinned._cuda import device_count
from recio.storage import _readers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# Ray reads these when it is imported, which any test may be the first to do.
RAY_ON_LOOPBACK = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_USAGE_DISABLED": "1",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this means loopback only.
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
}


def pytest_configure(config):
    # A background job ignores Ctrl-C, and so would the programs that the tests interrupt.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.update(RAY_ON_LOOPBACK)
    # Importing Albumentations would otherwise ask PyPI for its latest version.
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"


def pytest_collection_modifyitems(items):
    # Once JAX has used a GPU, a thread of its own waits for its streams now and then, which breaks any capture.
    items.sort(key=lambda item: item.get_closest_marker("captures_graph") is None)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not device_count():
        pytest.skip("needs a CUDA device and CuPy")
    if item.get_closest_marker("posix") and sys.platform == "win32":
        pytest.skip("needs POSIX")


@pytest.fixture(scope="session", autouse=True)
def _own_cache_folder(tmp_path_factory):
    """Keeps the tables of the tests' datasets out of the user's cache folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def no_time_limits(monkeypatch):
    """Reads never time out, and closing waits for every thread. So whatever is not interrupted hangs the test."""
    monkeypatch.setenv("RECIO_STORAGE_TIMEOUT", "1000000")
    monkeypatch.setattr(_readers, "_JOIN_SECONDS", 1_000_000)
    monkeypatch.setattr(_workers, "_JOIN_SECONDS", 1_000_000)


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data: photos, odd images and MXNet's golden files."""
    folder = Path(os.environ.get("RECIO_TEST_DATA", Path(__file__).parents[2] / "shared")).absolute()
    if not (folder / "golden").is_dir():
        stop = pytest.fail if os.environ.get("RECIO_REQUIRE_TEST_DATA") else pytest.skip
        stop("the outside test data is absent; set RECIO_TEST_DATA to its folder")
    return folder
