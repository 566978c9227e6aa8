import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ops.arrays import FLOATS, assert_same, everywhere, few_examples, scrambled, seeds

from recio import ops

TOLERANCES = {"uint8": 0.501, "float16": 1e-3, "bfloat16": 8e-3, "float32": 2e-6, "float64": 1e-13}
pixel_types = st.sampled_from([np.dtype("uint8"), *FLOATS])
layouts = st.sampled_from(["NCHW", "NHWC"])
batch_shapes = st.tuples(
    st.integers(1, 3), st.sampled_from([3, 1, 4, 17]), st.integers(1, 40), st.sampled_from([9, 1, 2, 32, 300])
)


def pictures(rng, shape, dtype):
    return (rng.random(shape) * (256 if dtype == np.uint8 else 1)).astype(dtype)


def run_in(place, layout, rng, function, x, *arguments, **options):
    """An operator's result for an NCHW batch that it sees in `layout`, with any strides."""
    given_x = scrambled(rng, x.transpose(0, 2, 3, 1) if layout == "NHWC" else x)
    result = place.get(function(place.put(given_x), *arguments, layout=layout, **options))
    return result.transpose(0, 3, 1, 2) if layout == "NHWC" else result


def each_plane(function, x):
    return np.array([[function(n, plane) for plane in image] for n, image in enumerate(x.astype(np.float64))])


def assert_close(actual, expected, dtype, scale=1):
    assert (actual.dtype, actual.shape) == (dtype, expected.shape)
    np.testing.assert_allclose(actual.astype(np.float64), expected, 0, scale * TOLERANCES[dtype.name])


@everywhere
@pytest.mark.parametrize("per_sample", [False, True])
@few_examples
@given(rng=seeds, shape=batch_shapes, dtype=pixel_types, layout=layouts)
def test_gaussian_blur_equals_opencv(place, per_sample, rng, shape, dtype, layout):
    x, size = pictures(rng, shape, dtype), tuple(rng.choice([1, 3, 15, 17, 23, 33], 2).tolist())
    sigmas = rng.uniform(0.3, 6, (shape[0], 2) if per_sample else 2)
    sigma = place.put(sigmas) if per_sample else tuple(sigmas)

    actual = run_in(place, layout, rng, ops.gaussian_blur, x, size, sigma)

    sigmas = np.broadcast_to(sigmas, (shape[0], 2))
    expected = each_plane(lambda n, p: cv2.GaussianBlur(p, size, sigmaX=sigmas[n, 0], sigmaY=sigmas[n, 1]), x)
    assert_close(actual, expected, dtype)


@everywhere
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_largest_blur_fits(place, dtype):
    x = pictures(np.random.default_rng(8), (20, 400, 2), dtype)

    actual = place.get(ops.gaussian_blur(place.put(x), 255, 40, layout="NHWC"))

    assert_close(actual, cv2.GaussianBlur(x.astype(np.float64), (255, 255), 40), x.dtype)


@everywhere
def test_a_sample_with_sigma_zero_is_left_alone(place):
    x = pictures(np.random.default_rng(9), (2, 3, 20, 20), np.float32)

    actual = place.get(ops.gaussian_blur(place.put(x), 5, np.array([0, 1.5], np.float32)))

    assert_same(actual[0], x[0])
    assert_close(actual[1:], each_plane(lambda _, p: cv2.GaussianBlur(p, (5, 5), 1.5), x[1:]), x.dtype)


@everywhere
@pytest.mark.parametrize("direction", [None, "x", "y"])
@few_examples
@given(rng=seeds, shape=batch_shapes, dtype=pixel_types, layout=layouts)
def test_sobel_equals_opencv(place, direction, rng, shape, dtype, layout):
    x = pictures(rng, shape, dtype)

    actual = run_in(place, layout, rng, ops.sobel, x, direction=direction)

    across = each_plane(lambda _, plane: cv2.Sobel(plane, -1, 1, 0), x)
    down = each_plane(lambda _, plane: cv2.Sobel(plane, -1, 0, 1), x)
    expected = {None: np.hypot(across, down), "x": across, "y": down}[direction]
    assert_close(actual, expected, *((np.dtype("float32"), 255) if dtype == np.uint8 else (dtype, 4)))


@everywhere
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_filters_equal_torchvisions(place, dtype, layout):
    torch = pytest.importorskip("torch")
    functional = pytest.importorskip("torchvision.transforms.v2.functional")
    rng = np.random.default_rng(10)
    x = pictures(rng, (2, 3, 37, 41), np.dtype(dtype))
    tensor, level = torch.from_numpy(x), 1 if dtype == "uint8" else 1e-5

    for factor in (0, 1, 2.5):
        actual = run_in(place, layout, rng, ops.sharpen, x, factor)
        assert actual.dtype == x.dtype
        expected = functional.adjust_sharpness(tensor, factor).numpy()
        np.testing.assert_allclose(actual if dtype == "uint8" else actual.clip(0, 1), expected, 0, 1e-5)
    blurred = run_in(place, layout, rng, ops.gaussian_blur, x, (7, 3))
    np.testing.assert_allclose(blurred.astype(float), functional.gaussian_blur(tensor, [7, 3]), 0, level)
    mean, std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    expected = functional.normalize(functional.to_dtype(tensor, torch.float32, scale=True), mean, std)
    np.testing.assert_allclose(run_in(place, layout, rng, ops.normalize, x, mean, std), expected, 0, 1e-5)


@everywhere
@few_examples
@given(rng=seeds, shape=batch_shapes, dtype=pixel_types, target=st.sampled_from(FLOATS), layout=layouts)
def test_normalize_gives_the_asked_dtype(place, rng, shape, dtype, target, layout):
    x, mean = pictures(rng, shape, dtype), rng.random(shape[1])

    actual = run_in(place, layout, rng, ops.normalize, x, mean, 0.5, dtype=target)

    expected = (x.astype(np.float64) / (255 if dtype == np.uint8 else 1) - mean[:, None, None]) / 0.5
    assert_close(actual, expected, target, 2)
    if dtype != np.float64:
        assert_same(actual, ops.normalize(x, mean, 0.5, dtype=target))


@everywhere
@pytest.mark.parametrize("shape", [(0, 3, 8, 8), (2, 3, 0, 8), (3, 8, 0), (3, 8, 8)])
def test_empty_batches_and_single_images_keep_their_shape(place, shape):
    x = place.put(np.ones(shape, np.float32))
    results = ops.gaussian_blur(x, 3), ops.sharpen(x), ops.sobel(x), ops.normalize(x, 0.5, 0.25)
    for result, value in zip(results, (1, 1, 0, 2), strict=True):
        assert_close(place.get(result), np.full(shape, value), np.dtype("float32"))


@everywhere
def test_bad_arguments_are_named(place):
    x = place.put(np.ones((3, 1, 8, 8), np.float32))
    for error, message, call in [
        (ValueError, "odd sizes of at most 255", lambda: ops.gaussian_blur(x, 4)),
        (ValueError, "odd sizes of at most 255", lambda: ops.gaussian_blur(x, 257)),
        (ValueError, "sigma=-1.0", lambda: ops.gaussian_blur(x, 3, np.array([1, -1.0, 1]))),
        (ValueError, "or an array with one for each sample", lambda: ops.gaussian_blur(x, 3, [1, 2, 3])),
        (ValueError, r"expected \(3,\) or \(3, 2\)", lambda: ops.gaussian_blur(x, 3, np.ones(2))),
        (ValueError, "layout='CHW'", lambda: ops.sobel(x, layout="CHW")),
        (ValueError, "expected a batch in NCHW", lambda: ops.sobel(x[0, 0])),
        (TypeError, "images of dtype int64", lambda: ops.sobel(place.put(np.ones((1, 2, 2), np.int64)))),
        (ValueError, "mean has 3 values", lambda: ops.normalize(x, [0, 0, 0], 1)),
        (ValueError, "cannot divide by 0", lambda: ops.normalize(x, 0, 0)),
        (ValueError, "mean=None: expected finite numbers", lambda: ops.normalize(x, None, 1)),
        (TypeError, "factor=None: expected a number", lambda: ops.sharpen(x, None)),
        (ValueError, "factor=-1", lambda: ops.sharpen(x, -1)),
    ]:
        with pytest.raises(error, match=message):
            call()
