"""Prometheus metrics. Labels come from the config and fixed words, but for a bounded number of teams' names."""

import collections
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from poolctl.actuator.journal import Action, Decision
from poolctl.actuator.observation import Observation, is_held, is_leaving
from poolctl.config.schema import Config
from poolctl.controller.cost_metrics import OTHERS, CostFigures, CostMeter
from poolctl.controller.status import PARTS, Status
from poolctl.planner.result import Plan

MAX_TEAM_GROUPS = 100
_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class Metrics:
    def __init__(self, status: Status) -> None:
        self.registry = CollectorRegistry()
        self._duration = Histogram(
            "poolctl_cycle_duration_seconds", "How long a cycle takes.", buckets=_BUCKETS, registry=self.registry
        )
        self._cycles = Counter("poolctl_cycles", "Cycles, by result.", ["result"], registry=self.registry)
        self._actions = Counter("poolctl_actions", "What was done.", ["action", "group"], registry=self.registry)
        self._cycles.labels("ok")
        self._cycles.labels("failed")
        self.registry.register(_Gauges(status))
        ProcessCollector(registry=self.registry)

    def expect_groups(self, config: Config) -> None:
        """Start each counter at zero; otherwise increase() would miss its first step."""
        for _, group in config.node_groups:
            for action in Action:
                self._actions.labels(action.value, group.name)

    def count_cycle(self, seconds: float, ok: bool) -> None:
        self._duration.observe(seconds)
        self._cycles.labels("ok" if ok else "failed").inc()

    def count_decision(self, decision: Decision) -> None:
        self._actions.labels(decision.action.value, decision.group).inc()


class _Gauges(Collector):
    """Worked out at each scrape, so that a group or a reason that has gone leaves no series behind."""

    def __init__(self, status: Status) -> None:
        self._status, self._cost = status, CostMeter()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        status = self._status
        yield _gauge("leader", "1 while this process holds the Lease.", status.leading)
        yield _gauge("dry_run", "1 if this process only shadows.", status.dry_run)
        yield _gauge(
            "config_valid", "0 while the config file is refused and the last good one runs.", not status.config_error
        )
        yield _gauge("discovery_errors", "Entries of `discovery` that cannot be listed.", len(status.discovery_errors))
        yield _gauge("last_success_timestamp_seconds", "When a cycle last succeeded.", status.last_success)
        problems = status.problems
        degraded = {(str(part),): part in problems for part in PARTS}
        yield _labelled("degraded", "1 while something that poolctl relies on is failing.", "part", degraded)
        if latest := status.latest:
            yield from _cluster_gauges(latest.observed)
            yield from _group_gauges(latest.observed, latest.plan)
            yield from _plan_gauges(latest.plan)
            yield from _rollout_gauges(latest.plan)
            yield from _cost_gauges(self._cost.figures(latest), latest.observed)


def _cluster_gauges(observed: Observation) -> Iterator[GaugeMetricFamily]:
    memory, managed = observed.state.memory, [observed.nodes[name] for name in observed.group_of]
    yield _gauge(
        "state_stale", "1 while the view of the cluster is too old to remove nodes on.", bool(observed.state.stale)
    )
    yield _gauge("class_backoffs", "Kinds of pod that nothing is bought for at present.", len(memory.class_backoffs))
    yield _gauge("drain_backoffs", "Nodes left alone after a failed removal.", len(memory.drain_backoffs))
    yield _gauge("draining_nodes", "Nodes that are leaving.", sum(map(is_leaving, managed)))
    yield _gauge("held_nodes", "Nodes that await steering.", sum(map(is_held, managed)))
    pauses = {(pause.scope, pause.name, "removals" if pause.only_removals else ""): 1 for pause in memory.pauses}
    yield _labelled("paused", "1 for each pause in force.", "scope name only", pauses)


def _group_gauges(observed: Observation, plan: Plan) -> Iterator[GaugeMetricFamily]:
    sizes: dict[tuple[str, str, str], float | None] = {}
    for change in plan.node_groups:
        group, nodes = observed.groups[change.name][1], observed.registered.get(change.name, [])
        kinds = {
            "current": change.current,
            "target": change.target,
            "registered": len(nodes),
            "ready": sum(node.ready for node in nodes),
            "min": group.min_size,
            "max": group.max_size,
        }
        sizes.update(((change.pool, change.name, kind), size) for kind, size in kinds.items())
    yield _labelled("group_size", "Nodes in a group.", "pool group kind", sizes)
    backed_off = {backoff.name for backoff in observed.state.memory.group_backoffs}
    names = [(pool.name, group.name) for pool, group in observed.groups.values()]
    backoffs = {(pool, group): group in backed_off for pool, group in names}
    yield _labelled("group_backoff", "1 while a group is not bought from.", "pool group", backoffs)
    errors = {(pool, group): group not in observed.statuses for pool, group in names}
    yield _labelled("group_error", "1 while a group's provider cannot be read.", "pool group", errors)


def _plan_gauges(plan: Plan) -> Iterator[GaugeMetricFamily]:
    waiting = collections.Counter((pod.reason,) for pod in plan.unplaced)
    waiting["Placed",] = sum(placement.pod in plan.notes.fingerprints for placement in plan.placements)
    yield _labelled("waiting_pods", "Waiting pods, by why they have no room, or Placed.", "reason", waiting)
    kept = collections.Counter((node.reason,) for node in plan.kept_nodes)
    yield _labelled("kept_nodes", "Nodes that stay, by what keeps them.", "reason", kept)
    costs = {("current",): plan.cost.current_per_hour, ("target",): plan.cost.target_per_hour}
    yield _labelled("cost_per_hour", "The price of the fleet, where it is known.", "kind", costs)
    yield from _reservation_gauges(plan)


def _reservation_gauges(plan: Plan) -> Iterator[GaugeMetricFamily]:
    """Teams choose their groups' names, so only so many get a series: those that lack slots, then the largest."""
    statuses = plan.notes.team_statuses
    teams = (each for each in plan.capacity_groups if each.name in statuses)
    ranked = sorted(teams, key=lambda each: (not each.missing_slots, -each.count, each.name))
    unnamed = {each.name for each in ranked[MAX_TEAM_GROUPS:]}
    slots = collections.Counter[tuple[str, str, str]]()
    for each in plan.capacity_groups:
        for kind, count in (("reserved", each.count), ("idle", each.idle_slots), ("missing", each.missing_slots)):
            slots[each.pool, OTHERS if each.name in unnamed else each.name, kind] += count
    yield _labelled("reservation_slots", "Slots of a capacity group.", "pool capacity_group kind", slots)
    reasons = collections.Counter((each.reason,) for each in statuses.values())
    yield _labelled(
        "team_reservations", "CapacityGroup resources, by their Ready condition's reason.", "reason", reasons
    )


def _rollout_gauges(plan: Plan) -> Iterator[GaugeMetricFamily]:
    nodes = [(rollout, node) for rollout in plan.rollouts for node in rollout.nodes]
    due = collections.Counter((rollout.pool, rollout.reason, node.state) for rollout, node in nodes)
    yield _labelled("rollout_nodes", "Nodes that are due to be replaced.", "pool cause state", due)
    overdue = collections.Counter((rollout.pool, node.held_by) for rollout, node in nodes if node.overdue)
    overdue.update({(pool.name, ""): 0 for pool in plan.pools})
    yield _labelled("overdue_nodes", "Expired or unhealthy nodes that are held.", "pool reason", overdue)
    stopped = {
        (pool.name,): any(each.stopped for each in plan.rollouts if each.pool == pool.name) for pool in plan.pools
    }
    yield _labelled("rollout_stopped", "1 while a successor that failed stops a pool's rollout.", "pool", stopped)


def _cost_gauges(cost: CostFigures, observed: Observation) -> Iterator[GaugeMetricFamily]:
    namespaces = {(name,): price for name, price in cost.by_namespace.items()}
    yield _labelled("namespace_cost_per_hour", "What a namespace's pods request, in dollars.", "namespace", namespaces)
    apart = {(kind,): price for kind, price in cost.apart.items()}
    yield _labelled("overhead_cost_per_hour", "Idle room, daemons and unused reservations.", "kind", apart)
    yield _gauge("estimated_cost_per_hour", "The part of the bill whose prices are estimated.", cost.estimated)
    fetched = {(each.source, each.region): each.fetched for each in observed.state.prices.lists}
    yield _labelled("prices_timestamp_seconds", "When the prices in use were fetched.", "source region", fetched)


def _gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"poolctl_{name}", meaning, float(value))


def _labelled(name: str, meaning: str, labels: str, values: Mapping[Any, float | None]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"poolctl_{name}", meaning, labels=labels.split())
    for label_values, value in values.items():
        if value is not None:
            family.add_metric(label_values, float(value))
    return family
