"""Finding and opening files by path or URL. `_remote` is imported only when a URL is met."""

from __future__ import annotations

import glob
import os
import posixpath
from collections.abc import Sequence

from recio.storage._files import PARTIAL, File, MissingFileError, Paths, StrPath, is_url, is_web

_COMPANIONS = (".idx", ".seek", ".lst", ".txt", PARTIAL)


def _split_query(path: str) -> tuple[str, str]:
    name, mark, query = path.partition("?") if is_web(path) else (path, "", "")
    return name, mark + query


def open_file(path: str) -> File:
    """A local or a remote file."""
    if is_url(path):
        from recio.storage._remote import RemoteFile

        return RemoteFile(path)
    return File(path)


def exists(path: str) -> bool:
    if is_url(path):
        from recio.storage._remote import url_exists

        return url_exists(path)
    return os.path.exists(path)


def absolute(path: StrPath) -> str:
    return os.fspath(path) if is_url(os.fspath(path)) else os.path.abspath(path)


def _is_folder(path: str) -> bool:
    if is_url(path):
        from recio.storage._remote import is_folder

        return is_folder(path)
    return os.path.isdir(path)


def _remote_rec_files(url: str) -> list[str]:
    from recio.storage._remote import is_pattern, matching

    if is_pattern(url) and ("*" in url or not exists(url)):  # a name may hold brackets
        return [match for match in matching(url) if not match.endswith(_COMPANIONS)]
    return matching(url.rstrip("/") + "/*.rec") if _is_folder(url) else [url]


def as_list(paths: Paths) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def find_rec_files(paths: Paths) -> list[str]:
    """The files that paths, globs and folders stand for. Each glob or folder is sorted by name."""
    found = []
    for path in map(os.path.expanduser, as_list(paths)):
        if is_url(path):
            matches = _remote_rec_files(path)
        elif os.path.isdir(path):
            matches = glob.glob(os.path.join(glob.escape(path), "*.rec"))
        elif exists(path) or glob.escape(path) == path:
            matches = [path]
        else:
            matches = [m for m in glob.glob(path, recursive=True) if os.path.isfile(m)]
            matches = [m for m in matches if not m.endswith(_COMPANIONS)]
        if not matches:
            raise MissingFileError("found no .rec file there.", path=path)
        found += sorted(matches, key=lambda match: match.replace(os.sep, "/"))  # one order on all systems
    if not found:
        raise ValueError("path=[]: expected at least one .rec file")
    return found


def beside(rec_path: str, suffix: str) -> str:
    """`train.rec` gives `train.idx`; `train.rec.part000` gives `train.rec.part000.idx`."""
    name, query = _split_query(rec_path)
    stem, extension = os.path.splitext(name)
    return (stem if extension.lower() in (".rec", ".recordio") else name) + suffix + query


def companions(rec_paths: Sequence[str], given: Paths, suffix: str) -> list[str]:
    """One path for each .rec file, from a list of as many, or from the folder that holds them."""
    paths = [os.path.expanduser(path) for path in as_list(given)]
    if len(paths) == 1 and _is_folder(paths[0]):
        names = [os.path.basename(beside(_split_query(rec)[0], suffix)) for rec in rec_paths]
        join = posixpath.join if is_url(paths[0]) else os.path.join
        paths = [join(paths[0], name) for name in names]
        if len(set(paths)) < len(set(rec_paths)):
            raise ValueError(f"some .rec files share a name, so one folder cannot hold their {suffix} files")
    if len(paths) != len(rec_paths):
        raise ValueError(
            f"got {len(paths)} {suffix} paths for {len(rec_paths)} .rec files: expected one each, or a folder"
        )
    return paths
