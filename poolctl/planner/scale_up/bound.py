"""A price below which no choice of new nodes could place what this plan places."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from poolctl.planner.packing.bound import lower_bound
from poolctl.planner.placement.placer import Demand, Placer
from poolctl.planner.placement.problems import Item, is_local, packing_problem
from poolctl.planner.scale_up.choices import choices_in, needs_of
from poolctl.planner.scale_up.shortlist import unbeaten
from poolctl.planner.state.choosing import ChoosingGroup
from poolctl.planner.state.groups import Choice, Group
from poolctl.planner.state.planned_cluster import PlannedCluster
from poolctl.planner.state.planning_state import PlanningState
from poolctl.planner.state.sizes import Sizes
from poolctl.predicates.filters.pod_affinity import Apart
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Counts

# Past this many items by nodes, the existing nodes are left out, along with every pod that could use one.
_MOST_CELLS = 2_000_000


def least_price(
    planning: PlanningState, sizes: Sizes, demands: Sequence[Demand], others: Sequence[Demand], minimums: Counter[Group]
) -> float:
    """Any plan pays for the nodes that the groups' `minimums` ask for. `others` hold no room here.

    Every rule that the packing problem cannot state is dropped, which can only lower the bound.
    """
    owed, chosen, unmet = 0.0, [], minimums.copy()
    for bought in sizes.bought:
        # A group that chooses could meet its minimum with other machines, so nothing is owed for these.
        if unmet[bought.group] > 0 and not bought.group.spec.choose:
            unmet[bought.group] -= 1
            owed += bought.choice.price or 0.0
        else:
            chosen.append(bought.row)
    placed = {each: len(each.rows) for each in demands if each.rows}
    if not chosen or not placed:
        return owed
    placer, trial = Placer(planning.cluster), planning.trial
    free = planning.cluster.open_rows()
    free[chosen] = False
    pods: Counter[PodClass] = Counter()
    for demand, count in placed.items():
        pods[demand.pod_class] += count
    growing = filter(sizes.may_grow, planning.groups.values())
    choices = [choice for group in growing for choice in _choices(planning.cluster, group, pods)]
    choices = list(dict.fromkeys([*choices, *(each.choice for each in sizes.bought if not each.choice.prepaid)]))
    pools = np.array([choice.group.pool.name for choice in choices])
    with trial.what_if():
        for demand in (*demands, *others):
            placer.lift(demand)
        usable = {each: planning.fit.has_room(each.pod_class) & placer.within(each.pod_class, free) for each in placed}
        existing = np.flatnonzero(np.any(list(usable.values()), axis=0))
        if len(existing) * len(placed) > _MOST_CELLS:
            placed, existing = {each: count for each, count in placed.items() if not usable[each].any()}, existing[:0]
        if not placed:
            return owed
        rows = np.concatenate([existing, planning.cluster.add_probes(choices)])
        items = []
        for demand, count in placed.items():
            pod = demand.pod_class
            suitable = np.isin(pools, pod.pools) if pod.pools else np.ones(len(pools), np.bool_)
            items.append(
                Item(demand, count, _most(planning.cluster, pod, rows) * np.append(usable[demand][existing], suitable))
            )
        price = np.array([0.0] * len(existing) + [_least(choice) for choice in choices])
        available = np.array([1] * len(existing) + [_on_sale(each, sum(placed.values())) for each in choices], np.int64)
        return owed + lower_bound(
            packing_problem(planning.cluster, items, rows, price, available, shared_node_limits=False, queued=False)
        )


def _choices(cluster: PlannedCluster, group: Group, pods: Counter[PodClass]) -> list[Choice]:
    if isinstance(group, ChoosingGroup):
        return unbeaten(cluster, group, pods)
    choices = [group.any_offering, *choices_in(needs_of(cluster, group, pods))]
    amounts = group.prices.commitments
    return [
        *choices,
        *(one.paid_by(each) for one in choices for each in amounts if one.weight_in(each) <= each.left + 1e-9),
    ]


def _least(choice: Choice) -> float:
    """The choice's price in the bound. A catalogue's is estimated, or one offering with no quote would make it free."""
    return choice.estimate if choice.group.spec.choose else choice.price or 0.0


def _on_sale(choice: Choice, pods: int) -> int:
    return min(pods, int(choice.prepaid.left / choice.weight_in(choice.prepaid) + 1e-6)) if choice.prepaid else pods


def _most(cluster: PlannedCluster, pod: PodClass, rows: Counts) -> Counts:
    most: Counts = cluster.fit.room(pod, rows) * cluster.fit.static(pod)[rows]
    for each in cluster.fit.checks(pod).constraints:
        # Anti-affinity is the one topology rule that no other placement can loosen.
        if isinstance(each, Apart) and is_local(each) and each.key and each.most_in_new_domain(alone=True):
            most = np.where(cluster.trial.domains(each.key).ids[rows] > 0, np.minimum(most, 1), most)
    return most
