import subprocess
import sys
from itertools import islice

import fsspec
import numpy as np
import pytest
from epochs import small_loader, small_rec
from images import jpeg, to_numpy, write_rec
from records.recfiles import MAGIC, overwrite, write_faces
from sources.containers import labelled, tiny, write_folder, write_tar

import recio
from recio import transforms as T
from recio.pinned._cuda import device_count
from recio.samplers import ClassBalancedSampler

pytest.importorskip("nvidia.dali")

from nvidia.dali import fn, pipeline_def

import recio.dali

COUNT = 11
CPU = {"batch_size": 3, "num_threads": 1, "device_id": None, "seed": 1}


@pytest.fixture(scope="module")
def rec(tmp_path_factory):
    return small_rec(tmp_path_factory.mktemp("dali") / "train.rec", COUNT)


def pipeline(graph, **options):
    return pipeline_def(**{**CPU, **options})(graph)()


def augmented(inputs):
    """With a random operator, whose state a checkpoint must also restore."""
    images, labels = inputs
    return fn.flip(images, horizontal=fn.random.coin_flip()), labels, fn.random.uniform()


def from_reader(path, **options):
    def graph():
        jpegs, labels = recio.dali.reader(path, **options)
        return augmented((fn.decoders.image(jpegs), labels))

    return graph


def from_loader(path, **options):
    return lambda: augmented(recio.dali.source(small_loader(path, 3, layout="NHWC", **options)))


def iterator(graph, **options):
    return recio.dali.Iterator(pipeline(graph, **options), framework="numpy")


def plain(outputs):
    return [to_numpy(array).tolist() for array in outputs], outputs.indices.tolist(), outputs.valid


def samples(batches):
    return [
        (np.asarray(data).tobytes(), np.asarray(label).tolist(), np.asarray(label).dtype)
        for data, label in zip(*batches, strict=True)
    ]


def run_epoch(pipe):
    found = []
    while True:
        try:
            found += samples(pipe.run())
        except StopIteration:
            pipe.reset()
            return found


@pytest.mark.parametrize(
    "labels",
    [range(12), [[i, 0.5, -i] for i in range(12)], [[i] * (2 + i % 3) for i in range(12)]],
    ids=["scalar", "vector", "ragged"],
)
def test_the_reader_gives_what_dalis_own_gives(tmp_path, labels):
    images = [jpeg(16 + index, 16, index) for index in range(12)]
    images[4] += bytes(-len(images[4]) % 4) + MAGIC + b"a split record"
    paths = [write_rec(tmp_path / f"{at}.rec", images[at : at + 6], labels[at : at + 6]) for at in (0, 6)]
    whole = write_rec(tmp_path / "whole.rec", images, labels)
    theirs = pipeline(
        lambda: tuple(fn.readers.mxnet(path=str(whole), index_path=str(tmp_path / "whole.idx")))
    )

    ours = pipeline(lambda: recio.dali.reader(paths))

    expected = [sample for _ in range(4) for sample in samples(theirs.run())]
    assert [data for data, *_ in expected] == images
    assert run_epoch(ours) == run_epoch(ours) == expected


@pytest.mark.parametrize("write", [write_folder, write_tar])
@pytest.mark.parametrize("graph", [from_reader, from_loader])
def test_a_folder_and_a_tar_feed_a_pipeline_as_a_rec_file_does(tmp_path, write, graph):
    labels = [index // 4 for index in range(COUNT)]
    path = write(tmp_path / "data", [f"class{label}/{index:02}.jpg" for index, label in enumerate(labels)])
    rec = write_rec(tmp_path / "0.rec", [tiny(index) for index in range(COUNT)], labels)

    found = [plain(outputs) for outputs in iterator(graph(path, shuffle=True))]

    assert found == [plain(outputs) for outputs in iterator(graph(rec, shuffle=True))]
    assert sum(valid for *_, valid in found) == COUNT


def test_the_reader_refuses_a_label_that_float32_would_round(tmp_path):
    path = write_tar(tmp_path / "0.tar", labelled([tiny(index) for index in range(3)], [0, 2**24 + 1, 2]))

    with pytest.raises(recio.LabelError, match="too large for float32"):
        list(iterator(from_reader(path)))


def test_the_reader_takes_a_url(rec):
    store = fsspec.filesystem("memory")
    store.pipe({f"/dali/{path.name}": path.read_bytes() for path in rec.parent.iterdir()})
    try:
        remote = run_epoch(pipeline(lambda: recio.dali.reader("memory://dali/train.rec", shuffle=True)))
    finally:
        store.rm("/dali", recursive=True)

    assert remote == run_epoch(pipeline(lambda: recio.dali.reader(rec, shuffle=True)))


def test_the_reader_is_not_changed_by_reading_ahead_of_a_slow_disk(rec, monkeypatch):
    expected = run_epoch(pipeline(lambda: recio.dali.reader(rec, shuffle=True)))
    monkeypatch.setattr(
        "recio.storage._page_cache.PageCacheWatch.observe", lambda self, *_: setattr(self, "cold_rounds", 3)
    )

    assert run_epoch(pipeline(lambda: recio.dali.reader(rec, shuffle=True))) == expected


def test_the_reader_takes_a_face_set_without_an_idx(tmp_path):
    write_faces(tmp_path / "faces.rec", idx=False)

    found = run_epoch(pipeline(lambda: recio.dali.reader(tmp_path / "faces.rec")))

    assert [label for _, label, _ in found] == [[0], [0], [0], [1], [1], [1]]


@pytest.mark.parametrize("last_batch", ["partial", "drop", "pad"])
@pytest.mark.parametrize(
    "order", [{"shuffle": True, "seed": 4}, {"sampler": ClassBalancedSampler(np.arange(COUNT) // 8)}]
)
def test_each_shard_gets_the_samples_of_a_loader(rec, last_batch, order):
    for shard in range(3):
        batches = iterator(from_reader(rec, shard_id=shard, num_shards=3, last_batch=last_batch, **order))
        loader = small_loader(rec, 3, rank=shard, world_size=3, last_batch=last_batch, **order)

        for epoch in range(2):
            expected = [(batch.indices.tolist(), batch.labels.tolist(), batch.valid) for batch in loader]
            assert [(o.indices.tolist(), o[1][:, 0].tolist(), o.valid) for o in batches] == expected
            assert (len(batches), batches.epoch) == (len(expected), epoch)


@pytest.mark.parametrize(
    ("options", "layout"),
    [
        ({"layout": "NHWC"}, "HWC"),
        ({"dtype": "float32"}, "CHW"),
        ({"dtype": "float16", "color": "gray", "framework": "torch"}, "CHW"),
    ],
)
def test_the_source_feeds_the_loaders_batches_epoch_by_epoch(rec, options, layout):
    loader, reference = (small_loader(rec, 3, shuffle=True, **options) for _ in range(2))
    loader.set_epoch(9)  # DALI's epoch counts, not this
    pipe = pipeline(lambda: recio.dali.source(loader))

    for _ in range(2):
        assert run_epoch(pipe) == [sample for batch in reference for sample in samples(batch)]
    assert pipe.run()[0].layout() == layout


def test_the_source_is_not_disturbed_by_other_use_of_its_loader(rec):
    loader = small_loader(rec, 3, shuffle=True)
    pipe = pipeline(lambda: recio.dali.source(loader))
    first = samples(pipe.run())

    list(loader)

    assert first + run_epoch(pipe) == [
        s for batch in small_loader(rec, 3, shuffle=True) for s in samples(batch)
    ]


def test_the_source_gives_each_view_as_an_output(rec):
    def loader():
        return recio.Loader(rec, 3, T.MultiView([T.RandomResizedCrop(8), T.RandomResizedCrop(4)]))

    def graph():
        (large, small), labels = recio.dali.source(loader())
        return large, small, labels

    for outputs, (views, labels) in zip(iterator(graph), loader(), strict=True):
        assert plain(outputs)[0] == [array.tolist() for array in (*views, labels)]


def test_valid_leaves_out_skipped_records(tmp_path):
    path = write_rec(tmp_path / "bad.rec", [jpeg(16, 16), b"", jpeg(16, 16), jpeg(16, 16)])

    assert [outputs.valid for outputs in iterator(from_loader(path, on_error="skip"))] == [2, 1]


MODES = [
    {},
    {"prefetch_queue_depth": 1},
    {"prefetch_queue_depth": 6},
    {"exec_dynamic": False},
    {"exec_dynamic": False, "exec_async": False, "exec_pipelined": False, "prefetch_queue_depth": 1},
]


@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize("graph", [from_reader, from_loader])
def test_resume_from_every_checkpoint_matches_the_uninterrupted_run(rec, graph, mode):
    options = {"enable_checkpointing": True, **mode}
    pipe = pipeline(graph(rec, shuffle=True), **options)
    batches = recio.dali.Iterator(pipe, framework="numpy")
    run, checkpoints = [], [(0, pipe.checkpoint())]
    for epoch in range(2):
        for outputs in batches:
            run.append((epoch, plain(outputs)))
            checkpoints.append((len(run), pipe.checkpoint()))
        checkpoints.append((len(run), pipe.checkpoint()))
    assert len(run) == 8

    for done, checkpoint in checkpoints:
        again = iterator(graph(rec, shuffle=True), checkpoint=checkpoint, **options)
        assert [(epoch, plain(outputs)) for epoch in range(again.epoch, 2) for outputs in again] == run[done:]


def test_a_checkpoint_survives_a_second_restart_at_an_epochs_end(rec):
    options = {"enable_checkpointing": True}
    reference = iterator(from_reader(rec, shuffle=True), **options)
    expected, run, checkpoint = [plain(outputs) for _ in range(3) for outputs in reference], [], None

    for _ in range(6):  # each job delivers two batches
        pipe = pipeline(from_reader(rec, shuffle=True), checkpoint=checkpoint, **options)
        batches = recio.dali.Iterator(pipe, framework="numpy")
        run += islice((plain(outputs) for _ in range(2) for outputs in batches), 2)
        checkpoint = pipe.checkpoint()

    assert run == expected


@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize("taken", [1, 3, 4])
def test_a_pass_after_a_break_is_the_next_epoch(rec, taken, mode):
    batches, loader = iterator(from_reader(rec, shuffle=True), **mode), small_loader(rec, 3, shuffle=True)
    left = iter(batches)
    list(islice(left, taken))
    loader.set_epoch(1)

    assert [outputs[1][:, 0].tolist() for outputs in batches] == [batch.labels.tolist() for batch in loader]
    with pytest.raises(RuntimeError, match="a later pass"):
        next(left)


def test_an_epoch_without_batches_ends_at_once(rec):
    batches = iterator(from_reader(rec, num_shards=4, last_batch="drop"))

    assert (len(batches), list(batches), list(batches), batches.epoch) == (0, [], [], 1)


@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_kept_outputs_are_unchanged_by_later_batches(rec, framework, mode):
    module = pytest.importorskip(framework)
    batches = recio.dali.Iterator(pipeline(from_reader(rec, shuffle=True), **mode), framework=framework)

    kept = [(outputs, plain(outputs)) for _ in range(3) for outputs in batches]

    assert isinstance(kept[0][0][0], np.ndarray if framework == "numpy" else module.Tensor)
    assert all(plain(outputs) == first_seen for outputs, first_seen in kept)


def test_dalis_own_iterator_runs_the_reader(rec):
    plugin = pytest.importorskip("nvidia.dali.plugin.pytorch")

    batches = plugin.DALIGenericIterator(pipeline(from_reader(rec)), ["x", "y", "z"], auto_reset=True)

    for _ in range(2):
        assert [label for (batch,) in batches for label in batch["y"][:, 0].tolist()] == list(range(COUNT))


def test_both_work_with_conditionals(rec):
    @pipeline_def(enable_conditionals=True, **CPU)
    def both():
        jpegs, labels = recio.dali.reader(rec)
        images, numbers = recio.dali.source(small_loader(rec, 3))
        if numbers > 0:
            labels = labels * 10
        return jpegs, images, labels

    assert both().run()[2].as_array().tolist() == [[0], [10], [20]]


@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize("bad", [0, 7])
def test_an_error_comes_at_its_own_batch_and_a_checkpoint_stands_before_it(tmp_path, bad, mode):
    def write(data):
        return write_rec(tmp_path / "a.rec", [data if i == bad else jpeg(16, 16) for i in range(12)])

    pipe = pipeline(from_loader(write(b"junk")), enable_checkpointing=True, **mode)
    batches = recio.dali.Iterator(pipe, framework="numpy")
    checkpoints = []
    for _ in range(2):
        running = iter(batches)
        assert [outputs.indices[0] for outputs in islice(running, bad // 3)] == [0, 3][: bad // 3]
        with pytest.raises(recio.DecodeError, match=f"record {bad} "):
            next(running)
        checkpoints.append(pipe.checkpoint())

    mended = from_loader(write(jpeg(16, 16)))
    again = iterator(mended, enable_checkpointing=True, checkpoint=checkpoints[0], **mode)
    assert [outputs.indices[0] for outputs in again] == [0, 3, 6, 9][bad // 3 :]


def test_a_damaged_record_is_named(tmp_path):
    path = small_rec(tmp_path / "bad.rec", 40)
    overwrite(path, int(path.with_suffix(".idx").read_text().split()[2 * 9 + 1]), b"oops")
    path.with_suffix(".seek").unlink()

    with pytest.raises(recio.CorruptRecordError, match=r"bad\.rec, record 9 \(byte"):
        list(iterator(from_reader(path)))


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (
            lambda rec: recio.dali.source(small_loader(rec, 4)),
            "batch_size=4, but the pipeline has batch_size=3",
        ),
        (lambda rec: recio.dali.source(small_loader(rec, 3, layout="channels_last")), 'use "NHWC"'),
        (lambda rec: recio.dali.source(small_loader(rec, 3, dtype="bfloat16")), "DALI has no such type"),
        (lambda rec: recio.dali.reader(rec, shard_id=2, num_shards=2), "shard_id=2: expected at most 1"),
        (lambda rec: recio.dali.reader(rec, shuffle=True, sampler=[0]), "both set the order"),
        (lambda rec: fn.random.uniform(), "expected one recio.dali.reader or source in it, but it has 0"),
        (lambda rec: recio.dali.reader(rec), "output 0 has samples of different shapes"),
    ],
)
def test_what_cannot_work_is_refused(rec, graph, message):
    with pytest.raises(ValueError, match=message):
        list(iterator(lambda: graph(rec)))


def test_a_reader_outside_a_pipeline_and_a_pipeline_that_has_run_are_refused(rec):
    with pytest.raises(ValueError, match="inside a @pipeline_def"):
        recio.dali.reader(rec)
    pipe = pipeline(from_reader(rec))
    pipe.run()
    with pytest.raises(ValueError, match="already run"):
        recio.dali.Iterator(pipe, framework="numpy")


def test_the_iterator_takes_one_pipeline_and_not_a_list(rec):
    with pytest.raises(TypeError, match="expected one DALI Pipeline, but got list"):
        recio.dali.Iterator([pipeline(from_reader(rec))])


def test_only_the_documented_names_show(rec):
    batches = iterator(from_reader(rec))

    shown = [
        [name for name in dir(thing) if not name.startswith("_") and name not in dir(tuple)]
        for thing in (recio.dali, batches, next(iter(batches)))
    ]

    assert shown == [["Iterator", "Outputs", "reader", "source"], ["epoch"], ["indices", "valid"]]


def test_without_dali_the_error_names_the_install_command():
    script = "import sys; sys.modules['nvidia.dali'] = None; import recio.dali"

    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert (
        "MissingDependencyError: recio.dali needs NVIDIA DALI. Run: pip install nvidia-dali-cuda120"
        in result.stderr
    )


@pytest.mark.gpu
@pytest.mark.parametrize("decode", ["gpu", "cpu"])
@pytest.mark.parametrize("framework", ["cupy", "torch"])
def test_a_loader_on_any_gpu_feeds_dalis_gpu_operators(rec, framework, decode):
    last = device_count() - 1  # with several GPUs, not the current one

    def graph():
        loader = small_loader(
            rec, 3, layout="NHWC", device=f"cuda:{last}", framework=framework, decode=decode
        )
        images, labels = recio.dali.source(loader)
        return fn.flip(images), labels

    kept = list(recio.dali.Iterator(pipeline(graph, device_id=last)))

    for (images, labels), expected in zip(kept, small_loader(rec, 3, layout="NHWC"), strict=True):
        assert images.device.index == last
        np.testing.assert_array_equal(to_numpy(images), expected.images[:, :, ::-1])
        np.testing.assert_array_equal(to_numpy(labels), expected.labels)
    with pytest.raises(ValueError, match="give them the same GPU"):
        pipeline(graph, device_id=last + 1)
