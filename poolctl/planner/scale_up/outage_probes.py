"""Finding out whether an outage is over, by buying one machine in its zone.

Once an outage has lasted `unreadyAfter`, a probe is bought for pods that nothing else can serve. With no such pods the
dead machines would be paid for without end, so one is also bought each time that the outage has doubled in length.
A probe that fails is removed like any node that never boots, and its group is backed off.
"""

import math
from collections import Counter
from collections.abc import Sequence

from poolctl.model.offerings import OfferingKey, emptiest_zones
from poolctl.planner.placement.placer import Demand, Placer
from poolctl.planner.scale_up.landing import MOST_TO_LEVEL
from poolctl.planner.scale_up.shortlist import one_more
from poolctl.planner.state.choosing import ChoosingGroup
from poolctl.planner.state.groups import Choice
from poolctl.planner.state.planned_cluster import PlannedCluster, Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.planner.state.sizes import Sizes
from poolctl.snapshot.node_states import NodeState
from poolctl.snapshot.outages import Outage

# How many cycles a turn lasts: two minutes by default, which outlasts a change of leader.
_CYCLES_IN_TURN = 12


def make_way_for_probes(planning: PlanningState, sizes: Sizes) -> None:
    """Where the failed nodes leave no room under the maximum sizes, one of them may go. Each turn tries another."""
    for outage in planning.outages.values():
        choices = _choices(planning, sizes, outage)
        if not choices or any(sizes.room_within_bounds(each.group) for each in choices):
            continue
        leaving = any(planning.snapshot.state_of(node) is NodeState.LEAVING for node in outage.failed)
        if not leaving and (turn := _turn(planning, outage, choices)):
            outage.given_up = outage.failed[(turn - 1) % len(outage.failed)].name


def buy_probes(planning: PlanningState, sizes: Sizes, buyers: Sequence[Demand]) -> None:
    for outage in planning.outages.values():
        choices = [each for each in _choices(planning, sizes, outage) if sizes.room_within_bounds(each.group)]
        tried = any(node.zone == outage.zone and node.created > outage.since for node in planning.cluster.nodes)
        sure = [each for each in choices if each.sure and not tried]
        if any(_serves(planning.cluster, sizes, each, buyers) for each in sure):
            continue
        if not any(each.sure for each in choices) and _buy_behind_others(planning, sizes, outage, buyers):
            continue
        if _turn(planning, outage, choices):
            sizes.buy(choices[0], "OutageProbe")


def _buy_behind_others(planning: PlanningState, sizes: Sizes, outage: Outage, buyers: Sequence[Demand]) -> bool:
    """For a pod that needs the zone, buy a probe together with the machines that the cloud would launch before it.

    The failed nodes keep their zone looking full, so one machine alone might never land there. The next turn is far
    off, so a tie is left to chance only if there is no room to do better.
    """
    zone = outage.zone
    if not any(each.missing for each in buyers) or not _is_time(planning, outage):
        return False
    groups = (each for each in planning.groups.values() if not isinstance(each, ChoosingGroup) and zone in each.zones)
    for choice in sorted((each.choice(OfferingKey(zone=zone)) for each in groups), key=sizes.preference):
        group = choice.group
        if group.cannot_grow(planning.memory, {}, planning.now) or not _turn(planning, outage, [choice]):
            continue
        machines = Counter(node.zone for node in group.nodes)
        gaps = [machines[zone] - machines[each] for each in group.zones if each != zone]
        most = min(sizes.room_within_bounds(group), MOST_TO_LEVEL + len(group.zones))
        counts = (sum(max(0, gap + beyond) for gap in gaps) for beyond in (1, 0))
        others = next((count for count in counts if count < most), None)
        if others is not None and _serves(planning.cluster, sizes, choice, buyers):
            for _ in range(others):
                sizes.buy(group.any_offering, "OutageProbe")
            return True
    return False


def _is_time(planning: PlanningState, outage: Outage) -> bool:
    """False while it is too early for a probe, or one is on its way."""
    coming = planning.cluster.having_role(Role.BOOTING, Role.ORDERED, Role.NEW).nonzero()[0].tolist()
    if outage.recovering or any(planning.trial.nodes[row].zone == outage.zone for row in coming):
        return False
    return planning.timeline.has_passed(outage.since + planning.settings.unready_after)


def _choices(planning: PlanningState, sizes: Sizes, outage: Outage) -> list[Choice]:
    """The machines that would come up in its zone, best first. None unless it is time for a probe."""
    zone = outage.zone
    if not _is_time(planning, outage):
        return []
    found: list[Choice] = []
    for group in planning.groups.values():
        machines = {each: sum(node.zone == each for node in group.nodes) for each in group.zones}
        if group.cannot_grow(planning.memory, {}, planning.now):
            continue
        if isinstance(group, ChoosingGroup):
            found += filter(None, [one_more(planning.cluster, sizes, group, zone)])
        elif not machines and group.zone == zone:
            found.append(group.any_offering)
        elif zone in machines and (group.names_zones or zone in emptiest_zones(machines)):
            found.append(group.choice(OfferingKey(zone=zone)))
    return sorted(found, key=sizes.preference)


def _turn(planning: PlanningState, outage: Outage, choices: Sequence[Choice]) -> int:
    """How often the outage has doubled in length, if it has just done so and nothing was bought since. Otherwise 0."""
    settings = planning.settings
    if not choices:
        return 0
    turn = int(math.log2(max((planning.now - outage.since) / settings.unready_after, 1)))
    start = outage.since + settings.unready_after * 2**turn
    planning.timeline.expires(outage.since + settings.unready_after * 2 ** (turn + 1))
    if planning.timeline.has_passed(start + _CYCLES_IN_TURN * settings.interval):
        return 0
    groups = [each.group for each in choices]
    bought = any(each.current > len(each.nodes) or any(n.created >= start for n in each.nodes) for each in groups)
    return 0 if bought else turn


def _serves(cluster: PlannedCluster, sizes: Sizes, choice: Choice, buyers: Sequence[Demand]) -> bool:
    """Buy it if a pod that has no place would run on it."""
    start, missing = cluster.trial.mark(), sum(each.missing for each in buyers)
    if missing:
        sizes.buy(choice, "OutageProbe")
        Placer(cluster).pack(buyers, cluster.open_rows())
    if sum(each.missing for each in buyers) < missing:
        return True
    cluster.trial.revert(start)
    return False
