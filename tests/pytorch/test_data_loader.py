"""`recio.torch.DataLoader` gives what torch's DataLoader gives for the same arguments."""

import os
import pickle
import shutil
import threading

import numpy as np
import pytest
from images import write_rec
from PIL import Image, ImageOps
from pytorch import like_torch
from pytorch.like_torch import (
    DataLoader,
    ImageFolder,
    RepeatAugSampler,
    assert_like_torch,
    data,
    exact,
    timm_data,
    torch,
    torchvision,
    two_epochs,
    v1,
    v2,
)

import recio
from recio import transforms as T

# Work that falls back to Python or to torch fails a test, unless the test expects its warning.
pytestmark = pytest.mark.filterwarnings("error::recio.RecioWarning")


ORDERS = {
    "in order": lambda: {"batch_size": 4},
    "one at a time": dict,
    "shuffled": lambda: {"batch_size": 4, "shuffle": True, "drop_last": True},
    "a generator": lambda: {"batch_size": 5, "shuffle": True, "generator": torch.Generator().manual_seed(1)},
    "persistent workers": lambda: {
        "batch_size": 4,
        "shuffle": True,
        "num_workers": 1,
        "persistent_workers": True,
    },
    "weights": lambda: {"batch_size": 4, "sampler": data.WeightedRandomSampler(range(14), 9)},
    "a rank": lambda: {"batch_size": 4, "sampler": data.DistributedSampler(range(14), 3, 2)},
    "timm's repeats": lambda: {
        "batch_size": 4,
        "sampler": RepeatAugSampler(range(14), 2, 1, selected_round=0),
    },
    "tensors as indices": lambda: {"batch_size": 2, "sampler": torch.tensor([5, -1, 5])},
    "a batch sampler": lambda: {"batch_sampler": [[1], [2, 2, 9], [0, 13]]},
    "a late large batch": lambda: {"batch_sampler": [[1, 2]] * 70 + [[4, 3, 2, 1, 0]]},
    "nothing": lambda: {"batch_size": 4, "sampler": []},
}


@pytest.mark.parametrize("name", ORDERS)
def test_the_order_is_torchs(root, name):
    assert_like_torch(ImageFolder(root, exact()), **ORDERS[name]())


@pytest.mark.parametrize("num_workers", [0, 1])
def test_two_passes_side_by_side_are_shuffled_as_torchs_are(root, num_workers):
    def pairs(kind):
        loader = kind(ImageFolder(root, exact()), 4, shuffle=True, num_workers=num_workers)
        torch.manual_seed(0)
        return list(zip(loader, loader, strict=True))

    torch.testing.assert_close(pairs(DataLoader), pairs(data.DataLoader))


class RefillsOneList:
    def __iter__(self):
        batch = []
        for first in range(0, 12, 3):
            batch[:] = range(first, first + 3)
            yield batch

    def __len__(self):
        return 4


def test_a_batch_sampler_may_refill_the_list_that_it_has_given(root):
    assert_like_torch(ImageFolder(root, exact()), batch_sampler=RefillsOneList())


def test_without_a_sampler_every_rank_reads_everything(root, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")

    assert_like_torch(ImageFolder(root, exact()), 4)


@pytest.mark.parametrize(
    "steps",
    [
        [v2.ToImage()],
        [v2.ToImage(), v2.ToDtype(torch.float16, scale=True)],
        [v2.ToImage(), v2.ToDtype(torch.float64)],
        [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.ToDtype(torch.uint8, scale=True)],
        [v2.Grayscale(), v2.ToImage()],
        [v2.ToImage(), v2.TenCrop(9)],
    ],
    ids=["uint8", "float16", "float64", "back to uint8", "one channel", "ten crops"],
)
def test_the_transforms_decide_the_type_and_the_shape(root, steps):
    assert_like_torch(ImageFolder(root, v2.Compose([v2.CenterCrop(16), *steps])), 4)


def test_to_tensor_gives_torchs_default_type(root):
    torch.set_default_dtype(torch.float64)
    try:
        actual, expected = (
            list(kind(ImageFolder(root, exact()), 4)) for kind in (DataLoader, data.DataLoader)
        )
    finally:
        torch.set_default_dtype(torch.float32)

    torch.testing.assert_close(actual, expected, atol=1e-6, rtol=0)


def test_a_box_that_is_erased_in_floats_keeps_its_colour_in_bytes(root):
    steps = [v2.RandomErasing(1, value=1), v2.ToDtype(torch.uint8, scale=True)]

    with pytest.warns(recio.RecioWarning, match="ToDtype"):
        ((images, _),) = DataLoader(ImageFolder(root, exact(*steps)), 14)

    assert images.amax((1, 2, 3)).tolist() == [255] * 14


def test_a_transform_that_turns_images_upright_does_so(root, tmp_path):
    (tmp_path / "phone").mkdir()
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.open(root / "class2" / "1.jpg").save(tmp_path / "phone" / f"{orientation}.jpg", exif=exif)

    assert_like_torch(ImageFolder(tmp_path, v1.Compose([v1.Lambda(ImageOps.exif_transpose), exact()])), 4)
    with pytest.warns(recio.RecioWarning, match="EXIF.*torch's own DataLoader"):
        assert_like_torch(ImageFolder(tmp_path, lambda image: exact()(ImageOps.exif_transpose(image))), 4)


@pytest.mark.parametrize("kind", [torch.Tensor, torchvision.tv_tensors.Image])
@pytest.mark.parametrize("conversion", [v2.PILToTensor(), v2.ToImage()], ids=["plain", "torchvision's"])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_python_gets_the_class_of_tensor_that_torchvision_would_give_it(root, kind, conversion, dtype):
    def collate(samples):
        return [(image, type(image) is kind) for image, _ in samples]

    steps = [v2.CenterCrop(8), conversion, v2.ToDtype(dtype, scale=True)]
    mirror = v2.Lambda(lambda image: image.flip(-1), kind)

    assert_like_torch(ImageFolder(root, v2.Compose(steps)), 4, collate_fn=collate)
    with pytest.warns(recio.RecioWarning, match="runs in Python"):
        assert_like_torch(ImageFolder(root, v2.Compose([*steps, mirror])), 4, collate_fn=collate)


@pytest.mark.parametrize("conversion", [v1.ToTensor(), v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32)])])
def test_large_stacks_in_collate_fn_are_copies_in_memory_that_is_used_again(root, conversion):
    def collate(samples):
        images, labels = data.default_collate(samples)
        images[0] += 1
        sideways = torch.stack([image for image, _ in samples], dim=1)
        return images, sideways, samples[0][0], labels

    dataset = ImageFolder(root, v1.Compose([v1.CenterCrop(360), conversion]))
    loader = assert_like_torch(dataset, 4, sampler=range(8), collate_fn=collate)

    # torch can resize only the memory that it has allocated.
    assert not next(iter(loader))[0].untyped_storage().resizable()


def test_timms_mixing_pairs_images_as_it_does_unless_they_are_shuffled(root):
    mix = timm_data.Mixup(8.0, num_classes=3, label_smoothing=0)
    collate_samples = data.default_collate

    def collate(samples):
        return mix(*collate_samples(samples))

    ((_, labels),) = DataLoader(
        ImageFolder(root, exact()), 6, sampler=[0, 0, 0, 13, 13, 13], collate_fn=collate
    )

    assert (labels[:, [0, 2]] > 0).all()


@pytest.mark.parametrize(
    "after",
    [
        v2.Compose([v2.RandomHorizontalFlip(1), v2.Normalize([0.5], [2.0])]),
        v2.Compose([v2.MixUp(num_classes=3), v2.Normalize([0.5], [2.0])]),
        lambda images, labels: (images + 1, labels),
    ],
    ids=["no mixing", "more than mixing", "a function"],
)
def test_a_collate_fn_that_only_looks_like_mixing_is_called(root, after):
    collate_samples = data.default_collate

    assert_like_torch(
        ImageFolder(root, exact()), 4, collate_fn=lambda samples: after(*collate_samples(samples))
    )


def test_collate_fn_gets_the_samples(root):
    def collate(samples):
        assert all(type(label) is int for _, label in samples)
        return {"pixels": [image for image, _ in samples], "labels": [label for _, label in samples]}

    assert assert_like_torch(ImageFolder(root, exact()), 4, collate_fn=collate).collate_fn is collate


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 1},
        {"batch_size": 4, "collate_fn": list},
        {"batch_sampler": [[3, 3], [5]]},
        {"batch_sampler": [[0, 1], [], [2]], "collate_fn": list},
    ],
    ids=["alone", "in lists", "grouped by size", "with an empty batch"],
)
def test_images_may_differ_in_size_where_torch_allows_it(root, options):
    transform = v1.Compose([v1.Resize(20, v1.InterpolationMode.BICUBIC), v1.ToTensor(), v1.Normalize(0.5, 2)])

    assert_like_torch(ImageFolder(root, transform), **options)


def test_a_python_transform_may_be_the_one_that_fixes_the_size(root):
    transform = v1.Compose([v1.ToTensor(), lambda image: image.view(-1)[:500]])

    with pytest.warns(recio.RecioWarning, match="runs in Python"):
        assert_like_torch(ImageFolder(root, transform), 4)


def test_recios_own_padding_works_and_its_buckets_are_refused(root):
    images, _ = next(iter(DataLoader(ImageFolder(root, [T.PadToBatch(128)]), 4)))

    assert images.shape == (4, 3, 128, 128)
    with pytest.raises(TypeError, match=r"BucketCrop.*recio\.Loader"):
        DataLoader(ImageFolder(root, [T.BucketCrop([(8, 16), (16, 8)])]), 4)


def test_a_transform_of_floats_that_has_no_translation_keeps_its_precision(root):
    transform = exact(v1.Lambda(lambda image: image * 2.1 - 1), v1.Normalize(0.1, 3))

    with pytest.warns(recio.RecioWarning, match="no native translation of <lambda>") as caught:
        assert_like_torch(ImageFolder(root, transform), 4)

    assert [each.filename for each in caught] == [like_torch.__file__]


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
def test_a_scripted_transform_runs_in_python(root):
    with pytest.warns(recio.RecioWarning, match="runs in Python"):
        assert_like_torch(ImageFolder(root, exact(torch.jit.script(v1.Normalize([0.5], [2.0])))), 4)


def sizes_of(samples):
    return [image.size for image, _ in samples]


def stacked(crops):
    return torch.stack([v1.functional.to_tensor(crop) for crop in crops])


LEFT_TO_TORCH = {
    "gives a list": (lambda image: [exact()(image), exact()(image)], {}),
    "several crops at once": (v1.Compose([v1.FiveCrop(8), stacked]), {}),
    "expects PIL images": (v1.CenterCrop(8), {"collate_fn": sizes_of}),
    "NumPy arrays": (v1.Compose([v1.CenterCrop(8), np.array]), {}),
    "single samples": (exact(), {"batch_size": None}),
    "cannot run this list": (exact(*[v1.RandomErasing(p=0)] * 5), {}),
}


@pytest.mark.parametrize("reason", LEFT_TO_TORCH)
def test_what_the_engine_cannot_do_is_left_to_torch_with_one_warning(root, reason):
    transform, options = LEFT_TO_TORCH[reason]

    with pytest.warns(recio.RecioWarning, match=f"{reason}.*torch's own DataLoader") as caught:
        assert_like_torch(ImageFolder(root, transform), **{"batch_size": 4, **options})

    assert len(caught) == 1


@pytest.mark.parametrize("persistent_workers", [False, True])
def test_torchs_seed_decides_the_augmentations_and_the_threads_do_not(root, persistent_workers):
    dataset = ImageFolder(root, v1.Compose([v1.RandomResizedCrop(8), v1.PILToTensor()]))

    def images(seed, num_workers=2, **options):
        torch.manual_seed(seed)
        loader = DataLoader(
            dataset, 14, num_workers=num_workers, persistent_workers=persistent_workers, **options
        )
        return [next(iter(loader))[0].tolist() for _ in range(2)]

    def own_generator():
        return torch.Generator().manual_seed(7)

    first, second = images(0)
    assert first != second
    assert images(0, num_workers=1) == [first, second] != images(1)
    assert images(0, generator=own_generator()) == images(1, generator=own_generator())


def test_a_recio_dataset_carries_its_transform_as_an_attribute(root, tmp_path):
    folder = ImageFolder(root, exact())
    paths, labels = zip(*folder.samples, strict=True)
    dataset = recio.Dataset(
        write_rec(tmp_path / "train.rec", [(root / path).read_bytes() for path in paths], labels)
    )

    for transform in (exact(), [T.CenterCrop(16)]):
        dataset.transform = transform
        loader = DataLoader(data.Subset(dataset, range(14)) + folder, 5, shuffle=True)
        expected = data.DataLoader(folder + folder, 5, shuffle=True)
        torch.testing.assert_close(two_epochs(loader), two_epochs(expected))


@pytest.fixture
def damaged(root, tmp_path):
    shutil.copytree(root, tmp_path / "photos")
    os.truncate(tmp_path / "photos" / "class2" / "1.jpg", 700)
    return tmp_path / "photos"


def test_a_bad_image_raises_at_its_batch_and_the_pass_goes_on(damaged):
    batches = iter(DataLoader(ImageFolder(damaged, exact()), 4))

    assert next(batches)[1].tolist() == [0, 0, 0, 0]
    with pytest.raises(recio.DecodeError, match=r"class2.1\.jpg"):
        next(batches)
    assert [labels.tolist() for _, labels in batches] == [[1, 1, 2, 2], [2, 2]]


def test_timms_dataset_skips_a_bad_image_as_it_does_by_itself(damaged, caplog):
    dataset = timm_data.ImageDataset(str(damaged), transform=exact(), target_transform=float)

    ((images, labels),) = DataLoader(dataset, 14)

    assert "1.jpg" in caplog.text
    good = [dataset[index] for index in range(1, 14)]
    torch.testing.assert_close([images, labels], data.default_collate([*good, good[0]]))


@pytest.mark.parametrize(("index", "error"), [(14, IndexError), (1.5, TypeError)])
def test_a_bad_index_is_an_error(root, index, error):
    with pytest.raises(error, match="sampler"):
        list(DataLoader(ImageFolder(root, exact()), 2, sampler=[0, index]))


def test_a_loader_that_has_been_used_can_be_pickled(root):
    loader = DataLoader(ImageFolder(root, exact()), 4)
    batches = list(loader)

    torch.testing.assert_close(list(pickle.loads(pickle.dumps(loader))), batches)


def test_a_pass_that_is_left_ends_its_threads(root):
    before = threading.active_count()

    for _ in DataLoader(ImageFolder(root, exact()), 1, num_workers=2):
        assert threading.active_count() > before
        break

    assert threading.active_count() == before


def test_torch_moves_batches_to_a_device_that_only_it_knows(root):
    images, labels = next(iter(DataLoader(ImageFolder(root, exact()), 4, device="meta")))

    assert images.is_meta
    assert labels.is_meta


@pytest.mark.gpu
def test_a_python_transform_of_floats_gets_tensors_on_the_host(root):
    dataset = ImageFolder(root, exact(lambda image: image + torch.ones(image.shape)))

    with pytest.warns(recio.RecioWarning, match="runs in Python"):
        batches = list(DataLoader(dataset, 4, device="cuda"))

    assert batches[0][0].is_cuda
    torch.testing.assert_close(batches, list(data.DataLoader(dataset, 4)), check_device=False)


@pytest.mark.gpu
def test_a_gpu_gets_images_of_several_sizes(root):
    dataset = ImageFolder(root, v1.ToTensor())

    batches = list(DataLoader(dataset, 4, collate_fn=list, device="cuda"))

    assert batches[0][0][0].is_cuda
    torch.testing.assert_close(
        batches, list(data.DataLoader(dataset, 4, collate_fn=list)), check_device=False
    )


@pytest.mark.gpu
def test_a_gpu_draws_timms_recipe_as_the_cpu_does(root):
    transform = timm_data.create_transform(
        32, is_training=True, auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.5, re_mode="pixel"
    )
    dataset = timm_data.ImageDataset(str(root), transform=transform)

    on_gpu, on_cpu = (two_epochs(DataLoader(dataset, 4, True, device=device)) for device in ("cuda", "cpu"))

    torch.testing.assert_close(on_gpu, on_cpu, check_device=False, atol=1e-3, rtol=0)
