"""What the planner's rehearsal of a drain and the drain itself must agree on."""

from collections.abc import Iterable

from poolctl.model import keys
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.resources import CPU, MEMORY
from poolctl.model.taints import PREFER_NO_SCHEDULE, Taint

# The real one's value is when the drain began, which no toleration can know.
DRAIN_TAINT = Taint(keys.SCALING_DOWN[0], "0")
OUTGOING_TAINT = Taint(keys.OUTGOING, effect=PREFER_NO_SCHEDULE)
NEXT_TO_LEAVE_TAINT = Taint(keys.NEXT_TO_LEAVE, effect=PREFER_NO_SCHEDULE)


def must_move(pod: Pod) -> bool:
    return not (pod.stays_with_node or pod.deleting or keys.RELEASED_FROM in pod.annotations)


def is_released(pod: Pod) -> bool:
    """It has left its ReplicaSet, which is making its successor. Like a pod that is ending, it needs no other node."""
    return keys.RELEASED_FROM in pod.annotations


def workload_of(pod: Pod) -> str:
    """Names its controller in stored state and in messages. Empty for a bare pod."""
    return f"{pod.owner.kind} {pod.namespace}/{pod.owner.name}" if pod.owner else ""


def all_workloads_in(pool: str) -> str:
    """The name of an eviction back-off that covers a whole pool."""
    return f"pool {pool}"


def rollout_of(pool: str) -> str:
    """The name of a drain back-off that covers a pool's drifted and expired nodes. No node's name has a space."""
    return f"rollout of {pool}"


def in_eviction_order(pods: Iterable[Pod]) -> list[Pod]:
    """One pod of each workload, to see that its successor finds a node, and then the rest.

    Within each part, large pods have the fewest places to go, so they choose first. Devices are scarcer than CPU.
    """

    def size(pod: Pod) -> tuple[int, int, int, str]:
        requests = pod.spec.requests
        devices = sum(amount for name, amount in requests.items() if "/" in name)
        return -devices, -requests[CPU], -requests[MEMORY], pod.key

    first: dict[str, Pod] = {}
    rest = [pod for pod in sorted(pods, key=size) if first.setdefault(workload_of(pod) or pod.key, pod) is not pod]
    return [*first.values(), *rest]


def drain_began(node: Node) -> float | None:
    """None for a taint that was set by hand."""
    value = next((taint.value for taint in node.taints if taint.key == DRAIN_TAINT.key), "")
    return float(value) if value.isdecimal() else None
