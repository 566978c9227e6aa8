import sys
import time

import pytest
from epochs import small_loader, small_rec
from images import PILLOW_VERSION, encode, picture, write_rec

import recio
from recio.decode._meter import Meter
from recio.loader._stats import Setup, report


@pytest.fixture(scope="module")
def rec(tmp_path_factory):
    return small_rec(tmp_path_factory.mktemp("stats") / "train.rec", 10)


def after_an_epoch(path, **options):
    """With a consumer that does nothing, and so is never the bottleneck."""
    with small_loader(path, 4, prefetch=0, **options) as loader:
        list(loader)
    return loader.stats()


def test_the_totals_count_valid_rows_over_all_passes(rec):
    loader = small_loader(rec, 4, last_batch="pad")

    list(loader)
    list(loader)

    stats = loader.stats()
    assert (stats.images, stats.batches, stats.skipped) == (20, 6, ())
    assert (stats.from_seek_points, stats.without_seek_points, stats.from_pillow) == (24, 0, 0)
    assert stats.bytes_read >= 2 * sum(len(record.data) for record in recio.RecordFile(rec))
    assert 0 < stats.wait_seconds <= stats.seconds
    assert min(stats.read_seconds, stats.decode_seconds) > 0
    assert stats.images_per_second == 20 / stats.seconds
    assert str(stats).startswith("20 images at ")
    assert str(stats).endswith(f"Bottleneck: {stats.bottleneck}. {stats.advice}")


def test_before_any_batch_there_is_no_advice(rec):
    stats = small_loader(rec, 4).stats()

    assert (stats.images, stats.images_per_second) == (0, 0)
    assert str(stats).endswith("No batch has been asked for yet.")


def test_a_slow_consumer_is_the_bottleneck(rec):
    loader = small_loader(rec, 2)

    for _ in loader:
        time.sleep(30 * loader.stats().wait_seconds / loader.stats().batches + 0.05)

    assert loader.stats().bottleneck == "consumer"


def test_the_time_between_passes_is_not_counted(rec):
    loader = small_loader(rec, 4)
    start = time.perf_counter()

    list(loader)
    time.sleep(0.2)
    list(loader)

    assert loader.stats().seconds <= time.perf_counter() - start - 0.2


@pytest.mark.filterwarnings("ignore:.*no seek file")
@pytest.mark.parametrize(
    ("options", "has_seek", "advice"),
    [
        ({}, True, "more threads"),
        ({}, False, "`recio index`"),
        ({"progressive": True}, True, "progressive JPEGs: `recio index` stores fast copies"),
        (
            {"format": "PNG"},
            True,
            "only Pillow" if sys.platform == "win32" else "100% are PNG or WebP images",
        ),
        pytest.param(
            {"keep_rgb": True},
            True,
            "`im2rec --baseline`",
            marks=pytest.mark.skipif(PILLOW_VERSION == (10, 1), reason="this Pillow ignores keep_rgb"),
        ),
        ({"format": "TIFF", "compression": "tiff_lzw"}, True, "`im2rec --baseline`"),
    ],
)
def test_the_advice_for_slow_decoding_names_its_cause(tmp_path, options, has_seek, advice):
    image = encode(picture(800, 600), **options)
    path = write_rec(tmp_path / "large.rec", [image] * 24)
    if not has_seek:
        path.with_suffix(".seek").unlink()

    stats = after_an_epoch(path)

    assert stats.bottleneck == "decoding"
    assert advice in stats.advice


def test_a_few_slow_images_are_named_if_they_take_much_of_the_time(tmp_path):
    images = [encode(picture(16, 16))] * 199 + [encode(picture(2000, 1500), "TIFF", compression="tiff_lzw")]

    stats = after_an_epoch(write_rec(tmp_path / "a.rec", images))

    assert 0 < stats.slow_seconds <= stats.read_seconds + stats.decode_seconds
    assert "Under 1% are images that only Pillow decodes" in stats.advice


ON_CPU = Setup()
ON_GPU = Setup(has_gpu=True, decodes_on_gpu=True)


def ten_seconds(read=0.1, held_back=0.0, copy=0.0, setup=ON_CPU, passes=1, busy=8.0, **waits):
    """The report on 10,000 photos, of whose 10 s the loader took 9."""
    meter = Meter(images=10_000, batches=40, passes=passes, loader_seconds=9.0, consumer_seconds=1.0)
    meter.workers.from_seek_points = 10_000
    meter.workers.bytes_read = 10**9
    meter.workers.read_ns = int(read * 1e9)
    meter.workers.busy_ns = int(busy * 1e9)
    for name, seconds in waits.items():
        setattr(meter, f"{name}_wait_seconds", seconds)
    return report(meter, (), held_back, copy, setup)


@pytest.mark.parametrize(
    ("times", "bottleneck", "advice"),
    [
        ({"worker": 8}, "decoding", "more threads and cores."),
        ({"worker": 8, "setup": Setup(has_gpu=True)}, "decoding", 'decode="gpu"'),
        ({"worker": 8, "busy": 0.15, "setup": ON_GPU}, "storage", 'cache="host"'),
        ({"worker": 8, "busy": 0.15, "setup": Setup(True, True, True)}, "decoding", "more threads"),
        ({"worker": 8, "busy": 0.15}, "decoding", "more threads and cores."),
        ({"worker": 8, "setup": ON_GPU}, "decoding", "more threads and cores."),
        ({"worker": 8, "read": 6}, "storage", "faster disk"),
        ({"worker": 1, "download": 7}, "storage", 'cache="disk"'),
        ({"worker": 1, "copy": 7}, "copy", "Copy fewer bytes"),
        ({"worker": 1, "gpu": 7}, "decoding", "The GPU is busy"),
        ({"worker": 1, "gpu": 7, "passes": 40}, "decoding", "Epochs are so short"),
        ({"held_back": 8.8}, "consumer", "keeps up"),
    ],
)
def test_the_longest_wait_names_the_bottleneck(times, bottleneck, advice):
    stats = ten_seconds(**times)

    assert stats.bottleneck == bottleneck
    assert advice in stats.advice


@pytest.mark.gpu
def test_a_slow_model_stays_the_bottleneck_after_closing(tmp_path):
    import torch

    path = small_rec(tmp_path / "a.rec", 160)
    with small_loader(path, 4, device="cuda", framework="torch") as loader:
        for _ in loader:
            torch.cuda._sleep(50_000_000)
        stats = loader.stats()
    assert stats.wait_seconds < stats.seconds
    assert loader._engine.destination.memory.waited_seconds("cuda") > 0
    assert loader.stats() == stats
