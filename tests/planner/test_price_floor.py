import math
from itertools import product
from random import Random

import pytest

from poolctl.model.resources import Resources
from poolctl.planner.scale_down.price_floor import costs_more, price_floor


def a_machine(price, **allocatable):
    return Resources(allocatable), price


MACHINES = frozenset(
    [a_machine(1.0, cpu=4, memory=8), a_machine(1.7, cpu=8, memory=12), a_machine(3.0, cpu=4, memory=16, gpu=1)]
)


def by_trying_everything(pods):
    def price(share):
        load = Resources.total(share)
        return min((price for offered, price in MACHINES if offered.covers(load)), default=math.inf)

    return min(
        sum(price(pod for pod, at in zip(pods, nodes, strict=True) if at == node) for node in set(nodes))
        for nodes in product(*(range(index + 1) for index in range(len(pods))))
    )


@pytest.mark.parametrize("seed", range(20))
def test_for_few_pods_it_is_the_best_packing(seed):
    random = Random(seed)
    kinds = [Resources(cpu=random.randint(1, 5), memory=random.randint(1, 9), gpu=random.random() < 0.2) for _ in "abc"]
    pods = random.choices(kinds, k=random.randint(0, 5))
    assert price_floor(pods, MACHINES) == pytest.approx(by_trying_everything(pods))


@pytest.mark.parametrize("seed", range(40))
def test_the_price_of_the_best_packing_is_never_ruled_out(seed):
    random = Random(seed)
    kinds = [Resources(cpu=random.randint(1, 4), memory=random.randint(1, 8)) for _ in "abc"]
    pods = random.choices(kinds, k=random.randint(1, 6))
    best, counted = by_trying_everything(pods), [(each, 1) for each in pods]
    assert not costs_more(counted, MACHINES, best + 1e-9)
    assert costs_more(counted, MACHINES, best - 0.01)


def test_many_pods_need_whole_machines_with_enough_of_both_resources():
    # In fractions of machines, these 36 cores and 54 units of memory cost 7.65.
    pods = [(Resources(cpu=1, memory=1), 18), (Resources(cpu=1, memory=2), 18)]
    assert costs_more(pods, MACHINES, 7.7)
    assert not costs_more(pods, MACHINES, 7.81)


def test_for_many_pods_it_goes_by_the_cheapest_rate():
    assert price_floor([Resources(cpu=1, memory=1)] * 800, MACHINES) == pytest.approx(170)
    assert price_floor([Resources(cpu=1)] * 800 + [Resources(cpu=9)], MACHINES) == math.inf
