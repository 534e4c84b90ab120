"""poolctl against the real kube-scheduler, on random clusters. docs/architecture.md has longer runs."""

from collections import Counter
from pathlib import Path

import pytest

from tests.predicates.differential.clusters import WITH_DEVICES
from tests.predicates.differential.comparison import DEVICE_FILTER, FILTERS, SCORES, disagreements, tally
from tests.predicates.differential.faults import DEVICE_FAULTS, FAULTS
from tests.predicates.differential.scheduler import DEVICE_FLAGS, schedule
from tests.support.control_plane import ControlPlane

CLUSTERS = 200
DEVICE_CLUSTERS = 50


@pytest.fixture(scope="module")
def outcomes(shared_control_plane):
    return schedule(shared_control_plane, range(CLUSTERS))


def test_poolctl_passes_and_scores_the_nodes_that_the_scheduler_does(outcomes):
    assert [line for outcome in outcomes for line in disagreements(outcome)] == []


def test_the_cases_are_many_and_go_both_ways(outcomes):
    counts = sum(map(tally, outcomes), Counter())
    assert counts["cases"] > 4 * CLUSTERS
    assert 0.3 < counts["bound"] / counts["cases"] < 0.7
    assert [name for name in FILTERS if not counts["decides", name]] == []


@pytest.mark.parametrize("name", [*FILTERS, *SCORES.values()])
def test_the_comparison_fails_without_a_rule(outcomes, name):
    assert any(any(disagreements(outcome, without=name)) for outcome in outcomes)


def test_poolctl_allocates_the_devices_that_the_scheduler_does():
    with ControlPlane(DEVICE_FLAGS) as plane:
        outcomes = schedule(plane, range(WITH_DEVICES, WITH_DEVICES + DEVICE_CLUSTERS))
    assert [line for outcome in outcomes for line in disagreements(outcome)] == []
    assert any(any(disagreements(outcome, without=DEVICE_FILTER)) for outcome in outcomes)


def test_each_fault_of_the_longer_run_still_has_its_place_in_the_source():
    source = Path(__file__).parents[2] / "poolctl"
    faults = FAULTS | DEVICE_FAULTS
    places = {name: (source / file).read_text().count(right) for file in faults for name, right, _ in faults[file]}
    assert [name for name, count in places.items() if count != 1] == []
