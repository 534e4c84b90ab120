"""A price below which no fleet of the cluster's own machines, and of those that its groups sell, holds its pods.

Pods may be cut up and machines bought in parts, and every rule but size is dropped. Each of these can only lower the
price. Nodes in no group are paid for whatever happens, and their room is free.
"""

from collections import Counter, defaultdict

import numpy as np

from poolctl.cost.settling import Settled
from poolctl.model.resources import PODS, Resources
from poolctl.planner.packing.linear import LinearProgram
from poolctl.planner.packing.work import Work
from poolctl.snapshot.classes import Priorities
from poolctl.snapshot.pod_facts import held_resources

_ONE_POD = Resources({PODS: 1})


def lower_bound(settled: Settled) -> float:
    """For the pods that run at rest, but for trough pods, which buy nothing."""
    state, bill = settled.state, settled.bill
    is_trough = Priorities(state, settled.config.settings).is_trough
    daemons: dict[str, Counter[Resources]] = defaultdict(Counter)
    others: dict[str, Counter[Resources]] = defaultdict(Counter)
    for pod in state.pods:
        if pod.node_name in bill and not pod.finished and not is_trough(pod.spec):
            (daemons if pod.stays_with_node else others)[pod.node_name][held_resources(pod)] += 1
    used = {name: _total(others[name]) for name in bill}
    demand = Resources.total(used.values())
    machines: Counter[tuple[Resources, float]] = Counter()
    for name, each in bill.items():
        room = (each.node.allocatable - _total(daemons[name])).maximum(used[name])
        machines[room, each.price.per_hour if each.group else 0.0] += 1
    for offer in settled.for_sale:
        # No fleet needs more nodes than it has pods.
        machines[offer.room, offer.price] += demand[PODS] if offer.most is None else offer.most
    fixed = sum(each.price.per_hour for each in bill.values() if not each.group)
    return fixed + _least_price(demand, machines)


def _total(requests: Counter[Resources]) -> Resources:
    total: Counter[str] = Counter()
    for resources, count in requests.items():
        for name, amount in (resources | _ONE_POD).items():
            total[name] += amount * count
    return Resources(total)


def _least_price(demand: Resources, machines: Counter[tuple[Resources, float]]) -> float:
    names = sorted(name for name, amount in demand.items() if amount)
    if not names:
        return 0.0
    # In thousandths of the demand, so that bytes and cores suit the solver alike.
    room = np.array([[max(offered[name], 0) / demand[name] * 1000 for name in names] for offered, _ in machines])
    prices, most = np.array([price for _, price in machines]), np.array(list(machines.values()), np.float64)
    program = LinearProgram(np.full(len(names), 1000.0), np.full(len(names), np.inf))
    program.add_dense(prices, room)
    program.revise(prices, np.zeros(len(most)), most)
    solution = program.solve(Work(0))
    # Any worth of the resources proves a bound, so this holds however inexact the solver was.
    worth = np.maximum(solution[1], 0) if solution else np.zeros(len(names))
    bargains = np.maximum((room * worth).sum(axis=1) - prices, 0)
    return max(float(1000 * worth.sum() - (most * bargains).sum()), 0.0)
