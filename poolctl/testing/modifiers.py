"""Each of these returns a changed copy of a manifest."""

from collections.abc import Mapping
from copy import deepcopy

from poolctl.model import keys
from poolctl.model.resources import Quantity
from poolctl.testing.manifests import Manifest, Strings, ready_condition
from poolctl.testing.pods import a_pod, node_affinity


def _merged(manifest: Manifest, changes: Manifest) -> Manifest:
    result = deepcopy(manifest)
    for key, value in changes.items():
        result[key] = _merged(result.get(key) or {}, value) if isinstance(value, dict) else value
    return result


def with_name(manifest: Manifest, name: str) -> Manifest:
    return _merged(manifest, {"metadata": {"name": name}})


def with_labels(manifest: Manifest, labels: Strings) -> Manifest:
    return _merged(manifest, {"metadata": {"labels": dict(labels)}})


def with_annotations(manifest: Manifest, annotations: Strings) -> Manifest:
    return _merged(manifest, {"metadata": {"annotations": dict(annotations)}})


def with_resources(pod: Manifest, requests: Mapping[str, Quantity]) -> Manifest:
    """These replace the resources of its first container."""
    result = deepcopy(pod)
    result["spec"]["containers"][0]["resources"] = a_pod(requests=requests)["spec"]["containers"][0]["resources"]
    return result


def with_pools(pod: Manifest, *pools: str) -> Manifest:
    return with_annotations(pod, {keys.RESOURCE_POOLS[0]: ",".join(pools)})


def with_capacity_group(pod: Manifest, group: str) -> Manifest:
    return with_labels(pod, {keys.CAPACITY_GROUP[0]: group})


def with_machine_types(pod: Manifest, *machine_types: str) -> Manifest:
    """These replace its required node affinity."""
    return _merged(pod, {"spec": {"affinity": node_affinity(keys.INSTANCE_TYPE, "In", *machine_types)}})


def assigned_to(pod: Manifest, node: str) -> Manifest:
    """Bound, but not started."""
    return _merged(pod, {"spec": {"nodeName": node}, "status": {"phase": "Pending", "conditions": []}})


def running_on(pod: Manifest, node: str) -> Manifest:
    return _merged(assigned_to(pod, node), {"status": {"phase": "Running", "conditions": [ready_condition(True)]}})
