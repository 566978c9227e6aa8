"""Single images, the arrays that hold them, and the datasets that give them."""

import io
import multiprocessing
import pickle

import cv2
import numpy as np
import pytest
from mxnet_faces import Faces
from PIL import Image
from records.recfiles import payload, picture, write_faces, write_idx, write_pictures, write_rec

import recio
import recio.mxnet as mx
from recio.mxnet.gluon.data import RecordFileDataset
from recio.mxnet.gluon.data.vision import ImageRecordDataset

PIXELS = np.random.default_rng(0).integers(0, 256, (30, 50, 3), np.uint8)


def rgb(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"mode": "L"}, {"format": "PNG"}])
def test_imdecode_and_imread_give_opencvs_pixels(options, tmp_path):
    data = picture(1, **options)
    (tmp_path / "a").write_bytes(data)
    bgr = cv2.imdecode(np.frombuffer(data, np.uint8), 1)

    for source in (data, bytearray(data), np.frombuffer(data, np.uint8)):
        np.testing.assert_array_equal(mx.image.imdecode(source).asnumpy(), bgr[..., ::-1])
    np.testing.assert_array_equal(mx.img.imread(tmp_path / "a", to_rgb=False).asnumpy(), bgr)
    gray = cv2.imdecode(np.frombuffer(data, np.uint8), 0)[..., None]
    np.testing.assert_allclose(mx.image.imdecode(data, 0).asnumpy(), gray, atol="format" in options)
    assert mx.image.imdecode(data).flags.writeable
    assert mx.image.imdecode(data).context == mx.cpu()


@pytest.mark.parametrize("jfif", [True, False])
def test_exif_orientation_is_applied_by_iterators_and_never_by_imdecode(jfif, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = picture(0, exif=exif)
    data = data if jfif else data[:2] + data[data.index(b"\xff\xe1") :]
    write_rec(tmp_path / "a.rec", [payload(0, 0, data)])

    batch = mx.io.ImageRecordUInt8Iter(
        path_imgrec=tmp_path / "a.rec", data_shape=(3, 40, 32), batch_size=1, verbose=False
    ).next()

    np.testing.assert_array_equal(mx.image.imdecode(data).asnumpy(), rgb(data))
    np.testing.assert_array_equal(batch.data[0].asnumpy()[0].transpose(1, 2, 0), np.rot90(rgb(data), -1))


@pytest.mark.parametrize("data", [b"", b"no image", picture(0)[:-100]], ids=["empty", "text", "cut"])
def test_bad_image_is_an_mxnet_error_that_names_its_file(data, tmp_path):
    (tmp_path / "a.jpg").write_bytes(data)

    with pytest.raises(mx.base.MXNetError, match=r"a\.jpg: ") as caught:
        mx.image.imread(tmp_path / "a.jpg")

    assert isinstance(caught.value, recio.DecodeError)


@pytest.mark.parametrize(
    ("interp", "size", "flag"),
    [*((code, (20, 40), code) for code in range(5)), (9, (20, 10), 3), (9, (60, 40), 2), (9, (20, 40), 1)],
)
def test_imresize_is_opencvs(interp, size, flag):
    resized = mx.image.imresize(PIXELS, *size, interp)

    np.testing.assert_array_equal(resized.asnumpy(), cv2.resize(PIXELS, size, interpolation=flag))


def test_resize_short_and_the_crops():
    np.testing.assert_array_equal(
        mx.image.resize_short(PIXELS, 20).asnumpy(), cv2.resize(PIXELS, (33, 20), interpolation=2)
    )
    assert mx.image.resize_short(PIXELS[..., :1], 60).shape == (60, 100, 1)
    crop, box = mx.image.center_crop(PIXELS, (21, 10))
    np.testing.assert_array_equal(crop.asnumpy(), PIXELS[10:20, 14:35])
    assert box == (14, 10, 21, 10)
    crop, box = mx.image.center_crop(PIXELS, (40, 60))
    np.testing.assert_array_equal(crop.asnumpy(), cv2.resize(PIXELS[:, 15:35], (40, 60), interpolation=2))
    assert box == (15, 0, 20, 30)
    np.testing.assert_array_equal(mx.image.fixed_crop(PIXELS, 45, 25, 10, 10), PIXELS[25:, 45:])
    for left in (-1, 50):
        with pytest.raises(ValueError, match="not inside the image of 50 x 30"):
            mx.image.fixed_crop(PIXELS, left, 0, 10, 10)


def test_imdecode_refuses_what_it_would_misread():
    with pytest.raises(ValueError, match="flag=-1"):
        mx.image.imdecode(picture(0), -1)
    with pytest.raises(TypeError, match="bytes, but got str"):
        mx.image.imdecode("a.jpg")
    with pytest.raises(ValueError, match=r"the image's is \(32, 40, 1\)"):
        mx.image.imdecode(picture(0), 0, out=mx.nd.zeros((32, 40, 3)))


def test_color_normalize_changes_floats_in_place_and_never_wraps_bytes():
    mean, std = mx.nd.array([120, 110, 100]), mx.nd.array([2, 4, 8])
    floats = mx.nd.array(PIXELS)
    expected = (PIXELS - [120, 110, 100]) / [2, 4, 8]

    mx.image.color_normalize(floats, mean, std)

    np.testing.assert_array_equal(floats.asnumpy(), expected)
    np.testing.assert_array_equal(mx.image.color_normalize(PIXELS, mean, std).asnumpy(), expected)


def test_arrays_serve_a_face_verification_loop():
    both = mx.nd.empty((2, 3, 30, 50))
    image = mx.nd.transpose(mx.nd.array(PIXELS, dtype="uint8"), axes=(2, 0, 1))

    both[0][:] = image
    both[1][:] = mx.ndarray.flip(data=image, axis=2)

    assert (both.dtype, mx.nd.array(image).dtype, mx.nd.array(PIXELS).dtype) == (
        np.float32,
        np.uint8,
        np.float32,
    )
    np.testing.assert_array_equal(both.asnumpy(), np.stack([PIXELS, PIXELS[:, ::-1]]).transpose(0, 3, 1, 2))
    assert both[0, 1, 2, 3].asscalar() == int(both[0, 1, 2, 3]) == PIXELS[2, 3, 1]
    assert ((both - 1) / 2).asnumpy().max() == 127
    assert [value.asscalar() for value in mx.nd.zeros(2)] == [0, 0]
    assert str(mx.nd.array([1, 2])) == "[1. 2.]"
    assert pickle.loads(pickle.dumps(both)).context == both.as_in_context(mx.cpu()).context == mx.cpu()


def test_asnumpy_is_a_plain_copy():
    array = mx.nd.zeros(3)
    kept = array.asnumpy()

    array[:] = 1

    assert (type(kept), kept.tolist()) == (np.ndarray, [0, 0, 0])


def test_a_scalar_converts_as_in_mxnet():
    labels = mx.nd.array([3, 4.5])

    assert labels[1].asnumpy().tolist() == [4.5]
    assert labels.sum().asnumpy()[0] == 7.5
    assert (int(labels[0].asnumpy()), float(labels[1].asnumpy()), int(labels[:1])) == (3, 4.5, 3)


def test_arrays_stay_on_the_host():
    with pytest.raises(ValueError, match="stay on the host"):
        mx.nd.zeros(1).as_in_context(mx.gpu())


def test_gluon_items_follow_the_lines_of_the_index(tmp_path):
    offsets = write_pictures(tmp_path / "a.rec", 3)
    write_idx(tmp_path / "a.rec", offsets[::-1], [5, 9, 7])

    raw, images = RecordFileDataset(tmp_path / "a.rec"), ImageRecordDataset(tmp_path / "a.rec")

    assert (len(raw), raw[0], raw[-1]) == (3, payload(2, 2, picture(2)), payload(0, 0, picture(0)))
    assert [label for _, label in pickle.loads(pickle.dumps(images))] == [2, 1, 0]
    np.testing.assert_array_equal(images[0][0].asnumpy(), rgb(picture(2)))


def test_gluon_names_a_record_without_an_image(tmp_path):
    write_faces(tmp_path / "faces.rec")

    with pytest.raises(mx.MXNetError, match=r"faces\.rec, record 8: the sample holds no image"):
        ImageRecordDataset(tmp_path / "faces.rec")[-1]


def test_torch_collates_a_gluon_dataset(tmp_path):
    data = pytest.importorskip("torch.utils.data")
    write_pictures(tmp_path / "a.rec", 3)

    [(images, labels)] = data.DataLoader(ImageRecordDataset(tmp_path / "a.rec"), 3)

    assert labels.tolist() == [0, 1, 2]
    np.testing.assert_array_equal(images.numpy(), [rgb(picture(i)) for i in range(3)])


def test_gluon_views(tmp_path):
    write_rec(tmp_path / "a.rec", [payload(i, i, picture(i)) for i in range(7)])
    pairs = ImageRecordDataset(tmp_path / "a.rec", flag=0)
    labels = ImageRecordDataset(tmp_path / "a.rec", transform=lambda image, label: label)

    assert [list(labels.shard(3, i)) for i in range(3)] == [[0, 1, 2], [3, 4], [5, 6]]
    assert list(labels.filter(lambda label: label % 2).take(2)) == [1, 3]
    assert list(labels.sample([4, 0]).transform(str, lazy=False)) == ["4.0", "0.0"]
    assert pairs.transform_first(np.shape)[1] == ((32, 40, 1), 1)
    assert pairs.transform(lambda image, label: -label)[-1] == -6


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("start", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_face_dataset_runs_in_torch_workers(start, tmp_path):
    data = pytest.importorskip("torch.utils.data")
    write_faces(tmp_path / "train.rec")

    [(images, labels)] = data.DataLoader(Faces(tmp_path), 6, num_workers=1, multiprocessing_context=start)

    assert labels.tolist() == [0, 0, 0, 1, 1, 1]
    np.testing.assert_array_equal(images.numpy(), [rgb(picture(key)) for key in range(1, 7)])
