"""The nodes that new and evicted pods should avoid, so that they empty by themselves.

kube-scheduler likes the emptiest node best, and that is the one that would leave next. A soft taint turns this round:
pods fill the gaps on other nodes first, and still go to a tainted one if nothing else has room.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from poolctl.model.evictions import NEXT_TO_LEAVE_TAINT
from poolctl.planner.scale_down.candidates import Candidate
from poolctl.planner.scale_down.eviction_price import EvictionPrices
from poolctl.planner.scale_down.ledger import RemovalLedger
from poolctl.planner.state.planning_state import PlanningState
from poolctl.snapshot.node_states import NodeState

# Of the pool's bill. Over replayed days, a tenth spares about as many evictions as any larger share.
_SHARE = 0.12
_WIDER_SHARE = 0.3  # for the nodes that are cooling down, or have the taint already
_MOST_NODES = 30  # three rounds of drains at the default limit. Each change is a write, and makes the scheduler retry
_FEWEST_NODES = 6  # in a smaller pool, the scheduler needs every node to keep replicas apart


def next_to_leave(planning: PlanningState, ledger: RemovalLedger, candidates: Sequence[Candidate]) -> set[int]:
    """The rows of the nodes that should have the soft taint."""
    cluster = planning.cluster
    marked = {row for row, node in enumerate(cluster.nodes) if node.taints and NEXT_TO_LEAVE_TAINT in node.taints}
    leaving = (row for row, state in enumerate(cluster.states) if state is NodeState.LEAVING)
    # Purchases and drains were rehearsed under the taints as they are.
    busy = cluster.pools_in_flight() | {cluster.info(row).pool for row in (*ledger.rows, *leaving)}
    busy |= {each.group.pool.name for each in ledger.sizes.bought}
    # A rollout's own soft taint must be the only one, or its nodes would be no worse than these.
    rolling = {cluster.info(row).pool for row in cluster.outgoing}
    found = {row for row in marked if cluster.info(row).pool in busy - rolling}
    by_pool: dict[str, list[Candidate]] = {}
    for each in candidates:
        if each.cause.cools_down and each.pool not in busy and each.pool not in rolling:
            by_pool.setdefault(each.pool, []).append(each)
    for pool, members in by_pool.items():
        prices = EvictionPrices.of(planning, pool)
        if prices.in_force and len(prices.load.prices) >= _FEWEST_NODES:
            found.update(_choose(planning, ledger, prices, members, marked))
    return found


def _choose(
    planning: PlanningState, ledger: RemovalLedger, prices: EvictionPrices, members: list[Candidate], marked: set[int]
) -> Iterator[int]:
    """The taints sway which nodes are unneeded. So that this cannot go round, a quiet pool only ever gains them."""
    load = prices.load
    # Half of each zone stays as it is, for the pods that would rather spread over zones.
    room = Counter(planning.cluster.nodes[row].zone for row in load.prices)
    ahead, count = 0.0, 0
    for each in sorted(members, key=lambda each: (prices.weight(each) / each.price, each.node.name)):
        if ahead >= _WIDER_SHARE * load.bill or count >= _MOST_NODES:
            return
        if room[each.node.zone] >= 2:
            kept = ledger.kept.get(each.row)
            if ahead < _SHARE * load.bill or each.row in marked or (kept and kept.unneeded):
                yield each.row
            room[each.node.zone] -= 2
            ahead, count = ahead + each.price, count + 1
