"""The replayed storage controllers. A volume that waits for its first pod is made where the replay puts that pod."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from poolctl.kube.kinds import BY_NAME
from poolctl.kube.recording import Change, Recording
from poolctl.model import keys
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.selectors import NodeSelectorTerm, Requirement
from poolctl.model.storage import Claim, Volume
from poolctl.simulation.cluster import Cluster, Volumes
from poolctl.snapshot.storage import Storage, reach_of

CLAIM, VOLUME = BY_NAME["PersistentVolumeClaim"], BY_NAME["PersistentVolume"]


class Provisioner(Volumes):
    def __init__(self, cluster: Cluster, recording: Recording) -> None:
        first, self._cluster = recording.first, cluster
        self._claims = {CLAIM.key(each.namespace, each.name): each for each in first.claims}
        self._volumes = {each.name: each for each in first.volumes}
        self._all_claims: dict[str, Claim] = self._claims | _latest(recording.changes, CLAIM)
        self._all_volumes: dict[str, Volume] = self._volumes | _latest(recording.changes, VOLUME)
        self._like = {each.storage_class: each for each in self._all_volumes.values()}
        pods: list[Pod] = [*first.pods, *_latest(recording.changes, BY_NAME["Pod"]).values()]
        self._ephemeral = {CLAIM.key(pod.namespace, name) for pod in pods for name in pod.ephemeral_claims}
        self._bound_here: set[str] = set()  # claims whose recorded binding does not apply
        self._doomed: set[str] = set()  # claims that were deleted while a replayed pod used them

    def follow(self, change: Change) -> None:
        """Take up a recorded change, unless it came of where a recorded pod ran."""
        key, value = change.key, change.value
        if change.kind is VOLUME:
            if value is None and key in self._volumes and self._volumes[key].claim not in self._claims:
                del self._volumes[key]
            elif value and not self._is_ours(value.claim):
                self._volumes[key] = value
        elif key in self._ephemeral:
            return
        elif value is None:
            self._doomed.add(key)
            self._collect()
        elif not value.deleting and not (key in self._claims and key in self._bound_here and key not in self._doomed):
            self._doomed.discard(key)
            if self._waits(value):
                self._bound_here.add(key)
            self._claims[key] = replace(value, selected_node="") if self._waits(value) else value
        self._publish()

    def create_for(self, pod: Pod, template: Pod) -> Pod:
        names = []
        for number, name in enumerate(template.ephemeral_claims):
            model = self._all_claims.get(CLAIM.key(pod.namespace, name))
            names.append(f"{pod.uid}-volume-{number}")
            if model:
                claim = Claim(pod.namespace, names[-1], names[-1], owner_uid=pod.uid, size=model.size)
                claim = replace(claim, storage_class=model.storage_class, access_modes=model.access_modes)
                self._claims[CLAIM.key(pod.namespace, claim.name)] = claim
                if not self._waits(claim):
                    like = self._all_volumes.get(model.volume_name, Volume(""))
                    self._bind(claim, replace(like, name=f"pvc-{claim.name}", handle=""))
        if not names:
            return pod
        self._publish()
        return replace(pod, ephemeral_claims=tuple(names))

    def bind_for(self, pod: Pod, node: Node) -> None:
        for name in (*pod.claims, *pod.ephemeral_claims):
            claim = self._claims.get(CLAIM.key(pod.namespace, name))
            if claim and not claim.volume_name:
                self._bound_here.add(CLAIM.key(pod.namespace, name))
                self._bind(claim, self._existing(pod, name, node) or self._made(claim, node))
                self._publish()

    def release_for(self, pod: Pod) -> None:
        if pod.ephemeral_claims or (pod.claims and self._doomed):
            self._doomed.update(CLAIM.key(pod.namespace, name) for name in pod.ephemeral_claims)
            self._collect()
            self._publish()

    def _is_ours(self, claim: str) -> bool:
        known = self._claims.get(claim)
        return claim in self._bound_here or claim in self._ephemeral or (known is not None and self._waits(known))

    def _waits(self, claim: Claim) -> bool:
        classes = self._cluster.declared.storage_classes
        return not claim.volume_name and any(
            each.name == claim.storage_class and each.wait_for_consumer for each in classes
        )

    def _existing(self, pod: Pod, name: str, node: Node) -> Volume | None:
        storage = Storage(self._cluster.declared)
        (mount,) = storage.mounts(replace(pod, claims=(name,), ephemeral_claims=()))[:1]
        for volume in storage.candidates(mount.request) if mount.request else ():
            reach = reach_of(volume.node_affinity)
            if reach is None or any(each.matches(node.labels) for each in reach):
                return volume
        return None

    def _made(self, claim: Claim, node: Node) -> Volume:
        """It reaches as far as other volumes of its class do, or else over its zone."""
        like = self._like.get(claim.storage_class)
        terms = (like.node_affinity or ()) if like else (NodeSelectorTerm((Requirement(keys.ZONE, "Exists"),)),)
        topology = sorted({each.key for term in terms for each in term.expressions} & node.labels.keys())
        here = NodeSelectorTerm(tuple(Requirement(key, "In", (node.labels[key],)) for key in topology))
        classes = self._cluster.declared.storage_classes
        provisioner = next((each.provisioner for each in classes if each.name == claim.storage_class), "")
        return Volume(
            f"pvc-{claim.namespace}-{claim.name}",
            node_affinity=(here,) if topology else None,
            driver=like.driver if like else provisioner,
            storage_class=claim.storage_class,
            access_modes=claim.access_modes,
            size=claim.size,
        )

    def _bind(self, claim: Claim, volume: Volume) -> None:
        key = CLAIM.key(claim.namespace, claim.name)
        self._volumes[volume.name] = replace(volume, claim=key, claim_uid=claim.uid, phase="Bound")
        self._claims[key] = replace(claim, volume_name=volume.name, bind_completed=True, phase="Bound")

    def _collect(self) -> None:
        pods = (pod for pod in self._cluster.pods.values() if pod.claims or pod.ephemeral_claims)
        used = {CLAIM.key(pod.namespace, name) for pod in pods for name in (*pod.claims, *pod.ephemeral_claims)}
        for key in self._doomed - used:
            self._bound_here.discard(key)
            if claim := self._claims.pop(key, None):
                self._volumes.pop(claim.volume_name, None)
        self._doomed &= used

    def _publish(self) -> None:
        declared, claims, volumes = self._cluster.declared, [*self._claims.values()], [*self._volumes.values()]
        if (claims, volumes) != (declared.claims, declared.volumes):
            self._cluster.declare(replace(declared, claims=claims, volumes=volumes))


def _latest(changes: Iterable[Change], kind: object) -> dict[str, Any]:
    return {each.key: each.value for each in changes if each.kind is kind and each.value}
