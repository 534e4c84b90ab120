"""What must hold of every plan, on seeded random clusters."""

from dataclasses import replace
from functools import cache
from random import Random

import pytest

from poolctl.planner.result import Placement, Removal
from poolctl.testing import a_pod
from tests.planner.plans import a_config, member, planned
from tests.planner.worlds import a_world, faults

SEEDS = [*range(200), 197, 441, 455, 606, 711]


@cache
def solved(seed):
    world = a_world(seed)
    return world, world.plan()


def test_the_worlds_exercise_growth_removal_and_replacement():
    plans = [solved(seed)[1] for seed in SEEDS]
    assert sum(bool(plan.new_nodes) for plan in plans) > 50
    assert sum(bool(plan.remove_nodes) for plan in plans) > 50
    assert {"Empty", "Underused", "Replaced"} <= {each.reason for plan in plans for each in plan.remove_nodes}


def test_no_plan_overfills_a_node_or_breaks_a_rule_budget_reservation_or_size():
    assert {seed: found for seed in SEEDS if (found := faults(*solved(seed)))} == {}


def test_the_audit_notices_a_wrong_plan():
    world, plan = next(each for each in map(solved, SEEDS) if len(each[0].nodes) > 4 and len(each[0].pods) > 20)
    crammed = [Placement(pod=f"default/{name}", node="node-0") for name in world.pods]
    everything = [Removal(name=name, node_group=group.name, reason="Empty") for name, group in world.nodes.items()]
    assert "node-0 is overfilled" in faults(world, plan.model_copy(update={"placements": crammed, "remove_nodes": []}))
    reckless = plan.model_copy(update={"remove_nodes": everything, "placements": []})
    assert any("is stranded" in each for each in faults(world, reckless))


def test_input_order_does_not_matter():
    for seed in SEEDS[:100]:
        world, plan = solved(seed)
        objects = world.objects()
        Random(seed).shuffle(objects)
        assert planned(objects, world.config()).model_dump_json() == plan.model_dump_json(), seed


def test_planning_again_undoes_nothing():
    for seed in SEEDS:
        world, plan = solved(seed)
        again = world.after(plan).plan()
        assert not [each for each in again.remove_nodes if each.name.startswith("bought")], seed
        bought = {each.node_group for each in again.new_nodes if each.reason != "Replacement"}
        assert not bought & {each.node_group for each in plan.remove_nodes}, seed
        if not plan.remove_nodes:
            assert not bought, seed


def test_cycles_come_to_rest():
    for seed in SEEDS[:60]:
        world, plan = solved(seed)
        world = replace(world, settings={**world.settings, "maxConcurrentDrains": "100%"})
        for _ in range(8):
            plan = world.plan()
            if not (plan.new_nodes or plan.remove_nodes):
                break
            world = world.after(plan)
        else:
            pytest.fail(f"world {seed} keeps changing")


def test_the_lower_bound_is_no_more_than_the_price_paid():
    bounded = [plan.cost for _, plan in map(solved, SEEDS) if plan.new_nodes]
    assert all(0 <= cost.added_lower_bound_per_hour <= cost.added_per_hour for cost in bounded)
    assert sum(cost.added_lower_bound_per_hour > 0.5 * cost.added_per_hour for cost in bounded) > len(bounded) / 2


@pytest.mark.parametrize("seed", range(3))
def test_two_hundred_nodes_at_40_percent_shrink_to_within_15_percent_of_the_fewest(seed):
    random, objects, total = Random(seed), [], [0, 0]
    for number in range(200):
        objects.append(member(f"node-{number}", "large"))
        cpu = 0
        while cpu < 5400:
            millicores = random.choice((250, 500, 1000, 2000, 4000))
            mebibytes = millicores * random.choice((1, 2, 4, 8))
            size = {"cpu": f"{millicores}m", "memory": f"{mebibytes}Mi"}
            objects.append(a_pod(f"pod-{len(objects)}", node=f"node-{number}", **size))
            cpu, total = cpu + millicores, [total[0] + millicores, total[1] + mebibytes]
    group = {"name": "large", "machineType": "large", "zone": "a"}
    plan = planned(objects, a_config(group, scaleDown="underused"))
    fewest = max(total[0] / 16_000, total[1] / 65_536)
    assert fewest <= len(plan.kept_nodes) <= 1.15 * fewest
