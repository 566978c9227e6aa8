from types import SimpleNamespace

import pytest

from recio.ops import Conv2dPlan
from recio.ops._conv._choice import Candidates
from recio.ops._conv._methods import Packed
from recio.ops._core._views import ArrayView


def candidates(batch, limit, needs):
    """`needs` maps each algorithm, best first, to its workspace for one part of a given size."""

    def source(size):
        return (SimpleNamespace(plan=Conv2dPlan(name, need(size), size)) for name, need in needs.items())

    return Candidates(source, batch, limit)


NEEDS = {"fast": lambda size: 10 * size, "middling": lambda size: 50, "slow": lambda size: 0}


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        (2560, Conv2dPlan("fast", 2560, 256)),
        (2559, Conv2dPlan("fast", 1280, 128)),
        (160, Conv2dPlan("fast", 160, 16)),
        (159, Conv2dPlan("middling", 50, 256)),
        (0, Conv2dPlan("slow", 0, 256)),
    ],
)
def test_the_best_algorithm_is_split_before_a_lesser_one_is_taken(limit, expected):
    assert candidates(256, limit, NEEDS).by_heuristic().plan == expected


def test_when_nothing_else_fits_the_batch_is_split_down_to_one_sample():
    assert candidates(255, 19, {"fast": NEEDS["fast"]}).by_heuristic().plan == Conv2dPlan("fast", 10, 1)


def test_when_nothing_fits_there_is_no_candidate():
    nothing = candidates(8, 9, {"fast": NEEDS["fast"]})
    assert nothing.by_heuristic() is None
    assert nothing.for_trials() == []


@pytest.mark.parametrize("limit", [0, 45, 100, 3000])
def test_trials_all_fit_and_start_with_the_heuristics_choice(limit):
    options = candidates(256, limit, NEEDS)

    plans = [trial.plan for trial in options.for_trials()]

    assert plans[0] == options.by_heuristic().plan
    assert len(set(plans)) == len(plans)
    assert max(plan.workspace_bytes for plan in plans) <= limit
    assert ("fast" in {plan.algorithm for plan in plans}) == (limit > 0)


def test_a_copy_into_cudnns_layout_counts_as_workspace():
    w = ArrayView.dense("float32", (8, 3, 3, 3))
    assert Packed(w, (0, 1, 2, 3)).workspace_bytes == 0
    assert Packed(w, (0, 2, 3, 1)).workspace_bytes == 1024
