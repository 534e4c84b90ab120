"""The seeded worlds and their audit, with one group that chooses in place of a group for each type and zone."""

from dataclasses import replace
from functools import cache
from itertools import product
from random import Random

from poolctl.model import keys
from tests.planner.plans import MACHINES, planned
from tests.planner.worlds import ZONES, Group, a_world, faults

SEEDS = [*range(40), 140, 185, 198]  # the last three replace nodes


def opened(world):
    """Every type in every zone, with no bounds on a group."""
    groups = {each: Group(*each, 0, 1000) for each in product(MACHINES, ZONES)}
    nodes = {name: groups[each.machine, each.zone] for name, each in world.nodes.items()}
    return replace(world, groups=list(groups.values()), nodes=nodes)


def choose(world, order=None):
    """The plan, in the terms of the world's own groups."""
    config, objects = world.config(), world.objects()
    config["pools"][0]["nodeGroups"] = [{"name": "any", "choose": {"zones": list(ZONES)}}]
    for each in objects:
        if each["kind"] == "Node":
            each["metadata"]["labels"][keys.NODE_GROUP] = "any"
    if order:
        order.shuffle(objects)
    plan = planned(objects, config)
    new = [each.model_copy(update={"node_group": f"{each.machine_type}-{each.zone}"}) for each in plan.new_nodes]
    gone = [each.model_copy(update={"node_group": world.nodes[each.name].name}) for each in plan.remove_nodes]
    return plan.model_copy(update={"new_nodes": new, "remove_nodes": gone})


@cache
def solved(seed):
    world = opened(a_world(seed))
    return world, choose(world)


def test_no_plan_overfills_a_node_or_breaks_a_rule_budget_or_reservation():
    assert {seed: found for seed in SEEDS if (found := faults(*solved(seed)))} == {}
    assert sum(each.reason == "Replaced" for seed in SEEDS for each in solved(seed)[1].remove_nodes) >= 3


def test_it_places_as_many_pods_as_the_groups_would():
    for seed in SEEDS:
        world, plan = solved(seed)
        assert len(plan.unplaced) <= len(world.plan().unplaced), seed


def test_input_order_does_not_matter():
    for seed in SEEDS[-15:]:
        world, plan = solved(seed)
        assert choose(world, Random(seed)) == plan, seed


def test_planning_again_gives_up_nothing_that_was_just_bought():
    for seed in SEEDS:
        world, plan = solved(seed)
        again = choose(world.after(plan))
        assert not [each for each in again.remove_nodes if each.name.startswith("bought")], seed
        assert plan.remove_nodes or all(each.reason == "Replacement" for each in again.new_nodes), seed
