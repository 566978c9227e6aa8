"""Every output that the real MXNet 1.9.1 left in the golden folder, apart from im2rec's."""

import hashlib
import json
import numbers
import os
from pathlib import Path

import numpy as np
import pytest

import recio.mxnet as mx

pytestmark = pytest.mark.filterwarnings("ignore::recio.RecioWarning")

_CASES = Path(os.environ.get("RECIO_TEST_DATA", Path(__file__).parents[3] / "shared"), "golden/cases.json")


def cases(kind):
    """Without the data there is one case, which the `shared` fixture then skips or fails."""
    found = json.loads(_CASES.read_bytes())["cases"] if _CASES.exists() else [{"id": "absent", "kind": kind}]
    return pytest.mark.parametrize("case", [c for c in found if c["kind"] == kind], ids=lambda c: c["id"])


@pytest.fixture(autouse=True)
def _in_golden(shared, monkeypatch):
    monkeypatch.chdir(shared / "golden")


def expected_of(case):
    return json.loads(Path(case["expected"]).read_bytes())


@cases("raw")
def test_raw_records_are_read_and_written_byte_for_byte(case, tmp_path):
    key_type = {"int": int, "str": str}[case["key_type"]]
    records = [(row["key"], bytes.fromhex(row["payload_hex"])) for row in expected_of(case)]

    reader = mx.recordio.MXIndexedRecordIO(case["idx"], case["rec"], "r", key_type)
    with mx.recordio.MXIndexedRecordIO(tmp_path / "a.idx", tmp_path / "a.rec", "w", key_type) as writer:
        for key, payload in records:
            writer.write_idx(key, payload)

    assert list(iter(reader.read, None)) == [payload for _, payload in records]
    assert [(key, reader.read_idx(key)) for key in reader.keys] == records
    assert reader.idx == writer.idx == {row["key"]: row["offset"] for row in expected_of(case)}
    assert (tmp_path / "a.rec").read_bytes() == Path(case["rec"]).read_bytes()
    assert (tmp_path / "a.idx").read_bytes() == Path(case["idx"]).read_bytes()


@cases("header")
def test_headers_pack_and_unpack(case):
    for row in expected_of(case):
        packed = mx.recordio.pack(row["header"], bytes.fromhex(row["payload_hex"]))
        header, rest = mx.recordio.unpack(packed)

        assert packed.hex() == row["packed_hex"]
        assert [header.flag, np.asarray(header.label).tolist(), header.id, header.id2] == row["unpacked"]
        assert rest.hex() == row["unpacked_payload_hex"]


@cases("insightface")
def test_face_sets_give_the_same_labels_and_pixels(case):
    expected = expected_of(case)
    reader = mx.recordio.MXIndexedRecordIO(case["idx"], case["rec"], "r")

    records = [mx.recordio.unpack(reader.read_idx(np.int64(key))) for key in expected["image_keys"]]
    images = [mx.image.imdecode(data).asnumpy() for _, data in records]

    assert reader.keys == expected["keys_in_file_order"]
    assert [h.label if isinstance(h.label, numbers.Number) else h.label[0] for h, _ in records] == expected[
        "labels"
    ]
    assert {image.shape for image in images} == {tuple(expected["image_shape"])}
    assert [hashlib.sha256(image).hexdigest() for image in images] == expected["rgb_sha256"]


def tolerance(case):
    """The largest and the mean difference, in levels."""
    arguments = case["kwargs"]
    if case["pixel_class"] == "warp":
        return 4, 0.21
    inexact = "mixed" in arguments["path_imgrec"] or arguments["data_shape"][0] == 1  # CMYK, or grey from PNG
    if case["pixel_class"] == "resample" and (inexact or arguments.get("inter_method", 1) > 1):
        return 2, 0.16
    return (1, 0.16) if inexact else (0, 0)


@cases("iter")
def test_every_epoch_matches_mxnets_first(case):
    arguments, golden = case["kwargs"], np.load(case["expected"])
    count = case["batches_per_epoch"][0]
    levels = np.array([arguments.get(f"std_{c}", 1) / arguments.get("scale", 1) for c in "rgba"])
    levels = levels[: arguments["data_shape"][0], None, None] if case["dtype"] == "float32" else 1
    largest, mean = tolerance(case)

    iterator = getattr(mx.io, case["iterator"])(**arguments)

    for name in ("provide_data", "provide_label"):
        [given] = getattr(iterator, name)
        assert [given.name, list(given.shape), given.dtype.__name__, given.layout] == list(
            case[name].values()
        )
    for _ in range(2):
        batches = list(iterator)
        iterator.reset()
        assert [batch.pad for batch in batches] == golden["pad_true"][:count].tolist()
        differences = []
        for number, batch in enumerate(batches):
            valid = golden["valid"][number]
            assert batch.data[0].dtype == case["dtype"]
            np.testing.assert_array_equal(batch.index[:valid], golden["record_id"][number][:valid])
            np.testing.assert_array_equal(batch.label[0].asnumpy()[:valid], golden["label"][number][:valid])
            for row in range(valid):
                shown = np.s_[...]
                if arguments.get("resize_mode") == "fit":
                    shown = np.s_[:, : int(batch.label[0][row, 1]), : int(batch.label[0][row, 2])]
                ours, theirs = batch.data[0].asnumpy()[row][shown], golden["data"][number][row][shown]
                differences.append(((np.abs(ours.astype(float) - theirs) - 1e-4) * levels).clip(0).ravel())
        assert np.concatenate(differences).max() <= largest
        assert np.concatenate(differences).mean() <= mean


def measure_box(images):
    low, high = images[:, :2].min(axis=(2, 3)).T, images[:, :2].max(axis=(2, 3)).T
    w, h = high - low + 1
    return {"x": low[0], "y": low[1], "w": w, "h": h, "area": w * h, "aspect": w / h}


def measure_corners(images):
    features = {}
    for channel, c in enumerate("rg"):
        for name, (y, x) in {"tl": (0, 0), "tr": (0, -1), "bl": (-1, 0), "br": (-1, -1)}.items():
            features[f"{name}_{c}"] = images[:, channel, y, x]
        features[f"top_d{c}"] = features[f"tr_{c}"] - features[f"tl_{c}"]
        features[f"left_d{c}"] = features[f"bl_{c}"] - features[f"tl_{c}"]
    return features


def measure_two_tone(images):
    sides = {"left": 0, "right": -1}
    return {f"{side}_{c}": images[:, i, 0, x] for side, x in sides.items() for i, c in enumerate("rgb")}


def distance(a, b):
    """Kolmogorov and Smirnov's."""
    points = np.union1d(a, b)
    a, b = (np.searchsorted(np.sort(each), points, "right") / len(each) for each in (a, b))
    return np.abs(a - b).max()


@cases("stats")
def test_random_augmenters_have_mxnets_distributions(case):
    measure = {"box": measure_box, "corners": measure_corners, "two_tone": measure_two_tone}[case["measure"]]
    iterator = mx.io.ImageRecordIter(**case["kwargs"])
    batches = mx.io.ResizeIter(iterator, case["samples"] // iterator.batch_size)
    golden = np.load(case["expected"])

    found = [{name: values.copy() for name, values in measure(b.data[0].asnumpy()).items()} for b in batches]

    distances = {name: distance(np.concatenate([f[name] for f in found]), golden[name]) for name in golden}
    assert {name: value for name, value in distances.items() if value > 0.05} == {}
