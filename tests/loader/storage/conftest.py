"""A local file, and servers of it."""

import pytest
from images import write_rec
from loader.storage.served import photos
from stores import Front, folder_answers

from recio.storage import _read_ahead


@pytest.fixture(scope="module")
def rec(tmp_path_factory):
    return write_rec(tmp_path_factory.mktemp("storage") / "train.rec", photos())


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    """So that a small file takes many rounds, as a real one does."""
    monkeypatch.setattr(_read_ahead, "_ROUND_BYTES", 1 << 20)


@pytest.fixture
def web(rec):
    with Front(folder_answers(rec.parent)) as front:
        front.rec = f"{front.url}/train.rec"
        yield front


@pytest.fixture
def own(tmp_path):
    """A server whose folder the test may change."""
    with Front(folder_answers(tmp_path)) as front:
        front.rec, front.path = f"{front.url}/train.rec", write_rec(tmp_path / "train.rec", photos())
        yield front
