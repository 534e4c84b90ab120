from collections import Counter

import pytest

from poolctl.model import keys
from poolctl.model.catalogue import Shortage
from poolctl.model.groups import GroupStatus
from tests.planner.catalogues import TYPES, A, bought, choosing, chosen, replicas, spot_prices
from tests.planner.plans import planned, removed

BOTH = ["on-demand", "spot"]
NO_SPOT = [GroupStatus("any", shortages=(Shortage("no spot", capacity_type="spot"),))]


def cores_by_market(plan):
    cores = Counter()
    for node in plan.new_nodes:
        cores[node.machine] += TYPES[node.machine_type][0]
    return cores


def test_the_quoted_spot_price_decides():
    plan = planned(replicas(1), choosing(capacityTypes=BOTH), prices=spot_prices(r6i=0.2))
    assert [(each.machine_type, each.capacity_type, each.price_per_hour) for each in plan.new_nodes] == [
        ("r6i.xlarge", "spot", 0.05)
    ]


def test_spot_that_is_dearer_is_not_bought():
    plan = planned(replicas(1), choosing(capacityTypes=BOTH), prices=spot_prices(1.1))
    assert bought(plan, "capacity_type") == {"on-demand": 1}


@pytest.mark.parametrize(("share", "most"), [("20%", 48), ("10%", 24), ("50%", 120)])
def test_no_market_takes_more_than_its_share(share, most):
    config = choosing(capacityTypes=BOTH, maxSpotShare=share, group={"steered": True})
    plan = planned(replicas(60, cpu=4), config, prices=spot_prices())
    assert (bought(plan, "capacity_type").keys(), plan.unplaced) == ({"spot"}, [])
    assert max(cores_by_market(plan).values()) <= most


def test_the_machines_that_a_market_has_count():
    nodes = [chosen(f"n{number}", "c6i.xlarge", A, "spot") for number in range(4)]
    pods = [pod for number in range(4) for pod in replicas(1, f"p{number}", node=f"n{number}")]
    config = choosing(capacityTypes=BOTH, zones=[A], settings={"scaleDown": "never"})
    assert bought(planned([*nodes, *pods, *replicas(1)], config, prices=spot_prices())) == {"c5.xlarge": 1}


@pytest.mark.parametrize(("allowed", "expected"), [(BOTH, {"spot": 4, "on-demand": 6}), (["spot"], {"spot": 10})])
def test_no_pod_waits_for_the_sake_of_the_spread(allowed, expected):
    config = choosing(capacityTypes=allowed, zones=[A], machineTypes=["c6i.xlarge"])
    assert bought(planned(replicas(10), config, prices=spot_prices()), "capacity_type") == expected


def test_on_demand_stands_in_while_spot_is_out_and_then_gives_way():
    config, prices = choosing(capacityTypes=BOTH), spot_prices()
    assert bought(planned(replicas(1), config, prices=prices, groups=NO_SPOT), "capacity_type") == {"on-demand": 1}
    running = [chosen("n", "c6i.xlarge"), *replicas(1, node="n")]
    assert removed(planned(running, config, prices=prices, groups=NO_SPOT)) == {}
    plan = planned(running, config, prices=prices)
    assert (removed(plan), bought(plan, "capacity_type")) == ({"n": "Replaced"}, {"spot": 1})
    assert {each.capacity_type for each in plan.notes.bought_for[plan.new_nodes[0].name].fallbacks} == {"spot"}


def test_a_pod_that_wants_on_demand_keeps_it():
    running = [chosen("n", "c6i.xlarge"), *replicas(1, node="n", nodeSelector={keys.CAPACITY_TYPE: "on-demand"})]
    assert removed(planned(running, choosing(capacityTypes=BOTH), prices=spot_prices())) == {}


@pytest.mark.parametrize(("share", "moves"), [(0.36, False), (0.33, False), (0.25, True)])
def test_a_small_price_move_replaces_nothing(share, moves):
    running = [chosen("n", "c6i.xlarge", A, "spot"), *replicas(1, node="n")]
    plan = planned(running, choosing(capacityTypes=BOTH), prices=spot_prices(0.4, c5=share))
    assert bought(plan) == ({"c5.xlarge": 1} if moves else {})


def test_with_no_spot_price_the_advice_suits_a_group_that_chooses():
    [warning] = planned(replicas(2), choosing(capacityTypes=["on-demand", "spot"])).warnings
    assert "--prices" in warning
    assert "pricePerHour" not in warning
