"""A pod's spec, whether of a Pod or of a template."""

from collections.abc import Iterator

from msgspec import UNSET, UnsetType

from poolctl.kube.wire.common import (
    YES,
    FieldError,
    Flag,
    Int32,
    NodeTerm,
    Strings,
    Wire,
    shared,
    to_labels,
    to_node_term,
    to_node_terms,
)
from poolctl.kube.wire.devices import ClaimReferences
from poolctl.kube.wire.placement import (
    Affinity,
    NodeAffinity,
    PodAffinity,
    Spread,
    WireToleration,
    to_spread,
    to_tolerations,
)
from poolctl.kube.wire.requests import PodSize, SizedSpec
from poolctl.model.pod import ANY_ADDRESS, DEFAULT_SCHEDULER, HostPort, InlineDisk, PodSpec


class Present(Wire):
    """An object that matters only by being there."""


class Named(Wire):
    name: str


class EmptyDir(Wire):
    medium: str | None = None


class ClaimSource(Wire):
    claim_name: str


class Disk(Wire):
    volumeID: str | None = None
    pd_name: str | None = None
    iqn: str | None = None
    pool: str | None = None
    image: str | None = None
    monitors: tuple[str, ...] | None = None
    read_only: Flag = None


class PodVolume(Wire):
    name: str | None = None
    empty_dir: EmptyDir | UnsetType | None = UNSET  # a bare `emptyDir:` is one too
    host_path: Present | None = None
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Present | None = None
    aws_elastic_block_store: Disk | None = None
    gce_persistent_disk: Disk | None = None
    iscsi: Disk | None = None
    rbd: Disk | None = None
    # Clients that write every field give each volume a null emptyDir, so the commonest other sources are noted.
    projected: Present | None = None
    config_map: Present | None = None
    secret: Present | None = None

    @property
    def is_local(self) -> bool:
        if self.empty_dir is None:
            return self == PodVolume(self.name, None) or self.host_path is not None
        return self.host_path is not None or (self.empty_dir is not UNSET and self.empty_dir.medium != "Memory")

    @property
    def disk(self) -> InlineDisk | None:
        if disk := self.aws_elastic_block_store:
            return InlineDisk("awsElasticBlockStore", disk.volumeID or "", disk.read_only in YES)
        if disk := self.gce_persistent_disk:
            return InlineDisk("gcePersistentDisk", disk.pd_name or "", disk.read_only in YES)
        if disk := self.iscsi:
            return InlineDisk("iscsi", disk.iqn or "", disk.read_only in YES)
        if disk := self.rbd:
            return InlineDisk("rbd", f"{disk.pool or 'rbd'}/{disk.image}", disk.read_only in YES, disk.monitors or ())
        return None


class WireSpec(SizedSpec):
    node_name: str | None = None
    host_network: Flag = None
    host_users: Flag = None
    node_selector: Strings = None
    affinity: Affinity | None = None
    tolerations: list[WireToleration] | None = None
    topology_spread_constraints: list[Spread] | None = None
    priority: Int32 | None = None
    priority_class_name: str | None = None
    preemption_policy: str | None = None
    scheduler_name: str | None = None
    scheduling_gates: list[Named] | None = None
    resource_claims: ClaimReferences = None
    runtime_class_name: str | None = None
    volumes: list[PodVolume] | None = None
    termination_grace_period_seconds: int | None = None


def take_claims(spec: WireSpec, pod_name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """A pod's own claims and ephemeral claims. Only the volumes that its replicas have too stay in `spec`."""
    claims, ephemeral, common = [], [], []
    for volume in spec.volumes or ():
        if volume.projected:
            continue
        if volume.persistent_volume_claim:
            claims.append(volume.persistent_volume_claim.claim_name)
        elif volume.ephemeral:
            ephemeral.append(f"{pod_name}-{volume.name}")
        elif volume.is_local or volume.disk:
            common.append(volume)
    spec.volumes = common or None
    return tuple(claims), tuple(ephemeral)


def _host_ports(spec: WireSpec) -> Iterator[HostPort]:
    for container in (*spec.containers, *(each for each in spec.init_containers or () if each.is_sidecar)):
        for port in container.ports or ():
            number = port.host_port or (port.container_port if spec.host_network in YES else None)
            if number and number > 0:
                yield HostPort(number, port.protocol or "TCP", port.hostIP or ANY_ADDRESS)


def _node_features(spec: WireSpec) -> Iterator[str]:
    """Those that kube-scheduler 1.36 infers from a spec."""
    containers = (*spec.containers, *(spec.init_containers or ()))
    if any(rule.action == "RestartAllContainers" for each in containers for rule in each.restart_policy_rules or ()):
        yield "RestartAllContainersOnContainerExits"
    if spec.host_network in YES and spec.host_users is not None and spec.host_users not in YES:
        yield "UserNamespacesHostNetworkSupport"


def to_spec(spec: WireSpec, field: str, qos: str | None = None) -> PodSpec:
    if not spec.containers:
        raise FieldError(f"{field}.containers", "is empty")
    size = PodSize(spec, field)
    affinity = spec.affinity or Affinity()
    nodes = affinity.node_affinity or NodeAffinity()
    together, apart = affinity.pod_affinity or PodAffinity(), affinity.pod_anti_affinity or PodAffinity()
    volumes = spec.volumes or ()
    return PodSpec(
        requests=size.requests(),
        limits=size.limits(),
        scored_requests=size.scored_requests(),
        qos=qos or size.qos(),
        host_ports=tuple(sorted(set(_host_ports(spec)))),
        node_selector=shared(to_labels(spec.node_selector)),
        node_affinity=to_node_terms(nodes.required),
        preferred_node_affinity=tuple(
            (each.weight, to_node_term(each.preference or NodeTerm())) for each in nodes.preferred or ()
        ),
        tolerations=shared(tuple(sorted(to_tolerations(spec.tolerations)))),
        affinity=together.required_terms(),
        anti_affinity=apart.required_terms(),
        preferred_affinity=together.preferred_terms(1) + apart.preferred_terms(-1),
        spread=tuple(map(to_spread, spec.topology_spread_constraints or ())),
        priority=spec.priority,
        priority_class=spec.priority_class_name or "",
        preemption_policy=spec.preemption_policy or "",
        scheduler_name=spec.scheduler_name or DEFAULT_SCHEDULER,
        gates=tuple(gate.name for gate in spec.scheduling_gates or ()),
        resource_claims=bool(spec.resource_claims),
        disks=tuple(disk for volume in volumes if (disk := volume.disk)),
        local_volumes=tuple(volume.name or "" for volume in volumes if volume.is_local),
        images=tuple(container.image or "" for container in spec.containers),
        node_features=tuple(_node_features(spec)),
    )
