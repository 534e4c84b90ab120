"""The status for people: pools, their room, node groups and reservations, and on request every node and pod."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from poolctl.model.resources import CPU, MEMORY, Resources, format_amount
from poolctl.report.gangs import gangs_report
from poolctl.report.layout import Blocks, first, heading, item, rest, table, text
from poolctl.report.reservations import reservations_report
from poolctl.report.rollouts import rollouts_report
from poolctl.report.text import amounts, counted, hourly, money, monthly
from poolctl.report.warnings import inferred_report, warnings_report
from poolctl.snapshot.pod_facts import has_gpus
from poolctl.status.records import GroupReport, NodeReport, PoolReport, Status

_MOST_ROWS = 40
_STATE_WORDS = {"phasedOut": "phased out"}


def status_report(status: Status, inferred: Sequence[str] = (), *, everything: bool = False) -> Blocks:
    size = f"{counted(len(status.pools), 'pool')} and {counted(len(status.nodes), 'node')}"
    yield text(f"Status of {size} at {status.time}.")
    yield from inferred_report(inferred)
    if status.pools:
        pools = first(status.pools, everything, _MOST_ROWS)
        yield from _pools(pools)
        yield from rest(status.pools, pools, "pools")
        yield from _pods(pools)
        yield from _room(pools)
        yield from _groups(status.pools, everything)
    yield from reservations_report(status.capacity_groups, everything)
    yield from _elastic([pool for pool in status.pools if pool.reserved])
    yield from gangs_report(status.gangs, everything)
    yield from rollouts_report(status.rollouts, everything)
    yield from warnings_report(status.warnings, everything)
    yield from _summary(status)


def _bounds(least: int, most: int | None) -> tuple[str, str]:
    return f"{least:,}", "-" if most is None else f"{most:,}"


def _pools(pools: Sequence[PoolReport]) -> Blocks:
    def states(pool: PoolReport) -> str:
        counts = {_STATE_WORDS.get(state, state): count for state, count in pool.nodes.items()}
        counts["not registered yet"] = sum(group.current - group.registered for group in pool.node_groups)
        return ", ".join(f"{count:,} {state}" for state, count in counts.items() if count) or "none"

    yield heading("Pools")
    yield table(
        ("POOL", ">SIZE", ">MIN", ">MAX", ">PER HOUR", "NODES"),
        (
            (
                pool.name,
                f"{pool.current:,}",
                *_bounds(pool.min_size, pool.max_size),
                _known(pool.cost_per_hour),
                states(pool),
            )
            for pool in pools
        ),
    )
    for pool in pools:
        yield from (item(f"{pool.name} follows its schedule {each}.") for each in pool.open_schedules)
        if room := pool.headroom:
            slots = f"{counted(room.idle_slots, 'idle slot')} of {amounts(room.resources)}"
            yield item(f"{pool.name} has {slots}; its headroom is {room.min} to {room.max}.")


def _pods(pools: Sequence[PoolReport]) -> Blocks:
    def row(pool: PoolReport) -> tuple[str, ...]:
        pods = pool.pods
        return (
            pool.name,
            f"{pods.scheduled:,}" + (f" ({pods.trough:,} trough)" if pods.trough else ""),
            f"{pods.old + pods.young:,}" + (f" ({pods.primary:,} primary)" if pods.primary else ""),
            *(f"{count:,}" for count in (pods.old, pods.young, pods.finished)),
        )

    yield heading("Pods")
    yield table(("POOL", "SCHEDULED", "WAITING", ">OLD", ">YOUNG", ">FINISHED"), map(row, pools))


def _room(pools: Sequence[PoolReport]) -> Blocks:
    def rows(pool: PoolReport) -> Iterator[tuple[str, ...]]:
        columns = [Resources.from_sums(each) for each in (pool.allocatable, pool.requested, pool.idle, pool.waiting)]
        offered, used, _, waiting = columns
        devices = (name for name in offered if has_gpus(Resources({name: offered[name]})))
        others = {*devices, *waiting, *(name for name in used if name != "pods" or 2 * used[name] > offered[name])}
        name = pool.name
        for resource in (CPU, MEMORY, *sorted(others - {CPU, MEMORY})) if offered or waiting else ():
            cells = [format_amount(resource, column[resource]) for column in columns]
            yield name, resource, *cells[:2], _share(used, offered, resource), *cells[2:]
            name = ""

    if found := [row for pool in pools for row in rows(pool)]:
        yield heading("Room on active nodes")
        yield table(("POOL", "RESOURCE", ">ALLOCATABLE", ">REQUESTED", ">USE", ">IDLE", ">WAITING"), found)


def _groups(pools: Sequence[PoolReport], everything: bool) -> Blocks:
    def row(pool: str, group: GroupReport) -> tuple[str, ...]:
        return (
            group.name,
            pool if len(pools) > 1 and pool != group.name else "",
            group.machine_type + (f" ({group.capacity_type})" if "spot" in group.capacity_type else ""),
            group.zone,
            f"{group.current:,}",
            *(_bounds(group.min_size, group.max_size) if bounded else ("", "")),
            _known(group.cost_per_hour),
        )

    groups = [(pool.name, group) for pool in pools for group in pool.node_groups]
    bounded = any(group.min_size or group.max_size is not None for _, group in groups)
    shown = first(sorted(groups, key=lambda each: not each[1].current), everything, _MOST_ROWS)
    yield heading("Node groups")
    yield table(
        ("GROUP", "POOL", "MACHINE TYPE", "ZONE", ">SIZE", ">MIN", ">MAX", ">PER HOUR"),
        (row(*each) for each in groups if each in shown),
    )
    yield from rest(groups, shown, "node groups")


def _elastic(pools: Sequence[PoolReport]) -> Blocks:
    def rows(pool: PoolReport) -> Iterator[tuple[str, ...]]:
        totals = (pool.reserved, pool.reserved_used, pool.elastic_capacity, pool.elastic_used, pool.trough_used)
        columns = [Resources.from_sums(each) for each in totals]
        for index, resource in enumerate(columns[0]):
            yield "" if index else pool.name, resource, *(format_amount(resource, each[resource]) for each in columns)

    if pools:
        yield heading("Reserved and elastic room")
        yield table(
            ("POOL", "RESOURCE", ">RESERVED", ">USED", ">ELASTIC", ">USED", ">TROUGH"),
            (row for pool in pools for row in rows(pool)),
        )


def _summary(status: Status) -> Blocks:
    outside, cost = status.outside, status.cost_per_hour
    yield heading("Summary")
    if outside.nodes:
        yield item(f"In no pool: {counted(outside.nodes, 'node')}, running {counted(outside.scheduled_pods, 'pod')}.")
    if outside.waiting_pods:
        yield item(f"No pool suits {counted(outside.waiting_pods, 'waiting pod')}; `poolctl plan` says why.")
    if not status.pools:
        yield item("Cost: no node is in a group; `poolctl cost` prices those that are in none")
    elif cost is None and (guess := status.estimated_cost_per_hour):
        yield item(f"Cost: an estimated {hourly(guess)}, about {monthly(guess)} a month")
    elif cost is None:
        yield item("Cost: unknown, because nothing gives a price or a size for the machines")
    else:
        yield item(f"Cost: {hourly(cost)}, about {monthly(cost)} a month")


def nodes_report(nodes: Sequence[NodeReport]) -> Blocks:
    def row(node: NodeReport) -> tuple[str, ...]:
        used, offered = Resources.from_sums(node.requested), Resources.from_sums(node.allocatable)
        shares = (_share(used, offered, name) for name in (CPU, MEMORY))
        return node.name, node.node_group or "-", _STATE_WORDS.get(node.state, node.state), str(node.pods), *shares

    yield heading(counted(len(nodes), "node"))
    yield table(("NODE", "GROUP", "STATE", ">PODS", ">CPU", ">MEMORY"), map(row, nodes))


def pods_report(pods: Sequence[Mapping[str, Any]]) -> Blocks:
    """Of pods as `format_pod` gives them. Columns that their form lacks are left out."""

    def row(pod: Mapping[str, Any]) -> tuple[str, ...]:
        requests = amounts(pod["requests"]) if "requests" in pod else ""
        details = (pod.get(key) or "" for key in ("application", "jobType", "capacityGroup", "troughName"))
        state = pod["class"] or "deleting"
        return pod["name"], state, pod["node"], requests, ",".join(pod.get("assignedPools", ())), *details

    yield heading(counted(len(pods), "pod"))
    yield table(
        ("POD", "STATE", "NODE", "REQUESTS", "POOLS", "APPLICATION", "JOB TYPE", "CAPACITY GROUP", "TROUGH"),
        map(row, pods),
    )


def _share(used: Resources, offered: Resources, name: str) -> str:
    return f"{used[name] / offered[name]:.0%}" if offered[name] else "-"


def _known(cost: float | None) -> str:
    return "" if cost is None else money(cost)
