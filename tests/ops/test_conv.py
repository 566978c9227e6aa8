import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ops.arrays import FLOATS, Gpu, everywhere, few_examples, scrambled, seeds

from recio import ops
from recio.ops._conv import _cudnn, _methods
from recio.ops._core import _dispatch

torch = pytest.importorskip("torch")

MIB = 2**20
TOLERANCES = {"float16": 2e-3, "bfloat16": 1e-2, "float32": 1e-5, "float64": 1e-13}  # of the relative error
KINDS = {"dense": (1, 5, 9), "grouped": (2, 8, 4), "depthwise": (3, 1, 1), "multiplied": (4, 1, 3)}


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual.astype(np.float64) - expected) / max(np.linalg.norm(expected), 1e-30)


def check_random_case(place, rng, kind, dtype, layout, **options):
    groups, group_channels, group_filters = KINDS[kind]
    taps = rng.integers(1, 6, 2)
    geometry = {
        "stride": tuple(rng.choice([1, 1, 2, 3], 2).tolist()),
        "padding": tuple(rng.integers(0, 4, 2).tolist()),
        "dilation": tuple(rng.choice([1, 1, 2], 2).tolist()),
        "groups": groups,
    }
    x = rng.normal(size=(rng.integers(1, 4), groups * group_channels, *rng.integers(9, 40, 2))).astype(dtype)
    w = rng.normal(size=(groups * group_filters, group_channels, *taps)).astype(dtype)
    bias = rng.normal(size=len(w)).astype(dtype) if rng.random() < 0.7 else None
    there, back = ((0, 2, 3, 1), (0, 3, 1, 2)) if layout == "NHWC" else ((0, 1, 2, 3),) * 2
    given_x, given_w = (place.put(scrambled(rng, array.transpose(there))) for array in (x, w))
    arguments = (given_x, given_w, place.put(bias))

    actual = place.get(ops.conv2d(*arguments, layout=layout, allow_tf32=False, **geometry, **options))

    doubles = (
        None if array is None else torch.from_numpy(array.astype(np.float64)) for array in (x, w, bias)
    )
    expected = torch.nn.functional.conv2d(*doubles, **geometry).numpy()
    assert actual.dtype == dtype
    assert relative_error(actual.transpose(back), expected) < TOLERANCES[dtype.name]
    return ops.conv2d_plan(*arguments, layout=layout, allow_tf32=False, **geometry, **options)


@everywhere
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@few_examples
@given(rng=seeds, dtype=st.sampled_from(FLOATS))
def test_conv2d_matches_a_float64_reference(place, kind, layout, rng, dtype):
    plan = check_random_case(place, rng, kind, dtype, layout)

    if place is Gpu and KINDS[kind][1] == 1:
        assert (plan.algorithm, plan.workspace_bytes) == ("depthwise", 0)


@pytest.mark.gpu
@pytest.mark.parametrize("tune", ["off", "limited_workspace"])
@pytest.mark.parametrize("limit_mb", [0, 0.03])
def test_a_tight_limit_changes_no_result(tune, limit_mb):
    for seed in range(8):
        rng, dtype = np.random.default_rng(seed), FLOATS[seed % len(FLOATS)]
        layout = ("NCHW", "NHWC")[seed // 4]
        plan = check_random_case(Gpu, rng, "grouped", dtype, layout, tune=tune, workspace_limit_mb=limit_mb)
        assert plan.workspace_bytes <= limit_mb * MIB


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["dense", "grouped"])
def test_without_cudnn_our_own_kernel_runs(monkeypatch, kind):
    monkeypatch.setattr(_cudnn, "library", lambda: None)
    monkeypatch.setattr(_methods, "_choices", _dispatch.Cache())
    monkeypatch.setattr(_dispatch, "_plans", _dispatch.Cache())
    for seed in range(12):
        rng, dtype, layout = (
            np.random.default_rng(seed),
            FLOATS[seed % len(FLOATS)],
            ("NCHW", "NHWC")[seed % 3 % 2],
        )
        plan = check_random_case(Gpu, rng, kind, dtype, layout, tune=("off", "fastest")[seed // 6])
        assert (plan.algorithm, plan.workspace_bytes) == ("direct", 0)


@everywhere
def test_host_weights_take_the_images_dtype(place):
    image = np.arange(12, dtype=np.float16).reshape(1, 3, 4)

    actual = place.get(ops.conv2d(place.put(image), [[[[-1, 1]]]], [0.5]))

    assert actual.dtype == np.float16
    assert actual.tolist() == [[[1.5] * 3] * 3]


@everywhere
def test_an_empty_batch_gives_an_empty_result(place):
    x, w = place.put(np.ones((0, 3, 8, 8), np.float32)), place.put(np.ones((4, 3, 3, 3), np.float32))
    assert ops.conv2d(x, w, tune="limited_workspace").shape == (0, 4, 6, 6)


@everywhere
def test_bad_arguments_are_named(place):
    x, w = place.put(np.ones((1, 4, 8, 8), np.float32)), place.put(np.ones((6, 4, 3, 3), np.float32))
    for error, message, options in [
        (ValueError, "x has 4 channels, and w has 6 filters of 4 channels", {"groups": 2}),
        (ValueError, "do not match in NHWC", {"layout": "NHWC"}),
        (ValueError, "larger than the padded image", {"dilation": 4}),
        (ValueError, r"bias has shape \(4,\)", {"bias": np.ones(4)}),
        (ValueError, "stride=0", {"stride": 0}),
        (TypeError, "padding='same'", {"padding": "same"}),
        (ValueError, "workspace_limit_mb=-1", {"workspace_limit_mb": -1}),
        (TypeError, "workspace_limit_mb=None", {"workspace_limit_mb": None}),
        (TypeError, "groups=1.5", {"groups": 1.5}),
        (TypeError, "unexpected keyword argument 'strides'", {"strides": 2}),
        (ValueError, "tune='on'", {"tune": "on"}),
    ]:
        for function in (ops.conv2d, ops.conv2d_plan):
            with pytest.raises(error, match=message):
                function(x, w, **options)


@pytest.fixture
def hungry():
    """A convolution for which cuDNN likes a large workspace, and its float64 result."""
    if _cudnn.library() is None:
        pytest.skip("needs cuDNN")
    generator = torch.Generator("cuda").manual_seed(0)
    x, w, bias = (
        torch.randn(shape, device="cuda", generator=generator)
        for shape in ((61, 128, 56, 56), (128, 128, 3, 3), 128)
    )
    return (x, w, bias), torch.nn.functional.conv2d(x.double(), w.double(), bias.double(), padding=1)


def error_on_gpu(actual, expected):
    return float((actual - expected).norm() / expected.norm())


def with_peak_scratch(call):
    """The result, and the most bytes that were held at once beyond it."""
    torch.cuda.reset_peak_memory_stats()
    result = call()
    stats = torch.cuda.memory_stats()
    return result, stats["requested_bytes.all.peak"] - stats["requested_bytes.all.current"]


@pytest.mark.gpu
@pytest.mark.large(host_gib=0.5, device_gib=1)
@pytest.mark.parametrize("tune", ["off", "limited_workspace"])
@pytest.mark.parametrize("limit_mb", [0, 8, 64])
def test_the_limit_binds_the_choice_and_the_trials(hungry, tune, limit_mb, record_property):
    arrays, expected = hungry
    options = {"padding": 1, "tune": tune, "workspace_limit_mb": limit_mb}

    actual, peak = with_peak_scratch(lambda: ops.conv2d(*arrays, **options))

    plan = ops.conv2d_plan(*arrays, **options)
    record_property("peak", f"{peak / MIB:.2f} MiB, {plan}")
    assert plan.workspace_bytes <= peak <= limit_mb * MIB
    assert error_on_gpu(actual, expected) < 1e-3


@pytest.mark.gpu
@pytest.mark.large(host_gib=0.5, device_gib=1)
@pytest.mark.parametrize("tune", ["off", "limited_workspace"])
@pytest.mark.parametrize("limit_mb", [0, 8, 64])
def test_the_limit_binds_cupys_pool_and_the_copy_of_a_strided_batch(hungry, tune, limit_mb):
    import cupy

    (x, w, bias), expected = hungry
    arrays, pool = map(cupy.from_dlpack, (x[::2], w, bias)), cupy.cuda.MemoryPool()

    with cupy.cuda.using_allocator(pool.malloc):
        actual = ops.conv2d(*arrays, padding=1, tune=tune, workspace_limit_mb=limit_mb)

    assert pool.total_bytes() - actual.nbytes <= limit_mb * MIB  # all that it ever took from the driver
    assert error_on_gpu(torch.from_dlpack(actual), expected[::2]) < 1e-3


@pytest.mark.gpu
@pytest.mark.large(host_gib=0.5, device_gib=1)
def test_without_a_tight_limit_that_shape_takes_more(hungry):
    arrays, expected = hungry
    for options in ({}, {"tune": "fastest", "workspace_limit_mb": 0}):
        plan = ops.conv2d_plan(*arrays, padding=1, **options)

        actual, peak = with_peak_scratch(lambda options=options: ops.conv2d(*arrays, padding=1, **options))

        assert plan.algorithm.startswith("cudnn")
        assert peak == plan.workspace_bytes > 64 * MIB  # equal, so the trials did not run again
        assert error_on_gpu(actual, expected) < 1e-3
    assert error_on_gpu(ops.conv2d(*arrays, padding=1, allow_tf32=False), expected) < 1e-5


@pytest.mark.gpu
@pytest.mark.large(host_gib=0.5, device_gib=1)
@pytest.mark.parametrize("tune", ["off", "limited_workspace"])
def test_a_full_gpu_costs_only_speed(hungry, tune):
    arrays, expected = hungry
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + arrays[0].nbytes + 24 * MIB
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        actual = ops.conv2d(*arrays, padding=1, tune=tune, workspace_limit_mb=999)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)

    assert error_on_gpu(actual, expected) < 1e-3
