"""DaemonSets, as the pod that each would put on a new node."""

from msgspec import Struct
from msgspec.structs import replace

from poolctl.kube.wire.common import YES, Object, Quantities, Strings, Wire, namespace_of, to_labels, to_resources
from poolctl.kube.wire.devices import to_pod_claims
from poolctl.kube.wire.placement import WireToleration, to_tolerations
from poolctl.kube.wire.pod_spec import WireSpec, take_claims, to_spec
from poolctl.kube.wire.pods import PodAnnotations, to_annotations
from poolctl.model import keys
from poolctl.model.frozen import NO_LABELS, Labels
from poolctl.model.pod import Owner, Pod
from poolctl.model.resources import CPU, MEMORY, Resources
from poolctl.model.taints import NO_EXECUTE, NO_SCHEDULE, Toleration
from poolctl.model.workloads import DaemonSet

# The DaemonSet controller adds these to every pod that it creates.
_ADDED = {
    Toleration(keys.NOT_READY, "Exists", effect=NO_EXECUTE),
    Toleration(keys.UNREACHABLE, "Exists", effect=NO_EXECUTE),
    Toleration(keys.UNSCHEDULABLE, "Exists", effect=NO_SCHEDULE),
    Toleration("node.kubernetes.io/disk-pressure", "Exists", effect=NO_SCHEDULE),
    Toleration("node.kubernetes.io/memory-pressure", "Exists", effect=NO_SCHEDULE),
    Toleration("node.kubernetes.io/pid-pressure", "Exists", effect=NO_SCHEDULE),
}
_ADDED_ON_HOST_NETWORK = Toleration("node.kubernetes.io/network-unavailable", "Exists", effect=NO_SCHEDULE)


class TemplateMeta(Wire):
    labels: Strings = None
    annotations: PodAnnotations | None = None


class Template(Wire):
    spec: WireSpec
    metadata: TemplateMeta | None = None


class DaemonSetSpec(Wire):
    template: Template


class WireDaemonSet(Object, kw_only=True):
    spec: DaemonSetSpec


class Overhead(Wire):
    pod_fixed: Quantities = None


class Scheduling(Wire):
    node_selector: Strings = None
    tolerations: list[WireToleration] | None = None


class WireRuntimeClass(Object, kw_only=True):
    overhead: Overhead | None = None
    scheduling: Scheduling | None = None


class RuntimeClass(Struct, frozen=True):
    name: str
    overhead: Resources
    node_selector: Labels
    tolerations: frozenset[Toleration]


class UnadmittedDaemonSet(Struct, frozen=True):
    """A DaemonSet whose pod still lacks what admission adds from its RuntimeClass."""

    daemon_set: DaemonSet
    runtime_class: str

    def admit(self, runtime: RuntimeClass | None) -> DaemonSet:
        if runtime is None:
            return self.daemon_set
        pod, overhead = self.daemon_set.pod, runtime.overhead
        spec = replace(
            pod.spec,
            requests=pod.spec.requests + overhead,
            limits=Resources((name, amount + overhead[name]) for name, amount in pod.spec.limits.items()),
            scored_requests=pod.spec.scored_requests + Resources((name, overhead[name]) for name in (CPU, MEMORY)),
            node_selector=to_labels({**pod.spec.node_selector, **runtime.node_selector}),
            tolerations=tuple(sorted({*pod.spec.tolerations, *runtime.tolerations})),
        )
        return replace(self.daemon_set, pod=replace(pod, spec=spec))


def to_runtime_class(wire: WireRuntimeClass) -> RuntimeClass:
    scheduling = wire.scheduling or Scheduling()
    return RuntimeClass(
        wire.metadata.name,
        to_resources((wire.overhead or Overhead()).pod_fixed, "overhead.podFixed"),
        to_labels(scheduling.node_selector),
        frozenset(to_tolerations(scheduling.tolerations)),
    )


def to_daemon_set(wire: WireDaemonSet) -> UnadmittedDaemonSet:
    meta, template = wire.metadata, wire.spec.template
    pod_meta = template.metadata or TemplateMeta()
    claims, ephemeral_claims = take_claims(template.spec, meta.name)
    spec = to_spec(template.spec, "spec.template.spec")
    tolerations = {*spec.tolerations, *_ADDED}
    if template.spec.host_network in YES:
        tolerations.add(_ADDED_ON_HOST_NETWORK)
    pod = Pod(
        namespace_of(meta),
        meta.name,
        replace(spec, tolerations=tuple(sorted(tolerations))),
        labels=to_labels(pod_meta.labels),
        annotations=to_annotations(pod_meta.annotations) if pod_meta.annotations else NO_LABELS,
        owner=Owner("DaemonSet", meta.name, meta.uid or ""),
        claims=claims,
        device_claims=to_pod_claims(template.spec.resource_claims),
        ephemeral_claims=ephemeral_claims,
    )
    runtime_class = None if template.spec.overhead else template.spec.runtime_class_name
    return UnadmittedDaemonSet(DaemonSet(pod.namespace, meta.name, pod), runtime_class or "")
