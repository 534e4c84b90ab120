"""The plan's figures for capacity groups and pools."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from poolctl.model.resources import CPU, MEMORY, Resources
from poolctl.planner.placement.placer import Demand, Placer
from poolctl.planner.reservations.charges import Account
from poolctl.planner.reservations.slots import LiftedSlots, Slots
from poolctl.planner.result import GroupChange, PoolSummary, Reservation
from poolctl.planner.scale_up.refusals import trying_new_nodes
from poolctl.planner.state.planned_cluster import PlannedCluster
from poolctl.planner.state.planning_state import PlanningState
from poolctl.planner.state.sizes import Sizes
from poolctl.predicates.filters.resources import Resource
from poolctl.snapshot.pod_facts import has_gpus
from poolctl.snapshot.trial import Mask


def why_missing(planning: PlanningState, sizes: Sizes, slots: Slots) -> dict[Demand, str]:
    """For each demand for slots that lacks room."""
    with trying_new_nodes(planning, sizes) as refusals:
        return {each: refusals.why(each.pod_class).message for each in slots.required if each.missing}


def reservations(
    cluster: PlannedCluster, lifted: LiftedSlots, missing: Mapping[Demand, str], rows: Mask
) -> list[Reservation]:
    """`rows` are the nodes that stay."""
    slots, placed = lifted
    borrowed = _borrowed(cluster, slots, placed, rows)
    found = []
    for name, account in sorted(slots.charges.accounts.items()):
        demands = slots.reserved[name]
        idle = [row for each in demands for row in placed[each]]
        in_buffer, in_elastic = (_in_shape(account, each) for each in (account.in_buffer, account.in_elastic))
        found.append(
            Reservation(
                name=name,
                pool=account.group.pool,
                buffer=name in slots.charges.buffers,
                count=account.group.count,
                idle_slots=len(idle),
                missing_slots=account.unused_slots - len(idle),
                message=next((missing[each] for each in demands if each in missing), ""),
                reserved=account.reserved.to_quantities(),
                used=(account.reserved - account.unused).to_quantities(),
                unused=account.unused.to_quantities(),
                borrowed=_in_shape(account, borrowed.get(name, [])).to_quantities(),
                overflow=(in_buffer + in_elastic).to_quantities(),
                in_buffer=in_buffer.to_quantities(),
                in_elastic=in_elastic.to_quantities(),
                idle_cost_per_hour=_idle_cost(cluster, account.group.resources, idle),
            )
        )
    return found


def _in_shape(account: Account, parts: list[Resources]) -> Resources:
    total = Resources.total(parts)
    return Resources((name, total[name]) for name in account.group.resources)


def _idle_cost(cluster: PlannedCluster, shape: Resources, rows: list[int]) -> float | None:
    """A slot costs its node's price times the largest share that it takes of any resource."""
    cost = 0.0
    for row, count in Counter(rows).items():
        node, group = cluster.trial.nodes[row], cluster.info(row).group
        price = group.price_of(node) if group else None
        if price is None:
            return None
        cost += price * count * max(amount / max(node.allocatable[name], 1) for name, amount in shape.items())
    return round(cost, 6)


def _borrowed(
    cluster: PlannedCluster, slots: Slots, placed: Mapping[Demand, list[int]], rows: Mask
) -> dict[str, list[Resources]]:
    """By capacity group: what its slots lack once they have taken all the room that no trough pod uses."""
    found: dict[str, list[Resources]] = {}
    if not cluster.has_trough:
        return found
    placer = Placer(cluster)
    with cluster.trial.what_if():
        for name, demands in sorted(slots.reserved.items()):
            for slot in demands:
                # Unlike a slot, a pod goes to free room before it preempts.
                stand_in = Demand(slot.pod_class, slot.pods[: len(placed[slot])])
                placer.pack([stand_in], rows, -placer.fullest_first())
                for row, count in Counter(stand_in.rows).items():
                    lacking = (
                        (resource, min(amount * count, max(0, -cluster.fit.left(Resource(resource)).values.item(row))))
                        for resource, amount in slot.pod_class.requests.items()
                    )
                    found.setdefault(name, []).append(Resources(lacking))
    return found


def pool_summaries(
    planning: PlanningState, lifted: LiftedSlots, changes: list[GroupChange], rows: Mask
) -> list[PoolSummary]:
    slots, placed = lifted
    summaries = []
    for pool in planning.groups.policies:
        own = rows & planning.cluster.in_pools((pool,))
        offers = Counter(planning.trial.nodes[row].allocatable for row in np.flatnonzero(own).tolist())
        offered = Resources.total(each * count for each, count in offers.items())
        accounts = [each for each in slots.charges.accounts.values() if each.group.pool == pool]
        reserved = Resources.total(each.reserved for each in accounts)
        names = sorted(
            {CPU, MEMORY, *reserved, *(name for name in offered if has_gpus(Resources({name: offered[name]})))}
        )
        left = {name: sum(planning.fit.left(Resource(name)).values[own].tolist()) for name in names}
        used = Resources((name, offered[name] - left[name]) for name in names)
        trough = Resources.total(
            each.requests * sum(count for row, count in planning.trial.homes(each).items() if own[row])
            for each in planning.classes.all
            if each.trough
        )
        charged = Resources.total(each.reserved - each.unused for each in accounts)
        headroom = (slots.headroom.get(pool), slots.spare.get(pool))
        summaries.append(
            PoolSummary(
                name=pool,
                current=sum(each.current for each in changes if each.pool == pool),
                target=sum(each.target for each in changes if each.pool == pool),
                headroom_slots=sum(len(placed[each]) for each in headroom if each),
                elastic_capacity=(Resources((name, offered[name]) for name in names) - reserved).to_quantities(),
                elastic_used=(used - trough - charged).to_quantities(),
                trough_used=Resources((name, trough[name]) for name in names).to_quantities(),
            )
        )
    return summaries
