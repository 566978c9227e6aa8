"""A transform that recio cannot translate runs in Python, or is refused with the reason."""

import inspect
import operator
import random
import threading
import time

import numpy as np
import pytest
from PIL import ImageOps
from pytorch.like_torchvision import EXACT, MEAN, STD, by_recio, largest_difference

import recio

torch = pytest.importorskip("torch")
v1 = pytest.importorskip("torchvision.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")

# A step that falls back to Python fails a test, unless the test expects its warning.
pytestmark = pytest.mark.filterwarnings("error::recio.RecioWarning", "ignore:The transform `ToTensor")


class Mirror:
    def __call__(self, image):
        return ImageOps.mirror(image)


class WiderCrop(v1.CenterCrop):
    def forward(self, image):
        return super().forward(image.resize((image.width * 2, image.height)))


class PassesOn:
    def __init__(self, inner):
        self.inner = inner

    def __call__(self, image):
        """A docstring makes no difference."""
        return self.inner(image)


class OnlyLooksLikeAWrapper(PassesOn):
    def __call__(self, image):
        return self.inner(image).rotate(90)


IN_PYTHON = {
    "grayscale": [v1.CenterCrop(16), v1.Lambda(ImageOps.grayscale), v1.ToTensor(), v1.Normalize([0.5], [2])],
    "Mirror": [v1.CenterCrop(16), v1.RandomApply([Mirror()], p=1), Mirror(), Mirror(), v1.ToTensor()],
    "flip": [v1.CenterCrop(16), v1.RandomApply([v1.Pad(1), ImageOps.flip], p=1), v1.ToTensor()],
    "WiderCrop": [WiderCrop(16), v1.ToTensor()],
    "Pad": [v1.CenterCrop(16), v1.Pad(-2), v1.ToTensor()],
    "Resize": [v1.Resize((8, 8), v1.InterpolationMode.BOX), v1.ToTensor()],
    "RandomRotation": [
        v1.CenterCrop((20, 28)),
        v1.RandomRotation((30, 30), expand=True, center=(3, 4)),
        v1.ToTensor(),
    ],
    "OnlyLooksLikeAWrapper": [OnlyLooksLikeAWrapper(v1.CenterCrop(16)), v1.ToTensor()],
    "array, RandomInvert": [v1.CenterCrop(16), np.array, v2.RandomInvert(1), v1.ToTensor()],
    "array, flipud": [v1.CenterCrop(16), np.array, np.flipud, v1.Lambda(np.copy), v1.ToTensor()],
    r"<lambda> \(test_untranslated.py, line \d+\)": [
        v1.CenterCrop(16),
        v1.ToTensor(),
        v1.Lambda(lambda tensor: 1 - tensor),
        v1.Normalize(0.5, 0.5),
    ],
}


@pytest.mark.parametrize("name", IN_PYTHON)
def test_a_transform_without_a_translation_runs_in_python_with_one_warning(root, name):
    with pytest.warns(recio.RecioWarning, match=f"no native translation of {name}") as caught:
        difference = largest_difference(root, v1.Compose(IN_PYTHON[name]))

    assert difference <= EXACT
    assert [each.filename for each in caught] == [inspect.getfile(by_recio)]


@pytest.mark.filterwarnings("ignore:RandomErasing")
def test_erasing_a_pil_image_writes_levels(root):
    with pytest.warns(recio.RecioWarning, match="RandomErasing"):
        images = by_recio(root, [v2.CenterCrop(16), v2.RandomErasing(1, value=255), v2.ToTensor()])

    assert images.amax((1, 2, 3)).tolist() == [1] * 14


class KeepsItsImage:
    def __call__(self, image):
        self.image = image
        time.sleep(0.003)
        return self.image


class FillsItsBuffer:
    def __init__(self):
        self.buffer = np.empty((8, 8, 3), np.uint8)

    def __call__(self, image):
        self.buffer[:] = image
        time.sleep(0.003)
        return self.buffer


def behind_a_lambda():
    inner = KeepsItsImage()
    return v1.Lambda(lambda image: inner(image))


@pytest.mark.parametrize("make", [KeepsItsImage, FillsItsBuffer, behind_a_lambda])
def test_threads_take_turns_in_a_transform_that_keeps_state(root, make):
    with pytest.warns(recio.RecioWarning, match="runs in Python.*Only one thread at a time"):
        difference = largest_difference(
            root, v1.Compose([v1.CenterCrop(8), make(), v1.ToTensor()]), threads=4
        )

    assert difference <= EXACT


def test_threads_run_a_transform_that_keeps_nothing_at_once(root):
    both = threading.Barrier(2, timeout=20)

    class Meets:
        def __init__(self):
            self.sizes = [(8, 8)]
            self.inner = v1.CenterCrop(8)

        def __call__(self, image):
            if is_loading:
                both.wait()
            return self.inner(image)

    is_loading = False
    with pytest.warns(recio.RecioWarning, match=r"runs in Python.*in no fixed order\.$"):
        loader = recio.Loader(root, 14, [Meets(), v1.CenterCrop(8)], threads=2)
    is_loading = True

    assert len(list(loader)) == 1


def test_one_grey_result_in_the_trial_does_not_make_every_image_grey(root):
    modes = ["L"]

    def rarely_gray(image):
        return image.convert(modes.pop() if modes else "RGB")

    with pytest.warns(recio.RecioWarning, match="rarely_gray"):
        difference = largest_difference(
            root, v1.Compose([v1.CenterCrop(8), rarely_gray, v2.RGB(), v1.ToTensor()])
        )

    assert difference <= EXACT


def test_colours_that_the_trial_did_not_show_are_not_dropped_in_silence(root):
    def gray_if_large(image):
        return image.convert("L") if image.width > 100 else image

    with pytest.warns(recio.RecioWarning, match="gray_if_large"):
        loader = recio.Loader(root, 2, v1.Compose([gray_if_large, v2.RGB(), v1.CenterCrop(8)]))

    with pytest.raises(TypeError, match=r"gray_if_large.*another type or number of channels"):
        list(loader)


def test_a_transform_that_reads_exif_is_refused(root):
    transform = v1.Lambda(lambda image: ImageOps.exif_transpose(image.convert("RGB")))

    with pytest.raises(TypeError, match=r"reads the image's EXIF.*exif=True"):
        recio.Loader(root, 2, transform)


def test_a_wrapper_that_only_passes_the_image_on_is_seen_through(root):
    assert largest_difference(root, PassesOn(v1.Compose([v1.CenterCrop(8), v1.ToTensor()]))) <= EXACT


def test_trying_a_python_transform_leaves_the_global_generators_alone(root):
    def draws(image):
        return image.rotate(random.random() + np.random.rand() + torch.rand(()).item())

    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = states()
    with pytest.warns(recio.RecioWarning):
        recio.Loader(root, 2, v1.Compose([draws, v1.CenterCrop(8)]))

    assert states() == before


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([v1.Normalize(MEAN, STD), v1.ColorJitter(0.5)], "ColorJitter has no native translation here"),
        (
            [v1.RandomErasing(), v1.RandomHorizontalFlip()],
            "RandomHorizontalFlip has no native translation here",
        ),
        ([v1.Normalize(MEAN, STD), v1.CenterCrop(99)], "CenterCrop has no native translation here"),
        ([v1.Lambda(lambda tensor: tensor * 2 - 1)], "gives a tensor of torch.float32.* from -1 to 1"),
    ],
)
def test_what_8_bit_pixels_cannot_hold_is_refused(root, steps, message):
    with pytest.raises(TypeError, match=f"{message}.*postprocess"):
        recio.Loader(root, 2, v1.Compose([v1.CenterCrop(8), v1.ToTensor(), *steps]))


def test_an_object_that_does_not_take_an_image_is_named_with_its_error(root):
    with pytest.raises(TypeError, match=r"itemgetter has no native translation, and raises TypeError"):
        recio.Loader(root, 2, [operator.itemgetter("image")])


def test_a_class_in_place_of_a_transform_is_refused(root):
    with pytest.raises(TypeError, match=r"Make one with ToTensor\(\.\.\.\)"):
        recio.Loader(root, 2, v1.Compose([v1.CenterCrop(8), v1.ToTensor]))
