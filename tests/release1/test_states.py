"""A loader resumes from the states that release 1 saved, and gives the batches that release 1 then gave."""

import pytest
from release1.batches import batches_after, open_loader
from release1.cases import HUGE_STATE_CASES, STATE_CASES
from release1.stored import FILES, recorded

STATES = recorded("states")

allow_missing_seek_files = pytest.mark.filterwarnings("ignore::recio.RecioWarning")


@pytest.mark.filterwarnings("error::recio.RecioWarning")
@pytest.mark.parametrize("name", STATE_CASES)
def test_a_state_resumes_to_the_recorded_batches(name):
    case = STATE_CASES[name]

    batches = batches_after(FILES, case, STATES[name]["state"], case.world_size)

    assert batches == STATES[name]["resumed"]


@allow_missing_seek_files
@pytest.mark.parametrize("name", STATE_CASES)
def test_a_state_resumes_after_the_files_are_copied(files_with_any_seek, name):
    case = STATE_CASES[name]

    batches = batches_after(files_with_any_seek, case, STATES[name]["state"], case.world_size)

    assert batches == STATES[name]["resumed"]


@pytest.mark.parametrize("name", STATE_CASES)
def test_a_state_resumes_with_other_ranks_and_another_batch_size(copied_files, name):
    batches = batches_after(copied_files, STATE_CASES[name], STATES[name]["state"], 4, batch_size=25)

    assert batches == STATES[name]["resumed on 4 ranks with batches of 25"]


@pytest.mark.gpu
@pytest.mark.parametrize("name", STATE_CASES)
def test_a_state_resumes_on_the_gpu(copied_files, name):
    case = STATE_CASES[name]

    batches = batches_after(copied_files, case, STATES[name]["state"], case.world_size, device="cuda")

    assert batches == STATES[name]["resumed"]


@allow_missing_seek_files
@pytest.mark.parametrize("name", HUGE_STATE_CASES)
def test_a_state_of_more_than_65536_samples_resumes_to_the_recorded_batches(huge_folder, name):
    batches = batches_after(huge_folder, HUGE_STATE_CASES[name], STATES[name]["state"], 1)

    assert batches == STATES[name]["resumed"]


def test_a_state_is_refused_for_other_data(copied_files):
    # The words of the message are not pinned.
    with open_loader(copied_files, STATE_CASES["shards"]) as loader, pytest.raises(ValueError):  # noqa: PT011
        loader.load_state_dict(STATES["photos"]["state"])
