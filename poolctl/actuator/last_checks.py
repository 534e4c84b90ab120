"""What is read from the API server itself before a drained node's machine is ended, since a watch may lag."""

import math

from msgspec.structs import replace

from poolctl.actuator import interruptions
from poolctl.actuator.interfaces import Cluster
from poolctl.actuator.observation import Observation, is_leaving
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.evictions import drain_began
from poolctl.model.node import Node
from poolctl.model.notices import Notice
from poolctl.model.pod import Pod
from poolctl.planner.scale_down.causes import Buying, cause_named
from poolctl.providers.base import NotNow


def fresh_state(cluster: Cluster, observed: Observation) -> ClusterState:
    """The state with unbound pods and volumes read afresh, since the watch may lag and they can hold a node."""
    state, unbound = observed.state, cluster.unbound_pods()
    known = {pod.uid for pod in state.pods} if unbound else set()
    fresh = {pod.key: pod for pod in unbound if pod.uid not in known}
    pods = [*(pod for pod in state.pods if pod.key not in fresh), *fresh.values()] if fresh else state.pods
    return replace(state, pods=pods, volumes=cluster.list_volumes())


def confirm_unchanged(cluster: Cluster, node: Node, pods: list[Pod]) -> None:
    """The API server itself must show the node and its pods as they were rechecked."""
    seen = {pod.uid: pod.annotations for pod in pods}
    for pod in cluster.pods_on(node):
        if must_leave(pod, node) or (not pod.finished and pod.annotations != seen.get(pod.uid, {})):
            raise NotNow(f"{pod.key} is on it")
    live = cluster.get_node(node)
    if live is None or not is_leaving(live) or _marks(live) != _marks(node):
        raise NotNow("its Node has changed since it was checked")


def confirm_empty(cluster: Cluster, node: Node, notice: Notice, now: float) -> None:
    for pod in () if interruptions.is_lost(node, notice, now) else cluster.pods_on(node):
        if must_leave(pod, node) and not interruptions.came_back(pod, node):
            raise NotNow(f"{pod.key} is on it")


def _marks(node: Node) -> object:
    return node.labels, node.annotations, node.ready, {taint.key for taint in node.taints}


def must_leave(pod: Pod, node: Node) -> bool:
    if pod.stays_with_node or pod.finished:
        return False
    if node.ready or cause_named(node.annotations.get(keys.DRAIN_REASON)).buying in (Buying.FIRST, Buying.IF_CHEAPER):
        return True
    # No kubelet on a dead node will confirm that a pod has ended, or start a successor that came back to it.
    return not (pod.deleting or (pod.phase == "Pending" and pod.created > (drain_began(node) or math.inf)))
