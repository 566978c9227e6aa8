"""The typed steps that carry transforms into the C++ core."""

import ast
from pathlib import Path

import pytest

from recio._core import steps

STUB = ast.parse(Path(steps.__file__).with_suffix(".pyi").read_text())
DECLARED = {node.name: node for node in STUB.body if isinstance(node, ast.ClassDef)}


def test_the_stub_declares_every_bound_class():
    assert set(DECLARED) == {name for name in vars(steps) if not name.startswith("_")}


@pytest.mark.parametrize("name", [name for name in DECLARED if name.endswith("Step") and name != "Step"])
def test_the_stub_declares_the_members_that_a_step_has(name):
    declared = [node.target.id for node in DECLARED[name].body if isinstance(node, ast.AnnAssign)]

    bound = [key for key, value in vars(getattr(steps, name)).items() if isinstance(value, property)]

    assert declared == bound


def test_a_step_shows_the_members_that_it_was_given():
    step = steps.ShrinkStep(filter=steps.Filter.BICUBIC, scale=(0.25, 1), probability=0.5)

    assert (step.probability, step.scale, step.filter) == (0.5, (0.25, 1.0), steps.Filter.BICUBIC)


@pytest.mark.parametrize(
    "change", [{"scale": (1, 2, 3)}, {"scale": None}, {"filter": "bicubic"}, {"typo": 1}]
)
def test_a_step_refuses_a_member_of_the_wrong_type_or_name(change):
    members = {"probability": 0.5, "scale": (0.25, 1), "filter": steps.Filter.BICUBIC}

    with pytest.raises(TypeError):
        steps.ShrinkStep(**members | change)
