"""What each pod's volumes mean for placing it. Pods whose volumes differ only in name get equal mounts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal

from msgspec import Struct

from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.selectors import LabelSelector, NodeSelectorTerm, Requirement
from poolctl.model.storage import Claim, Volume

ZONE_LABELS = (*keys.ZONES, *keys.REGIONS)
NO_PROVISIONER = "kubernetes.io/no-provisioner"
EBS, GCE_PD = "ebs.csi.aws.com", "pd.csi.storage.gke.io"
# In-tree provisioners and inline volume sources, and the CSI drivers that took them over.
_MIGRATED = {
    "kubernetes.io/aws-ebs": EBS,
    "awsElasticBlockStore": EBS,
    "kubernetes.io/gce-pd": GCE_PD,
    "gcePersistentDisk": GCE_PD,
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
}

Reach = tuple[LabelSelector, ...]  # the nodes that match any of these
Fault = Literal["missing", "deleting", "lost", "foreign", "unbound", "no volume"]


class Request(Struct, frozen=True, cache_hash=True):
    """What a claim that waits for its first consumer asks for."""

    storage_class: str
    size: int
    access_modes: tuple[str, ...]
    volume_mode: str
    selector: LabelSelector | None
    reserved: str  # the volume that is set aside for it
    selected_node: str

    def suits(self, volume: Volume) -> bool:
        return volume.size >= self.size and volume.volume_mode == self.volume_mode and not volume.deleting


class Mount(Struct, frozen=True, cache_hash=True):
    fault: Fault | None = None  # why no node can mount it
    claim: str = ""  # named only where it has a fault, or where several pods use it
    driver: str = ""
    shared: str = ""  # names the volume, if it has more than one user
    exclusive: bool = False  # ReadWriteOncePod, with more than one user
    reach: Reach | None = None
    zones: tuple[Requirement, ...] = ()
    request: Request | None = None


def reach_of(terms: Iterable[NodeSelectorTerm] | None) -> Reach | None:
    """Volumes are matched on labels alone, so the scheduler passes over `matchFields`."""
    if terms is None:
        return None
    return tuple(LabelSelector(term.expressions) for term in terms if term.expressions or term.fields)


class Storage:
    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._claims = {(each.namespace, each.name): each for each in state.claims}
        self.volumes = {each.name: each for each in state.volumes}
        self.classes = {each.name: each for each in state.storage_classes}
        self._limits = {each.name: each.limits for each in state.csi_nodes}
        self._reserved: dict[str, list[Volume]] = defaultdict(list)
        self._unclaimed: dict[str, list[Volume]] = defaultdict(list)
        self._candidates: dict[Request, tuple[Volume, ...]] = {}
        for volume in sorted(state.volumes, key=lambda each: (each.size, each.name)):
            if volume.claim:
                self._reserved[volume.claim].append(volume)
            elif volume.phase in ("Available", ""):  # a manifest that a person wrote has no status
                self._unclaimed[volume.storage_class].append(volume)

    def mounts(self, pod: Pod) -> tuple[Mount, ...]:
        if not (pod.claims or pod.ephemeral_claims or pod.spec.disks):
            return ()
        return (
            *(self._mount(pod, name, ephemeral=False) for name in dict.fromkeys(pod.claims)),
            *(self._mount(pod, name, ephemeral=True) for name in pod.ephemeral_claims),
            *(Mount(driver=driver, shared=self._if_shared(driver, handle)) for driver, handle in _inline(pod)),
        )

    def candidates(self, request: Request) -> tuple[Volume, ...]:
        """The existing volumes that could be bound to it, smallest first."""
        if request.selected_node:
            return ()
        if request.reserved:
            return (self.volumes[request.reserved],)
        if request not in self._candidates:
            self._candidates[request] = tuple(
                volume
                for volume in self._unclaimed.get(request.storage_class, ())
                if request.suits(volume)
                and all(mode in volume.access_modes for mode in request.access_modes)
                and (request.selector is None or request.selector.matches(volume.labels))
            )
        return self._candidates[request]

    def unbound_volumes(self) -> list[Volume]:
        """Those that no claim names yet. Binding marks the volume first, so its own phase does not tell."""
        named = {claim.volume_name for claim in self._state.claims}
        return [volume for volume in self.volumes.values() if volume.name not in named]

    def attach_limit(self, node: Node, driver: str) -> int | None:
        # A young node's CSINode exists before its drivers have registered.
        return self._limits.get(node.name, node.volume_limits).get(driver, node.volume_limits.get(driver))

    @cached_property
    def stray_attachments(self) -> Counter[tuple[str, str]]:
        """By node and driver, the volumes that are still attached though no pod there uses them."""
        used = {(pod.node_name, *each) for pod in self._live_pods() for each in self._identities(pod)}
        attached = {
            (each.node_name, each.driver, volume.handle)
            for each in self._state.volume_attachments
            if (volume := self.volumes.get(each.volume_name)) and volume.driver
        }
        return Counter((node, driver) for node, driver, _ in attached - used)

    @cached_property
    def shared_drivers(self) -> frozenset[str]:
        """The drivers of the volumes that have more than one user."""
        return frozenset(driver for (driver, _), users in self._users.items() if users > 1)

    @cached_property
    def _users(self) -> Counter[tuple[str, str]]:
        return Counter(each for pod in self._live_pods() for each in self._identities(pod))

    def _live_pods(self) -> Iterator[Pod]:
        pods = self._state.pods
        return (pod for pod in pods if (pod.claims or pod.ephemeral_claims or pod.spec.disks) and not pod.finished)

    def _identities(self, pod: Pod) -> Iterator[tuple[str, str]]:
        for name in {*pod.claims, *pod.ephemeral_claims}:
            if claim := self._claims.get((pod.namespace, name)):
                yield self._identity(claim)
        yield from _inline(pod)

    def _identity(self, claim: Claim) -> tuple[str, str]:
        """A driver, where there is one, and a name that is unique for it."""
        if volume := self.volumes.get(claim.volume_name):
            return volume.driver, volume.handle or volume.name
        storage_class = self.classes.get(claim.storage_class)
        provisioner = storage_class.provisioner if storage_class else ""
        return _MIGRATED.get(provisioner, provisioner), f"{claim.namespace}/{claim.name}"

    def _if_shared(self, driver: str, handle: str) -> str:
        return handle if self._users[driver, handle] > 1 else ""

    def _mount(self, pod: Pod, name: str, *, ephemeral: bool) -> Mount:
        claim = self._claims.get((pod.namespace, name))
        if claim is None:
            return Mount("missing", name)
        driver, handle = self._identity(claim)
        shared = self._if_shared(driver, handle)
        fault = "foreign" if ephemeral and claim.owner_uid != pod.uid else self._fault(claim)
        volume = self.volumes.get(claim.volume_name)
        request = None if claim.volume_name else self._request(claim, claim.selected_node)
        if ephemeral and pod.node_name and not fault and (fresh := self._provisioned_afresh(claim)):
            volume, request = None, fresh
        return Mount(
            fault,
            name if fault or shared else "",
            driver,
            shared,
            exclusive=bool(shared) and not ephemeral and "ReadWriteOncePod" in claim.access_modes,
            reach=reach_of(volume.node_affinity) if volume else None,
            zones=_zones(volume) if volume and not ephemeral else (),
            request=None if fault else request,
        )

    def _fault(self, claim: Claim) -> Fault | None:
        if claim.phase == "Lost":
            return "lost"
        if claim.deleting:
            return "deleting"
        if not claim.volume_name:
            return None if self._waits_for_consumer(claim) else "unbound"
        # A manifest that a person wrote may say Bound without the controller's annotation.
        if not claim.bind_completed and claim.phase != "Bound":
            return "unbound"
        return None if claim.volume_name in self.volumes else "no volume"

    def _waits_for_consumer(self, claim: Claim) -> bool:
        return claim.storage_class in self.classes and self.classes[claim.storage_class].wait_for_consumer

    def _request(self, claim: Claim, selected_node: str) -> Request:
        asks = (claim.storage_class, claim.size, claim.access_modes, claim.volume_mode, claim.selector)
        plain = Request(*asks, "", selected_node)
        for volume in self._reserved.get(f"{claim.namespace}/{claim.name}", ()):
            meant = volume.claim_uid in ("", claim.uid) and volume.name != claim.volume_name
            if meant and volume.storage_class == claim.storage_class and plain.suits(volume):
                return Request(*asks, volume.name, selected_node)
        return plain

    def _provisioned_afresh(self, claim: Claim) -> Request | None:
        """A running pod's successor gets a new ephemeral volume. Where it is unknown where, the old one stands in."""
        if not self._waits_for_consumer(claim) or self.classes[claim.storage_class].provisioner == NO_PROVISIONER:
            return None
        request = self._request(claim, "")
        return None if self.candidates(request) else request


def _inline(pod: Pod) -> list[tuple[str, str]]:
    # An EBS volume may be written aws://zone/id.
    disks = (disk for disk in pod.spec.disks if disk.kind in _MIGRATED)
    return sorted({(_MIGRATED[disk.kind], disk.id.rpartition("/")[2]) for disk in disks})


def _zones(volume: Volume) -> tuple[Requirement, ...]:
    """A label lists several zones as a__b. The scheduler skips a list with a blank in it."""
    listed = {key: tuple(volume.labels[key].split("__")) for key in ZONE_LABELS if key in volume.labels}
    return tuple(Requirement(key, "In", zones) for key, zones in listed.items() if all(zones))
