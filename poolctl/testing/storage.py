"""Claims, volumes, storage classes and attach limits."""

from collections.abc import Mapping, Sequence
from typing import Any

from poolctl.model import keys
from poolctl.model.resources import Quantity
from poolctl.testing.manifests import Manifest, Strings, given, manifest

DRIVER = "ebs.csi.aws.com"


def a_claim(
    name: str,
    *,
    volume: str | None = None,
    storage_class: str = "",
    size: Quantity = "1Gi",
    access: str = "ReadWriteOnce",
    namespace: str = "default",
    annotations: Strings | None = None,
    **spec: Any,
) -> Manifest:
    """A PersistentVolumeClaim: bound if it names a `volume`, otherwise pending."""
    notes = {**({"pv.kubernetes.io/bind-completed": "yes"} if volume else {}), **(annotations or {})}
    resources = {"requests": {"storage": str(size)}}
    spec = given(accessModes=[access], resources=resources, storageClassName=storage_class, volumeName=volume) | spec
    metadata = {"name": name, "namespace": namespace, "annotations": notes or None}
    return manifest("v1", "PersistentVolumeClaim", metadata, spec=spec, status={"phase": "Bound"} if volume else None)


def a_volume(
    name: str,
    *,
    zone: str | None = None,
    node: str | None = None,
    claim: str | None = None,
    driver: str = DRIVER,
    storage_class: str = "",
    size: Quantity = "1Gi",
    access: str = "ReadWriteOnce",
    labels: Strings | None = None,
    **spec: Any,
) -> Manifest:
    """A CSI PersistentVolume, reachable from one `zone` or `node` if given. `claim` is namespace/name."""
    reach = given(**{keys.ZONE: zone, keys.HOSTNAME: node})
    expressions = [{"key": key, "operator": "In", "values": [value]} for key, value in reach.items()]
    defaults = given(
        accessModes=[access],
        capacity={"storage": str(size)},
        storageClassName=storage_class,
        csi={"driver": driver, "volumeHandle": name},
        nodeAffinity={"required": {"nodeSelectorTerms": [{"matchExpressions": expressions}]}} if reach else None,
        claimRef=dict(zip(("namespace", "name"), claim.split("/"), strict=True)) if claim else None,
    )
    status = {"phase": "Bound" if claim else "Available"}
    metadata = {"name": name, "labels": labels}
    return manifest("v1", "PersistentVolume", metadata, spec=given(**(defaults | spec)), status=status)


def a_storage_class(name: str, *, zones: Sequence[str] = (), provisioner: str = DRIVER, **fields: Any) -> Manifest:
    """One that waits for a claim's first consumer, and provisions only in `zones` if there are any."""
    topologies = [{"matchLabelExpressions": [{"key": keys.ZONE, "values": list(zones)}]}] if zones else None
    fields = {"volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": topologies, **fields}
    return manifest("storage.k8s.io/v1", "StorageClass", {"name": name}, provisioner=provisioner, **fields)


def a_csi_node(name: str, limits: Mapping[str, int]) -> Manifest:
    """How many volumes of each driver the node of this name can attach."""
    drivers = [{"name": driver, "nodeID": name, "allocatable": {"count": count}} for driver, count in limits.items()]
    return manifest("storage.k8s.io/v1", "CSINode", {"name": name}, spec={"drivers": drivers})
