"""The tests work on copies of the stored files, in an environment that changes no default."""

import shutil

import pytest
from release1.stored import FILES, run_command, write_huge


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch, tmp_path_factory):
    """One rank, and no .seek file in the user's cache folder."""
    for name in ("RANK", "WORLD_SIZE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "release1-cache"))


@pytest.fixture(scope="session")
def copied_files(tmp_path_factory):
    """All the stored files, in another folder than the one that they were written in."""
    return shutil.copytree(FILES, tmp_path_factory.mktemp("release1") / "copied")


@pytest.fixture(scope="session", params=["stored seek", "no seek", "new seek"])
def files_with_any_seek(request, tmp_path_factory):
    """A copy with release 1's .seek files, one with none, and one with those that this release writes."""
    folder = shutil.copytree(FILES, tmp_path_factory.mktemp("release1") / "copied")
    if request.param != "stored seek":
        for seek in folder.glob("*.seek"):
            seek.unlink()
    if request.param == "new seek":
        run_command("recio", "index", folder)
    return folder


@pytest.fixture(scope="session")
def huge_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release1")
    write_huge(folder)
    return folder
