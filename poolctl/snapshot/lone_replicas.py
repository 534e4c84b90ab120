"""Which pods get their successor before they are evicted. The planner and the actuator both ask here."""

from functools import cached_property

from poolctl.config.schema import Settings
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.pod import Pod
from poolctl.model.workloads import Deployment


def deployment_name(replica_set: str) -> str:
    """A Deployment names a ReplicaSet after itself and the hash of its template."""
    return replica_set.rpartition("-")[0]


class LoneReplicas:
    def __init__(self, state: ClusterState, settings: Settings) -> None:
        self._state, self._enabled = state, settings.successor_first

    def deployment_of(self, pod: Pod) -> Deployment | None:
        """Its Deployment, if the pod is its one Ready replica, has opted in, and can run beside its successor."""
        if not (self._enabled and pod.annotations.get(keys.SUCCESSOR_FIRST, "").lower() == "true"):
            return None
        owner, digest = pod.owner, pod.labels.get(keys.TEMPLATE_HASH)
        if not (pod.ready and owner and owner.kind == "ReplicaSet" and owner.name.endswith(f"-{digest}")):
            return None
        found = self._deployments.get((pod.namespace, deployment_name(owner.name)))
        return found if found and found.replicas == 1 and found.may_run_twice and self._can_run_twice(pod) else None

    def _can_run_twice(self, pod: Pod) -> bool:
        spec = pod.spec
        # Its successor would have to share a disk or a device with it, to stay out of its zone, or to join its node.
        return not (
            any(not disk.read_only for disk in spec.disks)
            or spec.resource_claims
            or any((pod.namespace, name) not in self._shared_claims for name in pod.claims)
            or any(
                term.selector and term.selector.matches(pod.labels) and (term.topology_key == keys.HOSTNAME) == together
                for terms, together in ((spec.affinity, True), (spec.anti_affinity, False))
                for term in terms
            )
        )

    @cached_property
    def _deployments(self) -> dict[tuple[str, str], Deployment]:
        return {(each.namespace, each.name): each for each in self._state.deployments}

    @cached_property
    def _shared_claims(self) -> set[tuple[str, str]]:
        """A disk that is also ReadWriteOnce may be mounted for writing, and then no second node can attach it."""
        return {
            (each.namespace, each.name)
            for each in self._state.claims
            if "ReadWriteMany" in each.access_modes or set(each.access_modes) == {"ReadOnlyMany"}
        }
