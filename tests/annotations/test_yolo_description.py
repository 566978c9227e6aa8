"""What a data.yaml says about YOLO's lines, and what happens without one."""

import pickle
import warnings

import numpy as np
import pytest
from annotated import untransformed, whole_batch
from PIL import Image

import recio
from recio import transforms as T

BOX = "0 0.5 0.5 0.4 0.2"
POSE = f"{BOX} 0.4 0.5 0.6 0.55 0 0"


def write_split(root, line, images="images/train", labels="labels/train"):
    for folder in (images, labels):
        (root / folder).mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (100, 200)).save(root / images / "a.jpg")
    (root / labels / "a.txt").write_text(line)
    return root / images, root / labels


@pytest.mark.parametrize(
    "folders",
    [
        ("images/train", "labels/train"),
        ("valid/images", "valid/labels"),
        ("images", "labels"),
        ("all", "all"),
    ],
)
@pytest.mark.parametrize("names", ["[no, 007, é]", "\r\n  2: é\r\n  0: no\r\n  1: '007'  # A comment.\r\n"])
def test_classes_are_named_by_the_yaml_at_the_root(tmp_path, folders, names):
    images, labels = write_split(tmp_path, BOX, *folders)
    (tmp_path / "data.yaml").write_bytes(f"nc: 3\nnames: {names}".encode("utf-8-sig"))

    for annotations in (labels, tmp_path / "data.yaml"):
        data = recio.Dataset(images, annotations=annotations)
        assert data.classes == ["no", "007", "é"]
        np.testing.assert_allclose(untransformed(data, 0)["boxes"], [[30, 80, 70, 120]], atol=1e-4)


@pytest.mark.parametrize(
    ("file", "two_names", "three_names"),
    [
        ("data.yaml", "names: [a, b]", "names: [a, b, c]"),
        ("labels/train/classes.txt", "a\nb\n", "a\nb\nc\n"),
    ],
)
def test_a_class_past_the_named_ones_is_kept_with_a_warning(tmp_path, file, two_names, three_names):
    images, labels = write_split(tmp_path, f"{BOX}\n2 0.5 0.5 0.4 0.2")
    (tmp_path / file).write_text(two_names)

    with pytest.warns(recio.RecioWarning, match=r"'a\.txt' has the class 2, but .* from 0 to 1"):
        assert recio.Dataset(images, annotations=labels).column("classes")[0].tolist() == [0, 2]

    (tmp_path / file).write_text(three_names)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert recio.Dataset(images, annotations=labels).classes == ["a", "b", "c"]


def test_the_root_may_be_opened_whole_and_a_yaml_above_it_is_not_its_own(tmp_path):
    write_split(tmp_path / "set", BOX, "images", "labels")
    (tmp_path / "data.yaml").write_text("names: [other]")
    assert recio.Dataset(tmp_path / "set/images", annotations=tmp_path / "set/labels").classes is None

    (tmp_path / "set/obj.names").write_text("cat\n")
    data = recio.Dataset(tmp_path / "set", annotations=tmp_path / "set")
    assert (data.classes, len(untransformed(data, 0)["boxes"])) == (["cat"], 1)


@pytest.mark.parametrize(
    ("line", "shape"),
    [(POSE, "3, 2"), (f"{BOX} 0.4 0.5 0.98 0.6 0.55 0.7", "2, 3")],
    ids=["plain", "confidences"],
)
def test_keypoints_that_could_be_a_polygon_are_refused_until_a_yaml_settles_it(tmp_path, line, shape):
    images, labels = write_split(tmp_path, line)
    with pytest.raises(
        recio.FieldError, match=rf"(?s)could be polygons of 5 corners.*kpt_shape: \[{shape}\]"
    ):
        recio.Dataset(images, annotations=labels)

    (tmp_path / "data.yaml").write_text("names: [cat]")
    assert "masks" in recio.Dataset(images, annotations=labels).fields

    (tmp_path / "data.yaml").write_text(f"kpt_shape: [{shape}]")
    fields = untransformed(recio.Dataset(images, annotations=labels), 0, ["keypoints"])
    np.testing.assert_allclose(fields["boxes"], [[30, 80, 70, 120]], atol=1e-4)
    np.testing.assert_allclose(fields["keypoints"][0, :2, :2], [[40, 100], [60, 110]], atol=1e-4)


def test_flip_idx_says_which_keypoints_change_places(tmp_path):
    images, _ = write_split(tmp_path, POSE)
    (tmp_path / "pose.yml").write_text("kpt_shape: [3, 2]\nflip_idx: [1, 0, 2]")
    data = pickle.loads(pickle.dumps(recio.Dataset(images, annotations=tmp_path / "pose.yml")))

    (keypoints,) = whole_batch(data, T.RandomHorizontalFlip(1), fields=["keypoints"]).fields["keypoints"]

    np.testing.assert_allclose(keypoints, [[[40, 110, 2], [60, 100, 2], [0, 0, 0]]], atol=1e-4)


def test_rotated_boxes_are_polygons_without_a_yaml(tmp_path):
    rng = np.random.default_rng(0)
    corners = rng.uniform(0.1, 0.9, (30, 1, 2)) + np.array([[0, -5], [8, 0], [0, 5], [-8, 0]]) / 100
    images, labels = write_split(
        tmp_path, "\n".join("0 " + " ".join(map(str, each.flat)) for each in corners)
    )

    boxes = recio.Dataset(images, annotations=labels)[0]["boxes"]

    np.testing.assert_allclose(boxes, np.hstack([corners.min(axis=1), corners.max(axis=1)]), atol=1e-6)


def test_a_few_keypoints_among_plain_boxes_are_no_polygons(tmp_path):
    images, labels = write_split(tmp_path, f"{BOX}\n{BOX}\n{BOX} 0.4 0.5 2 0.6 0.5 1")

    assert recio.Dataset(images, annotations=labels)[0]["keypoints"][:, :, 2].tolist() == [
        [0, 0],
        [0, 0],
        [2, 1],
    ]


def test_keypoints_that_numpy_saved_are_no_polygons(tmp_path):
    images, labels = write_split(tmp_path, "")
    np.savetxt(labels / "a.txt", [[0, 0.5, 0.5, 0.4, 0.2, 0.4, 0.5, 2, 0, 0, 0]])

    assert recio.Dataset(images, annotations=labels)[0]["keypoints"][:, :, 2].tolist() == [[2, 0]]


@pytest.mark.parametrize("empty", ["", "null", "~", "[]"])
def test_an_empty_value_in_the_yaml_is_like_none(tmp_path, empty):
    images, labels = write_split(tmp_path, BOX)
    (tmp_path / "data.yaml").write_text(f"names: [cat]\nkpt_shape: {empty}\nflip_idx: {empty}")

    data = recio.Dataset(images, annotations=labels)

    assert (data.classes, "keypoints" in data.fields) == (["cat"], False)


@pytest.mark.parametrize("name", ["data.yaml", "classes.txt", "labels/train/classes.txt"])
def test_class_names_in_another_encoding_are_refused(tmp_path, name):
    images, labels = write_split(tmp_path, BOX)
    (tmp_path / name).write_bytes("names: [café]".encode("cp1252"))

    with pytest.raises(recio.FieldError, match=r"(data\.yaml|classes\.txt): it is not UTF-8"):
        recio.Dataset(images, annotations=labels)


def test_keypoints_in_pixels_are_an_error(tmp_path):
    images, labels = write_split(tmp_path, f"{BOX} 40 100 2")

    with pytest.raises(recio.FieldError, match="not in fractions"):
        recio.Dataset(images, annotations=labels)[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("nc: 1\nnames:\n\t0: cat", "not YAML at line 3"),
        ("names: " + "[" * 2000, "not YAML"),
        ("", "no keys"),
        ("names: cat", '"names" are neither'),
        ("names: {999999999: cat}", '"names" are neither'),
        ("kpt_shape: [17]", '"kpt_shape" is not'),
        ("kpt_shape: [3, 2]\nflip_idx: [0, 0, 1]", '"flip_idx" does not have'),
    ],
    ids=range(7),
)
def test_a_bad_yaml_is_named(tmp_path, content, cause):
    images, labels = write_split(tmp_path, BOX)
    (tmp_path / "data.yaml").write_text(content)

    with pytest.raises(recio.FieldError, match=rf"data\.yaml.*{cause}"):
        recio.Dataset(images, annotations=labels)
