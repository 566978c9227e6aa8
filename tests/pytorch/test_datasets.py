"""Which datasets `recio.torch.DataLoader` takes, and how it follows changes to them."""

import os
import shutil

import numpy as np
import pytest
from PIL import Image
from pytorch.like_torch import (
    DataLoader,
    ImageFolder,
    assert_like_torch,
    data,
    exact,
    timm_data,
    torch,
    v1,
)

import recio
from recio.cli._recio import main as recio_command

# Work that falls back to Python or to torch fails a test, unless the test expects its warning.
pytestmark = pytest.mark.filterwarnings("error::recio.RecioWarning")


def filtered(root):
    dataset = ImageFolder(root, exact())
    dataset.samples = [(path, 7 - label) for path, label in dataset.samples[::-2]]
    return dataset


def with_text_targets(root):
    dataset = ImageFolder(root, exact(), target_transform=len)
    dataset.samples = [(path, "x" * label) for path, label in dataset.samples]
    return dataset


def outside_its_root(root):
    dataset = ImageFolder(root, exact())
    dataset.root = root / "class2"
    return dataset


def without_a_root(root):
    dataset = ImageFolder(root, exact())
    dataset.samples = [(os.fsencode(path), label) for path, label in dataset.samples]
    del dataset.root
    return dataset


def grown_after_joining(root):
    first = ImageFolder(root, exact())
    joined = first + filtered(root)
    first.samples += first.samples[:3]
    return joined


def copied_loader(path):
    with open(path, "rb") as f:
        img = Image.open(f)
        return img.convert("RGB")


class FirstFew(ImageFolder):
    def __len__(self):
        return 3


def one_class(root):
    dataset = ImageFolder(root, exact())
    return data.Subset(dataset, (torch.tensor(dataset.targets) == 1).nonzero())


DATASETS = {
    "a column of indices": one_class,
    "a subset past __len__": lambda root: data.Subset(FirstFew(root, exact()), [-1, 0, 5]),
    "joined with a short __len__": lambda root: FirstFew(root, exact()) + ImageFolder(root, exact()),
    "subset": lambda root: data.Subset(ImageFolder(root, exact()), [9, 0, 4, 4, -1]),
    "split": lambda root: data.random_split(ImageFolder(root, exact()), [0.7, 0.3])[0],
    "joined": lambda root: ImageFolder(root, exact()) + filtered(root),
    "joined with other transforms": lambda root: data.Subset(
        ImageFolder(root, exact()) + data.Subset(ImageFolder(root, exact(v1.Normalize(0.5, 2))), range(3, 9)),
        range(19, 0, -1),
    ),
    "filtered": filtered,
    "one-hot targets": lambda root: ImageFolder(root, exact(), lambda label: torch.eye(3)[label]),
    "text targets": with_text_targets,
    "files outside the root": outside_its_root,
    "no root": without_a_root,
    "a part that has grown": grown_after_joining,
    "a copy of pil_loader": lambda root: ImageFolder(root, exact(), loader=copied_loader),
    "a short pil_loader": lambda root: ImageFolder(
        root, exact(), loader=lambda path: Image.open(path).convert("RGB")
    ),
    "timm": lambda root: timm_data.ImageDataset(str(root), transform=exact()),
    "timm in grey": lambda root: timm_data.ImageDataset(str(root), input_img_mode="L", transform=exact()),
    "timm with a class map": lambda root: timm_data.ImageDataset(
        str(root), class_map={"class3": 5, "class2": 8}, transform=exact()
    ),
}


@pytest.mark.parametrize("name", DATASETS)
def test_the_samples_are_the_datasets_own(root, name):
    assert_like_torch(DATASETS[name](root), 4, shuffle=True)


def test_a_relative_root_and_odd_names_are_read(root, tmp_path, monkeypatch):
    folder = tmp_path / "set [1]" / "ünï {a,b}"
    folder.mkdir(parents=True)
    Image.open(root / "class2" / "1.jpg").convert("RGBA").save(folder / "with alpha*.png")
    Image.open(root / "class2" / "1.jpg").convert("P").save(folder / ".hidden.BMP")
    Image.open(root / "class2" / "4.jpg").convert("CMYK").save(folder / "#cmyk?.jpeg")
    monkeypatch.chdir(tmp_path)

    assert_like_torch(ImageFolder("set [1]", exact()), 2)


class WithPaths(ImageFolder):
    def __getitem__(self, index):
        return *super().__getitem__(index), self.samples[index][0]


class Named(ImageFolder):
    def find_classes(self, directory):
        return ["class3"], {"class3": 4}


def with_samples_by_number(root):
    dataset = ImageFolder(root)
    dataset.samples = dict(enumerate(dataset.samples))
    return dataset


def with_own_fetching(root):
    folder = ImageFolder(root)
    folder.__getitems__ = lambda indices: [folder[0] for _ in indices]
    return folder


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (WithPaths, "WithPaths: its __getitem__"),
        (with_own_fetching, "ImageFolder: its __getitem__"),
        (with_samples_by_number, "ImageFolder: its samples are a mapping"),
        (lambda root: data.Subset(ImageFolder(root) + WithPaths(root), [0]), "WithPaths"),
        (lambda root: ImageFolder(root, loader=np.load), "ImageFolder: it opens its files with load"),
        (
            lambda root: ImageFolder(root, loader=lambda path: Image.open(path).convert("L")),
            "opens its files",
        ),
        (lambda root: timm_data.ImageDataset(str(root), load_bytes=True), "ImageDataset: it has load_bytes"),
        (lambda root: timm_data.AugMixDataset(timm_data.ImageDataset(str(root))), "AugMixDataset"),
        (lambda root: data.TensorDataset(torch.zeros(3)), "TensorDataset"),
        (lambda root: data.ChainDataset([]), "ChainDataset"),
    ],
)
def test_a_dataset_that_reads_in_another_way_is_refused_by_name(root, make, message):
    with pytest.raises(TypeError, match=message):
        DataLoader(make(root), 4, shuffle=True)


def test_a_subclass_that_reads_in_the_same_way_is_taken(root):
    assert_like_torch(Named(root, exact()), 4)


def test_changes_to_the_dataset_count_from_the_next_pass(root):
    folder = ImageFolder(root, exact())
    subset = data.Subset(folder, [0, 1, 2])
    loader = DataLoader(subset, 2)
    list(loader)

    folder.transform.transforms[0].size = (8, 12)
    folder.samples[5] = folder.samples[0][0], 99
    subset.indices = [5, 6, 13]

    torch.testing.assert_close(list(loader), list(data.DataLoader(subset, 2)))


def test_a_label_that_is_changed_in_place_counts_from_the_next_pass(root):
    folder = ImageFolder(root, exact())
    folder.samples = [list(sample) for sample in folder.samples]
    loader = DataLoader(folder, 2)
    list(loader)

    folder.samples[1][1] = 99

    assert next(iter(loader))[1].tolist() == [0, 99]


@pytest.mark.parametrize(
    ("indices", "error", "message"),
    [
        ([0, 14], IndexError, "Subset: index 14 is outside the dataset's 14 samples"),
        ([0.5, 2.0], TypeError, "Subset: expected integer indices"),
        (torch.arange(14) < 7, TypeError, "Subset: expected integer indices"),
    ],
    ids=["too large", "fractions", "a mask"],
)
def test_a_subset_with_bad_indices_is_named(root, indices, error, message):
    with pytest.raises(error, match=message):
        DataLoader(data.Subset(ImageFolder(root, exact()), indices))


def test_a_part_that_has_shrunk_since_it_was_joined_is_an_error(root):
    first = ImageFolder(root, exact())
    joined = first + filtered(root)
    first.samples.pop()

    with pytest.raises(TypeError, match="ConcatDataset: one of its parts has lost samples"):
        DataLoader(joined, 2)


def test_a_folders_seek_file_serves_a_part_of_its_files(root, tmp_path):
    shutil.copytree(root, tmp_path / "photos")
    assert recio_command(["index", str(tmp_path / "photos")]) == 0

    loader = assert_like_torch(filtered(tmp_path / "photos"), 4)

    _, engine = loader._grouping.groups[0]._engine
    assert recio.loader._stats.stats_of(engine).from_seek_points == 2 * 7


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name", ["subset", "joined with other transforms", "one-hot targets", "timm in grey"]
)
@pytest.mark.parametrize("place", ["cuda", "pinned"])
def test_a_gpu_gets_the_same_batches(root, name, place):
    dataset = DATASETS[name](root)
    loader = DataLoader(dataset, 4, pin_memory=True, device="cuda" if place == "cuda" else None)

    batches = list(loader)

    assert all(each.is_cuda if place == "cuda" else each.is_pinned() for batch in batches for each in batch)
    torch.testing.assert_close(batches, list(data.DataLoader(dataset, 4)), check_device=False)
