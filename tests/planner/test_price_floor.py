import math
from itertools import product
from random import Random

import pytest

from poolctl.model.resources import Resources
from poolctl.planner.scale_down.price_floor import price_floor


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


def test_for_many_pods_it_goes_by_the_cheapest_rate():
    assert price_floor([Resources(cpu=1, memory=1)] * 800, MACHINES) == pytest.approx(170)
    assert price_floor([Resources(cpu=1)] * 800 + [Resources(cpu=9)], MACHINES) == math.inf
