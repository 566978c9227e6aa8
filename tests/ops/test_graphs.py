"""An operator that is captured in a CUDA graph replays correctly, or is refused."""

import gc

import numpy as np
import pytest
from pinned.simulated_driver import Machine, in_a_new_process

from recio import ops
from recio.errors import DeviceError
from recio.ops._core import _dispatch

SHAPE = (2, 3, 6, 8)
WEIGHTS = np.ones((3, 1, 3, 3), np.float32)
# Each call gets the images and the weights, both on the GPU. Its key is a part of its error.
REFUSED = {
    "mask is on the host": lambda x, w: ops.flip(x, -1, mask=[False, True]),
    "sigma is on the host": lambda x, w: ops.gaussian_blur(x, 3, np.ones(2)),
    "w is on the host": lambda x, w: ops.conv2d(x, WEIGHTS, groups=3),
    "bias is on the host": lambda x, w: ops.conv2d(x, w, np.ones(3), groups=3),
    "source is on the host": lambda x, w: ops.masked_scatter(x, x, np.ones(SHAPE, np.float32)),
    "uploads mean and std": lambda x, w: ops.normalize(x, 0.123, 0.456),
    "how many elements are selected": lambda x, w: ops.nonzero(x),
}


def check_refusals(x, w):
    for cause, call in REFUSED.items():
        with pytest.raises(DeviceError, match=f"cannot be captured in a CUDA graph: .*{cause}") as caught:
            call(x, w)
        assert caught.value.remedy


@pytest.mark.posix
@in_a_new_process
def test_what_a_graph_cannot_replay_is_refused_before_any_work_is_queued():
    machine = Machine(gpus=1)
    x = machine.cupy.empty(SHAPE, np.float32)
    w = machine.cupy.empty(WEIGHTS.shape, np.float32)
    stream = machine.cupy.cuda.Stream(non_blocking=True)
    REFUSED["mask is on the host"](x, w)  # A plan that already exists changes nothing.
    ops.normalize(x, 0.5, 2)
    machine.thread.cupy_streams[0] = stream

    with machine.capture(stream.ptr):
        check_refusals(x, w)
        ops.gaussian_blur(x, 3, 1.0)
        ops.normalize(x, 0.5, 2)

    assert not machine.queues[stream.ptr].waiting


@pytest.mark.gpu
@pytest.mark.captures_graph
def test_a_capture_goes_on_after_a_refusal():
    torch = pytest.importorskip("torch")
    x = torch.ones(SHAPE, device="cuda")
    w = torch.as_tensor(WEIGHTS, device="cuda")
    graph = torch.cuda.CUDAGraph()

    with torch.cuda.graph(graph):
        check_refusals(x, w)
        doubled = x * 2
    graph.replay()

    assert (doubled == 2).all()


@pytest.mark.gpu
@pytest.mark.captures_graph
def test_a_graph_replays_with_new_values_after_its_plans_are_forgotten():
    torch = pytest.importorskip("torch")
    x = torch.rand(SHAPE, device="cuda")
    w = torch.as_tensor(WEIGHTS, device="cuda")
    mask = torch.tensor([False, True], device="cuda")
    sigma = torch.tensor([0.5, 1.5], device="cuda")

    def step():
        blurred = ops.gaussian_blur(ops.flip(x, -1, mask=mask), 3, sigma)
        return ops.conv2d(ops.normalize(blurred, [0.1, 0.2, 0.3], 0.5), w, groups=3)

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step()
    _dispatch._plans.clear()
    gc.collect()
    _reusing_freed_memory = [torch.full((6,), 99.0, device="cuda") for _ in range(4096)]
    x.copy_(torch.rand(SHAPE))
    mask.logical_not_()
    graph.replay()

    assert torch.equal(result, step())
