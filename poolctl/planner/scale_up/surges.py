"""A surge is bought in two steps, because kube-scheduler fills whichever nodes come first with whichever pods.

A top-up that boots among the first nodes is taken by pods that had a place already, and the stranded ones must then
be bought for once more. So it is deferred until the scheduler has filled the first nodes.
"""

from collections.abc import Collection, Sequence

from poolctl.planner.packing.search import MOST_PODS
from poolctl.planner.placement.placer import Demand
from poolctl.planner.state.planning_state import PlanningState
from poolctl.planner.state.sizes import Bought

# A judgement: long enough for most machines to boot, so that only a stuck order holds a top-up back for this long.
LONGEST_DEFERRAL = 300.0
# With fewer pods than this share of a top-up still to be bound, a machine that is late holds nothing up.
_NEGLIGIBLE = 0.25


def is_surge(bought: Sequence[Bought], placed: Sequence[Demand]) -> bool:
    """Whether these nodes are for many pods, of more than one size."""
    rows = {each.row for each in bought if each.why == "WaitingPods"}
    counts = [(each.pod_class.requests, sum(row in rows for row in each.rows)) for each in placed] if rows else []
    return sum(count for _, count in counts) > MOST_PODS and len({size for size, count in counts if count}) > 1


def deferred_rows(
    planning: PlanningState, bought: Sequence[Bought], placed: Sequence[Demand], *, surge: bool
) -> set[int]:
    """The new nodes that are not ordered yet. `placed` are the waiting pods."""
    for_pods = [each for each in bought if each.why == "WaitingPods"]
    rows = {each.row for each in for_pods}
    landing = {
        row: order.at
        for row, order in planning.orders.by_row.items()
        if rows and order.surge and not planning.timeline.has_passed(order.at + LONGEST_DEFERRAL)
    }
    if landing:
        # A pod that came after the surge was ordered has not waited for it, and will not.
        ordered = min(landing.values())
        top_up = rows - {
            row for each in placed for pod, row in zip(each.pods, each.rows, strict=False) if pod.created > ordered
        }
        if top_up and _worth(placed, landing) > _NEGLIGIBLE * _worth(placed, top_up):
            return top_up
    return {each.row for each in for_pods if each.deferred} if surge else set()


def _worth(placed: Sequence[Demand], rows: Collection[int]) -> float:
    return sum(each.worth for each in placed for row in each.rows if row in rows)
