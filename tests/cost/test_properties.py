"""What holds of the cost of any cluster."""

from itertools import product
from random import Random

import pytest

from poolctl.config.load import parse_config
from poolctl.cost.analysis import cost_of
from poolctl.testing import a_node, a_pod
from tests.planner.plans import MACHINES, NOW, a_config, a_group, member, state_of
from tests.planner.worlds import a_world


@pytest.mark.parametrize("seed", range(30))
def test_shares_add_up_and_the_bound_is_below_the_settled_bill(seed):
    world, random = a_world(seed), Random(seed)
    objects, config = world.objects(), world.config()
    for n in range(random.randint(0, 2)):
        objects.append(a_node(f"outside-{n}", cpu=random.randint(0, 8), ready=random.random() < 0.7))
        objects.append(a_pod(f"outside-{n}", cpu=random.randint(0, 9), node=f"outside-{n}", namespace="other"))
    if seed % 3 == 0:
        del config["machineTypes"][0]["pricePerHour"]
        config["settings"].pop("limits", None)
    cost = cost_of(
        state_of(objects), parse_config(config), NOW, random.choice(["namespace", "workload", "pool", "label:app"])
    )

    parts = [cost.idle_per_hour, *(each.per_hour for each in cost.shares)]
    assert min(parts) >= 0
    assert sum(parts) == pytest.approx(cost.total_per_hour, abs=1e-6)
    assert sum(each.per_hour for each in cost.pools) == pytest.approx(cost.total_per_hour, abs=1e-5)
    if seed % 3:
        in_groups = sum(MACHINES[group.machine][2] for group in world.nodes.values())
        assert cost.total_per_hour - cost.estimated_per_hour == pytest.approx(in_groups)
    assert cost.at_rest
    assert 0 <= cost.lower_bound_per_hour <= cost.settled_per_hour
    settled = cost.total_per_hour - cost.saved_per_hour + cost.growth_per_hour
    assert settled == pytest.approx(cost.settled_per_hour, abs=1e-4)
    amounts = [each.per_hour for each in cost.savings]
    assert amounts == sorted(amounts, reverse=True)
    assert all(each > 0 for each in amounts)


@pytest.mark.parametrize("seed", range(10))
def test_no_packing_beats_the_bound(seed):
    random = Random(seed)
    sizes = [(random.randint(1, 8), random.randint(1, 30)) for _ in range(5)]
    objects = [member(f"n{n}", "large") for n in range(5)]
    objects += [a_pod(f"p{n}", cpu=cpu, memory=f"{gib}Gi", node=f"n{n}") for n, (cpu, gib) in enumerate(sizes)]
    config = a_config(*map(a_group, MACHINES), scaleDown="never")

    def price(pods):
        cpu, gib = map(sum, zip(*pods, strict=True))
        return min((each[2] for each in MACHINES.values() if cpu <= each[0] and gib <= each[1]), default=99)

    best = min(
        sum(price([size for size, at in zip(sizes, homes, strict=True) if at == node]) for node in set(homes))
        for homes in product(range(5), repeat=5)
    )
    assert best / 2 < cost_of(state_of(objects), parse_config(config), NOW).lower_bound_per_hour <= best + 1e-9
