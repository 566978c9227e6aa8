"""Finds out what a torch dataset's `__getitem__` would do, and refuses any that recio cannot reproduce.

A dataset is a tree of `Subset`s and `ConcatDataset`s. Its leaves hold the images, and carry the transforms.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import ConcatDataset, Subset

from recio._cached import cached_property
from recio.sources._dataset import Dataset
from recio.sources._formats import list_spec, open_sources
from recio.sources._source import Source, SourceSpec
from recio.storage._strings import Strings
from recio.transforms._foreign._wrappers import opens_as_rgb

_COLOR_OF_MODE = {"RGB": "rgb", "L": "gray"}
_USE_TORCH = "Use torch's DataLoader for it, or list its files with recio.Dataset.from_files."


@dataclass
class ImageFiles:
    """A copy of the `samples` of a dataset, which are pairs of a path and a target."""

    root: str
    samples: list[Any]
    color: str = "rgb"
    skips_bad_images: bool = False

    def __post_init__(self) -> None:
        self.samples = list(map(tuple, self.samples))  # A pair that is a list may be changed in place.

    @cached_property
    def labels(self) -> list[int] | None:
        """The targets, if they are all plain integers."""
        targets = [sample[1] for sample in self.samples]
        return targets if set(map(type, targets)) <= {int} else None

    @cached_property
    def source(self) -> Source:
        """Files that all lie below the root are opened as that folder's, so that its seek file serves them."""
        paths = [os.fsdecode(sample[0]) for sample in self.samples]
        prefix = os.path.join(self.root, "")
        if not paths or (self.root and all(path.startswith(prefix) for path in paths)):
            names = Strings.of(path[len(prefix) :].replace(os.sep, "/") for path in paths)
            spec = SourceSpec(self.root, "folder", names=names, labels=self.labels)
        else:
            spec = list_spec(paths, self.labels)
        return open_sources([spec])[0]


def _reads_as(dataset: object, base: Any) -> bool:
    """Return whether it is a `base` that has not changed how samples are read. A missing library's base is None."""
    return (
        base is not None
        and isinstance(dataset, base)
        and "__getitems__" not in vars(dataset)
        and all(
            getattr(type(dataset), name, None) is getattr(base, name, None)
            for name in ("__getitem__", "__getitems__")
        )
    )


def _imported(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), name, None)


def _refusal(dataset: object, reason: str, remedy: str = _USE_TORCH) -> TypeError:
    kind = type(dataset)
    return TypeError(
        f"recio.torch.DataLoader cannot read {kind.__module__}.{kind.__qualname__}: {reason}. {remedy}"
    )


def leaves_of(dataset: Any) -> Iterator[Any]:
    if _reads_as(dataset, Subset):
        yield from leaves_of(dataset.dataset)
    elif _reads_as(dataset, ConcatDataset):
        for each in dataset.datasets:
            yield from leaves_of(each)
    else:
        yield dataset


def checked_indices(given: Any, length: int, owner: str) -> NDArray[np.int64]:
    """Return a sampler's or a subset's indices, counted from the start. They may be a column, as `nonzero` gives."""
    indices = np.asarray(given)
    if indices.shape[1:] == (1,):
        indices = indices[:, 0]
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise TypeError(f"{owner}: expected integer indices, but got {given!r:.80}")
    if (outside := indices[(indices < -length) | (indices >= length)]).size:
        raise IndexError(f"{owner}: index {outside[0]} is outside the dataset's {length} samples")
    return indices.astype(np.int64) % length


def numbering(dataset: Any, numbers_of_leaf: Mapping[int, range]) -> NDArray[np.int64]:
    """Return a number for each sample. `numbers_of_leaf` has those of a leaf's rows, under the leaf's `id`."""
    if _reads_as(dataset, Subset):
        numbers = numbering(dataset.dataset, numbers_of_leaf)
        return numbers[checked_indices(dataset.indices, len(numbers), "Subset")]
    if _reads_as(dataset, ConcatDataset):
        # It keeps the lengths that its parts had when they were joined.
        lengths = np.diff([0, *dataset.cumulative_sizes])
        parts = [
            numbering(each, numbers_of_leaf)[:length]
            for each, length in zip(dataset.datasets, lengths, strict=False)
        ]
        if sum(map(len, parts)) < lengths.sum():
            raise _refusal(dataset, "one of its parts has lost samples since it was made", "Make it again.")
        return np.concatenate(parts)
    rows = numbers_of_leaf[id(dataset)]
    return np.arange(rows.start, rows.stop)


def torch_can_read(leaf: Any) -> bool:
    """A `recio.Dataset` gives encoded images, and recio's own transforms cannot be called."""
    return not isinstance(leaf, Dataset) and (leaf.transform is None or callable(leaf.transform))


def images_of(leaf: Any) -> ImageFiles | Dataset:
    """Return the images that a leaf reads, as it is now. Raises TypeError if it does anything else."""
    if _reads_as(leaf, Dataset):
        dataset: Dataset = leaf
        return dataset
    readers: list[tuple[Any, Callable[[Any], ImageFiles]]] = [
        (_imported("torchvision.datasets.folder", "DatasetFolder"), _files_of_torchvision),
        (_imported("timm.data.dataset", "ImageDataset"), _files_of_timm),
    ]
    for base, files_of in readers:
        if _reads_as(leaf, base):
            files = files_of(leaf)
            if len(files.samples) < len(leaf):
                raise _refusal(
                    leaf, f"its length is {len(leaf):,}, but it lists {len(files.samples):,} files"
                )
            return files
    raise _refusal(
        leaf,
        "its __getitem__ is not that of ImageFolder, Subset, ConcatDataset, timm's ImageDataset or recio.Dataset",
    )


def _files_of_torchvision(dataset: Any) -> ImageFiles:
    import torchvision
    from torchvision.datasets import folder

    uses_pillow = dataset.loader is folder.default_loader and torchvision.get_image_backend() == "PIL"
    if not uses_pillow and dataset.loader is not folder.pil_loader and not opens_as_rgb(dataset.loader):
        name = getattr(dataset.loader, "__qualname__", repr(dataset.loader))
        raise _refusal(dataset, f"it opens its files with {name}, and not with torchvision's pil_loader")
    if isinstance(dataset.samples, Mapping):
        raise _refusal(dataset, "its samples are a mapping, and not a list of pairs of a path and a target")
    # A subclass that lists its own samples may have no root.
    return ImageFiles(os.fsdecode(getattr(dataset, "root", None) or ""), dataset.samples)


def _files_of_timm(dataset: Any) -> ImageFiles:
    reader = dataset.reader
    if not _reads_as(reader, _imported("timm.data.readers.reader_image_folder", "ReaderImageFolder")):
        remedy = "Open its files with recio.Dataset, which reads tar, Parquet, Arrow and TFRecord files too."
        raise _refusal(dataset, f"its reader is a {type(reader).__name__}", remedy)
    for name in ("load_bytes", "additional_features"):
        if value := getattr(dataset, name, None):
            raise _refusal(dataset, f"it has {name}={value!r}")
    if dataset.input_img_mode not in _COLOR_OF_MODE:
        raise _refusal(dataset, f"it has input_img_mode={dataset.input_img_mode!r}", 'Use "RGB" or "L".')
    color = _COLOR_OF_MODE[dataset.input_img_mode]
    return ImageFiles(os.fspath(reader.root), reader.samples, color, skips_bad_images=True)
