"""What the golden files do not show of ImageRecordIter's pixels."""

import io
import struct

import cv2
import numpy as np
import pytest
from PIL import Image
from records.recfiles import payload, write_rec

import recio
import recio.mxnet as mx

NOISE = np.random.default_rng(0).integers(0, 256, (21, 21, 4), np.uint8)
RGB = NOISE[..., :3]


@pytest.fixture
def run(tmp_path):
    """Gives `count` augmented copies of an image, as NHWC."""

    def augmented(image=RGB, count=8, channels=3, size=None, **arguments):
        encoded = io.BytesIO()
        Image.fromarray(image).save(encoded, "PNG")
        write_rec(tmp_path / "a.rec", [payload(0, i, encoded.getvalue()) for i in range(count)])
        shape = (channels, *(size or image.shape[:2]))
        iterator = mx.io.ImageRecordIter(
            path_imgrec=tmp_path / "a.rec", data_shape=shape, batch_size=count, verbose=False, **arguments
        )
        return iterator.next().data[0].asnumpy().transpose(0, 2, 3, 1)

    return augmented


@pytest.mark.parametrize(("name", "channel"), [("random_h", 0), ("random_l", 1), ("random_s", 2)])
def test_hsl_shift_is_opencvs_with_one_clamped_offset(run, name, channel):
    hls = cv2.cvtColor(RGB, cv2.COLOR_RGB2HLS).astype(int)
    shifted = [
        np.clip(hls + np.eye(3)[channel] * d, 0, [180, 255, 255]).astype(np.uint8) for d in range(-40, 41)
    ]
    candidates = np.stack([cv2.cvtColor(each, cv2.COLOR_HLS2RGB) for each in shifted])

    errors = np.abs(run(**{name: 40})[:, None] - candidates).mean(axis=(2, 3, 4))

    assert errors.min(axis=1).max() < 0.4  # OpenCV rounds ties of the lightness in float32
    assert len(set(errors.argmin(axis=1))) > 4


@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation"])
def test_jitter_blends_with_mxnets_gray(run, name):
    gray = np.rint(RGB @ [0.114, 0.587, 0.299])[..., None]
    other = {"brightness": 0, "contrast": gray.mean(), "saturation": gray}[name]
    factors = np.linspace(0.5, 1.5, 501)[:, None, None, None]
    candidates = np.clip(np.rint(factors * RGB + (1 - factors) * other), 0, 255)

    errors = np.abs(run(**{name: 0.5})[:, None] - candidates).max(axis=(2, 3, 4))

    assert errors.min(axis=1).max() <= 1
    assert len(set(errors.argmin(axis=1))) > 4


def test_pca_noise_adds_one_offset_to_each_channel_and_clamps(run):
    for image in run(pca_noise=1):
        inside = (image > 0) & (image < 255)
        offsets = [(image - RGB)[..., c][inside[..., c]][0] for c in range(3)]

        np.testing.assert_array_equal(image, np.clip(RGB + np.array(offsets), 0, 255))


@pytest.mark.parametrize(
    "arguments", [{"brightness": 0.4}, {"contrast": 0.4}, {"random_l": 50}, {"pca_noise": 1}]
)
def test_colour_augmenters_take_grey_images_and_leave_alpha(run, arguments):
    gray = run(NOISE[..., 0], channels=1, **arguments, saturation=0.4, random_h=20)
    rgba = run(NOISE, channels=4, **arguments)

    assert len({image.tobytes() for image in gray}) > 4
    np.testing.assert_array_equal(rgba[..., :3], run(**arguments))
    np.testing.assert_array_equal(rgba[..., 3], [NOISE[..., 3]] * 8)


def test_rotation_may_be_negative_or_come_from_a_list(run):
    turns = [run(rotate=angle)[0] for angle in (90, -90)]

    np.testing.assert_array_equal(turns[0][1:], np.rot90(RGB)[:-1])  # the pivot is half a pixel off centre
    np.testing.assert_array_equal(turns[1][:, 1:], np.rot90(RGB, -1)[:, :-1])
    assert {each.tobytes() for each in run(rotate_list="90,270")} == {each.tobytes() for each in turns}


def test_image_size_bounds_pad_the_canvas(run):
    [image] = run(count=1, size=(25, 25), min_img_size=25, fill_value=7)

    np.testing.assert_array_equal(image, np.pad(RGB, [(2, 2), (2, 2), (0, 0)], constant_values=7))


def test_padding_is_transparent(run):
    assert run(NOISE, channels=4, size=(23, 23), pad=1, fill_value=9)[0, 0, 0].tolist() == [9, 9, 9, 0]


@pytest.mark.parametrize("code", [1, 3, 4])
def test_small_image_is_enlarged_with_the_chosen_method(run, code):
    [image] = run(count=1, size=(42, 30), inter_method=code)

    np.testing.assert_array_equal(image, cv2.resize(RGB, (42, 42), interpolation=code)[:, 6:36])


def test_random_interpolation_uses_all_five_methods(run):
    found = run(count=60, size=(8, 8), resize=8, inter_method=10, dtype="uint8")

    assert {each.tobytes() for each in found} == {
        cv2.resize(RGB, (8, 8), interpolation=m).tobytes() for m in range(5)
    }


def test_image_below_the_largest_crop_size_is_always_an_error(run):
    with pytest.raises(recio.DecodeError, match=r"record 0 .*a crop that is 22 pixels high and 22 wide"):
        run(min_crop_size=2, max_crop_size=22)


@pytest.mark.filterwarnings("ignore:mean_r")
def test_new_mean_image_is_of_plain_pixels_and_is_subtracted_before_the_flip(run, tmp_path):
    arguments = {
        "mean_img": tmp_path / "mean.nd",
        "mean_r": 50,
        "std_g": 2,
        "scale": 0.5,
        "rand_mirror": True,
    }
    other = 255 - RGB

    assert not run(**arguments).any()
    expected = ((other.astype(np.float32) - RGB) * [0.5, 0.25, 0.5]).astype(np.float32)
    assert {each.tobytes() for each in run(other, **arguments)} == {
        expected.tobytes(),
        expected[:, ::-1].tobytes(),
    }
    as_int8 = run(other, mean_img=tmp_path / "mean.nd", dtype="int8", mirror=True)[0]
    np.testing.assert_array_equal(as_int8, np.clip(other.astype(int) - RGB, -128, 127)[:, ::-1])


@pytest.mark.parametrize(
    "head",
    [
        struct.pack("<IiI3q", 0xF993FACA, 0, 3, 3, 21, 21),
        struct.pack("<II3q", 0xF993FAC8, 3, 3, 21, 21),
        struct.pack("<4I", 3, 3, 21, 21),
    ],
    ids=["newest", "older", "oldest"],
)
def test_mean_images_of_other_mxnet_versions_load_unless_they_are_unfit(run, tmp_path, head):
    path = tmp_path / "mean.nd"
    data = (
        struct.pack("<3Q", 0x112, 0, 1)
        + head
        + struct.pack("<3i", 1, 0, 0)
        + np.full(1323, 2, "<f4").tobytes()
    )
    path.write_bytes(data + bytes(8))

    np.testing.assert_array_equal(run(mean_img=path)[0], RGB - 2.0)
    with pytest.raises(ValueError, match=r"its shape is \(3, 21, 21\)"):
        run(mean_img=path, size=(8, 8))
    for damaged, message in ((data[:-4], "cut off"), (b"junk", "not one float32 image")):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=message):
            run(mean_img=path)
