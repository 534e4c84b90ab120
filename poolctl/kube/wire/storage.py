"""Claims, volumes and the other storage objects."""

from typing import Any

from poolctl.kube.wire.common import (
    YES,
    AnnotatedMeta,
    Expression,
    Flag,
    Int32,
    NodeSelector,
    Object,
    Quantities,
    Selector,
    Wire,
    controller_of,
    labels_of,
    namespace_of,
    shared,
    to_node_terms,
    to_requirements,
    to_resources,
    to_selector,
)
from poolctl.kube.wire.requests import Requirements
from poolctl.model.frozen import FrozenMap
from poolctl.model.selectors import NodeSelectorTerm
from poolctl.model.storage import Claim, CSIDriver, CSINode, StorageCapacity, StorageClass, Volume, VolumeAttachment

_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"  # older than the field, and still preferred to it


class Phase(Wire):
    phase: str | None = None


class StorageSpec(Wire):
    storage_class_name: str | None = None
    access_modes: tuple[str, ...] | None = None
    volume_mode: str | None = None


def _storage_class(meta: AnnotatedMeta, spec: StorageSpec) -> str:
    annotated = meta.annotation(_CLASS_ANNOTATION)
    return (spec.storage_class_name or "") if annotated is None else annotated


class ClaimSpec(StorageSpec):
    volume_name: str | None = None
    resources: Requirements | None = None
    selector: Selector | None = None


class WireClaim(Object, kw_only=True):
    metadata: AnnotatedMeta
    spec: ClaimSpec | None = None
    status: Phase | None = None


def to_claim(wire: WireClaim) -> Claim:
    meta, spec = wire.metadata, wire.spec or ClaimSpec()
    owner = controller_of(meta.owner_references)
    return Claim(
        namespace_of(meta),
        meta.name,
        uid=meta.uid or "",
        volume_name=spec.volume_name or "",
        bind_completed="pv.kubernetes.io/bind-completed" in (meta.annotations or ()),
        storage_class=_storage_class(meta, spec),
        access_modes=shared(spec.access_modes or ()),
        volume_mode=spec.volume_mode or "Filesystem",
        size=to_resources((spec.resources or Requirements()).requests, "spec.resources.requests")["storage"],
        selector=to_selector(spec.selector),
        selected_node=meta.annotation("volume.kubernetes.io/selected-node") or "",
        owner_uid=(owner.uid or "") if owner else "",
        phase=(wire.status or Phase()).phase or "",
        deleting=bool(meta.deletion_timestamp),
    )


class VolumeSource(Wire):
    driver: str | None = None
    volume_handle: str | None = None
    volumeID: str | None = None
    pd_name: str | None = None
    diskURI: str | None = None
    volume_path: str | None = None


class ClaimReference(Wire):
    namespace: str | None = None
    name: str | None = None
    uid: str | None = None


class VolumeAffinity(Wire):
    required: NodeSelector | None = None


class VolumeSpec(StorageSpec):
    host_path: VolumeSource | None = None
    capacity: Quantities = None
    claim_ref: ClaimReference | None = None
    node_affinity: VolumeAffinity | None = None
    csi: VolumeSource | None = None
    aws_elastic_block_store: VolumeSource | None = None
    gce_persistent_disk: VolumeSource | None = None
    azure_disk: VolumeSource | None = None
    cinder: VolumeSource | None = None
    vsphere_volume: VolumeSource | None = None
    portworx_volume: VolumeSource | None = None


class WireVolume(Object, kw_only=True):
    metadata: AnnotatedMeta
    spec: VolumeSpec | None = None
    status: Phase | None = None


def _driver_and_handle(spec: VolumeSpec) -> tuple[str, str]:
    if spec.csi:
        return spec.csi.driver or "", spec.csi.volume_handle or ""
    migrated = {
        "ebs.csi.aws.com": spec.aws_elastic_block_store,
        "pd.csi.storage.gke.io": spec.gce_persistent_disk,
        "disk.csi.azure.com": spec.azure_disk,
        "cinder.csi.openstack.org": spec.cinder,
        "csi.vsphere.vmware.com": spec.vsphere_volume,
        "pxd.portworx.com": spec.portworx_volume,
    }
    for driver, source in migrated.items():
        if source:
            return driver, source.volumeID or source.pd_name or source.diskURI or source.volume_path or ""
    return "", ""


def to_volume(wire: WireVolume) -> Volume:
    meta, spec = wire.metadata, wire.spec or VolumeSpec()
    driver, handle = _driver_and_handle(spec)
    claim = spec.claim_ref or ClaimReference()
    return Volume(
        meta.name,
        labels=shared(labels_of(meta)),
        node_affinity=shared(to_node_terms((spec.node_affinity or VolumeAffinity()).required)),
        driver=driver,
        handle=handle,
        storage_class=_storage_class(meta, spec),
        access_modes=shared(spec.access_modes or ()),
        volume_mode=spec.volume_mode or "Filesystem",
        size=to_resources(spec.capacity, "spec.capacity")["storage"],
        claim=f"{claim.namespace or 'default'}/{claim.name}" if claim.name else "",
        claim_uid=claim.uid or "",
        phase=(wire.status or Phase()).phase or "",
        deleting=bool(meta.deletion_timestamp),
        host_path=spec.host_path is not None,
    )


class TopologyTerm(Wire):
    match_label_expressions: list[Expression] | None = None


class WireStorageClass(Object, kw_only=True):
    provisioner: str | None = None
    volume_binding_mode: str | None = None
    allowed_topologies: list[TopologyTerm] | None = None


def to_storage_class(wire: WireStorageClass) -> StorageClass:
    return StorageClass(
        wire.metadata.name,
        wire.provisioner or "",
        wire.volume_binding_mode == "WaitForFirstConsumer",
        tuple(NodeSelectorTerm(to_requirements(t.match_label_expressions)) for t in wire.allowed_topologies or ()),
    )


class Attachable(Wire):
    count: Int32 | None = None


class NodeDriver(Wire):
    name: str
    allocatable: Attachable | None = None


class CSINodeSpec(Wire):
    drivers: list[NodeDriver] | None = None


class WireCSINode(Object, kw_only=True):
    spec: CSINodeSpec | None = None


def to_csi_node(wire: WireCSINode) -> CSINode:
    counts = {
        each.name: (each.allocatable or Attachable()).count for each in (wire.spec or CSINodeSpec()).drivers or ()
    }
    limits = FrozenMap((name, count) for name, count in sorted(counts.items()) if count is not None)
    return CSINode(wire.metadata.name, shared(limits))


class CSIDriverSpec(Wire):
    storage_capacity: Flag = None


class WireCSIDriver(Object, kw_only=True):
    spec: CSIDriverSpec | None = None


def to_csi_driver(wire: WireCSIDriver) -> CSIDriver:
    return CSIDriver(wire.metadata.name, (wire.spec or CSIDriverSpec()).storage_capacity in YES)


class WireStorageCapacity(Object, kw_only=True):
    storage_class_name: str
    node_topology: Selector | None = None
    capacity: Any = None
    maximum_volume_size: Any = None


def to_storage_capacity(wire: WireStorageCapacity) -> StorageCapacity:
    given = {"capacity": wire.capacity, "maximumVolumeSize": wire.maximum_volume_size}
    sizes = to_resources({field: size for field, size in given.items() if size is not None}, "")
    return StorageCapacity(
        namespace_of(wire.metadata),
        wire.metadata.name,
        wire.storage_class_name,
        to_selector(wire.node_topology),
        sizes.get("maximumVolumeSize", sizes.get("capacity")),
    )


class AttachmentSource(Wire):
    persistent_volume_name: str | None = None


class AttachmentSpec(Wire):
    node_name: str
    attacher: str
    source: AttachmentSource | None = None


class WireAttachment(Object, kw_only=True):
    spec: AttachmentSpec


def to_attachment(wire: WireAttachment) -> VolumeAttachment:
    volume = (wire.spec.source or AttachmentSource()).persistent_volume_name
    return VolumeAttachment(wire.metadata.name, wire.spec.node_name, wire.spec.attacher, volume or "")
