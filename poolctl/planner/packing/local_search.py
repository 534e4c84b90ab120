"""Improving a finished packing, one node at a time."""

import numpy as np

from poolctl.planner.packing.layout import Layout
from poolctl.planner.packing.problem import Bin, Problem
from poolctl.planner.packing.work import Work


def local_search(problem: Problem, bins: list[Bin], work: Work, *, downsize: bool = True) -> list[Bin]:
    """Drop each node whose pods fit in the others' spare room, and give each the cheapest machine that will do."""
    layout = Layout(problem, bins)
    work.spend(10 * len(bins))
    changed = True
    while changed:
        changed = False
        # Copies of a node that could not be improved fare no better.
        stuck: set[tuple[int, frozenset[tuple[int, int]]]] = set()
        for node in _emptiest_first(layout):
            key = int(layout.machines[node]), frozenset(layout.held[node].items())
            if key in stuck:
                continue
            if _dissolve(layout, node, work) or (downsize and _downsize(layout, node, work)):
                changed = True
            else:
                stuck.add(key)
    return layout.bins()


def _emptiest_first(layout: Layout) -> list[int]:
    """Paid nodes before free ones."""
    problem = layout.problem
    spare = (layout.room / np.maximum(problem.capacity[layout.machines], 1))[:, :2].min(axis=1)
    order = np.lexsort((-spare, problem.price[layout.machines] == 0))
    nodes: list[int] = order[layout.open[order]].tolist()
    return nodes


def _dissolve(layout: Layout, node: int, work: Work) -> bool:
    demand, held = layout.problem.demand, layout.held[node]
    layout.open[node] = False
    moves: list[tuple[int, int]] = []
    for item in sorted(held, key=lambda item: (-demand[item, 0], item)):
        for _ in range(held[item]):
            work.spend(25 + layout.room.size / 100)
            if (target := layout.tightest(item)) is None:
                for other, moved in moves:
                    layout.move(other, moved, -1)
                layout.open[node] = True
                return False
            layout.move(target, item, 1)
            moves.append((target, item))
    held.clear()
    layout.drop(node)
    return True


def _downsize(layout: Layout, node: int, work: Work) -> bool:
    price = layout.problem.price
    work.spend(35)
    offers = np.where(layout.substitutes([node], layout.load(node), layout.held[node]), price, np.inf)
    machine = int(offers.argmin())
    if offers[machine] >= price[layout.machines[node]]:
        return False
    layout.change(node, machine)
    return True
