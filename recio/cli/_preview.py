"""Save a contact sheet of some images with their labels."""

from __future__ import annotations

import argparse
import io
import os
import warnings
from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from PIL import ImageDraw

from recio import recipes
from recio.cli._arguments import add_dataset, number
from recio.cli._samples import class_of, spread
from recio.cli._sheet import contact_sheet, fit
from recio.cli._terminal import count_of, note, say
from recio.decode._general import decode_image
from recio.errors import CorruptRecordError, DecodeError, RecioError, RecioWarning
from recio.loader._loader import Loader
from recio.packing._outputs import require_apart
from recio.sources._dataset import Dataset
from recio.sources.recordio._classes import read_class_names
from recio.sources.recordio._labels import detection_objects
from recio.storage._files import Paths
from recio.storage._staging import StagedFile

_MOST = 1024
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser)
    parser.add_argument(
        "-o", "--output", default="preview.png", help="a .png or .jpg file; default: preview.png"
    )
    parser.add_argument("--count", type=number(int, 1, _MOST), default=32, metavar="N", help="default: 32")
    parser.add_argument(
        "--start",
        type=number(int, 0),
        metavar="INDEX",
        help="consecutive samples from here, not from all over",
    )
    parser.add_argument("--recipe", choices=recipes.__all__, help="show what a standard recipe makes of them")


def command(arguments: argparse.Namespace) -> None:
    format = _FORMATS.get(os.path.splitext(arguments.output)[1].lower())
    if format is None:
        raise ValueError(f"-o {arguments.output}: expected a name that ends in .png or .jpg")
    with Dataset(arguments.paths, arguments.idx) as dataset:
        require_apart(arguments.output, *dataset.paths)
        if not len(dataset):
            raise RecioError("it has no samples.", path=dataset.paths[0])
        start = arguments.start or 0
        if start >= len(dataset):
            raise ValueError(f"--start {start}: the dataset has {count_of(len(dataset), 'sample')}")
        if arguments.start is None:
            indices = spread(len(dataset), arguments.count)
        else:
            indices = list(range(start, min(start + arguments.count, len(dataset))))
        names = read_class_names(dataset.paths)
        cells = (
            augmented(arguments.recipe, arguments.paths, arguments.idx, indices)
            if arguments.recipe
            else (_cell(dataset, index, names) for index in indices)
        )
        images, captions = zip(*islice(cells, arguments.count), strict=True)
    contact_sheet(images, captions).save(encoded := io.BytesIO(), format)
    with StagedFile(arguments.output) as file:
        file.write(encoded.getvalue())
    say(f"Wrote {arguments.output}: {count_of(len(images), 'image')}")


def augmented(
    recipe: str, paths: Paths, idx: Paths | None, indices: list[int]
) -> Iterator[tuple[NDArray[np.uint8], str]]:
    """Every view of each sample, with the normalisation undone. Batches are small, to show several mixes."""
    transform = getattr(recipes, recipe)()
    if recipe == "imagenet_modern":
        with Dataset(paths, idx) as dataset:
            classes = np.nan_to_num([np.ravel(dataset.record(index).label)[0] for index in indices])
        transform = recipes.imagenet_modern(num_classes=max(int(classes.max()) + 1, 1))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RecioWarning)  # speed is of no account here
        loader = Loader(
            paths,
            4,
            transform,
            layout="NHWC",
            label_dtype="float32",
            label_column=0,
            idx=idx,
            sampler=indices,
            world_size=1,
        )
    with loader:
        for batch in loader:
            views = batch.images if isinstance(batch.images, tuple) else [batch.images]
            for row, index in enumerate(batch.indices):
                for position, (images, view) in enumerate(
                    zip(views, loader._recipe.program.views, strict=True)
                ):
                    pixels = ((images[row] - view.bias) / view.scale).round().clip(0, 255).astype(np.uint8)
                    yield pixels, f"#{index}" + (f", view {position}" if len(views) > 1 else "")


def _cell(dataset: Dataset, index: int, names: list[str]) -> tuple[NDArray[np.uint8], str]:
    try:
        record = dataset.record(index)
        picture = fit(decode_image(record.data))
    except (CorruptRecordError, DecodeError) as error:
        (error.path, error.offset), error.record = dataset.describe(index), index
        note(f"warning: {error}")
        return np.full((1, 1, 3), 200, np.uint8), f"#{index}: unreadable"
    label = np.atleast_1d(np.asarray(record.label, np.float32))
    if (class_ := class_of(label, dataset.is_face_set)) is not None:
        text = f"{class_} {names[class_]}" if 0 <= class_ < len(names) else str(class_)
    elif (objects := detection_objects(label)) is not None:
        draw = ImageDraw.Draw(picture)
        for box in np.nan_to_num(objects[:, 1:5]).clip(0, 1):
            corners = np.sort(box.reshape(2, 2), axis=0) * (np.array(picture.size) - 1)
            draw.rectangle(corners.ravel().tolist(), outline="lime", width=2)
        text = "box classes " + " ".join(f"{value:g}" for value in objects[:40, 0])
    else:
        text = " ".join(f"{value:.4g}" for value in label[:40])
    return np.asarray(picture), f"#{index}: {text}"
