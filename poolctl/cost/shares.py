"""Splitting the bill, by OpenCost's convention.

A node's price is divided among its cpu, memory and GPUs in the ratio of fixed base rates. A pod pays for the part of
each that it requests, and what nobody requests is idle. Unused reservations are then taken out of their pool's idle.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from poolctl.config.values import quoted
from poolctl.cost.bill import Bill
from poolctl.cost.result import Share, ShareKind
from poolctl.model.cluster import ClusterState
from poolctl.model.errors import InputError
from poolctl.model.pod import Pod
from poolctl.model.prices import gpus_in, physical_gpus
from poolctl.model.resources import CPU, MEMORY, Resources
from poolctl.planner.result import Reservation
from poolctl.snapshot.pod_facts import held_resources
from poolctl.snapshot.workload_names import workload_name

Floats = NDArray[np.float64]

DAEMONS = "(daemons)"
# OpenCost's defaults (configs/default.json) for a core, a GiB and a GPU. Only their ratio matters.
_BASE_RATES = np.array([0.031611, 0.004237, 0.95])
# A CronJob names each Job after the minute at which it was due.
_CRON_SUFFIX = re.compile(r"-[0-9]{8,10}$")


class Split(NamedTuple):
    shares: list[Share]  # the largest first
    idle: dict[str, float]  # by pool


def checked_by(by: str) -> str:
    """`--by` in its usual spelling."""
    word, _, key = by.strip().partition(":")
    word = {"ns": "namespace"}.get(word.lower(), word.lower().removesuffix("s"))
    if word == "label" and key.strip():
        return f"label:{key.strip()}"
    if word not in ("namespace", "workload", "pool") or key:
        raise InputError(f"--by: {quoted(by)} is not namespace, workload, pool or label:KEY")
    return word


def split(state: ClusterState, bill: Bill, by: str, reservations: Sequence[Reservation]) -> Split:
    nodes, rows = list(bill.values()), {name: row for row, name in enumerate(bill)}
    pods = [pod for pod in state.pods if pod.node_name in rows and not pod.finished]
    where = np.array([rows[pod.node_name] for pod in pods], np.int64)
    asked = _amounts(map(held_resources, pods))
    offered, used = _amounts(each.node.allocatable for each in nodes), _sums(where, asked, len(nodes))
    # Pods may ask for more than their node now offers. Together they still pay only its price.
    offered = np.maximum(offered, used)
    weights = offered * _BASE_RATES
    weights[:, 2] = [physical_gpus(each.node) * _BASE_RATES[2] for each in nodes]
    prices = np.array([each.price.per_hour for each in nodes])
    rates = _ratio(_ratio(weights, weights.sum(axis=1, keepdims=True)) * prices[:, None], offered)

    name_of = _namer(by, state, bill)
    ids: dict[tuple[str, ShareKind], int] = {}
    owners = np.array(
        [
            ids.setdefault((DAEMONS, "daemons") if pod.stays_with_node else (name_of(pod), "pods"), len(ids))
            for pod in pods
        ],
        np.int64,
    )
    costs, counts = _sums(owners, asked * rates[where], len(ids)), np.bincount(owners, minlength=len(ids))
    shares = [_share(name, kind, costs[index], int(counts[index])) for (name, kind), index in ids.items()]

    idle, pools = {}, np.array([each.pool for each in nodes])
    for pool in sorted({each.pool for each in nodes}):
        own = pools == pool
        free = (offered - used)[own]
        reserved = list(_unused(reservations, pool, free.sum(axis=0), (free * rates[own]).sum(axis=0)))
        shares += [_share(f"(unused reservation {name})", "reservation", cost, 0) for name, cost in reserved]
        paid = (used * rates)[own].sum() + sum(cost.sum() for _, cost in reserved)
        idle[pool] = max(float(prices[own].sum() - paid), 0.0)
    return Split(sorted(shares, key=lambda each: (-each.per_hour, each.name)), idle)


def _unused(
    reservations: Sequence[Reservation], pool: str, free: Floats, worth: Floats
) -> Iterable[tuple[str, Floats]]:
    """What each costs, at the mean rate of the pool's idle room. Room that is missing costs nothing."""
    own = [each for each in reservations if each.pool == pool]
    unused = _amounts(Resources.from_sums(each.unused) for each in own)
    costs = _ratio(unused, np.maximum(unused.sum(axis=0), free)) * worth
    return ((each.name, cost) for each, cost in zip(own, costs, strict=True) if cost.any())


def _namer(by: str, state: ClusterState, bill: Bill) -> Callable[[Pod], str]:
    if by == "namespace":
        return lambda pod: pod.namespace
    if by == "pool":
        return lambda pod: bill[pod.node_name].pool
    if by == "workload":
        return workload_of
    key = by.removeprefix("label:")
    # As in OpenCost, a namespace's label stands in for its pods'.
    inherited = defaultdict(str, {each.name: each.labels.get(key, "") for each in state.namespaces})
    return lambda pod: pod.labels.get(key) or inherited[pod.namespace] or f"(no label {key})"


def workload_of(pod: Pod) -> str:
    name = workload_name(pod)
    return f"{pod.namespace}/{_CRON_SUFFIX.sub('', name) if pod.owner and pod.owner.kind == 'Job' else name}"


def _amounts(each: Iterable[Resources]) -> Floats:
    """Cores, GiB and GPUs. Most pods share their requests with many others."""
    ids: dict[Resources, int] = {}
    picks = np.array([ids.setdefault(resources, len(ids)) for resources in each], np.int64)
    distinct = [(one[CPU] / 1000, one[MEMORY] / 2**30, gpus_in(one)) for one in ids]
    amounts: Floats = np.array(distinct, np.float64).reshape(-1, 3)[picks]
    return amounts


def _sums(keys: NDArray[np.int64], values: Floats, size: int) -> Floats:
    return np.column_stack([np.bincount(keys, column, size) for column in values.T]).astype(np.float64)


def _ratio(above: Floats, below: Floats) -> Floats:
    ratio: Floats = np.divide(above, below, out=np.zeros(above.shape), where=below > 0)
    return ratio


def _share(name: str, kind: ShareKind, cost: Floats, pods: int) -> Share:
    cpu, memory, gpu = (round(each, 9) for each in cost.tolist())
    return Share(
        name=name,
        kind=kind,
        pods=pods,
        per_hour=round(float(cost.sum()), 9),
        cpu_per_hour=cpu,
        memory_per_hour=memory,
        gpu_per_hour=gpu,
    )


def largest(shares: Sequence[Share], most: int, rest: str) -> dict[str, float]:
    """What pods cost by name, with all but the dearest `most` summed under `rest`."""
    found: dict[str, float] = defaultdict(float)
    for index, each in enumerate(each for each in shares if each.kind == "pods"):
        found[each.name if index < most else rest] += each.per_hour
    return dict(found)
