"""Whether each node that has been delivered serves what it was ordered for. The actuator acts on the answers."""

from collections.abc import Collection, Iterator, Sequence

from poolctl.model.groups import Order
from poolctl.planner.placement.placer import Demand
from poolctl.planner.placement.waiting_gangs import WaitingGang
from poolctl.planner.result import Delivery, Shortfall
from poolctl.planner.state.planned_cluster import PlannedCluster, Role
from poolctl.planner.state.planning_state import PlanningState


def deliveries(
    planning: PlanningState, demands: Sequence[Demand], gangs: Collection[WaitingGang]
) -> dict[str, Delivery]:
    """By node name. `demands` are the waiting pods and the idle slots, as the plan has placed them."""
    delivered = {
        row: order
        for row, order in planning.orders.by_row.items()
        if row < len(planning.cluster.nodes) and order.pattern
    }
    if not delivered:
        return {}
    planned: dict[int, set[str]] = {row: set() for row in delivered}
    unserved: dict[str, Demand] = {}
    slots = set()
    new = planning.cluster.having_role(Role.NEW)
    for demand in demands:
        name = demand.pod_class.fingerprint
        for row in planned.keys() & demand.rows:
            planned[row].add(name)
        if demand.missing or new[demand.rows].any():
            unserved.setdefault(name, demand)
        if demand.is_slot:
            slots.add(name)
    waiting = {each.pod_class.fingerprint: each.pod_class for each in demands}
    slots.update(each.pod_class.fingerprint for gang in gangs for each in gang.stand_ins)
    # A gang's pods wait for its last node, however much room the first has.
    unproven = slots.union(each.pod_class.fingerprint for gang in gangs for each in gang.demands)
    found = {}
    for row, order in delivered.items():
        bound = {planning.classes.of(pod).fingerprint for pod in planning.pods.on(row)}.intersection(order.pattern)
        lacking = [unserved[name] for name in sorted(order.pattern.keys() - bound - planned[row]) if name in unserved]
        # The plan may have put them on another node that has room too.
        others = (waiting[name] for name in order.pattern.keys() - bound - planned[row] if name in waiting)
        fitting = {pod.fingerprint for pod in others if planning.fit.mask(pod)[row]}
        found[planning.cluster.nodes[row].name] = Delivery(
            bound=bound,
            has_room_for=(planned[row].intersection(order.pattern) | fitting) - unproven,
            is_for_slots=not slots.isdisjoint(order.pattern),
            shortfalls=list(_shortfalls(planning.cluster, row, order, lacking)) if lacking else [],
        )
    return found


def _shortfalls(cluster: PlannedCluster, row: int, order: Order, demands: Sequence[Demand]) -> Iterator[Shortfall]:
    role, trial = cluster.info(row).role, cluster.trial
    in_service = role is not Role.CLOSED and not cluster.nodes[row].unschedulable
    others = [(pod, count) for pod, count in trial.residents[row].items() if not pod.pod.stays_with_node]
    for demand in demands:
        pod, cause = demand.pod_class, ""
        new = (cluster.expected_as(each) for each in set(demand.rows) if cluster.info(each).role is Role.NEW)
        # To a group that chooses, another machine type is as good as another group.
        groups = {(each.group.name, each.key.machine_type * bool(each.group.spec.choose)) for each in new if each}
        with trial.what_if():
            for each, count in others:
                trial.add(each, row, -count)
            unfit = in_service and not cluster.fit.has_room(pod)[row]
            if unfit or (in_service and role is Role.READY and groups and not others):
                cause = next(map(str, cluster.fit.reasons(pod, row)), "")
        # A slot is there to be taken, and a pod that came after the order has no claim to its node.
        if (
            cause
            or not order.offering.covers(trial.nodes[row])
            or not (demand.is_slot or demand.pods[0].created > order.at)
        ):
            yield Shortfall(
                fingerprint=pod.fingerprint,
                who=f"the idle slots of {demand.pods[0].name}" if demand.is_slot else f"pods like {demand.pods[0].key}",
                cause=cause,
                would_recur=unfit
                and (not groups or (order.group, order.machine_type * bool(order.capacity_type)) in groups),
            )
