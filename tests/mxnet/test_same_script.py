"""One script under the real MXNet 1.9.1 and under recio, for what the golden files do not hold."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.stats import ks_2samp

SCRIPT = """
import importlib, sys
import numpy as np

mx = importlib.import_module(sys.argv[1])
found = {}

y, x = np.mgrid[:60, :100]
scene = np.dstack([x * 0 + 90, y * 3 + 20, x * 2 + 20]).astype("uint8")
label = [2, 5, 0, 0.1, 0.2, 0.4, 0.7, 1, 0.6, 0.1, 0.9, 0.5]
writer = mx.recordio.MXRecordIO("boxes.rec", "w")
for i in range(2000):
    writer.write(mx.recordio.pack_img((0, label, i, 0), scene, 1, ".png"))
writer.close()
ssd = mx.io.ImageDetRecordIter(
    path_imgrec="boxes.rec", data_shape=(3, 16, 16), batch_size=500, preprocess_threads=1,
    rand_crop_prob=0.85, num_crop_sampler=3, min_crop_scales=[0.3] * 3, min_crop_overlaps=[0.3, 0, 0],
    min_crop_sample_coverages=[0, 0.4, 0], min_crop_object_coverages=[0, 0, 0.9],
    min_crop_aspect_ratios=[0.5] * 3, max_crop_aspect_ratios=[2.0] * 3,
    rand_pad_prob=0.5, max_pad_scale=4.0, rand_mirror_prob=0.5,
    random_hue_prob=0.5, max_random_hue=18, random_contrast_prob=0.5, max_random_contrast=0.5,
)
rows = [np.hstack([b.label[0].asnumpy()[:, :11].round(3), b.data[0].asnumpy()[:, :, 8, 8]]) for b in ssd]
found["ssd"] = np.concatenate(rows)

image = mx.image.imdecode(mx.recordio.unpack(mx.recordio.pack_img((0, 0, 0, 0), scene))[1])
face = mx.nd.transpose(mx.image.resize_short(image, 30, interp=1), axes=(2, 0, 1))
found["flipped"] = mx.nd.flip(data=face, axis=2).asnumpy()
found["edge"] = mx.image.fixed_crop(image, 90, 50, 20, 20, (8, 8), interp=1).asnumpy()
found["scalar"] = image[1, 2, 0].asnumpy()
np.savez("found.npz", **found)
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """MXNet's, then recio's."""
    if not (real := os.environ.get("RECIO_MXNET_PYTHON")):
        pytest.skip("set RECIO_MXNET_PYTHON to a Python that has mxnet 1.9.1")

    def run(python, module):
        folder = tmp_path_factory.mktemp(module)
        subprocess.run([python, "-c", SCRIPT, module], cwd=folder, check=True)
        with np.load(folder / "found.npz") as found:
            return dict(found)

    return run(real, "mxnet"), run(sys.executable, "recio.mxnet")


def test_detection_augmenters_have_mxnets_distributions(results):
    theirs, ours = (found["ssd"] for found in results)

    assert ks_2samp(theirs, ours, method="asymp").statistic.max() < 0.06


@pytest.mark.parametrize("name", ["flipped", "edge", "scalar"])
def test_single_images_are_the_same(results, name):
    np.testing.assert_array_equal(results[1][name], results[0][name], strict=True)
