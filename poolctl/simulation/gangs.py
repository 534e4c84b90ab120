"""What a gang scheduler adds to kube-scheduler: the members of a PodGroup are bound together, or not at all."""

from collections.abc import Sequence
from typing import NamedTuple

from poolctl.model.cluster import ClusterState
from poolctl.model.pod import Pod
from poolctl.snapshot.gang_members import COSCHEDULING, VOLCANO, GangName, members_by_gang


class Quorum(NamedTuple):
    pods: Sequence[Pod]
    needed: int
    preempts: bool  # Coscheduling is a plug-in of kube-scheduler, and leaves its preemption in place


def quorums(state: ClusterState) -> dict[str, Quorum]:
    """By key, for each waiting pod that cannot start alone."""
    members, found = members_by_gang(state), {}
    for api_group, pod_groups in ((COSCHEDULING, state.pod_groups), (VOLCANO, state.volcano_groups)):
        for group in pod_groups:
            if own := members.get(GangName(api_group, group.namespace, group.name)):
                quorum = Quorum(
                    own.waiting, group.min_member - len(own.bound) - own.succeeded, api_group == COSCHEDULING
                )
                found.update({pod.key: quorum for pod in own.waiting if quorum.needed > 1})
    return found
