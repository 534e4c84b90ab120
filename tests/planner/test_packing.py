"""The packers and the lower bound, against exhaustive search."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest

from poolctl.planner.packing.bound import lower_bound
from poolctl.planner.packing.fleet import load_of, patterns_of, pods_in, price_of, sizes_of, with_machines
from poolctl.planner.packing.lp_relaxation import LpRelaxation
from poolctl.planner.packing.problem import Limit, Problem
from poolctl.planner.packing.simplify import simplify
from poolctl.planner.packing.solve import cheapest, cheapest_unsteered
from poolctl.planner.packing.work import Work


def a_problem(seed, items, most, *, scarce=False):
    random = np.random.default_rng(seed)
    machines = int(random.integers(1, 6))
    capacity = np.column_stack([random.integers(8, 64, (machines, 2)), random.choice([4, 30], machines)])
    price = (capacity[:, :2].sum(axis=1) * random.uniform(0.8, 1.2, machines) / 100).round(3)
    limits = (Limit(price.copy(), float(random.uniform(0, most))),) if scarce and random.random() < 0.5 else ()
    return Problem(
        demand=np.column_stack([random.integers(1, 24, (items, 2)), np.ones(items, np.int64)]),
        count=random.integers(1, most + 1, items),
        capacity=capacity,
        price=price * (random.random(machines) > 0.2) if scarce else price,
        per_node=random.choice([0, 1, 99, 99, 99, 99], (items, machines)),
        available=random.choice([0, 1, 3, 500], machines) if scarce else np.full(machines, 10_000),
        limits=limits,
    )


def optimum(problem):
    """The least price of the pods that fit some machine, by trying every way to fill every node."""
    ways = [
        (pattern, price)
        for pattern in product(*(range(count + 1) for count in problem.count))
        for room, allowed, price in zip(problem.capacity, problem.per_node.T, problem.price, strict=True)
        if any(pattern) and (pattern <= allowed).all() and (pattern @ problem.demand <= room).all()
    ]

    @cache
    def least(left):
        rests = ((tuple(a - b for a, b in zip(left, pattern, strict=True)), price) for pattern, price in ways)
        return min(price + least(rest) for rest, price in rests if min(rest) >= 0) if any(left) else 0.0

    return least(tuple(int(count) * any(way[item] for way, _ in ways) for item, count in enumerate(problem.count)))


def assert_valid(problem, bins):
    assert (patterns_of(problem, bins).sum(axis=0) <= problem.count).all()
    sizes = sizes_of(problem, bins)
    assert (sizes <= problem.available).all()
    assert all(limit.weights @ sizes <= limit.most + 1e-6 for limit in problem.limits)
    for node in bins:
        assert (load_of(problem, node) <= problem.capacity[node.machine]).all()
        assert all(0 < count <= problem.per_node[item, node.machine] for item, count in node.items.items())


def test_small_cases_are_solved_exactly_and_the_bound_is_true():
    for seed in range(150):
        problem = a_problem(seed, 3, 3)
        bins, best = cheapest(problem), optimum(problem)
        assert_valid(problem, bins)
        assert price_of(problem, bins) == pytest.approx(best), seed
        assert 0.9 * best <= lower_bound(problem) <= best + 1e-9, seed


def test_the_bound_is_true_beside_nodes_that_are_paid_for():
    for seed in range(100):
        problem = a_problem(seed, *((2, 5), (6, 12))[seed % 2])
        twice = with_machines(problem, np.tile(np.arange(len(problem.price)), 2))
        free = np.arange(len(twice.price)) < len(problem.price)
        twice = replace(twice, price=twice.price * ~free, available=np.where(free, 1 + seed % 3, 10_000))
        assert lower_bound(twice) <= price_of(twice, cheapest(twice, 0.05)) + 1e-9, seed


def test_the_bound_of_large_cases_is_true_on_small_ones_too():
    for seed in range(150):
        problem = a_problem(seed, 3, 3)
        if (simple := simplify(problem).problem).count.any():
            program = LpRelaxation(simple, Work(0))
            assert 0 < program.bound(program.solve()) <= optimum(problem) + 1e-9, seed


@pytest.mark.parametrize("solve", [cheapest, cheapest_unsteered])
def test_every_pod_that_fits_a_machine_is_packed_and_the_answer_repeats(solve):
    for seed in range(12):
        problem = a_problem(seed, 8, 20)
        bins = solve(problem, 0.05)
        assert_valid(problem, bins)
        assert pods_in(bins) == simplify(problem).problem.count.sum(), seed
        assert lower_bound(problem) <= price_of(problem, bins) + 1e-9, seed
        assert solve(problem, 0.05) == bins


@pytest.mark.parametrize("solve", [cheapest, cheapest_unsteered])
def test_stock_and_limits_hold_when_machines_are_scarce(solve):
    for seed in range(60):
        problem = a_problem(seed, 2 + seed % 6, 12, scarce=True)
        assert_valid(problem, solve(problem, 0.05))
