"""Builders for the kinds of resource.k8s.io."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

GPU_DRIVER = "gpu.example.com"

_Manifest = dict[str, Any]
_TYPES = {bool: "bool", int: "int", str: "string"}


def _object(kind: str, metadata: _Manifest, spec: _Manifest) -> _Manifest:
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec}


def _selectors(expressions: Iterable[str]) -> list[_Manifest]:
    return [{"cel": {"expression": each}} for each in expressions]


def a_device_class(name: str = "gpu", *selectors: str, driver: str = GPU_DRIVER, **spec: Any) -> _Manifest:
    """It has the driver's devices that pass these CEL selectors."""
    expressions = (f'device.driver == "{driver}"', *selectors)
    return _object("DeviceClass", {"name": name}, {"selectors": _selectors(expressions), **spec})


def a_device(name: str, capacity: Mapping[str, str] | None = None, **attributes: Any) -> _Manifest:
    """An attribute is a string, a number, a bool, or {"version": ...}."""
    typed = {key: each if isinstance(each, dict) else {_TYPES[type(each)]: each} for key, each in attributes.items()}
    return {
        "name": name,
        "attributes": typed,
        "capacity": {key: {"value": each} for key, each in (capacity or {}).items()},
    }


def a_slice(node: str, devices: int | Sequence[_Manifest] = 1, *, driver: str = GPU_DRIVER, **spec: Any) -> _Manifest:
    """A node's whole pool. A number of devices are named gpu-0, gpu-1 and so on."""
    listed = [a_device(f"gpu-{n}") for n in range(devices)] if isinstance(devices, int) else list(devices)
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": driver, "nodeName": node, "pool": pool, "devices": listed, **spec}
    return _object("ResourceSlice", {"name": f"{node}-{driver}"}, spec)


def a_device_request(device_class: str = "gpu", *selectors: str, **fields: Any) -> _Manifest:
    """What goes under a request's `exactly`."""
    return {"deviceClassName": device_class, "selectors": _selectors(selectors), **fields}


def a_device_claim(
    name: str,
    *requests: _Manifest | Sequence[_Manifest],
    namespace: str = "default",
    constraints: Sequence[_Manifest] = (),
    template: bool = False,
    allocated: tuple[str, Sequence[str]] | None = None,
) -> _Manifest:
    """A ResourceClaim, or a template for one. Requests are named r0, r1 and so on, and a list is a `firstAvailable`.

    `allocated` is a node, and the names of the devices of its `a_slice` that the claim holds.
    """
    listed = [
        {"name": f"r{number}", "exactly": each}
        if isinstance(each, dict)
        else {"name": f"r{number}", "firstAvailable": [{"name": f"s{n}", **one} for n, one in enumerate(each)]}
        for number, each in enumerate(requests or [a_device_request()])
    ]
    metadata, spec = (
        {"name": name, "namespace": namespace},
        {"devices": {"requests": listed, "constraints": list(constraints)}},
    )
    if template:
        return _object("ResourceClaimTemplate", metadata, {"spec": spec})
    claim = _object("ResourceClaim", metadata, spec)
    if allocated:
        node, devices = allocated
        results = [{"request": "r0", "driver": GPU_DRIVER, "pool": node, "device": each} for each in devices]
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        claim["status"] = {
            "allocation": {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}}
        }
    return claim
