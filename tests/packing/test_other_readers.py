"""Other programs read what recio writes."""

import json
import os
import subprocess

import numpy as np
import pytest
from records.recfiles import MAGIC, picture

from recio import RecordWriter

# A comment segment puts the magic number at an aligned offset, which splits the record.
SPLIT = picture(3)[:2] + b"\xff\xfe\x00\x08ab" + MAGIC + picture(3)[2:]
IMAGES = [picture(0), picture(1, format="PNG"), SPLIT, picture(2)]

MXNET_READS = """
import json, sys, mxnet as mx
rec, idx = sys.argv[1:]
reader = mx.recordio.MXIndexedRecordIO(idx, rec, "r")
records = [mx.recordio.unpack(reader.read_idx(key)) for key in reader.keys]
batch = next(mx.io.ImageRecordIter(path_imgrec=rec, path_imgidx=idx, data_shape=(3, 32, 32), batch_size=4,
                                   label_width=2, preprocess_threads=1))
print(json.dumps([reader.keys, [data.hex() for _, data in records], batch.label[0].asnumpy().tolist()]))
"""


@pytest.fixture
def files(tmp_path):
    with RecordWriter(tmp_path / "a.rec") as writer:
        for number, image in enumerate(IMAGES):
            writer.write(image, [number, 0.5], id=10 * number)
    assert (tmp_path / "a.rec").read_bytes().count(MAGIC) == 5
    assert SPLIT not in (tmp_path / "a.rec").read_bytes()
    return str(tmp_path / "a.rec"), str(tmp_path / "a.idx")


@pytest.mark.skipif(
    "RECIO_MXNET_PYTHON" not in os.environ, reason="set RECIO_MXNET_PYTHON to a Python with MXNet"
)
def test_mxnet_reads_it(files):
    output = subprocess.check_output([os.environ["RECIO_MXNET_PYTHON"], "-c", MXNET_READS, *files])

    assert json.loads(output) == [
        [0, 10, 20, 30],
        [image.hex() for image in IMAGES],
        [[i, 0.5] for i in range(4)],
    ]


def test_dali_reads_it(files):
    dali = pytest.importorskip("nvidia.dali")
    pipeline = dali.Pipeline(batch_size=4, num_threads=1, device_id=None)
    with pipeline:
        pipeline.set_outputs(*dali.fn.readers.mxnet(path=[files[0]], index_path=[files[1]]))
    pipeline.build()

    images, labels = pipeline.run()

    assert [np.array(image).tobytes() for image in images] == IMAGES
    assert labels.as_array().tolist() == [[i, 0.5] for i in range(4)]
