"""COCO files and YOLO folders, as tools write them and as people break them."""

import copy
import json
import pickle
import shutil
import tarfile

import numpy as np
import pytest
from annotated import boxes_of, objects_of, save_json, untransformed, whole_batch, write_yolo
from PIL import Image

import recio
from recio import transforms as T

SQUARE = [T.Resize((32, 32))]


@pytest.fixture
def document(scenes):
    return copy.deepcopy(scenes.document)


@pytest.fixture
def opened(scenes, tmp_path):
    return lambda document: recio.Dataset(scenes.images, annotations=save_json(tmp_path / "a.json", document))


def assert_same_boxes(data, document):
    assert len(data) == len(document["images"])
    for index in range(len(data)):
        fields = untransformed(data, index)
        np.testing.assert_allclose(fields["boxes"], boxes_of(document, index), atol=1e-4)
        assert fields["classes"].tolist() == [each["category_id"] for each in objects_of(document, index)]


def test_coco_gives_each_image_its_objects(scenes):
    assert set(scenes.data.fields) == {"boxes", "classes", "crowd", "keypoints", "masks", "image_id", "mask"}
    assert scenes.data.classes == ["", "red", "lime", "", "", "blue"]
    assert_same_boxes(scenes.data, scenes.document)
    for index in range(len(scenes.data)):
        objects = objects_of(scenes.document, index)
        fields = untransformed(scenes.data, index, ["crowd", "keypoints", "image_id"])
        assert fields["crowd"].tolist() == [bool(each["iscrowd"]) for each in objects]
        expected = np.reshape([each["keypoints"] for each in objects], (-1, 3, 3))
        np.testing.assert_allclose(fields["keypoints"], expected, atol=1e-4)
        assert fields["image_id"] == 100 + index


def test_instance_masks_equal_those_of_pycocotools(tmp_path):
    coco_masks = pytest.importorskip("pycocotools.mask")
    rng = np.random.default_rng(0)
    height, width = 37, 53
    (tmp_path / "images").mkdir()
    Image.new("RGB", (width, height)).save(tmp_path / "images/a.png")
    segmentations, expected = [], []
    for number in range(200):
        # These cross themselves and each other, reach past the image, and often have corners on whole pixels.
        polygons = [
            (rng.uniform(-0.2, 1.2, (rng.integers(3, 9), 2)) * (width, height))
            .round(number % 3)
            .ravel()
            .tolist()
            for _ in range(rng.integers(1, 4))
        ]
        segmentations.append(polygons)
        expected.append(coco_masks.decode(coco_masks.merge(coco_masks.frPyObjects(polygons, height, width))))
    for mask in [
        *expected[:20],
        rng.random((height, width)) < 0.5,
        np.ones((height, width)),
        np.zeros((height, width)),
    ]:
        packed = coco_masks.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
        changes = np.flatnonzero(np.diff(mask.ravel("F") > 0, prepend=False))
        for counts in (packed, np.diff(changes, prepend=0, append=mask.size).tolist()):
            segmentations.append({"size": [height, width], "counts": counts})
            expected.append(mask)
    document = {
        "images": [{"id": 1, "file_name": "a.png", "width": width, "height": height}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "bbox": [0, 0, 5, 5], "segmentation": each}
            for each in segmentations
        ],
    }
    data = recio.Dataset(tmp_path / "images", annotations=save_json(tmp_path / "a.json", document))

    np.testing.assert_array_equal(untransformed(data, 0, ["masks"])["masks"], expected)


@pytest.mark.parametrize("form", ["box", "polygon", "pose"])
def test_yolo_gives_what_coco_gives(scenes, tmp_path, form):
    labels = write_yolo(tmp_path / "labels", scenes.document, form)
    names = [
        f"class {number}" for number in range(1 + max(each["id"] for each in scenes.document["categories"]))
    ]
    (labels / "classes.txt").write_bytes("".join(f"{name}\r\n" for name in names).encode())
    data = recio.Dataset(scenes.images, annotations=labels)

    assert data.classes == names
    assert_same_boxes(data, scenes.document)
    for index in range(len(data) if form != "box" else 0):
        name = "masks" if form == "polygon" else "keypoints"
        found, expected = (untransformed(each, index, [name])[name] for each in (data, scenes.data))
        # A corner may round to the next fifth of a pixel.
        assert np.isclose(found, expected, atol=1e-4).sum() >= expected.size - 4 * (form == "polygon")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: "\n" + text.replace("\n", "  \n\n"),
        lambda text: text.replace(" ", "\t").rstrip(),
        lambda text: "\n".join(line.replace(" ", ".0 ", 1) for line in text.splitlines()),
    ],
)
def test_yolo_files_may_be_saved_in_any_editor(scenes, tmp_path, save):
    for path in write_yolo(tmp_path / "labels", scenes.document).iterdir():
        path.write_bytes(save(path.read_text()).encode())

    assert_same_boxes(recio.Dataset(scenes.images, annotations=tmp_path / "labels"), scenes.document)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1,0.5,0.5,0.2,0.2", "not numbers between spaces"),
        ("car 0.5 0.5 0.2 0.2", "not numbers between spaces"),
        ("1 20 30 10 10", "not in fractions"),
        ("1 0.5 0.5 0.2 0.2 0.93", "has 5 numbers after its class"),
        ("-1 0.5 0.5 0.2 0.2", "not a class number"),
        ("1 0.5 nan 0.2 0.2", "finite numbers"),
    ],
)
def test_a_bad_yolo_line_is_named_and_costs_only_its_sample(scenes, tmp_path, line, cause):
    labels = write_yolo(tmp_path / "labels", scenes.document)
    (labels / "002.txt").write_text(f"1 0.5 0.5 0.1 0.1\n{line}\n")
    data = recio.Dataset(scenes.images, annotations=labels)

    with pytest.raises(recio.FieldError, match=rf"002\.jpg, record 2.*line 2 of '002\.txt'.*{cause}"):
        whole_batch(data, SQUARE)
    batch = whole_batch(data, SQUARE, on_error="skip")
    assert batch.indices[: batch.valid].tolist() == [0, 1, 3, 4, 5, 6, 7, 8, 9]
    assert [len(each) for each in batch.fields["boxes"]] == [
        len(objects_of(scenes.document, index)) for index in batch.indices
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bbox": [1, 2, 3]}, r"not \[x, y, width, height\]"),
        ({"bbox": [1, 2, -3, 4]}, r"not \[x, y, width, height\]"),
        ({"bbox": [900, 2, 3, 4]}, "far outside"),
        ({"bbox": None}, "no list of numbers"),
        ({"category_id": "car"}, "no class number"),
        ({"segmentation": [[1, 2, 3]]}, "odd number"),
        ({"segmentation": [[1, 2, 3, 4, 1e9, 5]]}, "far outside"),
        ({"segmentation": {"size": [1, 1], "counts": [1]}}, 'of the "size"'),
        ({"keypoints": [1, 2]}, "expected 3 for each"),
    ],
)
def test_a_bad_coco_annotation_is_named_and_costs_only_its_sample(document, opened, change, cause):
    document["annotations"][0].update(change)
    data = opened(document)

    with pytest.raises(recio.FieldError, match=rf"000\.jpg, record 0.*its annotation 1 .*{cause}"):
        whole_batch(data, SQUARE)
    assert whole_batch(data, SQUARE, on_error="skip").valid == 9


def test_annotations_for_an_image_of_another_size_are_an_error(document, opened):
    image = document["images"][1]
    image["width"], image["height"] = image["height"], image["width"]

    with pytest.raises(recio.FieldError, match=r"001\.jpg.*its annotations are for an image that is.*exif="):
        whole_batch(opened(document), SQUARE)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ('[{"image_id": 1}]', 'no "images"'),
        ('{"images": [1]}', "not a list of objects"),
        ('{"images": [{"id": 1}, {"id": 1}]}', "same id"),
        ('{"images": [{"id": 1}], "annotations": [{"image_id": 2, "bbox": []}]}', "which it does not list"),
        ('{"images": [{"id": 1}], "annotations": [{"image_id": 1, "caption": "a"}]}', "captions"),
        ('{"images": [{"id": 1, "file_name": "other.jpg"}]}', "none of the annotations is for an image"),
    ],
    ids=range(8),
)
def test_a_file_that_is_no_coco_file_of_these_images_is_refused(scenes, tmp_path, content, cause):
    (tmp_path / "a.json").write_text(content)

    with pytest.raises(recio.FieldError, match=rf"a\.json.*{cause}"):
        recio.Dataset(scenes.images, annotations=tmp_path / "a.json")


def test_other_tools_spellings_give_the_same_objects(scenes, document, tmp_path):
    for image in document["images"]:
        image.update(
            id=str(image["id"]), width=float(image["width"]), file_name=f"C:\\data\\{image['file_name']}"
        )
    document["annotations"].sort(key=lambda each: -each["image_id"])
    document["images"].reverse()
    (tmp_path / "a.json").write_bytes(
        json.dumps(document, indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    )

    assert_same_boxes(recio.Dataset(scenes.images, annotations=tmp_path / "a.json"), scenes.document)


def test_images_and_annotations_that_lack_each_other_are_reported(document, opened):
    document["images"][0]["file_name"] = "gone.jpg"

    with pytest.warns(recio.RecioWarning) as caught:
        data = opened(document)

    assert "1 annotated image(s) are not in the dataset. The first is 'gone.jpg'" in str(caught[0].message)
    assert "1 image(s) that it does not list are left out. The first is '000.jpg'" in str(caught[1].message)
    assert whole_batch(data, SQUARE, fields=["image_id"]).fields["image_id"] == list(range(101, 110))


def test_a_name_that_fits_two_images_is_refused(scenes, tmp_path):
    for split in ("train", "val"):
        shutil.copytree(scenes.images, tmp_path / "images" / split)

    with pytest.raises(recio.FieldError, match="could belong to"), pytest.warns(recio.RecioWarning):
        recio.Dataset(tmp_path / "images", annotations=scenes.folder / "coco.json")


def test_annotations_serve_shards_subsets_joins_and_pickles(scenes, tmp_path):
    for shard in range(2):
        with tarfile.open(tmp_path / f"{shard}.tar", "w") as archive:
            for path in sorted(scenes.images.iterdir())[5 * shard : 5 * shard + 5]:
                archive.add(path, path.name)
    data = recio.Dataset(tmp_path / "*.tar", annotations=scenes.folder / "coco.json")
    joined = recio.Dataset([data.select(range(3)), scenes.data.select(range(3, 10))])

    assert_same_boxes(pickle.loads(pickle.dumps(joined)), scenes.document)
    assert joined.classes == scenes.data.classes


def test_joined_annotations_that_name_a_class_differently_warn(scenes, document, opened):
    document["categories"][0]["name"] = "crimson"

    with pytest.warns(recio.RecioWarning, match="its class 1 is 'crimson'.*'red'"):
        recio.Dataset([scenes.data.select([0]), opened(document).select([1])])


def test_edited_annotations_are_seen_at_the_next_opening(scenes, tmp_path):
    labels = write_yolo(tmp_path / "labels", scenes.document)
    recio.Dataset(scenes.images, annotations=labels)
    (labels / "000.txt").write_text("7 0.5 0.5 1 1")
    (labels / "004.txt").write_text("8 0.5 0.5 1 1")

    classes = whole_batch(recio.Dataset(scenes.images, annotations=labels), SQUARE).fields["classes"]

    assert (classes[0].tolist(), classes[4].tolist()) == ([7], [8])


def test_boxes_true_gives_padded_labels_of_the_same_objects(scenes):
    batch = whole_batch(scenes.data, [T.RandomCrop(32)], boxes=True)

    assert batch.labels.shape == (10, 3, 5)
    for label, boxes, classes in zip(
        batch.labels, batch.fields["boxes"], batch.fields["classes"], strict=True
    ):
        np.testing.assert_allclose(label[: len(boxes)], np.column_stack([classes, boxes / 32]), atol=1e-6)
        assert (label[len(boxes) :] == -1).all()
