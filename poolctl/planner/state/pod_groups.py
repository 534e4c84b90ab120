"""What a PodGroup asks for."""

from collections import Counter
from collections.abc import Iterable

from poolctl.model.gangs import GangAttempt, PodGroup
from poolctl.model.groups import MAX_SLOTS
from poolctl.model.pod import Pod, PodSpec
from poolctl.model.reasons import Obstacle
from poolctl.model.resource_names import is_extended
from poolctl.model.resources import Resources
from poolctl.model.taints import tolerations_for
from poolctl.planner.state.gangs import Asks, Gang
from poolctl.planner.state.groups import Group
from poolctl.snapshot.gang_members import GangName, Members

# Volcano makes these for pods that have no PodGroup, and some outlive their pods.
_MADE_FOR_A_POD = "podgroup-"


def from_pod_group(
    name: GangName, group: PodGroup, members: Members, attempt: GangAttempt | None, node_groups: Iterable[Group]
) -> Gang | None:
    """None if its pods may as well run one by one."""
    gang = Gang(name, group.created, group.min_member, members, attempt=attempt)
    # As Volcano does, count those that have done their part.
    gang.needed = max(0, gang.size - len(members.bound) - members.succeeded)
    if _awaits_room_for_its_pods(group, gang):
        gang.asks, gang.queue = Asks.NODES, group.queue
        gang.stand_ins = _guessed_pods(group, node_groups)
        return gang
    if gang.size < 2 or not (members.bound or members.waiting):
        return None
    if 0 < len(members.waiting) < gang.needed:
        exist = gang.size - gang.needed + len(members.waiting)
        gang.refusal = Obstacle("GangIncomplete", f"{name} needs {gang.size} pods, and has only {exist} so far")
    elif gang.needed and members.waiting:
        gang.asks = Asks.NODES
    return gang


def _awaits_room_for_its_pods(group: PodGroup, gang: Gang) -> bool:
    """Volcano creates a job's pods only once the cluster has its minResources, so they could never ask for nodes."""
    if not any(group.min_resources.values()) or not 0 < gang.needed == gang.size <= MAX_SLOTS:
        return False
    if group.name.startswith(_MADE_FOR_A_POD) or len(gang.members.waiting) >= gang.size:
        return False
    if gang.attempt and gang.attempt.ended is None and group.phase in ("", "Pending", "Inqueue"):
        return True  # the nodes that were bought are kept while its pods are created
    return group.phase in ("", "Pending") and not gang.members.waiting


def _guessed_pods(group: PodGroup, node_groups: Iterable[Group]) -> list[tuple[Pod, int]]:
    """Even shares of its minResources. Devices come whole, so some pods may get one more than others."""
    count, amounts = group.min_member, group.min_resources
    devices = [name for name, amount in amounts.items() if amount and is_extended(name)]
    # Whatever asks for a device is meant for the nodes that have it, which are usually tainted.
    templates = (each.template for each in node_groups)
    taints = {taint for node in templates if any(node.allocatable[name] for name in devices) for taint in node.taints}
    tolerations = tolerations_for(taints)
    shares: Counter[Resources] = Counter()
    start = 0
    for end in sorted({count, *(amounts[name] % count for name in devices)} - {0}):
        share = {name: total // count + (name in devices and start < total % count) for name, total in amounts.items()}
        shares[Resources(share)] += end - start
        start = end

    def pod(requests: Resources) -> Pod:
        spec = PodSpec(
            requests=requests,
            scored_requests=requests,
            qos="Burstable",
            tolerations=tolerations,
            priority_class=group.priority_class,
        )
        return Pod(group.namespace, f"{group.name}:minResources", spec, created=group.created)

    return [(pod(requests), number) for requests, number in shares.items()]
