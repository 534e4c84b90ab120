"""ResourceSlices that look as a DRA driver's would."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from poolctl.kube.kinds import RESOURCE_SLICE
from poolctl.model.devices import Device, DeviceSet
from poolctl.providers.kube_calls import Conflict, Gone, KubeCalls

_PER_SLICE = 128  # the API server's limit


def publish(calls: KubeCalls, node: dict[str, Any], sets: Sequence[DeviceSet]) -> None:
    """Safe to repeat. The Node owns them, so the garbage collector takes any that a removal leaves."""
    name = node["metadata"]["name"]
    owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node["metadata"]["uid"], "controller": True}
    for slice_name, spec in _slices(name, sets):
        head = {"apiVersion": RESOURCE_SLICE.api_version, "kind": RESOURCE_SLICE.name}
        metadata = {"name": slice_name, "ownerReferences": [owner]}
        with contextlib.suppress(Conflict):
            calls.write("POST", RESOURCE_SLICE.path, head | {"metadata": metadata, "spec": spec})


def withdraw(calls: KubeCalls, node: str, sets: Sequence[DeviceSet]) -> None:
    for name, _ in _slices(node, sets):
        with contextlib.suppress(Gone):
            calls.write("DELETE", f"{RESOURCE_SLICE.path}/{name}", {})


def _slices(node: str, sets: Sequence[DeviceSet]) -> Iterator[tuple[str, dict[str, Any]]]:
    for each in sets:
        starts = range(0, len(each.devices), _PER_SLICE)
        pool = {"name": node, "generation": 1, "resourceSliceCount": len(starts)}
        for number, start in enumerate(starts):
            devices = [_device(device) for device in each.devices[start : start + _PER_SLICE]]
            yield (
                f"{node}-{each.driver}-{number}",
                {"driver": each.driver, "nodeName": node, "pool": pool, "devices": devices},
            )


def _device(device: Device) -> dict[str, Any]:
    return {
        "name": device.name,
        "attributes": {each.name: {each.kind: each.value} for each in device.attributes},
        "capacity": {each.name: {"value": each.text} for each in device.capacity},
    }
