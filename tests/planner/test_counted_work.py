"""Work that must not grow with the size of a cluster or a config. It is counted, never timed."""

from random import Random

import pytest

from poolctl.planner.packing.problem import Problem
from poolctl.planner.placement import room
from poolctl.planner.reservations import slots
from poolctl.planner.scale_up import proposals
from poolctl.testing import a_pod, with_capacity_group
from tests.planner.plans import a_config, a_group, a_reservation, kept, member, planned

ZONES = "abc"


@pytest.fixture
def problems(monkeypatch):
    """Those that reach the optimiser."""
    found: list[Problem] = []
    for module in (room, proposals):

        def counted(problem, effort, cheapest=module.cheapest):
            found.append(problem)
            return cheapest(problem, effort)

        monkeypatch.setattr(module, "cheapest", counted)
    return found


def reserved_cluster(groups, cpus):
    rng = Random(groups)
    nodes = [member(f"n{n}", "large", zone=ZONES[n % 3], group=ZONES[n % 3]) for n in range(2 * groups)]
    sizes = [rng.choice(cpus) for _ in range(groups)]
    reservations = [a_reservation(f"g{n}", 8, cpu, zoneBalance=n % 2 == 0) for n, cpu in enumerate(sizes)]
    pods = [
        with_capacity_group(a_pod(f"p{n}", cpu=sizes[n // 2], memory="1Gi", node=f"n{n}"), f"g{n // 2}")
        for n in range(2 * groups)
    ]
    node_groups = (a_group(zone, "large", zone) for zone in ZONES)
    return [*nodes, *pods], a_config(*node_groups, reservations=reservations, scaleDown="underused")


@pytest.mark.parametrize("groups", [6, 12, 24])
def test_slots_of_round_sizes_are_packed_tightly_without_the_optimiser(groups, monkeypatch):
    monkeypatch.setattr(room, "_optimise", lambda *_: None)
    objects, config = reserved_cluster(groups, [1, 2, 4])
    plan = planned(objects, config)
    reserved = sum(each["count"] * each["resources"]["cpu"] for each in config["capacityGroups"])
    assert len(kept(plan)) <= -(-reserved // 16) + 2  # each zone rounds up
    assert "Reservation" in kept(plan).values()
    assert not plan.warnings


def test_slots_that_exceed_all_the_room_never_reach_the_optimiser(problems):
    plan = planned(*reserved_cluster(12, [4]))
    assert set(kept(plan).values()) == {"Reservation"}
    assert not problems


def test_only_the_first_candidates_get_the_optimiser(problems, monkeypatch):
    monkeypatch.setattr(slots, "_TENTATIVE_WORK", 100)
    plan = planned(*reserved_cluster(12, [3.3, 3.4]))
    assert list(kept(plan).values()) == ["Reservation"] * 24
    assert len(problems) == 2


def many_types(**pool):
    """None outclasses another, since each larger one costs more."""
    rng = Random(0)
    sizes = [(cpu, cpu * ratio) for cpu in range(4, 54) for ratio in (2, 4, 8)]
    config = a_config(*(a_group(f"t{n}", steered=True) for n in range(len(sizes))), **pool)
    config["machineTypes"] = [
        {
            "name": f"t{n}",
            "allocatable": {"cpu": cpu, "memory": f"{memory}Gi", "pods": 110},
            "pricePerHour": round((0.03 * cpu + 0.004 * memory) * rng.uniform(1, 1.02), 4),
        }
        for n, (cpu, memory) in enumerate(sizes)
    ]
    pods = [a_pod(f"p{n}", cpu=1 + n % 3, memory=f"{2 + n % 4 * 3}Gi") for n in range(240)]
    return pods, config


def test_the_optimiser_gets_only_the_promising_ones_of_many_groups(problems):
    plan = planned(*many_types())
    assert max(len(each.price) for each in problems) < 40
    assert not plan.unplaced
    assert plan.cost.added_per_hour <= 1.02 * plan.cost.added_lower_bound_per_hour


def test_it_gets_them_all_where_the_pool_is_nearly_full(problems):
    plan = planned(*many_types(maxSize=10))
    assert max(len(each.price) for each in problems) == 150
    assert len(plan.new_nodes) == 10
    assert not plan.unplaced
