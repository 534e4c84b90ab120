"""The smallest changes, to a pod or to the config, that would give an unplaced pod a node."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from poolctl.model import keys
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.reasons import Obstacle
from poolctl.model.resources import PODS, Resources, to_quantity
from poolctl.model.taints import first_untolerated
from poolctl.planner.cycle import Cycle
from poolctl.planner.result import Unplaced
from poolctl.planner.scale_up.refusals import Verdict
from poolctl.planner.state.groups import Group
from poolctl.predicates.base import Reason
from poolctl.predicates.filters.devices import InsufficientDevices
from poolctl.predicates.filters.resources import InsufficientResource

_MOST = 3
_MEBIBYTE = 2**20

# For the reasons that no node or node group could change.
_OF_THE_POD = {
    "SchedulingGated": "have whatever set its scheduling gates lift them",
    "NotModelled": "provide its node by other means, such as a node group's minSize",
    "UnusableClaim": "create or repair its persistent volume claim",
    "UnusableDeviceClaim": "create or repair the ResourceClaim, template or DeviceClass that the message names",
    "DeviceSelectorFails": "guard the selector's attribute with has(), or keep the pod off that node",
    "ClaimInUse": "stop the pod that uses its claim",
    "TopologyPolicyMissing": "create the policy, or take the label that names it off the pod",
    "OutsideTopologyPolicy": "make the policy's selector match the pod",
    "GangIncomplete": "create the rest of its gang's pods, or lower the PodGroup's minMember",
    "GangDoesNotFit": "lift what the message names, so that all of its gang fits, or make the gang smaller",
    "GangBackoff": "wait, add a node group that has stock, or create its PodGroup or request anew to try at once",
    "PodGroupMissing": "create the PodGroup",
    "ConsumesRequest": "see to its ProvisioningRequest (kubectl describe provisioningrequest)",
    "DaemonPod": "free room on its node, or give it a priority class that lets it preempt",
    "UnknownPool": f"name a pool of the config first in its {keys.RESOURCE_POOLS[0]}",
}
# For a pod that a node group would suit, but that may not buy.
_TO_BUY = {
    "OtherScheduler": "see that its scheduler runs, and does not hold it in a queue",
    "Young": "wait until it is old enough to buy a node",
    "Trough": "give it a priority class that is not a trough class, so that it may buy a node",
    "OtherInstance": "wait for the nodes that the other instance has ordered",
    "PodBackoff": "find why the scheduler refused the nodes bought for it (kubectl describe pod), or wait",
}
_OF_A_NODE = {
    "NodeAffinityMismatch": "widen its required node affinity",
    "SpreadExceeded": "raise the maxSkew of its topology spread, or make that ScheduleAnyway",
    "MissingTopologyKey": "give the nodes the label that it spreads over",
    "PodAffinityUnmet": "make its pod affinity preferred",
    "PodAntiAffinityConflict": "make its pod anti-affinity preferred",
    "RepelledByPod": "make the other pod's anti-affinity preferred",
    "HostPortConflict": "use another host port",
    "VolumeNodeConflict": "move its volume",
    "VolumeZoneConflict": "move its volume",
    "DevicesElsewhere": "give it a ResourceClaim of its own, from a template",
    "DevicesDoNotCombine": "claim fewer devices, or loosen the claim's constraints",
    "TooManyVolumes": "mount fewer volumes",
    "UndecidedDomain": "split the node group, so that each part has one zone and machine type",
    "Cordoned": "uncordon the node",
}
_OF_A_GROUP = {
    "Paused": "lift the pause with `poolctl resume`",
    "ScalingDisabled": "set autoScalingEnabled: true for pool {pool}",
    "OutOfStock": "wait for stock, or add a group of another machine type or zone to pool {pool}",
    "GroupBackoff": "wait for the back-off of {group} to end",
    "ZoneOutage": "wait for the outage to end, or add a group in another zone to pool {pool}",
    "OfferingUnavailable": "wait for the next try, or add a group for that zone or machine type alone to pool {pool}",
    "CloudPicks": "give {group} room for the machines that come first, or pool {pool} a group for that zone alone",
    "GroupError": "repair the provider of {group}",
    "UnknownMachine": "give the machine type of {group} an allocatable",
    "LimitReached": "raise the limit in settings.limits",
}
# A pod's selectors and tolerations are usually meant, so a change to them ranks behind any change of size.
_WEIGHT_OF_A_RULE = 1.0
_WEIGHT_OF_A_BOUND = 0.01


class _Step(NamedTuple):
    weight: float
    words: str


class _Way(NamedTuple):
    steps: list[_Step]
    result: str
    price: float

    @property
    def rank(self) -> tuple[float, float, str]:
        return round(sum(step.weight for step in self.steps), 9), self.price, self.result


def shortage(reason: Reason) -> float:
    """The share of a request that a node lacks."""
    if isinstance(reason, InsufficientDevices):
        return 1 - reason.free / reason.requested
    if not isinstance(reason, InsufficientResource):
        return 0.0
    return 1 - max(0, reason.capacity - reason.used) / reason.requested


def changes_for(cycle: Cycle, pod: Pod, unplaced: Unplaced, verdicts: Sequence[Verdict]) -> list[str]:
    """Alternatives, the smallest first. None counts on room that the plan uses."""
    reason = unplaced.reason
    if reason in _OF_THE_POD:
        return [_OF_THE_POD[reason]]
    planning = cycle.planning
    if planning.fit.own_fault(planning.classes.of(pod)):
        return []
    first = [_Step(0, _TO_BUY[reason])] if reason in _TO_BUY else []
    ways = [
        _Way([*first, *_steps_to_grow(cycle, pod, each)], _new_node(each), each.choice.rank_price) for each in verdicts
    ]
    distinct: dict[str, str] = {}
    for way in sorted([*ways, *_on_existing_nodes(cycle, pod)], key=lambda way: way.rank):
        if way.steps:
            distinct.setdefault(" and ".join(dict.fromkeys(step.words for step in way.steps)), way.result)
    found = [f"{steps}: it then fits {result}" for steps, result in distinct.items()]
    if any(not (each.reasons or each.obstacle) for each in verdicts):
        return found[:1] if first else ["loosen its topology spread or its pod affinity", *found[:1]]
    where = f"pool {pod.pools[0]}" if pod.pools else "the config"
    another = f"add to {where} a node group that suits it, with room for {_requests(pod)}"
    if choosing := [each.group.name for each in verdicts if each.group.spec.choose]:
        another = f"widen the `choose` of {choosing[0]}, or {another}"
    return [*found[: _MOST - 1], " and ".join([*(step.words for step in first), another])]


def _new_node(verdict: Verdict) -> str:
    chosen = verdict.group.spec.choose and verdict.choice.key.machine_type
    return f"a new {chosen or 'node'} in {verdict.group.name}"


def _requests(pod: Pod) -> Resources:
    return pod.spec.requests or Resources({PODS: 1})


def _on_existing_nodes(cycle: Cycle, pod: Pod) -> Iterator[_Way]:
    """The one node that comes closest."""
    planning, ways = cycle.planning, []
    pod_class, rows = planning.classes.of(pod), planning.cluster.open_rows()
    if pod.pools:
        rows &= planning.cluster.in_pools(pod.pools)
    for row in np.flatnonzero(rows[: len(planning.cluster.nodes)]).tolist():
        if row not in cycle.ledger.rows and (reasons := planning.fit.reasons(pod_class, row)):
            node = planning.trial.nodes[row]
            if all(shortage(each) < 1 for each in reasons):
                ways.append(_Way(list(_steps_to_fit(pod, node, reasons)), node.name, 0.0))
    yield from sorted(ways, key=lambda way: way.rank)[:1]


def _steps_to_grow(cycle: Cycle, pod: Pod, verdict: Verdict) -> Iterator[_Step]:
    group, obstacle = verdict.group, verdict.obstacle
    if not obstacle or obstacle.reason != "UnknownMachine":
        yield from _steps_to_fit(pod, verdict.choice.template, verdict.reasons)
    if obstacle:
        yield from (_Step(_WEIGHT_OF_A_BOUND, words) for words in _to_lift(cycle, group, obstacle))


def _to_find_devices(reason: InsufficientDevices, node: Node) -> _Step:
    if reason.free:
        return _Step(1 - reason.free / reason.requested, f"claim at most {reason.free} of {reason.device_class}")
    if reason.matching:
        return _Step(_WEIGHT_OF_A_RULE, f"stop a pod that holds devices of {reason.device_class}")
    if node.devices:
        return _Step(_WEIGHT_OF_A_RULE, f"loosen the selectors of its claim on {reason.device_class}")
    words = f"list the machine type's `devices` in the config, if it has any of {reason.device_class}"
    return _Step(2 * _WEIGHT_OF_A_RULE, words)


def _steps_to_fit(pod: Pod, node: Node, reasons: Sequence[Reason]) -> Iterator[_Step]:
    """A reason names only the first taint or label that fails, so the others are looked up here."""
    for reason in reasons:
        if isinstance(reason, InsufficientResource):
            yield _to_shrink(reason)
        elif isinstance(reason, InsufficientDevices):
            yield _to_find_devices(reason, node)
        elif reason.code == "UntoleratedTaint":
            taints = (taint for taint in node.taints if first_untolerated((taint,), pod.spec.tolerations))
            yield from (_Step(_WEIGHT_OF_A_RULE, f"tolerate the taint {taint}") for taint in taints)
        elif reason.code == "NodeSelectorMismatch":
            for key, value in sorted(pod.spec.node_selector.items() - node.labels.items()):
                yield _Step(_WEIGHT_OF_A_RULE, f"drop {key}={value} from its nodeSelector")
            terms = pod.spec.node_affinity
            if terms is not None and not any(term.matches(node.name, node.labels) for term in terms):
                yield _Step(_WEIGHT_OF_A_RULE, _OF_A_NODE["NodeAffinityMismatch"])
        else:
            yield _Step(_WEIGHT_OF_A_RULE, _OF_A_NODE.get(reason.code, f"see to this ({reason})"))


def _to_shrink(reason: InsufficientResource) -> _Step:
    name, free = reason.resource, max(0, reason.capacity - reason.used)
    if name == PODS:
        return _Step(_WEIGHT_OF_A_RULE, "allow more pods on a node")
    if not free:
        return _Step(2 * _WEIGHT_OF_A_RULE, f"drop its request for {name}")
    if name != "cpu" and free > 64 * _MEBIBYTE:
        free -= free % _MEBIBYTE
    return _Step(shortage(reason), f"lower its {name} request to {to_quantity(name, free)}")


def _to_lift(cycle: Cycle, group: Group, obstacle: Obstacle) -> Iterator[str]:
    pool = group.pool.name
    if obstacle.reason != "MaxSize":
        words = _OF_A_GROUP.get(obstacle.reason)
        yield words.format(pool=pool, group=group.name) if words else f"see to this ({obstacle.message})"
    bought = [each.group for each in cycle.sizes.bought]
    in_group = group.current + bought.count(group)
    in_pool = sum(each.current + bought.count(each) for each in cycle.planning.groups.of_pool(pool))
    for bound, most, size in (
        (f"the maxSize of node group {group.name}", group.spec.max_size, in_group),
        (f"the provider's maximum for {group.name}", group.status.max_size if group.status else None, in_group),
        (f"the maxSize of pool {pool}", group.policy.max_size, in_pool),
    ):
        if most is not None and size >= most:
            yield f"raise {bound} from {most} to at least {size + 1}"
