"""When the machines cannot hold every pod, admit pods as the scheduler will: in queue order."""

import numpy as np

from poolctl.planner.packing.fleet import Floats, node_costs, purchasable, queue_of, remainder
from poolctl.planner.packing.layout import Layout
from poolctl.planner.packing.problem import Bin, Problem

_GROWABLE = 8  # the newest nodes, which may become larger machines to admit a pod


def admit(problem: Problem, bins: list[Bin], values: Floats) -> list[Bin]:
    """Add to `bins` each pod that they lack and that still finds a place, earliest first."""
    layout = Layout(problem, bins)
    placed = (problem.count - remainder(problem, bins).count).tolist()
    merit = _merit(problem, values)
    refused: set[int] = set()
    for item in queue_of(problem).tolist():
        if placed[item]:
            placed[item] -= 1
        elif item not in refused:
            node = layout.tightest(item)
            if node is None:
                node = _make_room(layout, item, merit)
            if node is None:
                refused.add(item)
            else:
                layout.move(node, item, 1)
    return layout.bins()


def _merit(problem: Problem, values: Floats) -> Floats:
    """[M]: roughly what a machine holds, for its share of the scarcest limit."""
    offered = problem.per_node.T * values
    asked = problem.per_node.T @ problem.demand
    fitting = np.where(asked > 0, problem.capacity / np.maximum(asked, 1), 1.0).min(axis=1).clip(max=1.0)
    share = np.full(len(problem.price), 1e-9) * node_costs(problem)
    for limit in problem.limits:
        share = np.maximum(share, limit.weights / max(limit.most, 1e-9))
    merit: Floats = offered.sum(axis=1) * fitting / share
    return merit


def _make_room(layout: Layout, item: int, merit: Floats) -> int | None:
    problem = layout.problem
    on_sale = (purchasable(problem, layout.sizes) > 0) & (problem.per_node[item] > 0)
    if on_sale.any():
        return layout.add(int(np.where(on_sale, merit, -1).argmax()))
    if not (problem.available > layout.sizes).any():
        return None
    for node in reversed(range(len(layout.held))[-_GROWABLE:]):
        held = {**layout.held[node], item: layout.held[node].get(item, 0) + 1}
        larger = layout.substitutes([node], layout.load(node) + problem.demand[item], held)
        if larger.any():
            layout.change(node, int(np.where(larger, merit, -1).argmax()))
            return node
    return None
