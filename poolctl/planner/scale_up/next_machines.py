"""Which machines to buy when no pod has a say, as for a pool's minSize."""

import heapq
from collections.abc import Iterator, Sequence
from typing import Any

from poolctl.planner.scale_up.shortlist import one_more
from poolctl.planner.state.groups import Choice, Group
from poolctl.planner.state.planned_cluster import PlannedCluster
from poolctl.planner.state.sizes import Sizes


def next_machines(cluster: PlannedCluster, sizes: Sizes, groups: Sequence[Group]) -> Iterator[Choice]:
    """The most preferred machine, again and again. The caller buys each before it asks for the next.

    A purchase can only make another group's machine less preferred, so only the group in front is asked afresh. Those
    that choose are asked every time, since their markets open up as the pool grows.
    """

    def offers(among: Sequence[Group]) -> list[tuple[Any, Choice]]:
        choices = (one_more(cluster, sizes, group) for group in filter(sizes.room, among))
        return [(sizes.preference(each), each) for each in filter(None, choices)]

    choosing = [group for group in groups if group.spec.choose]
    # A preference names its group, so no two are equal.
    queue = sorted(offers([group for group in groups if not group.spec.choose]))
    while True:
        while queue and (fresh := offers([queue[0][1].group])) != queue[:1]:
            heapq.heappop(queue)
            for each in fresh:
                heapq.heappush(queue, each)
        if not (best := min([*queue[:1], *offers(choosing)], default=None)):
            return
        yield best[1]
