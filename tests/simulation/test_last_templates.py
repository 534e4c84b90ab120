"""Reusing the last plan's templates changes no result."""

import pytest

from poolctl.planner.state import templates
from tests.seeded.runs import run_seed


@pytest.mark.parametrize("seed", range(2))
def test_a_seed_takes_the_same_course_when_every_template_is_learnt_afresh(seed, monkeypatch):
    reusing = run_seed(seed).trace
    monkeypatch.setattr(templates, "learnt_from", lambda *_: {})
    assert run_seed(seed).trace == reusing
