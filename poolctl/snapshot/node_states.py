"""The life of a node: bootstrapping, active, broken, on the way out. The planner and the actuator both ask here.

A new node is bootstrapping until `has_booted`, for `provisionTimeout` at most. After that it is usable or it has a
`breakage`. Agents set their startup taints again when they restart, so a taint alone does not show a failed boot: the
controller annotates each new node that it sees booted.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

from poolctl.config.schema import Settings
from poolctl.model import keys
from poolctl.model.frozen import FrozenMap
from poolctl.model.node import Node
from poolctl.model.resource_names import is_gpu
from poolctl.model.resources import CPU, NO_RESOURCES, Resources
from poolctl.model.taints import NO_EXECUTE, Taint
from poolctl.snapshot.devices.awaited import AwaitedDrivers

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
        "s3.csi.aws.com/agent-not-ready",
        "fsx.csi.aws.com/agent-not-ready",
        "disk.csi.azure.com/agent-not-ready",
        "file.csi.azure.com/agent-not-ready",
        "cni.istio.io/not-ready",
        "karpenter.sh/unregistered",
    }
)
_REMOVAL_TAINTS = frozenset({*keys.SCALING_DOWN, *keys.PEER_REMOVAL_TAINTS})
_RETIRING_TAINTS = frozenset({*keys.DECOMMISSIONING, *keys.EVACUATE})
# Set on a running node that is about to end, or that something else is working on.
_PASSING_TAINT_PREFIXES = (
    "node.kubernetes.io/",
    keys.STATUS_TAINT_PREFIX,
    keys.OUTGOING,
    keys.NEXT_TO_LEAVE,
    "DeletionCandidateOfClusterAutoscaler",
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
    "cloud.google.com/maintenance-window-started",
    "remediator.kubernetes.azure.com/",
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.cluster.x-k8s.io/outdated-revision",
    "karpenter.sh/disruption",
    "weave.works/kured",
)
# No list has every handler. Their taints name an event, or give its time. "preemptible" names a kind of node instead.
_EVENT = re.compile(
    r"terminat(ed|ing|ion)|(preempt|interrupt|evict)(ed|ing|ion)|(?<![a-z])(drain|reboot)|shut(ting)?-?down"
    r"|(scheduled|maintenance)-?event|spot-itn|rebalance-rec",
    re.IGNORECASE,
)
_UNIX_TIME = re.compile(r"[12]\d{9}")
# A node whose Ready condition last changed this soon after it registered has never been ready.
_FIRST_REPORT = 120.0
# In provision timeouts, so 90 minutes by default: enough to outlast a restart of poolctl or a queue of drains. An older
# node may have booted before poolctl was there to see it.
_BOOT_JUDGED_FOR = 6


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
    devices_by_type: FrozenMap[Resources] = field(
        default_factory=FrozenMap
    )  # in place of those, in a group that chooses
    drivers: AwaitedDrivers | None = field(default=None, compare=False)  # None in a cluster with no DeviceClass

    def devices_of(self, node: Node) -> Resources:
        return self.devices_by_type.get(node.machine_type, self.devices)

    def is_offered(self, node: Node, resource: str) -> bool:
        return advertises(node.allocatable, resource) or bool(self.drivers and self.drivers.stand_for(node, resource))

    def lacking_drivers(self, node: Node) -> set[str]:
        """The DRA drivers that have yet to publish its devices."""
        return self.drivers.lacking(node) if self.drivers else set()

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
            or taint.key in (*_REMOVAL_TAINTS, *_RETIRING_TAINTS)
            or taint.key.startswith(_PASSING_TAINT_PREFIXES)
            or _EVENT.search(taint.key.rpartition("/")[2])
            or _UNIX_TIME.fullmatch(taint.value)
            # EKS cordons the old nodes of an update this way.
            or (taint.key, taint.value) == ("eks.amazonaws.com/nodegroup", "unschedulable")
        )


def advertises(offered: Resources, device: str) -> bool:
    """A GPU that is shared or partitioned goes by another of its vendor's names, such as nvidia.com/mig-1g.5gb."""
    if offered[device] or not device.endswith("/gpu"):
        return bool(offered[device])
    vendor = device.partition("/")[0] + "/"
    return any(amount and name.startswith(vendor) and is_gpu(name) for name, amount in offered.items())


def has_booted(node: Node, expected: Expected) -> bool:
    """It is Ready, its agents have lifted their taints and its devices are offered. A held node has not booted."""
    return (
        node.ready
        and node.allocatable[CPU] > 0
        and not any(map(expected.is_startup, node.taints))
        and all(expected.is_offered(node, device) for device in expected.devices_of(node))
        and not expected.lacking_drivers(node)
    )


def is_marked_removable(node: Node) -> bool:
    return node.label(*keys.REMOVABLE) is not None or any(
        taint.key in _RETIRING_TAINTS and taint.effect == NO_EXECUTE for taint in node.taints
    )


def node_state(node: Node, expected: Expected, booting_since: float, *, terminated: bool = False) -> NodeState:
    """A node that was created after `booting_since` may still be booting."""
    taints = node.taints
    if terminated:
        return NodeState.TERMINATED
    if node.deleting or any(taint.key in _REMOVAL_TAINTS for taint in taints):
        return NodeState.LEAVING
    if is_marked_removable(node):
        return NodeState.REMOVABLE
    if any(taint.key in keys.UNINITIALIZED for taint in taints):
        return NodeState.BOOTSTRAPPING
    young = node.created > booting_since and (node.ready or never_worked(node))
    if not node.ready or not node.allocatable[CPU] or any(map(expected.is_fault, taints)):
        return NodeState.BOOTSTRAPPING if young else NodeState.BROKEN
    if young and not has_booted(node, expected):
        return NodeState.BOOTSTRAPPING
    if node.unschedulable:
        return NodeState.CORDONED
    return NodeState.PHASED_OUT if any(taint.key in keys.DECOMMISSIONING for taint in taints) else NodeState.ACTIVE


def never_worked(node: Node) -> bool:
    if node.ready or keys.BOOTED in node.annotations:
        return False
    return node.ready_changed is None or node.ready_changed < node.created + _FIRST_REPORT


def boot_is_in_question(node: Node, settings: Settings, now: float) -> bool:
    """Nothing records that it has booted, and it is young enough for that to mean that it has not."""
    return keys.BOOTED not in node.annotations and now < node.created + _BOOT_JUDGED_FOR * settings.provision_timeout


class Breakage(NamedTuple):
    reason: Literal["NeverReady", "Unready"]
    since: float
    due: float  # when it has had its time to recover


def breakage(
    node: Node, expected: Expected, settings: Settings, now: float, runs_pods: Callable[[], bool]
) -> Breakage | None:
    """What is wrong with a node that is no longer booting. `runs_pods` tells whether it has any besides daemons."""
    if not node.ready and not never_worked(node):
        since = node.ready_changed or node.created
        return Breakage("Unready", since, since + settings.unready_after)
    stuck = any(taint.key != keys.HOLD and expected.is_startup(taint) for taint in node.taints)
    unfinished = not node.allocatable[CPU] or (stuck and boot_is_in_question(node, settings, now))
    if not node.ready or (unfinished and not runs_pods()):
        return Breakage("NeverReady", node.created, node.created + settings.provision_timeout)
    return None
