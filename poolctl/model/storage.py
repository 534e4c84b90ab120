"""Volumes, claims and the storage objects that decide where they can be used."""

from msgspec import Struct

from poolctl.model.frozen import NO_LABELS, FrozenMap, Labels
from poolctl.model.selectors import LabelSelector, NodeSelectorTerm


class Claim(Struct, frozen=True):
    namespace: str
    name: str
    uid: str = ""
    volume_name: str = ""
    bind_completed: bool = False  # the annotation pv.kubernetes.io/bind-completed
    storage_class: str = ""
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    size: int = 0
    selector: LabelSelector | None = None
    selected_node: str = ""  # the annotation volume.kubernetes.io/selected-node
    owner_uid: str = ""
    phase: str = ""
    deleting: bool = False


class Volume(Struct, frozen=True):
    name: str
    labels: Labels = NO_LABELS
    node_affinity: tuple[NodeSelectorTerm, ...] | None = None
    driver: str = ""  # the CSI driver; for an in-tree cloud disk, the driver that it migrated to
    handle: str = ""
    storage_class: str = ""
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    size: int = 0
    claim: str = ""  # namespace/name of its claimRef
    claim_uid: str = ""
    phase: str = ""
    deleting: bool = False
    host_path: bool = False


class StorageClass(Struct, frozen=True):
    name: str
    provisioner: str = ""
    wait_for_consumer: bool = False
    allowed_topologies: tuple[NodeSelectorTerm, ...] = ()


class CSINode(Struct, frozen=True):
    name: str
    limits: FrozenMap[int]  # by driver; a driver with no count is left out


class CSIDriver(Struct, frozen=True):
    name: str
    storage_capacity: bool = False


class StorageCapacity(Struct, frozen=True):
    namespace: str
    name: str
    storage_class: str
    topology: LabelSelector | None = None
    largest_volume: int | None = None  # maximumVolumeSize, else capacity


class VolumeAttachment(Struct, frozen=True):
    name: str
    node_name: str
    driver: str
    volume_name: str = ""
