"""Generated images and .rec files, and small ways to read them back."""

import io
from types import SimpleNamespace

import numpy as np
import PIL
from PIL import Image

import recio

PILLOW_VERSION = tuple(map(int, PIL.__version__.split(".")[:2]))
SUBSAMPLINGS = ("444", "422", "420", "440", "gray")


def picture(width, height, seed=0):
    """An RGB image with smooth areas, edges and noise, so that it uses short and long codes."""
    rng = np.random.default_rng(seed)
    coarse = rng.integers(0, 256, (height // 16 + 2, width // 16 + 2, 3), np.uint8)
    pixels = np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC), np.int16)
    pixels[height // 3 : height // 2] = 255 - pixels[height // 3 : height // 2]
    pixels[:, width // 2 :] += rng.integers(-60, 61, (height, width - width // 2, 3), np.int16)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def encode(image, format="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def jpeg(width, height, seed=0, subsampling="420", quality=90, restart=0, optimize=False):
    """`restart` is in MCUs. OpenCV writes it, since Pillow cannot make 4:4:0."""
    import cv2

    image = picture(width, height, seed)
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_RST_INTERVAL, restart]
    options += [cv2.IMWRITE_JPEG_OPTIMIZE, int(optimize)]
    if subsampling == "gray":
        return cv2.imencode(".jpg", np.asarray(image.convert("L")), options)[1].tobytes()
    options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{subsampling}")]
    return cv2.imencode(".jpg", np.asarray(image)[..., ::-1], options)[1].tobytes()


def jpegs(count, least=40, most=120, seed=0):
    """Of many sizes and every subsampling, some with their own tables or with restart markers."""
    sides = np.random.default_rng(seed).integers(least, most + 1, (count, 2)).tolist()
    return [
        jpeg(
            *sides[i], seed + i, SUBSAMPLINGS[i % 5], 70 + i % 31, restart=i % 4 // 3 * 5, optimize=i % 3 == 0
        )
        for i in range(count)
    ]


def write_rec(path, images, labels=None):
    """Writes the .rec, .idx and .seek files. Labels default to the indices. Returns `path`."""
    with recio.RecordWriter(path) as writer:
        for index, data in enumerate(images):
            writer.write(data, index if labels is None else labels[index])
    return path


def pillow(data, mode="RGB"):
    return Image.open(io.BytesIO(data)).convert(mode)


def to_numpy(array):
    """Several views become one row of values for each sample."""
    if isinstance(array, tuple):
        return np.hstack([to_numpy(view).reshape(len(view), -1) for view in array])
    if hasattr(array, "cpu"):
        return array.cpu().numpy()
    return array.get() if hasattr(array, "get") else np.asarray(array)


def join(batches):
    """The valid rows of some batches, as NumPy arrays `images`, `labels` and `indices`."""
    names = ("images", "labels", "indices")
    rows = [[to_numpy(getattr(batch, name))[: batch.valid].copy() for name in names] for batch in batches]
    return SimpleNamespace(**{name: np.concatenate([row[i] for row in rows]) for i, name in enumerate(names)})


def read_epoch(path, transform=None, batch_size=16, **options):
    """One epoch, joined, by default as HWC bytes. It also has the loader's `stats`."""
    with recio.Loader(
        path, batch_size, transform, **{"dtype": "uint8", "layout": "NHWC", **options}
    ) as loader:
        epoch = join(loader)
        epoch.stats = loader.stats()
    return epoch


def pillow_resize(image, size, interpolation):
    """As Pillow 13 resizes: earlier versions never go vertically first."""
    shorter, narrower = image.height - size[0], image.width - size[1]
    if PILLOW_VERSION < (13, 0) and shorter > max(0, 2 * narrower):
        image = image.resize((image.width, size[0]), Image.Resampling[interpolation.upper()])
    return image.resize(size[::-1], Image.Resampling[interpolation.upper()])
