"""The same files, arguments and seed give the batches that they gave in release 1."""

import pytest
from release1.batches import loader_digests, mxnet_digests, open_loader
from release1.cases import LOADER_CASES, MXNET_CASES
from release1.stored import recorded

# Some of the copies have no .seek files. test_files.py checks that the stored ones cause no warning.
pytestmark = pytest.mark.filterwarnings("ignore::recio.RecioWarning")

LOADER_DIGESTS = recorded("loader")
MXNET_DIGESTS = recorded("mxnet")
UINT8_CASES = [name for name, case in LOADER_CASES.items() if case.dtype == "uint8"]


@pytest.mark.parametrize("name", LOADER_DIGESTS)
def test_a_loader_gives_the_recorded_batches(files_with_any_seek, name):
    case = LOADER_CASES[name]
    if case.dtype == "bfloat16":
        pytest.importorskip("ml_dtypes")

    assert loader_digests(files_with_any_seek, case) == LOADER_DIGESTS[name]


@pytest.mark.gpu
@pytest.mark.parametrize("name", UINT8_CASES)
def test_a_loader_on_the_gpu_gives_the_recorded_batches(files_with_any_seek, name):
    assert loader_digests(files_with_any_seek, LOADER_CASES[name], device="cuda") == LOADER_DIGESTS[name]


@pytest.mark.parametrize("name", MXNET_DIGESTS)
def test_an_mxnet_iterator_gives_the_recorded_batches(files_with_any_seek, name):
    assert mxnet_digests(files_with_any_seek, MXNET_CASES[name]) == MXNET_DIGESTS[name]


def test_channels_last_has_the_shape_of_nchw_and_the_strides_of_nhwc(copied_files):
    with open_loader(copied_files, LOADER_CASES["uint8 channels_last rgb"]) as loader:
        images, _ = next(iter(loader))

    assert images.shape == (10, 3, 27, 35)
    assert images.transpose(0, 2, 3, 1).flags.c_contiguous


def test_every_case_has_a_record():
    assert list(LOADER_CASES) == list(LOADER_DIGESTS)
    assert list(MXNET_CASES) == list(MXNET_DIGESTS)


def test_another_seed_changes_every_digest(copied_files):
    digests = loader_digests(copied_files, LOADER_CASES["seed=0"], seed=1)

    for part in ("order", "labels", "pixels"):
        assert digests[part] != LOADER_DIGESTS["seed=0"][part]
