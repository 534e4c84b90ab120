"""The kinds of object that poolctl reads, and how they add up to a ClusterState."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from poolctl.kube.wire import controllers, daemon_sets, nodes, pods, storage, workloads
from poolctl.kube.wire.common import Object
from poolctl.model.cluster import ClusterState

Json = bytes | memoryview | msgspec.Raw


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    api_version: str
    plural: str
    field: str  # of ClusterState
    wire: type[Object]
    convert: Callable[[Any], Any]  # from `wire` to the model; raises ValueError, naming the field
    namespaced: bool = False
    predicate: str = ""  # the opt-in predicate or setting that alone reads it
    optional: bool = False  # without the right to list it, there are taken to be none

    @cached_property
    def parse(self) -> Callable[[Json], Object]:
        return msgspec.json.Decoder(self.wire, strict=False).decode

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def path(self) -> str:
        """Where the API server lists it, over all namespaces."""
        return f"/{'apis' if self.group else 'api'}/{self.api_version}/{self.plural}"

    def key(self, namespace: str | None, name: str) -> str:
        return f"{namespace or 'default'}/{name}" if self.namespaced else name


_STORAGE = "storage.k8s.io/v1"

# fmt: off
POD = Kind("Pod", "v1", "pods", "pods", pods.WirePod, pods.to_pod, namespaced=True)
NODE = Kind("Node", "v1", "nodes", "nodes", nodes.WireNode, nodes.to_node)
DAEMON_SET = Kind("DaemonSet", "apps/v1", "daemonsets", "daemon_sets",
                  daemon_sets.WireDaemonSet, daemon_sets.to_daemon_set, namespaced=True)
RUNTIME_CLASS = Kind("RuntimeClass", "node.k8s.io/v1", "runtimeclasses", "runtime_classes",
                     daemon_sets.WireRuntimeClass, daemon_sets.to_runtime_class)
SERVICE = Kind("Service", "v1", "services", "services", workloads.WireService, workloads.to_service,
               namespaced=True, predicate="CheckServiceAffinity")
TOPOLOGY_POLICY = Kind("TopologySchedulingPolicy", "scheduling.sigs.k8s.io/v1alpha1", "topologyschedulingpolicies",
                       "topology_policies", workloads.WirePolicy, workloads.to_topology_policy,
                       namespaced=True, predicate="TopologyScheduling")
JOB = Kind("Job", "batch/v1", "jobs", "jobs", controllers.WireJob, controllers.to_job, namespaced=True, optional=True)
DEPLOYMENT = Kind("Deployment", "apps/v1", "deployments", "deployments",
                  controllers.WireDeployment, controllers.to_deployment,
                  namespaced=True, predicate="successorFirst", optional=True)

KINDS = (
    NODE, POD, DAEMON_SET, RUNTIME_CLASS, SERVICE, TOPOLOGY_POLICY, JOB, DEPLOYMENT,
    Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", "budgets",
         workloads.WireBudget, workloads.to_budget, namespaced=True),
    Kind("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", "priority_classes",
         workloads.WirePriorityClass, workloads.to_priority_class),
    Kind("Namespace", "v1", "namespaces", "namespaces", Object, workloads.to_namespace),
    Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims", "claims",
         storage.WireClaim, storage.to_claim, namespaced=True),
    Kind("PersistentVolume", "v1", "persistentvolumes", "volumes", storage.WireVolume, storage.to_volume),
    Kind("StorageClass", _STORAGE, "storageclasses", "storage_classes",
         storage.WireStorageClass, storage.to_storage_class),
    Kind("CSINode", _STORAGE, "csinodes", "csi_nodes", storage.WireCSINode, storage.to_csi_node),
    Kind("CSIDriver", _STORAGE, "csidrivers", "csi_drivers", storage.WireCSIDriver, storage.to_csi_driver),
    Kind("CSIStorageCapacity", _STORAGE, "csistoragecapacities", "storage_capacities",
         storage.WireStorageCapacity, storage.to_storage_capacity, namespaced=True),
    Kind("VolumeAttachment", _STORAGE, "volumeattachments", "volume_attachments",
         storage.WireAttachment, storage.to_attachment),
)
# fmt: on

BY_NAME = {kind.name: kind for kind in KINDS}


def assemble(objects: Mapping[Kind, Iterable[Any]], stale: str = "") -> ClusterState:
    fields: dict[str, Any] = {kind.field: tuple(values) for kind, values in objects.items()}
    runtimes = {runtime.name: runtime for runtime in fields.pop(RUNTIME_CLASS.field, ())}
    unadmitted = fields.pop(DAEMON_SET.field, ())
    admitted = tuple(each.admit(runtimes.get(each.runtime_class)) for each in unadmitted)
    return ClusterState(**fields, daemon_sets=admitted, stale=stale)
