import os

import pytest
from images import jpegs

# These are read when the libraries are imported, here and in the programs that the tests start.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1")


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    """14 images of many sizes. torchvision and timm put these classes and files in different orders."""
    root = tmp_path_factory.mktemp("folder")
    for index, data in enumerate(jpegs(14, 40, 70)):
        path = root / ("class10", "class2", "class3")[index % 3] / f"{index}.jpg"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
    return root
