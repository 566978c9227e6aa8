"""Reads a folder of YOLO text files. Each line is a class, and then a box, a box with keypoints, or a polygon."""

from __future__ import annotations

import math
import os
import re
from collections import Counter
from collections.abc import Iterator

from recio.errors import FieldError
from recio.sources._fields import ContentColumn
from recio.sources._files_by_stem import WatchedFolders
from recio.sources._table_file import Table
from recio.sources.annotations._record import (
    MOST_CLASS,
    MOST_KEYPOINTS,
    BadObjectError,
    Object,
    is_near,
    polygon_in_fractions,
    problem_record,
    record_of,
)
from recio.sources.annotations._table import annotation_table
from recio.sources.annotations._yolo_description import CLASS_LISTS, Description, read_class_list, text_of
from recio.storage._files import storage_error

_BOX_VALUES = 5
_VISIBLE = 2
_VISIBILITY = re.compile(r"[012](\.0*)?(e[-+]?0+)?")  # NumPy's savetxt writes an exponent.
# Without a "flip_idx", seventeen keypoints are taken to be COCO's: a nose, and then pairs of a left and a right.
_MIRRORED_PERSON = [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]
# Polygons are in doubt if this share of them have one length, and make sense as a box with keypoints.
_DOUBTFUL_SHARE = 0.8


def scan_yolo(folder: str, description: Description, watched: WatchedFolders) -> Table:
    """The table's last record has no objects. It is that of every image without a file."""
    names = sorted(name for name in watched.files_below(folder) if name.lower().endswith(".txt"))
    texts = {name: _watched_text(os.path.join(folder, name), watched) for name in names}
    class_lists = [name for name in names if os.path.basename(name).lower() in CLASS_LISTS]
    for name in class_lists:
        del texts[name]
    if not texts:
        remedy = "annotations= takes a folder of YOLO's .txt files, or a COCO JSON file."
        raise FieldError("it holds no .txt files of annotations.", path=folder, remedy=remedy)

    count, values_in_keypoint = description.keypoint_shape or (_keypoint_count(texts), 3)
    if not count and not description.is_yaml:
        _refuse_doubtful_polygons(texts, folder)
    mirrored = description.mirrored or (
        _MIRRORED_PERSON if count == len(_MIRRORED_PERSON) else list(range(count))
    )
    classes = description.classes
    if not classes and class_lists:
        classes = read_class_list(os.path.join(folder, class_lists[0]))
    records = ContentColumn()
    doubt = None
    most_objects = 0
    has_shapes: Counter[bool] = Counter()
    for name, text in texts.items():
        objects = []
        for number, line in enumerate(text.splitlines(), 1):
            try:
                objects += [_object(line, count, values_in_keypoint)] if line.strip() else []
            except BadObjectError as problem:
                records.extend([problem_record(f"line {number} of {name!r} {problem}")])
                break
        else:
            records.extend([record_of(objects, mirrored)])
        doubt = doubt or _doubt_about_classes(objects, classes, name)
        most_objects = max(most_objects, len(objects))
        has_shapes.update(bool(each.shapes) for each in objects)
    records.extend([record_of([], mirrored)])
    return annotation_table(
        list(texts),
        records,
        classes=classes,
        most_objects=most_objects,
        mirrored=mirrored,
        has_shapes=has_shapes,
        doubt=doubt,
    )


def _doubt_about_classes(objects: list[Object], classes: list[str] | None, name: str) -> str | None:
    highest = max((each.label for each in objects), default=0)
    if not classes or highest < len(classes):
        return None
    return (
        f"{name!r} has the class {highest}, but the named classes go only from 0 to {len(classes) - 1}. "
        "Check that the names are this dataset's, and that its classes are counted from 0."
    )


def _watched_text(path: str, watched: WatchedFolders) -> str:
    try:
        watched.watch(path)
    except OSError as error:
        raise storage_error(error, "read the annotations", path) from None
    # Bytes that are no text spoil only their own image's line.
    return text_of(path, errors="replace")


def _long_lines(texts: dict[str, str]) -> Iterator[list[str]]:
    """Yield the words of each line that has more than a class and a box."""
    lines = (line.split() for text in texts.values() for line in text.splitlines())
    return (words for words in lines if len(words) > _BOX_VALUES)


def _keypoint_count(texts: dict[str, str]) -> int:
    """Lines hold keypoints if most have one length, and 0, 1 or 2 as every third value after the box."""
    counts: Counter[int] = Counter()
    for words in _long_lines(texts):
        count, rest = divmod(len(words) - _BOX_VALUES, 3)
        has_visibilities = all(map(_VISIBILITY.fullmatch, words[7::3]))
        counts[count if count <= MOST_KEYPOINTS and not rest and has_visibilities else 0] += 1
    return max(counts, key=counts.__getitem__, default=0)


def _refuse_doubtful_polygons(texts: dict[str, str], folder: str) -> None:
    lengths = Counter(len(words) - 1 for words in _long_lines(texts))
    length = max(lengths, key=lengths.__getitem__, default=1)
    least = _DOUBTFUL_SHARE * lengths.total()
    if length % 2 or lengths[length] < least:
        return
    for step in (2, 3):
        count, rest = divmod(length - 4, step)
        lines = (words for words in _long_lines(texts) if len(words) - 1 == length)
        if not rest and sum(_may_be_pose(words, step) for words in lines) >= least:
            raise FieldError(
                f"its lines could be polygons of {length // 2} corners, or boxes with {count} keypoint(s).",
                path=folder,
                remedy=f'Write a data.yaml beside this folder, with "kpt_shape: [{count}, {step}]" for keypoints, '
                'or with only the "names" of the classes for polygons.',
            )


def _may_be_pose(words: list[str], step: int) -> bool:
    """Return whether the line starts with a box that is in the image, and has its labelled points about that box."""
    try:
        x, y, width, height, *rest = map(float, words[1:])
    except ValueError:
        return False
    is_in_image = max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) <= 0.52
    return is_in_image and all(
        abs(point_x - x) <= 0.6 * width and abs(point_y - y) <= 0.6 * height
        for point_x, point_y in zip(rest[::step], rest[1::step], strict=True)
        if _is_labelled(point_x, point_y)
    )


def _is_labelled(x: float, y: float) -> bool:
    """Without visibilities, tools write zeros or negative numbers for a keypoint that is not there."""
    return min(x, y) >= 0 and max(x, y) > 0


def _object(line: str, keypoint_count: int, values_in_keypoint: int) -> Object:
    try:
        label, *values = numbers = [float(word) for word in line.split()]
    except ValueError:
        raise BadObjectError(f"is {line!r:.80}, which is not numbers between spaces in UTF-8 text") from None
    if not all(map(math.isfinite, numbers)) or not label.is_integer() or not 0 <= label <= MOST_CLASS:
        raise BadObjectError(f"is {line!r:.80}, which is not a class number followed by finite numbers")
    is_box = len(numbers) in (_BOX_VALUES, _BOX_VALUES + values_in_keypoint * keypoint_count)
    if not is_box and (keypoint_count or len(values) < 6 or len(values) % 2):
        expected = (
            f"a box with {keypoint_count} keypoints" if keypoint_count else "a box, or a polygon's corners"
        )
        raise BadObjectError(f"has {len(values)} numbers after its class, which are not {expected}")
    keypoints = _keypoints(values[4:], values_in_keypoint) if is_box else []
    positions = [*values[:4], *keypoints[::3], *keypoints[1::3]] if is_box else values
    if not is_near(min(positions), max(positions)) or (is_box and min(values[2:4]) < 0):
        raise BadObjectError(f"is {line!r:.80}, which is not in fractions of the image's size")
    if is_box:
        x, y, width, height = values[:4]
        corners = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        return Object(int(label), corners, keypoints=keypoints)
    xs = values[::2]
    ys = values[1::2]
    return Object(int(label), [min(xs), min(ys), max(xs), max(ys)], shapes=[polygon_in_fractions(values)])


def _keypoints(values: list[float], step: int) -> list[float]:
    """Return x, y and a visibility for each. One that is not labelled gets three zeros."""
    keypoints: list[float] = []
    for start in range(0, len(values), step):
        x, y = values[start : start + 2]
        visibility = values[start + 2] if step == 3 else _VISIBLE * _is_labelled(x, y)
        keypoints += (x, y, visibility) if visibility > 0 else (0, 0, 0)
    return keypoints
