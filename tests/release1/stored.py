"""Where the stored files and the records of release 1 are, and how the commands are run."""

import contextlib
import hashlib
import importlib.metadata
import io
import json
import sys
from pathlib import Path
from unittest import mock

import recio

FILES = Path(__file__).with_name("files")
RECORDED = Path(__file__).with_name("recorded")

# Each dataset's file name, or the glob of its shards.
DATASETS = {
    "photos": "photos.rec",
    "shards": "shards-*.rec",
    "many": "many.rec",
    "vectors": "vectors.rec",
    "boxes": "boxes.rec",
    "faces": "faces.rec",
    "damaged": "damaged.rec",
}


def recorded(name):
    return json.loads((RECORDED / f"{name}.json").read_text(encoding="utf-8"))


def short_digest(data):
    return hashlib.sha256(data).hexdigest()[:16]


def run_command(name, *arguments):
    """Run a command as its installed script does, require success, and return what it printed."""
    entry_points = importlib.metadata.distribution("recio").entry_points
    (entry_point,) = entry_points.select(group="console_scripts", name=name)
    main = entry_point.load()
    command_line = [name, *map(str, arguments)]
    output = io.StringIO()
    with mock.patch.object(sys, "argv", command_line), contextlib.redirect_stdout(output):
        try:
            status = main()
        except SystemExit as stop:
            status = stop.code
    assert not status, f"{command_line} ended with status {status}"
    return output.getvalue()


def contents_of(path):
    """The id, the label and a digest of the image of each sample."""
    contents = []
    with recio.RecordFile(path) as records:
        for record in records:
            label = record.label.tolist() if hasattr(record.label, "tolist") else record.label
            contents.append({"id": record.id, "label": label, "data": short_digest(record.data)})
    return contents


def info_of(folder, dataset):
    """The result of `recio info --json`, with the folder left out of its paths."""
    info = json.loads(run_command("recio", "info", folder / DATASETS[dataset], "--json"))
    for file in info["files"]:
        for key in ("path", "idx", "seek"):
            if file[key] is not None:
                file[key] = Path(file[key]).name
    return info


def write_huge(folder):
    """Write huge.rec, whose 66,000 samples are more than the 65,536 above which the shuffle changes its method.

    It is too large to store. Joined .rec files form a valid file, so it is many.rec 165 times over.
    """
    (folder / "huge.rec").write_bytes((FILES / "many.rec").read_bytes() * 165)
