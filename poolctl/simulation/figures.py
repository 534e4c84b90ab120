"""From a finished replay's records to the figures that report it."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from poolctl.config.schema import Config
from poolctl.model.resources import CPU, MEMORY
from poolctl.simulation.bill import Bill, Machine
from poolctl.simulation.cluster import Cluster, Replica
from poolctl.simulation.meter import Meter
from poolctl.simulation.record import Record
from poolctl.simulation.result import (
    Cost,
    Evictions,
    GroupUse,
    NeverRan,
    Nodes,
    Pods,
    Reservation,
    Run,
    Timeline,
    Waits,
)
from poolctl.snapshot.capacity_groups import CapacityGroups
from poolctl.snapshot.classes import Priorities

NO_GROUP = "(no group)"
_HOUR = 3600.0
_DELETED = "DeletedFirst", "it was deleted while it waited for a node"
_STILL_WAITING = "StillWaiting", "it was waiting for a node when the replay ended"


def figures(name: str, config: Config, cluster: Cluster, bill: Bill, record: Record, meter: Meter, end: float) -> Run:
    is_trough = Priorities(cluster.declared, config.settings).is_trough
    ran = [each for each in cluster.replicas if each.first_wait is not None]
    started = [each for each in ran if not each.arrival.running_as]
    bought = [each for each in bill.all if each.bought]
    hours = meter.width * len(meter.steps) / _HOUR
    total, estimated = _cost(bill.all, end), _is_estimated(bill.all)
    # Programs that replay from an empty cluster tell by a null that a price is missing.
    from_empty = cluster.declared.taken is None
    timeline = _timeline(meter, priced=not (estimated and from_empty))
    groups = CapacityGroups(cluster.declared, config, end)
    return Run(
        config=name,
        cost=Cost(
            total=None if estimated and from_empty else total,
            per_hour=None if estimated and from_empty else round(total / hours, 4),
            estimated=estimated,
            estimated_total=total,
            estimated_per_hour=round(total / hours, 4),
        ),
        pods=Pods(
            arrived=len(cluster.replicas),
            ran=len(ran),
            never_ran=len(cluster.replicas) - len(ran),
            unfinished=sum(bool(each.key) and each.arrival.duration is not None for each in ran),
        ),
        waits=waits(each.first_wait for each in started if not is_trough(each.arrival.pod.spec)),
        trough_waits=waits(each.first_wait for each in started if is_trough(each.arrival.pod.spec)),
        restart_waits=waits(wait for each, wait in cluster.evicted if not is_trough(each.arrival.pod.spec)),
        trough_restart_waits=waits(wait for each, wait in cluster.evicted if is_trough(each.arrival.pod.spec)),
        never_ran=_never_ran([each for each in cluster.replicas if each.first_wait is None]),
        use={name: _share(meter, name) for name in timeline.allocatable},
        nodes=Nodes(
            bought=len(bought),
            never_used=sum(each.node.name not in cluster.used_nodes for each in bought),
            most=meter.most_nodes,
            hours=_hours(bill.all, end),
            removed=dict(sorted(bill.removed.items())),
        ),
        evictions=Evictions(drained=cluster.evictions["Drain"], preempted=cluster.evictions["Preemption"]),
        reservations=list(_reservations(groups, meter, started)),
        node_groups=list(_groups(config, bill, end, from_empty=from_empty)),
        warnings=list(_warnings(groups, cluster, record)),
        plans=record.plans,
        timeline=timeline,
    )


def waits(seconds: Iterable[float | None]) -> Waits:
    ordered = sorted(round(each, 1) for each in seconds if each is not None)
    if not ordered:
        return Waits(count=0)
    p50, p90, p99 = (ordered[math.ceil(len(ordered) * rank / 100) - 1] for rank in (50, 90, 99))
    mean = round(sum(ordered) / len(ordered), 1)
    return Waits(count=len(ordered), mean=mean, p50=p50, p90=p90, p99=p99, max=ordered[-1])


def _life(machine: Machine, end: float) -> float:
    return ((end if machine.ended is None else machine.ended) - machine.ordered) / _HOUR


def _hours(machines: Sequence[Machine], end: float) -> float:
    return round(sum(_life(each, end) for each in machines), 3)


def _cost(machines: Sequence[Machine], end: float) -> float:
    return round(sum(each.price.per_hour * _life(each, end) for each in machines), 4)


def _is_estimated(machines: Sequence[Machine]) -> bool:
    return any(each.price.quoted is None for each in machines)


def _share(meter: Meter, name: str) -> float:
    requested = sum(step.requested.get(name, 0.0) for step in meter.steps)
    return round(requested / sum(step.offered.get(name, 0.0) for step in meter.steps), 4)


def _never_ran(replicas: Sequence[Replica]) -> list[NeverRan]:
    found: dict[str, tuple[str, str]] = {}
    counts: Counter[str] = Counter()
    for each in replicas:
        why = each.why_waiting
        reason, message = why if why and why[0] != "Young" else _STILL_WAITING if each.key else _DELETED
        counts[reason] += 1
        found.setdefault(reason, (each.arrival.pod.key, message))
    return [
        NeverRan(reason=reason, count=count, example=found[reason][0], message=found[reason][1])
        for reason, count in counts.most_common()
    ]


def _reservations(groups: CapacityGroups, meter: Meter, ran: Sequence[Replica]) -> Iterator[Reservation]:
    members: dict[str, list[Replica]] = {}
    for each in ran:
        for name in groups.drawn_on_by(each.arrival.pod):
            members.setdefault(name, []).append(each)
    for name, count in meter.reserved.items():
        yield Reservation(
            name=name,
            count=count,
            unmet_seconds=round(meter.short_seconds.get(name, 0.0), 1),
            missing_slot_hours=round(meter.missing_slot_seconds.get(name, 0.0) / _HOUR, 3),
            most_missing=meter.most_missing[name],
            member_waits=waits(each.first_wait for each in members.get(name, ())),
        )


def _groups(config: Config, bill: Bill, end: float, *, from_empty: bool) -> Iterator[GroupUse]:
    pools = {group.name: pool.name for pool, group in config.node_groups}
    by_group: dict[str, list[Machine]] = {name: [] for name in pools}
    for each in bill.all:
        by_group.setdefault(each.group, []).append(each)
    for name, machines in by_group.items():
        cost, estimated = _cost(machines, end), _is_estimated(machines)
        yield GroupUse(
            name=name or NO_GROUP,
            pool=pools.get(name, ""),
            bought=sum(each.bought for each in machines),
            hours=_hours(machines, end),
            cost=None if estimated and from_empty else cost,
            estimated=estimated,
            estimated_cost=cost,
        )


def _warnings(groups: CapacityGroups, cluster: Cluster, record: Record) -> Iterator[str]:
    yield from (f"The CapacityGroup {each.reservation.key} is refused: {each.message}." for each in groups.refused)
    named = {each.arrival.pod.capacity_group for each in cluster.replicas if not groups.named_by(each.arrival.pod)}
    for name in sorted(named - {"", *groups.by_name}):
        yield f"Pods name the capacity group {name}, which is not in the config."
    if stranded := [each for each in cluster.waiting.values() if each.first_wait is not None]:
        yield f"Evicted and still waiting at the end: {len(stranded)}, such as {stranded[0].arrival.pod.key}."
    for action, count in sorted(record.counts.items()):
        if action.is_warning:
            yield f"{action.value} ({count:,}), first {record.first_message[action]}"


def _timeline(meter: Meter, *, priced: bool) -> Timeline:
    def means(sums: Iterable[float], unit: float = 1.0, digits: int = 3) -> list[float]:
        return [round(each / meter.width / unit, digits) for each in sums]

    steps = meter.steps
    asked = {CPU, MEMORY, *(name for step in steps for name in step.requested)}
    units = {name: 1000.0 if name == CPU else 1.0 for name in sorted(asked) if any(name in s.offered for s in steps)}
    return Timeline(
        step=meter.width,
        cost_per_hour=means((step.price for step in steps), digits=6) if priced else None,
        nodes=means(step.nodes for step in steps),
        waiting=[step.most_waiting for step in steps],
        requested={name: means((s.requested.get(name, 0.0) for s in steps), unit) for name, unit in units.items()},
        allocatable={name: means((s.offered.get(name, 0.0) for s in steps), unit) for name, unit in units.items()},
    )
