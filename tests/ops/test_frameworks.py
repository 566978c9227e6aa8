"""Each framework gets its own kind of array back, on its own stream and from its own allocator."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ops.arrays import assert_same

from recio import ops
from recio.errors import DeviceError

VALUES = np.random.default_rng(0).integers(-3, 4, (2, 3, 6, 8)).astype(np.float32)
WEIGHTS = np.random.default_rng(1).integers(-1, 2, (4, 3, 3, 3)).astype(np.float32)
CALLS = {
    "cumsum": lambda x: ops.cumsum(x, 1),
    "cummin": lambda x: ops.cummin(x),
    "flip": lambda x: ops.flip(x, -1, mask=[False, True][: len(x)]),
    "less": lambda x: ops.less(x, x[:1, :, :1]),
    "scalar": lambda x: ops.greater(0.5, x),
    "boolean_mask": lambda x: ops.boolean_mask(x, x),
    "unique_consecutive": ops.unique_consecutive,
    "sobel": lambda x: ops.sobel(x, direction="x"),
    "blur": lambda x: ops.gaussian_blur(x, 3, np.zeros(len(x))),
    "normalize": lambda x: ops.normalize(x, [0, 1, 2], 0.5),
    "conv2d": lambda x: ops.conv2d(x, WEIGHTS, padding=1),
}
on_both = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


def on_jax_device(jax, values, device):
    try:
        return jax.device_put(values, jax.devices(device)[0])
    except RuntimeError:
        pytest.skip("needs JAX with CUDA")


@on_both
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("samples", [2, 0])
def test_torch_in_torch_out(torch, device, dtype, samples):
    x = torch.from_numpy(VALUES[:samples]).to(
        device, getattr(torch, dtype), memory_format=torch.channels_last
    )
    for name, call in CALLS.items():
        result, expected = call(x), torch.from_numpy(call(VALUES[:samples]))

        assert result.device == x.device, name
        assert result.dtype == (torch.bool if expected.dtype == torch.bool else x.dtype), name
        assert torch.equal(result.cpu().to(expected.dtype), expected), name


@on_both
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("samples", [2, 0])
def test_jax_in_jax_out(jax, device, dtype, samples):
    values = VALUES[:samples].astype(getattr(jax.numpy, dtype))
    x = on_jax_device(jax, values, device)
    for call in CALLS.values():
        result = call(x)

        assert isinstance(result, jax.Array)
        assert result.device == x.device
        assert_same(np.asarray(result), call(values))


@on_both
def test_jax_refuses_what_it_would_narrow_or_cannot_do(jax, device):
    x = on_jax_device(jax, np.array([[3, 0, 1], [0, 0, 2]], np.int32), device)
    with pytest.raises(TypeError, match="JAX would narrow"):
        ops.cumsum(x)
    with pytest.raises(TypeError, match="immutable"):
        ops.cummax(x, 0, out=x)
    with pytest.raises(TypeError, match="cannot be traced"):
        jax.jit(ops.flip)(x)
    assert ops.cumsum(x, dtype="int32").tolist() == [3, 3, 4, 4, 4, 6]
    jax.config.update("jax_enable_x64", True)
    try:
        assert [axis.tolist() for axis in ops.nonzero(x)] == [[0, 0, 1], [0, 2, 2]]
        assert ops.count_nonzero(x).tolist() == 3
    finally:
        jax.config.update("jax_enable_x64", False)


@on_both
def test_a_tensor_that_requires_grad_is_refused_even_after_its_shape_was_planned(torch, device):
    x = torch.ones(5, device=device)
    out = torch.empty(5, device=device)
    assert ops.cumsum(x, out=out) is out
    assert out.tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(ValueError, match="detach"):
        ops.cumsum(x.requires_grad_(), out=out)


@on_both
def test_a_lazily_negated_view_is_refused_even_after_its_shape_was_planned(torch, device):
    z = torch.tensor([1j, 2j], device=device)
    assert ops.cumsum(z.imag).tolist() == [1, 3]
    with pytest.raises(ValueError, match="resolve_neg"):
        ops.cumsum(z.conj().imag)


@on_both
def test_an_out_whose_elements_share_memory_is_refused(torch, device):
    x = torch.ones(4, dtype=torch.bool, device=device)
    for call in (ops.cummax, lambda x, out: ops.less(x, 1, out=out)):
        with pytest.raises(ValueError, match="broadcast array"):
            call(x, out=x[:1].clone().expand(4))


def test_lists_and_numbers_are_taken_as_numpy_takes_them():
    assert ops.cumsum([1, 2, 3]).tolist() == [1, 3, 6]
    assert ops.less(1, 2.5)
    assert ops.count_nonzero([0, 4, 4]) == 2
    with pytest.raises(TypeError, match="out= must be an array, not list"):
        ops.cumsum([1], out=[0])
    with pytest.raises(TypeError, match="is not supported"):
        ops.flip(["a"])
    with pytest.raises(TypeError, match="torch or JAX array, not dict"):
        ops.flip({"images": VALUES})


def test_using_the_twins_loads_no_framework():
    code = (
        "import sys, recio.ops as o; o.less([1], 2); assert not {'cupy', 'torch', 'jax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.gpu
def test_frameworks_and_places_do_not_mix(torch):
    import cupy

    x = torch.ones(4, device="cuda")
    with pytest.raises(TypeError, match="a torch array on GPU 0 with a cupy array on GPU 0"):
        ops.less(x, cupy.asarray(np.ones(4)))
    with pytest.raises(TypeError, match="with a numpy array on the host"):
        ops.less(np.ones(4), x)


@pytest.mark.gpu
def test_a_jax_result_is_not_in_memory_that_cupy_will_reuse(jax):
    import cupy

    x, lent = on_jax_device(jax, VALUES, "cuda"), []

    def lend(nbytes):
        lent.append(cupy.get_default_memory_pool().malloc(nbytes))
        return lent[-1]

    with cupy.cuda.using_allocator(lend):
        result = ops.flip(x)

    assert lent
    assert result.unsafe_buffer_pointer() not in [memory.ptr for memory in lent]
    assert_same(np.asarray(result), np.flip(VALUES))


@pytest.mark.gpu
def test_a_new_thread_can_go_on_with_cupy_after_its_first_operator():
    import cupy

    x = cupy.asarray(np.arange(35, dtype=np.int16))

    def work():
        flipped = ops.flip(x)
        return cupy.add(flipped, x, out=flipped).tolist()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(work).result() == [34] * 35


@pytest.mark.gpu
@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_work_is_queued_on_the_callers_stream(torch, framework):
    import cupy

    stream = torch.cuda.Stream()  # it does not wait for the default stream, nor that for it
    tensor = torch.zeros(VALUES.shape, device="cuda")
    x, source = tensor if framework == "torch" else cupy.from_dlpack(tensor), torch.from_numpy(VALUES).cuda()
    for name, call in CALLS.items():
        tensor.zero_()
        call(x)  # compiling would give the stream time to catch up
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(20_000_000)
            tensor.copy_(source)
        with torch.cuda.stream(stream) if framework == "torch" else cupy.cuda.Stream.from_external(stream):
            result = call(x)
        torch.cuda.synchronize()

        assert result.tolist() == call(VALUES).tolist(), name


@pytest.mark.gpu
def test_threads_share_plans(torch):
    inputs = [torch.full((100_000,), value, device="cuda") for value in range(64)]
    ops.cumsum(inputs[0])

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(ops.cumsum, inputs))

    assert [int(result[-1]) for result in results] == [value * 100_000 for value in range(64)]


@pytest.mark.gpu
@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_a_failed_allocation_gives_its_size_and_does_no_harm(torch, framework):
    import cupy

    x = torch.ones(2**20, dtype=torch.int8, device="cuda")
    x = x if framework == "torch" else cupy.from_dlpack(x)

    with pytest.raises(DeviceError, match="cannot allocate 1,099,511,627,776 bytes"):
        ops.less(x[:, None], x)

    assert int(ops.count_nonzero(ops.equal(x, 1))) == 2**20
    assert int(torch.ones(3, device="cuda").sum()) == 3


@pytest.mark.gpu
def test_one_comparison_compiles_one_kernel_and_a_second_process_none(tmp_path):
    code = """if True:
        import cupy, numpy
        from cupy.cuda import compiler
        from recio import ops
        compiled, compile = [], compiler._NVRTCProgram.compile
        def spy(self, *arguments):
            compiled.extend(self.name_expressions or [])
            return compile(self, *arguments)
        compiler._NVRTCProgram.compile = spy
        a, b = (cupy.asarray(numpy.arange(9, dtype=t)) for t in ("int8", "float16"))
        assert ops.less_equal(a, b).get().all()
        print(len(compiled))
    """
    environment = {**os.environ, "CUPY_CACHE_DIR": str(tmp_path)}

    counts = [
        subprocess.check_output([sys.executable, "-c", code], env=environment).strip() for _ in range(2)
    ]

    assert counts == [b"1", b"0"]
