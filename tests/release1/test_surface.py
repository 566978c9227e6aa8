"""Every public name and flag of release 1 is still there. Later releases may only add to them."""

import argparse

import pytest
from release1 import surface
from release1.stored import recorded

import recio
import recio.mxnet as mx

NAMES = recorded("names")


@pytest.mark.parametrize("module", NAMES)
def test_every_name_keeps_its_members_and_its_signature(module):
    if module in surface.OPTIONAL_DEPENDENCIES:
        pytest.importorskip(surface.OPTIONAL_DEPENDENCIES[module])

    assert surface.broken_names(NAMES[module], surface.describe_module(module)) == []


def test_every_command_keeps_its_arguments():
    assert surface.broken_commands(recorded("commands"), surface.describe_commands()) == []


def test_instances_keep_the_attributes_that_their_classes_do_not_show(copied_files):
    rec = str(copied_files / "photos.rec")
    idx = str(copied_files / "photos.idx")
    iterator = recio.ImageRecordIter(path_imgrec=rec, data_shape=(3, 8, 8), batch_size=2, device_id=-1)

    with mx.recordio.MXIndexedRecordIO(idx, rec, "r") as reader, recio.Loader(rec, 1) as loader:
        expected = [
            (recio.RecioError("message"), "path record offset"),
            (loader.sampler, "set_epoch"),
            (recio.samplers.ClassBalancedSampler([0, 1]), "epoch"),
            (recio.samplers.PKSampler([0, 1], 2, 1), "epoch"),
            (reader, "uri flag writable is_open idx_path key_type keys idx"),
            (iterator, "batch_size provide_data provide_label"),
            (mx.io.ResizeIter(iterator, 1), "batch_size provide_data provide_label data_iter size"),
            (mx.io.DataBatch([]), "data label pad index bucket_key provide_data provide_label"),
            (mx.gluon.data.RecordFileDataset(rec), "filename idx_file"),
        ]
        for instance, names in expected:
            assert [name for name in names.split() if not hasattr(instance, name)] == []


def test_a_missing_file_is_still_a_storage_error_and_a_file_not_found_error(tmp_path):
    with pytest.raises(recio.StorageError) as caught:
        recio.RecordFile(tmp_path / "missing.rec")

    assert isinstance(caught.value, FileNotFoundError)


# The tests below show that the comparisons pass what is added and fail what is changed.


def problems_after_changing_a_function(later):
    def original(path, size=1, *, seed=0, shuffle=False):
        pass

    old = {"load": {"kind": "function", "parameters": surface.describe_parameters(original)}}
    new = {"load": {"kind": "function", "parameters": surface.describe_parameters(later)}}
    return surface.broken_names(old, new)


COMPATIBLE_FUNCTIONS = {
    "unchanged": lambda path, size=1, *, seed=0, shuffle=False: None,
    "new last positional": lambda path, size=1, extra=None, *, seed=0, shuffle=False: None,
    "new keyword": lambda path, size=1, *, seed=0, extra=None, shuffle=False: None,
}
INCOMPATIBLE_FUNCTIONS = {
    "removed": lambda path, size=1, *, seed=0: None,
    "renamed": lambda file, size=1, *, seed=0, shuffle=False: None,
    "reordered": lambda path, size=1, *, shuffle=False, seed=0: None,
    "displaced": lambda path, extra=None, size=1, *, seed=0, shuffle=False: None,
    "other default": lambda path, size=2, *, seed=0, shuffle=False: None,
    "lost default": lambda path, size, *, seed=0, shuffle=False: None,
    "now a keyword": lambda path, *, size=1, seed=0, shuffle=False: None,
    "new and required": lambda path, size=1, *, seed=0, shuffle=False, extra: None,
}


@pytest.mark.parametrize("change", COMPATIBLE_FUNCTIONS)
def test_an_added_optional_parameter_passes(change):
    assert problems_after_changing_a_function(COMPATIBLE_FUNCTIONS[change]) == []


@pytest.mark.parametrize("change", INCOMPATIBLE_FUNCTIONS)
def test_a_changed_signature_fails(change):
    assert problems_after_changing_a_function(INCOMPATIBLE_FUNCTIONS[change]) != []


def test_an_added_name_passes_and_a_removed_name_fails(monkeypatch):
    monkeypatch.setattr(recio, "Added", recio.Loader, raising=False)
    names = [name for name in recio.__all__ if name != "RecordWriter"]
    monkeypatch.setattr(recio, "__all__", [*names, "Added"])

    problems = surface.broken_names(NAMES["recio"], surface.describe_module("recio"))

    assert "RecordWriter is gone" in problems
    assert all(problem.startswith("RecordWriter") for problem in problems)


def test_a_removed_member_and_a_lost_base_class_fail(monkeypatch):
    class Loader:
        pass

    class MissingDependencyError(recio.RecioError):
        pass

    monkeypatch.setattr(recio, "Loader", Loader)
    monkeypatch.setattr(recio, "MissingDependencyError", MissingDependencyError)

    problems = surface.broken_names(NAMES["recio"], surface.describe_module("recio"))

    assert "Loader.set_epoch is gone" in problems
    assert "MissingDependencyError: ImportError is no longer among its bases" in problems


def describe_example_command(changes):
    """A command with a positional and two flags. A change of None removes an argument."""
    arguments = {"path": {}, "--size": {"default": 1}, "--color": {"choices": ["rgb", "gray"]}, **changes}
    parser = argparse.ArgumentParser()
    for name, options in arguments.items():
        if options is not None:
            parser.add_argument(name, **options)
    return surface.describe_parser("example", parser)


@pytest.mark.parametrize(
    "changes",
    [{"--extra": {}}, {"extra": {"nargs": "?"}}, {"--color": {"choices": ["rgb", "bgr", "gray"]}}],
    ids=str,
)
def test_an_added_flag_or_choice_passes(changes):
    assert surface.broken_commands(describe_example_command({}), describe_example_command(changes)) == []


@pytest.mark.parametrize(
    "changes",
    [
        {"path": None},
        {"extra": {}},
        {"--size": None},
        {"--size": {"default": 2}},
        {"--size": {"default": 1, "nargs": 2}},
        {"--size": {"default": 1, "required": True}},
        {"--color": {"choices": ["rgb"]}},
    ],
    ids=str,
)
def test_a_changed_command_fails(changes):
    assert surface.broken_commands(describe_example_command({}), describe_example_command(changes)) != []
