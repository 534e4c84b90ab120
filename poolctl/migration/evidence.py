"""What a config is written from: the cluster's state, and the few whole objects that the state leaves out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from poolctl.kube.client import KubeClient, api_path
from poolctl.kube.dump import read_dumps
from poolctl.kube.errors import ApiError
from poolctl.kube.kinds import Json
from poolctl.kube.live import read_cluster
from poolctl.migration.autoscaler import is_autoscaler_image
from poolctl.migration.notes import Notes
from poolctl.model.cluster import ClusterState

Object = dict[str, Any]

# A search is far quicker than decoding every pod of a large dump again.
_TELLING = re.compile(
    rb'cluster-autoscaler[-\w]*[":@ ]|karpenter/controller|'
    rb'"kind"\s*:\s*"(?:Machine\w*|ConfigMap|(?i:NodePools?|EC2NodeClass(?:es)?))"'
)
_KARPENTER = (("karpenter.sh", "NodePool", "nodepools"), ("karpenter.k8s.aws", "EC2NodeClass", "ec2nodeclasses"))


@dataclass
class Evidence:
    state: ClusterState
    objects: list[Object] = field(default_factory=list)
    client: KubeClient | None = None  # None for a dump

    def config_map_entry(self, namespace: str, name: str, key: str) -> str | None:
        """None if it is not there, or may not be read."""
        if self.client:
            try:
                found = [self.client.get(api_path("v1", "configmaps", name, namespace=namespace))]
            except ApiError:
                return None
        else:
            found = [each for each in self.objects if _is_config_map(each, namespace, name)]
        entries = (each["data"].get(key) for each in found if isinstance(each.get("data"), dict))
        return next((entry for entry in entries if isinstance(entry, str)), None)


def from_dumps(dumps: Sequence[str]) -> Evidence:
    objects: list[Object] = []
    state = read_dumps(dumps, on_object=lambda content: objects.extend(map(_well_spelt, _telling(content))))
    return Evidence(state, objects)


def from_cluster(client: KubeClient, notes: Notes) -> Evidence:
    state = read_cluster(client)
    objects: list[Object] = []
    try:
        listed, _ = client.read_list(api_path("apps/v1", "deployments"), _telling)
        objects += ({**each, "kind": "Deployment"} for found in listed for each in found)
    except ApiError as error:
        notes.to_do.append(f"Cluster Autoscaler was looked for only among the pods: {error}")
    for pod in state.pods:
        if any(map(is_autoscaler_image, pod.spec.images)):
            try:
                objects.append(client.get(api_path("v1", "pods", pod.name, namespace=pod.namespace)))
            except ApiError as error:
                notes.to_do.append(f"The flags of the pod {pod.key} could not be read: {error}")
    for group, _, plural in _KARPENTER:
        objects += _custom_objects(client, group, plural, notes)
    return Evidence(state, objects, client)


def _custom_objects(client: KubeClient, group: str, plural: str, notes: Notes) -> list[Object]:
    for version in ("v1", "v1beta1"):
        try:
            return client.list(api_path(f"{group}/{version}", plural))
        except ApiError as error:
            if error.status != 404:
                notes.to_do.append(f"If you have Karpenter, its {plural} could not be read: {error}")
                break
    return []


def _telling(content: Json) -> list[Object]:
    found = msgspec.json.decode(content) if _TELLING.search(memoryview(content)) else None
    return [found] if isinstance(found, dict) and "items" not in found else []


def _well_spelt(found: Object) -> Object:
    """A slip in the case of a kind would otherwise leave a NodePool out of the config without a word."""
    typed, typed_group = str(found.get("kind")), str(found.get("apiVersion")).partition("/")[0]
    for group, kind, plural in _KARPENTER:
        if typed_group == group and typed != kind and typed.lower() in (kind.lower(), plural):
            raise ValueError(f"kind: {typed!r} is unknown; did you mean {kind}?")
    return found


def _is_config_map(found: Object, namespace: str, name: str) -> bool:
    metadata = found.get("metadata")
    return (
        found.get("kind") == "ConfigMap"
        and isinstance(metadata, dict)
        and (metadata.get("namespace") or namespace, metadata.get("name")) == (namespace, name)
    )
