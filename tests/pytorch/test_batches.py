"""A `Loader` has what scripts read from a DataLoader, and a `Batch` is a pair that keeps its attributes."""

import gc
import os
import weakref

import numpy as np
import pytest
from epochs import small_loader, small_rec
from programs import output_of

import recio
from recio import transforms as T

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def rec(tmp_path_factory):
    return small_rec(tmp_path_factory.mktemp("batches") / "train.rec", 11)


def padded_batches(rec, framework="torch"):
    return list(small_loader(rec, 4, dtype="float32", framework=framework, last_batch="pad", shuffle=True))


def attributes(batch):
    return type(batch), batch.valid, batch.indices.tolist(), batch.names


def test_a_batch_is_a_tuple_of_two_that_compares_by_identity(rec):
    first, second, _ = padded_batches(rec)

    assert isinstance(first, tuple)
    assert len(first) == 2
    assert first[-1] is first.labels
    assert [first, second].index(second) == 1
    assert len({first, second}) == 2


@pytest.mark.parametrize("library", ["lightning", "torch"])
def test_several_batches_that_are_cast_together_keep_their_own_attributes(rec, library):
    batches = padded_batches(rec)

    if library == "lightning":
        plugins = pytest.importorskip("lightning.pytorch.plugins")
        cast = plugins.HalfPrecision("bf16-true").convert_input(batches)
    else:
        cast = torch.utils._pytree.tree_map(lambda tensor: tensor.bfloat16(), batches)

    assert [batch.valid for batch in cast] == [4, 4, 3]
    assert list(map(attributes, cast)) == list(map(attributes, batches))
    for after, before in zip(cast, batches, strict=True):
        assert torch.equal(after.to("cpu").images, before.images.bfloat16())


def test_distributed_data_parallel_moves_a_batch_with_its_attributes(rec):
    batch = padded_batches(rec)[-1]

    (moved,), *_ = torch.distributed.utils._to_kwargs((batch,), {}, torch.device("meta"), False)[0]

    assert moved.images.is_meta
    assert attributes(moved) == attributes(batch)


def test_a_batch_that_a_framework_has_looked_at_is_still_freed_at_once(rec):
    batch = padded_batches(rec)[0]
    images = weakref.ref(batch.images)
    details = weakref.ref(batch._details)
    assert batch._fields == ("images", "labels")

    gc.disable()
    try:
        del batch
        assert (images(), details()) == (None, None)
    finally:
        gc.enable()


def test_a_compiled_step_takes_every_batch_without_compiling_again(rec):
    graphs = []

    def backend(graph, _inputs):
        graphs.append(graph)
        return graph

    @torch.compile(backend=backend, fullgraph=True)
    def step(batch):
        images, _ = batch
        return images.sum() + batch.labels.sum()

    for batch in padded_batches(rec):
        assert step(batch) == batch.images.sum() + batch.labels.sum()
    assert len(graphs) == 1


@pytest.mark.parametrize("framework", ["numpy", "jax"])
def test_jax_maps_over_the_pair_and_compiles_once_for_each_valid_count(rec, framework):
    jax = pytest.importorskip("jax")
    batches = padded_batches(rec, framework)
    traced = []

    @jax.jit
    def step(batch):
        traced.append(batch.valid)
        return batch.labels[: batch.valid].sum(), batch

    doubled = jax.tree.map(lambda array: array * 2, batches)
    results = [step(batch) for batch in batches]

    assert list(map(attributes, doubled)) == list(map(attributes, batches))
    np.testing.assert_array_equal(doubled[1].images, batches[1].images * 2)
    assert attributes(jax.device_put(batches[2])) == attributes(batches[2])
    assert traced == [4, 3]
    assert sum(total for total, _ in results) == sum(range(11))
    # The second batch went through the step that was traced with the first, and must not get the first's names.
    assert results[1][1].valid == 4
    with pytest.raises(AttributeError, match="traced"):
        _ = results[1][1].names


def test_torch_moves_all_views_to_a_device_that_only_it_knows(rec):
    views = T.MultiView([T.Resize((4, 4)), T.Resize((2, 2))])
    batch = next(iter(recio.Loader(rec, 4, views, framework="torch")))

    moved = batch.to(torch.device("meta"))

    assert [tensor.is_meta for tensor in (*moved.images, moved.labels)] == [True] * 3
    assert attributes(moved) == attributes(batch)
    with pytest.raises(ValueError, match="device='meta'"):
        next(iter(small_loader(rec, 4))).to("meta")


WITHOUT_CUPY = """
import sys
sys.modules["cupy"] = None
import recio
batch = next(iter(recio.Loader(sys.argv[1], 4, framework="torch"))).to("cuda")
print(batch.images.device, batch.labels.tolist(), batch.valid)
"""


@pytest.mark.gpu
def test_a_torch_batch_reaches_a_gpu_without_cupy(rec, tmp_path):
    (tmp_path / "job.py").write_text(WITHOUT_CUPY)

    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "0")

    assert "cuda:0 [0, 1, 2, 3] 4" in output_of(tmp_path / "job.py", rec, CUDA_VISIBLE_DEVICES=gpus)


def test_postprocess_replaces_each_batch_and_resuming_still_works(rec):
    def as_dict(batch):
        return {"labels": batch.labels[: batch.valid].tolist()}

    loader, resumed = (small_loader(rec, 4, postprocess=as_dict) for _ in range(2))

    assert next(iter(loader)) == {"labels": [0, 1, 2, 3]}
    resumed.load_state_dict(loader.state_dict())
    assert list(resumed) == [{"labels": [4, 5, 6, 7]}, {"labels": [8, 9, 10]}]


@pytest.mark.parametrize("world_size", [1, 2, 4])
def test_the_lengths_are_those_of_torchs_dataloader(rec, world_size):
    loader = small_loader(rec, 2, rank=0, world_size=world_size)
    sampler = torch.utils.data.DistributedSampler(range(11), world_size, 0)
    expected = torch.utils.data.DataLoader(range(11), 2, sampler=sampler)

    for each in (loader, small_loader(rec, 2, sampler=sampler)):
        assert (len(each), len(each.dataset), len(each.sampler), each.batch_size) == (
            len(expected),
            len(expected.dataset),
            len(expected.sampler),
            expected.batch_size,
        )


def test_the_repr_says_what_is_loaded(rec):
    assert repr(small_loader(rec, 4, shuffle=True)) == (
        f"<Loader of {rec}: 11 samples, shuffle=True, epoch 0, numpy batches of uint8[4, 3, 6, 6] on cpu>"
    )


@pytest.mark.parametrize(
    ("argument", "advice"),
    [("num_workers", "Use threads"), ("drop_last", 'Use last_batch="drop"'), ("shufle", "'shufle'$")],
)
def test_an_argument_of_torchs_gets_an_error_that_names_ours(rec, argument, advice):
    with pytest.raises(TypeError, match=advice):
        recio.Loader(rec, 4, **{argument: 1})
