"""Every public name has a summary, its arguments and an example, and the examples give what they show."""

import dataclasses

import pytest
from manual import write_files
from public_names import MODULES, PublicName, failures_of, faults_of, public_names

import recio.mxnet as mx
from recio.mxnet.io._parameters import Classification, Detection

NEEDS_GPU = "# This example needs a GPU."


@pytest.fixture
def example_files(tmp_path, monkeypatch):
    """The current folder holds "photos", "train.rec" and the other data that examples name."""
    write_files(tmp_path)
    monkeypatch.chdir(tmp_path)


def names_in(module):
    pytest.importorskip(MODULES[module])
    return public_names(module)


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_is_documented(module):
    faults = [f"{name.path} {fault}" for name in names_in(module) for fault in faults_of(name)]

    assert not faults, "\n".join(faults)


# Ray's example needs a cluster, so it runs in test_ray.py.
@pytest.mark.parametrize("module", [module for module in MODULES if module != "recio.ray"])
def test_examples_give_what_they_show(module, example_files, request):
    if module == "recio.torch":
        # accelerate keeps its settings for the whole process.
        state = pytest.importorskip("accelerate").state
        request.addfinalizer(lambda: state.AcceleratorState._reset_state(reset_partial_state=True))

    report = failures_of(module, [name for name in names_in(module) if NEEDS_GPU not in name.docstring])

    assert not report, report


@pytest.mark.gpu
def test_examples_for_a_gpu_give_what_they_show(example_files):
    report = failures_of("recio", [name for name in names_in("recio") if NEEDS_GPU in name.docstring])

    assert not report, report


@pytest.mark.parametrize(
    ("options", "functions"),
    [
        (Classification, [mx.io.ImageRecordIter]),
        (Detection, [mx.io.ImageRecordIter, mx.io.ImageDetRecordIter]),
    ],
)
def test_mxnet_iterators_name_all_their_keywords(options, functions):
    text = "".join(function.__doc__ for function in functions)

    assert not [field.name for field in dataclasses.fields(options) if f"`{field.name}" not in text]


COMPLETE = """Double a number.

Args:
    number: What to double.

Example:
    >>> double = lambda number: 2 * number
    >>> double(2)
    4
"""


def named_double(docstring):
    def double(number):
        return 2 * number

    double.__doc__ = docstring
    return PublicName("recio.double", double)


@pytest.mark.parametrize(
    ("docstring", "faults"),
    [
        (COMPLETE, []),
        (None, ["has no summary"]),
        (COMPLETE.replace("Double a number.", ""), ["has no summary"]),
        (COMPLETE.replace("    number: What", "    What"), ["does not explain number"]),
        (COMPLETE.replace("Args:", "Args:\n    old: It is gone."), ["explains old, which it does not take"]),
        (COMPLETE.partition("Example:")[0], ["has no example that uses it"]),
        (COMPLETE.replace("double", "twice"), ["has no example that uses it"]),
        (
            COMPLETE.replace("number.", "number. See docs/api.md."),
            ["points to a page that is not in the wheel"],
        ),
    ],
)
def test_each_gap_in_a_docstring_is_found(docstring, faults):
    assert faults_of(named_double(docstring)) == faults


def test_an_example_that_shows_a_wrong_result_fails(example_files):
    assert not failures_of("recio", [named_double(COMPLETE)])
    assert "Expected:\n    5" in failures_of("recio", [named_double(COMPLETE.replace("4", "5"))])


def test_submodules_methods_and_properties_are_among_the_names():
    paths = {name.path for name in public_names("recio")}

    assert {
        "recio.Loader.close",
        "recio.Dataset.sizes",
        "recio.Dataset.from_files",
        "recio.transforms.Pad",
    } <= paths
