"""Where a group's next machines land, when the cloud picks their zones and some pods care.

Auto Scaling and its like launch into the zone where the group has the fewest machines. So a machine in a fuller zone
can be had only after others that miss it. Those are bought with it, and kept until its pods are served: if they left,
the cloud would pick their zones again. Where several zones are the emptiest, the plan hopes for the one that it needs,
so that it buys nothing that may not be needed. If the machine lands elsewhere, the next plan sees that and buys again;
actuator/deliveries.py bounds how often.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from poolctl.model.offerings import OfferingKey, emptiest_zones
from poolctl.model.reasons import Obstacle
from poolctl.planner.placement.placer import Demand, Placer
from poolctl.planner.placement.problems import is_local
from poolctl.planner.scale_up.choices import Needs, needs_of
from poolctl.planner.scale_up.proposals import Proposed
from poolctl.planner.state.groups import Choice, Group
from poolctl.planner.state.planned_cluster import PlannedCluster, Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.planner.state.sizes import Sizes

# An even group misses once in each other zone for every machine that it needs. An uneven one may miss this many times
# more, which levels three zones that are six machines apart. Beyond that, a group for the zone is the cheaper remedy.
MOST_TO_LEVEL = 12


class Landing:
    """Predicts the zones of the groups' next machines, from their sizes at the time that it is created."""

    def __init__(self, cluster: PlannedCluster, sizes: Sizes, needs: Mapping[Group, Needs]) -> None:
        self._cluster, self._needs = cluster, needs
        self._machines = {group: sizes.machines_by_zone(group) for group in needs}
        self._room = {group: sizes.room(group) for group in needs}

    def is_next(self, choice: Choice) -> bool:
        """Whether its zone is the only one that the cloud would pick now."""
        machines = self._machines.get(choice.group)
        return list(emptiest_zones(machines)) == [choice.key.zone] if machines else False

    def as_launched(self, fleet: Sequence[Proposed]) -> list[Proposed]:
        """The machines that must be bought to get this fleet, each as it is expected to come."""
        launched = [node for node in fleet if node.choice.group not in self._needs]
        for group, needs in self._needs.items():
            nodes = [(node, _zones_for(self._cluster, node, needs)) for node in fleet if node.choice.group is group]
            nodes = [(node if zones else _in_zone(node, ""), zones) for node, zones in nodes]
            if group.names_zones or not any(zones for _, zones in nodes):
                launched += (node for node, _ in nodes)
            else:
                launched += _in_landing_order(group, nodes, dict(self._machines[group]), self._room[group])
        return launched


def _zones_for(cluster: PlannedCluster, node: Proposed, needs: Needs) -> set[str]:
    """The zones in which the node would hold its pods. Empty if any would do."""
    pods, own = [each.pod_class for each in node.pattern if each.pod_class in needs], node.choice.key.zone
    allowed = [zones for pod in pods if (zones := {choice.key.zone for choice in needs[pod]} - {""})]
    if not own or not allowed:
        return set()
    if any(not is_local(each) for pod in pods for each in cluster.fit.checks(pod).constraints):
        return {own}
    return set.intersection(*allowed) | {own}


def _in_zone(node: Proposed, zone: str) -> Proposed:
    choice, prepaid = node.choice.group.choice(node.choice.key._replace(zone=zone)), node.choice.prepaid
    return node._replace(choice=choice.paid_by(prepaid) if prepaid and choice.weight_in(prepaid) < np.inf else choice)


def _in_landing_order(
    group: Group, nodes: Sequence[tuple[Proposed, set[str]]], machines: dict[str, int], room: int
) -> list[Proposed]:
    """Nodes that suit any zone take the turns that miss. None is deferred, since that would move the others."""
    free = [node._replace(deferred=False) for node, zones in reversed(nodes) if not zones]
    wanted = sorted(((node._replace(deferred=False), zones) for node, zones in nodes if zones), key=lambda x: len(x[1]))
    launched: list[Proposed] = []
    needed, spare = 0, MOST_TO_LEVEL + len(machines) - 1
    while (wanted or free) and spare >= 0 and len(launched) < room:
        emptiest = emptiest_zones(machines)
        hit = next((index for index, (_, zones) in enumerate(wanted) if not zones.isdisjoint(emptiest)), None)
        others = [zone for zone in emptiest if hit is None or zone not in wanted[hit][1]]
        if hit is not None and not (others and _must_be_certain(wanted[hit][0])):
            node, zones = wanted.pop(hit)
            zone = min(zones.intersection(emptiest))
            spare += len(machines) - 1
        else:
            node, zone = free.pop() if free else Proposed(group.any_offering, Counter()), others[0]
            spare -= not node.pattern
        launched.append(_in_zone(node, zone))
        machines[zone] += 1
        needed = len(launched) if node.pattern else needed
    return launched[:needed]


def _must_be_certain(node: Proposed) -> bool:
    """A replacement is not tried again in the next cycle, so it cannot leave a tie to chance."""
    return all(each.purpose == "Replacement" for each in node.pattern)


def suits_every_zone(cluster: PlannedCluster, row: int, demands: Sequence[Demand]) -> bool:
    """Whether the pods that these demands have on a machine to come would fit it wherever it lands."""
    choice, placer, placed = cluster.expected_as(row), Placer(cluster), [len(each.rows) for each in demands]
    if choice is None or choice.key.machine_type:
        return False
    for zone in choice.group.zones:
        with cluster.trial.what_if():
            for each in demands:
                placer.lift(each, row)
            probe = cluster.add_node(choice.group.choice(OfferingKey(zone=zone)), Role.NEW, "probe")
            placer.pack(demands, np.arange(probe + 1) == probe)
            if any(len(each.rows) < before for each, before in zip(demands, placed, strict=True)):
                return False
    return True


def why_not_launched(sizes: Sizes, choice: Choice) -> Obstacle | None:
    """What stands between the group and one machine of this choice, besides its size bounds."""
    group, zone = choice.group, choice.key.zone
    if choice.unavailable:
        return Obstacle("OfferingUnavailable", f"it needs {choice.key} from {group.name}, but {choice.unavailable}")
    machines = sizes.machines_by_zone(group) if zone and not group.names_zones else {}
    if not (first := sum(max(0, machines[zone] - count) for count in machines.values())):
        return None
    message = (
        f"it needs {choice.key}, but the cloud fills the emptiest zone of {group.name}, so {first} others come first"
    )
    if first >= (room := sizes.room(group)):
        message += f", and the group may grow by only {room}"
    elif first >= MOST_TO_LEVEL + len(machines):
        message += ", which is too many to buy for it"
    return Obstacle("CloudPicks", message)


def wanted_offerings(cluster: PlannedCluster, demands: Iterable[Demand], rows: Iterable[int]) -> dict[int, OfferingKey]:
    """Those of these machines, which have yet to come, whose pods depend on what they turn out to be."""
    choices = {row: choice for row in rows if (choice := cluster.expected_as(row)) and any(choice.key)}
    wanted = {}
    for demand in demands if choices else ():
        for row in choices.keys() & demand.rows:
            if needs_of(cluster, choices[row].group, [demand.pod_class]):
                wanted[row] = choices[row].key
    return wanted


def missed_nodes(planning: PlanningState, demands: Iterable[Demand]) -> Iterator[tuple[int, Obstacle]]:
    """The nodes that stay while their group waits for a machine in some zone.

    Those in that zone stay too, or their pods would be moved onto machines that missed and are to be given back.
    """
    coming = range(len(planning.cluster.nodes), len(planning.trial))
    wanted = wanted_offerings(planning.cluster, demands, coming)
    wanted |= {
        row: order.offering
        for row, order in planning.orders.by_row.items()
        if planning.cluster.info(row).role is not Role.READY
    }
    awaited: dict[Group, set[str]] = {}
    for row, key in wanted.items():
        if key.zone and (group := planning.cluster.info(row).group) and not group.names_zones:
            awaited.setdefault(group, set()).add(key.zone)
    for group, zones in awaited.items():
        message = f"its group is waiting for a machine in {', '.join(sorted(zones))}"
        obstacle = Obstacle("AwaitingZone", f"{message}, and the cloud picks by how many it has in each zone")
        yield from ((planning.trial.rows[node.name], obstacle) for node in group.nodes)
