"""Labels from the folders that images are in, numbered as torchvision's ImageFolder numbers them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import numpy as np

from recio.sources._label_values import LabelColumn, unlabelled
from recio.sources._labels import NO_LABEL
from recio.sources._omissions import counted_warning

_SPLIT_NAME = re.compile("(train|training|val|valid|validation|test|testing)[0-9]*", re.IGNORECASE)


def label_by_folder(folders: Sequence[str], all_folders: Iterable[str]) -> LabelColumn:
    """Label each image by the top folder that it is in. One that is in none has "" there, and gets NO_LABEL.

    `all_folders` may add folders without images. They keep their numbers, so that two splits of a dataset agree.
    If no image is in a folder, there are no classes.
    """
    if not any(folders):
        return unlabelled(len(folders))
    classes = sorted({*folders, *all_folders} - {""})
    numbers = {name: number for number, name in enumerate(classes)} | {"": NO_LABEL}
    return LabelColumn(np.fromiter(map(numbers.__getitem__, folders), np.int64, len(folders)), classes, [])


def strays_warning(strays: Sequence[str]) -> list[str]:
    """For the images that lie beside the class folders."""
    return counted_warning(strays, "image(s) are in no class's folder, and are left out")


def doubts_about(classes: Sequence[str]) -> list[str]:
    """Return warnings about sorted class names that may not be numbered as their owner expects."""
    # One such name among others is no sign, since a train is also a vehicle.
    splits = [name for name in classes if _SPLIT_NAME.fullmatch(name)]
    if len(splits) > 1 or len(splits) == len(classes) == 1:
        return [
            f"the names of its classes look like splits: {', '.join(splits)}. Open the folder of one split instead."
        ]
    if all(re.fullmatch("[0-9]{1,18}", name) for name in classes):
        for label, (name, in_numeric_order) in enumerate(zip(classes, sorted(classes, key=int), strict=True)):
            if name != in_numeric_order:
                return [
                    f"its classes are named by numbers, but are sorted as text, as torchvision sorts them: {name!r} "
                    f"has the label {label}. `dataset.classes` has each label's name. Pad the names with zeros to "
                    "get the order of the numbers."
                ]
    return []
