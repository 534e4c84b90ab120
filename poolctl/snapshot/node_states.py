"""The life of a node: bootstrapping, active, broken, on the way out."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from poolctl.model import keys
from poolctl.model.node import Node
from poolctl.model.resources import CPU, NO_RESOURCES, Resources
from poolctl.model.taints import NO_EXECUTE, Taint

# Set on a registering node by Kubernetes or by a well-known agent, which lifts it again.
_STARTUP_TAINTS = frozenset(
    {
        keys.HOLD,
        *keys.UNINITIALIZED,
        keys.NOT_READY,
        "node.kubernetes.io/network-unavailable",
        "node.cloudprovider.kubernetes.io/uninitialized",
        "node.cluster.x-k8s.io/uninitialized",
        "node.cilium.io/agent-not-ready",
        "ebs.csi.aws.com/agent-not-ready",
        "efs.csi.aws.com/agent-not-ready",
        "karpenter.sh/unregistered",
    }
)
_REMOVAL_TAINTS = frozenset({*keys.SCALING_DOWN, *keys.PEER_REMOVAL_TAINTS})
_RETIRING_TAINTS = frozenset({*keys.DECOMMISSIONING, *keys.EVACUATE})
# A node whose Ready condition last changed this soon after it registered has never been ready.
_FIRST_REPORT = 120.0


class NodeState(StrEnum):
    ACTIVE = "active"
    PHASED_OUT = "phasedOut"  # active, but marked for decommissioning
    CORDONED = "cordoned"
    BOOTSTRAPPING = "bootstrapping"
    BROKEN = "broken"
    REMOVABLE = "removable"  # an operator wants it gone
    LEAVING = "leaving"  # it is being drained or deleted
    TERMINATED = "terminated"  # its provider is ending the machine

    @property
    def is_active(self) -> bool:
        return self in (NodeState.ACTIVE, NodeState.PHASED_OUT)

    @property
    def on_the_way_out(self) -> bool:
        return self in (NodeState.REMOVABLE, NodeState.LEAVING, NodeState.TERMINATED)


@dataclass(frozen=True)
class Expected:
    """What the config says about a group's nodes, by which a healthy one is told from a broken one."""

    taints: frozenset[Taint] = frozenset()
    startup_taints: tuple[str, ...] = ()
    devices: Resources = NO_RESOURCES  # extended resources, which a node advertises some time after it is Ready

    def is_startup(self, taint: Taint) -> bool:
        key = taint.key
        return key in _STARTUP_TAINTS or key in self.startup_taints or key.startswith(keys.STARTUP_TAINT_PREFIXES)

    def is_fault(self, taint: Taint) -> bool:
        """A NoExecute taint that nothing accounts for."""
        return (
            taint.effect == NO_EXECUTE
            and taint not in self.taints
            and not self.is_startup(taint)
            and not taint.key.startswith(keys.STATUS_TAINT_PREFIX)
        )

    def is_lasting(self, taint: Taint) -> bool:
        """The group's next node would have it too."""
        return not (
            self.is_startup(taint)
            or taint.key in (*_REMOVAL_TAINTS, *_RETIRING_TAINTS, "DeletionCandidateOfClusterAutoscaler")
            or taint.key.startswith(("node.kubernetes.io/", keys.STATUS_TAINT_PREFIX))
        )


def node_state(node: Node, expected: Expected, booting_since: float, *, terminated: bool = False) -> NodeState:
    """A node that was created after `booting_since` may still be booting."""
    taints = node.taints
    if terminated:
        return NodeState.TERMINATED
    if node.deleting or any(taint.key in _REMOVAL_TAINTS for taint in taints):
        return NodeState.LEAVING
    if node.label(*keys.REMOVABLE) is not None or any(
        taint.key in _RETIRING_TAINTS and taint.effect == NO_EXECUTE for taint in taints
    ):
        return NodeState.REMOVABLE
    if any(taint.key in keys.UNINITIALIZED for taint in taints):
        return NodeState.BOOTSTRAPPING
    young = node.created > booting_since and (node.ready or never_worked(node))
    if not node.ready or not node.allocatable[CPU] or any(map(expected.is_fault, taints)):
        return NodeState.BOOTSTRAPPING if young else NodeState.BROKEN
    if young and (
        any(map(expected.is_startup, taints)) or not all(node.allocatable[name] for name in expected.devices)
    ):
        return NodeState.BOOTSTRAPPING
    if node.unschedulable:
        return NodeState.CORDONED
    return NodeState.PHASED_OUT if any(taint.key in keys.DECOMMISSIONING for taint in taints) else NodeState.ACTIVE


def never_worked(node: Node) -> bool:
    return not node.ready and (node.ready_changed is None or node.ready_changed < node.created + _FIRST_REPORT)


def zones_in_outage(nodes: Iterable[tuple[Node, NodeState]]) -> dict[str, str]:
    """The zones where a fifth of the nodes, and at least three, are unready; each with a sentence that says so."""
    sizes: Counter[str] = Counter()
    unready: Counter[str] = Counter()
    for node, state in nodes:
        if state is not NodeState.TERMINATED and (node.ready or state is not NodeState.BOOTSTRAPPING):
            sizes[node.zone] += 1
            unready[node.zone] += not node.ready
    return {
        zone: f"{count} of the {sizes[zone]} nodes {f'in {zone}' if zone else 'without a zone'} are unready"
        for zone, count in sorted(unready.items())
        if count >= 3 and 5 * count >= sizes[zone]
    }
