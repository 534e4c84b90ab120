"""The kinds of object that poolctl reads, and how they add up to a ClusterState."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from poolctl.kube.wire import (
    controllers,
    daemon_sets,
    devices,
    gangs,
    nodes,
    pod_templates,
    pods,
    reservations,
    storage,
    workloads,
)
from poolctl.kube.wire.common import Object, describe_error
from poolctl.model.cluster import ClusterState
from poolctl.model.reservations import TEAM_RESERVATIONS

Json = bytes | memoryview | msgspec.Raw


@dataclass(frozen=True, eq=False)
class Kind:
    """A kind of object, and how to read it.

    A `custom` kind is one that only some clusters serve. It is known by its API group as well as its name, and may come
    and go while poolctl runs. While it cannot be read, the objects last seen stay, nothing is removed, and growth goes
    on. Without the right to list it there are taken to be none, unless some were seen or `required_by` is set.
    """

    name: str
    api_version: str
    plural: str
    field: str  # of ClusterState; no two kinds share one
    wire: type[Object]
    convert: Callable[[Any], Any]  # from `wire` to the model; raises ValueError, naming the field
    namespaced: bool = False
    predicate: str = ""  # the opt-in predicate or setting that alone reads it
    optional: bool = False  # without the right to list it, there are taken to be none
    custom: bool = False
    required_by: str = ""  # the setting under which a custom kind that is served must also be readable
    older_versions: tuple[str, ...] = ()  # of the same group and `wire`, for servers that lack `api_version`
    # The model value of an object that cannot be read, from its metadata and the problem. With none, such an object is
    # an error in a dump, and puts a live state in doubt. Give one for each kind that teams write freely.
    malformed: Callable[[Object, str], Any] | None = None
    # The model value once this `status` has been written. A simulated cluster needs it of each kind that gets one.
    with_status: Callable[[Any, Mapping[str, Any]], Any] | None = None

    @cached_property
    def parse(self) -> Callable[[Json], Object]:
        return msgspec.json.Decoder(self.wire, strict=False).decode

    def read(self, content: Json) -> tuple[Object, Any]:
        """An object's metadata and its model value. Raises ValueError, naming the field."""
        try:
            wire = self.parse(content)
            return wire, self.convert(wire)
        except ValueError as error:
            if self.malformed is None:
                raise
            head = msgspec.json.decode(content, type=Object)
            return head, self.malformed(head, describe_error(error))

    @property
    def id(self) -> str:
        """Its name in `BY_NAME` and in recordings, such as Pod or PodGroup.scheduling.volcano.sh."""
        return f"{self.name}.{self.group}" if self.custom else self.name

    @property
    def api_versions(self) -> tuple[str, ...]:
        return (self.api_version, *(f"{self.group}/{version}" for version in self.older_versions))

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def path(self) -> str:
        """Where the API server lists it, over all namespaces."""
        return self.paths[0]

    @property
    def paths(self) -> list[str]:
        return [f"/{'apis' if self.group else 'api'}/{version}/{self.plural}" for version in self.api_versions]

    def key(self, namespace: str | None, name: str) -> str:
        return f"{namespace or 'default'}/{name}" if self.namespaced else name


_RESOURCE = "resource.k8s.io/v1"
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
POD_TEMPLATE = Kind("PodTemplate", "v1", "podtemplates", "pod_templates",
                    pod_templates.WirePodTemplate, pod_templates.to_pod_template,
                    namespaced=True, optional=True, malformed=pod_templates.malformed_template)
PROVISIONING_REQUEST = Kind("ProvisioningRequest", "autoscaling.x-k8s.io/v1", "provisioningrequests",
                            "provisioning_requests", gangs.WireRequest, gangs.to_request,
                            namespaced=True, custom=True, older_versions=("v1beta1",),
                            malformed=gangs.malformed_request, with_status=gangs.with_status)
CAPACITY_GROUP = Kind("CapacityGroup", "poolctl.io/v1", "capacitygroups", "team_reservations",
                      reservations.WireCapacityGroup, reservations.to_team_reservation,
                      namespaced=True, custom=True, required_by=TEAM_RESERVATIONS,
                      malformed=reservations.malformed_team_reservation, with_status=reservations.with_status)
RESOURCE_SLICE = Kind("ResourceSlice", _RESOURCE, "resourceslices", "resource_slices",
                      devices.WireSlice, devices.to_slice, custom=True)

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
    POD_TEMPLATE, PROVISIONING_REQUEST,
    Kind("PodGroup", "scheduling.x-k8s.io/v1alpha1", "podgroups", "pod_groups",
         gangs.WirePodGroup, gangs.to_pod_group, namespaced=True, custom=True),
    Kind("PodGroup", "scheduling.volcano.sh/v1beta1", "podgroups", "volcano_groups",
         gangs.WireVolcanoGroup, gangs.to_volcano_group, namespaced=True, custom=True),
    CAPACITY_GROUP,
    Kind("CapacityBuffer", "autoscaling.x-k8s.io/v1beta1", "capacitybuffers", "capacity_buffers",
         reservations.WireCapacityBuffer, reservations.to_capacity_buffer, namespaced=True, custom=True,
         older_versions=("v1alpha1",), malformed=reservations.malformed_capacity_buffer),
    RESOURCE_SLICE,
    Kind("DeviceClass", _RESOURCE, "deviceclasses", "device_classes",
         devices.WireDeviceClass, devices.to_device_class, custom=True),
    Kind("ResourceClaim", _RESOURCE, "resourceclaims", "resource_claims",
         devices.WireResourceClaim, devices.to_resource_claim, namespaced=True, custom=True),
    Kind("ResourceClaimTemplate", _RESOURCE, "resourceclaimtemplates", "resource_claim_templates",
         devices.WireClaimTemplate, devices.to_claim_template, namespaced=True, custom=True),
)
# fmt: on

BY_NAME = {kind.id: kind for kind in KINDS}


def kind_of(name: str, api_version: str | None) -> Kind | None:
    """The custom kind of that name in that group, or else the built-in kind of that name."""
    return BY_NAME.get(f"{name}.{(api_version or '').rpartition('/')[0]}") or BY_NAME.get(name)


def assemble(objects: Mapping[Kind, Iterable[Any]], stale: str = "") -> ClusterState:
    fields: dict[str, Any] = {kind.field: tuple(values) for kind, values in objects.items()}
    runtimes = {runtime.name: runtime for runtime in fields.pop(RUNTIME_CLASS.field, ())}
    unadmitted = fields.pop(DAEMON_SET.field, ())
    admitted = tuple(each.admit(runtimes.get(each.runtime_class)) for each in unadmitted)
    return ClusterState(**fields, daemon_sets=admitted, stale=stale)
