"""Which pods belong to which PodGroup or ProvisioningRequest."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.pod import Pod

ApiGroup = Literal["scheduling.x-k8s.io", "scheduling.volcano.sh", "autoscaling.x-k8s.io"]
COSCHEDULING: ApiGroup = "scheduling.x-k8s.io"
VOLCANO: ApiGroup = "scheduling.volcano.sh"
REQUESTS: ApiGroup = "autoscaling.x-k8s.io"


class GangName(NamedTuple):
    api_group: ApiGroup
    namespace: str
    name: str

    @property
    def kind(self) -> str:
        return "ProvisioningRequest" if self.api_group == REQUESTS else "PodGroup"

    @property
    def stored(self) -> str:
        return "/".join(self)

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


@dataclass
class Members:
    bound: list[Pod] = field(default_factory=list)
    waiting: list[Pod] = field(default_factory=list)
    succeeded: int = 0


def members_by_gang(state: ClusterState) -> dict[GangName, Members]:
    """A kind with no objects at all may be one that poolctl cannot read, so pods that name one belong to no gang."""
    found: dict[GangName, Members] = defaultdict(Members)
    if state.pod_groups or state.volcano_groups or state.provisioning_requests:
        requests = {GangName(REQUESTS, each.namespace, each.name) for each in state.provisioning_requests}
        for pod in state.pods:
            if (name := _gang_of(pod, state, requests)) and not pod.stays_with_node:
                members = found[name]
                if pod.finished:
                    members.succeeded += pod.phase == "Succeeded"
                elif not pod.deleting:
                    (members.bound if pod.node_name else members.waiting).append(pod)
    return dict(found)


def _gang_of(pod: Pod, state: ClusterState, requests: set[GangName]) -> GangName | None:
    if pod.annotations:
        if requests and (name := pod.setting(*keys.CONSUMES_REQUEST)):
            request = GangName(REQUESTS, pod.namespace, name)
            # A job may outlive its request, and its PodGroup still holds it together then.
            if request in requests or not pod.node_name:
                return request
        if state.volcano_groups and (name := pod.annotations.get(keys.VOLCANO_GROUP)):
            return GangName(VOLCANO, pod.namespace, name)
    if state.pod_groups and (name := pod.labels.get(keys.POD_GROUP)):
        return GangName(COSCHEDULING, pod.namespace, name)
    return None
