"""How many cool-downs run at once in a large pool."""

from collections import Counter

import pytest

from poolctl.model import keys
from poolctl.model.times import format_time
from poolctl.testing import a_budget, a_node, a_pod
from tests.planner.plans import NOW, a_config, kept, member, planned

SPARE = a_node("spare", cpu=64, memory="256Gi", pods=500)
COOLING = {"annotations": {keys.UNNEEDED_SINCE: format_time(NOW - 1)}}


def light_nodes(stem, count, labels=None, **options):
    names = [f"{stem}-{number:03}" for number in range(count)]
    pods = (a_pod(name, cpu="10m", memory="1Mi", node=name, labels=labels, owner="ReplicaSet/web") for name in names)
    return [*(member(name, **options) for name in names), *pods]


def reasons(objects, drains=10):
    plan = planned([SPARE, *objects], a_config(settings={"scaleDownAfter": "10m", "maxConcurrentDrains": drains}))
    return Counter((name.partition("-")[0], reason) for name, reason in kept(plan).items())


@pytest.mark.parametrize(("drains", "cooling"), [(1, 100), (10, 100), (11, 110), (20, 120)])
def test_only_as_many_cool_down_as_keep_the_drains_busy(drains, cooling):
    expected = Counter({("a", "Cooldown"): cooling, ("a", "NotExamined"): 120 - cooling})
    assert reasons(light_nodes("a", 120), drains) == expected


def test_a_running_cool_down_is_not_given_up_for_a_node_that_comes_first():
    found = reasons([*light_nodes("a", 30), *light_nodes("z", 90, **COOLING)])
    assert found == {("z", "Cooldown"): 90, ("a", "Cooldown"): 10, ("a", "NotExamined"): 20}


def test_empty_nodes_always_cool_down():
    found = reasons([*light_nodes("a", 100, **COOLING), member("empty")])
    assert found == {("a", "Cooldown"): 100, ("empty", "Cooldown"): 1}


def test_nodes_that_a_budget_holds_take_no_other_nodes_turn():
    labels = {"app": "held"}
    held = [*light_nodes("held", 100, labels, **COOLING), a_budget("held", labels, allowed=0)]
    assert reasons([*held, *light_nodes("a", 5)]) == {("held", "DisruptionBudget"): 100, ("a", "Cooldown"): 5}
