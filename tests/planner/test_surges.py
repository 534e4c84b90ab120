"""A surge of mixed pods is bought in two steps."""

import pytest

from poolctl.model.groups import ControllerState, GroupStatus, Order
from poolctl.planner.scale_up.surges import LONGEST_DEFERRAL
from poolctl.testing import a_pod, queued_pods
from tests.planner.plans import MINUTE, NOW, a_config, a_group, planned, unplaced

BOTH = a_group("small"), a_group("large")
# The scheduler spreads the small pods, which come first, over every large node. Then no whole pod fits.
SMALL = queued_pods(160, "small", cpu=1, created=NOW - 20 * MINUTE)
WHOLE = queued_pods(5, "whole", cpu=16, created=NOW - 19 * MINUTE)


def deferred(plan):
    return [each.name for each in plan.new_nodes if each.deferred]


def test_nodes_that_the_scheduler_would_fill_with_other_pods_are_deferred():
    plan = planned([*SMALL, *WHOLE], a_config(*BOTH))
    assert (unplaced(plan), plan.notes.surge) == ({}, True)
    assert deferred(plan)
    assert {each.pod.partition("-")[0] for each in plan.placements if each.node in deferred(plan)} >= {"default/whole"}


@pytest.mark.parametrize(
    ("pods", "groups"),
    [
        pytest.param(SMALL, BOTH, id="pods-of-one-size"),
        pytest.param([*SMALL[:32], *WHOLE], BOTH, id="few-pods"),
        pytest.param([*SMALL, *WHOLE], [{**each, "steered": True} for each in BOTH], id="steered-groups"),
    ],
)
def test_otherwise_everything_is_ordered_at_once(pods, groups):
    assert deferred(planned(pods, a_config(*groups))) == []


def after_an_order(pods, *, nodes=10, surge=True, age=MINUTE):
    orders = (Order("large", NOW - age, surge=surge),) * nodes
    config = a_config(a_group("large"))
    return planned(
        pods, config, groups=[GroupStatus("large", target_size=nodes)], memory=ControllerState(orders=orders)
    )


@pytest.mark.parametrize(
    ("options", "waits"),
    [
        pytest.param({}, True, id="while-the-surge-boots"),
        pytest.param({"surge": False}, False, id="not-for-an-ordinary-order"),
        pytest.param({"age": LONGEST_DEFERRAL}, False, id="not-for-ever"),
        pytest.param({"nodes": 1}, False, id="not-for-one-late-machine"),
    ],
)
def test_a_top_up_waits(options, waits):
    plan = after_an_order(queued_pods(240, cpu=1, created=NOW - 20 * MINUTE), **options)
    assert {each.deferred for each in plan.new_nodes} == {waits}


def test_a_pod_that_came_later_does_not_wait():
    plan = after_an_order([*SMALL, a_pod("late", cpu=16, priority=-1, created=NOW - 30)])
    assert [each.deferred for each in plan.new_nodes] == [False]
