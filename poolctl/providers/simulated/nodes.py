"""Node objects that look as a kubelet's would."""

import random
import re
import secrets
import time
from collections.abc import Mapping, Sequence
from typing import Any

from poolctl.config.schema import Config
from poolctl.kube.kinds import NODE
from poolctl.model import keys
from poolctl.model.devices import DeviceSet
from poolctl.model.node import Node
from poolctl.model.offerings import ANY_OFFERING, OfferingKey
from poolctl.model.resources import PODS
from poolctl.model.taints import Taint
from poolctl.model.times import format_time
from poolctl.planner.state.configured import chosen_node, configured_node
from poolctl.providers.kube_calls import Conflict, KubeCalls, node_path, retry_conflicts
from poolctl.providers.simulated.slices import publish


def new_name(group: str) -> str:
    """Valid both as a Node's name and as its hostname label."""
    return f"{re.sub('[^a-z0-9]', '-', group.lower())[:50]}-{secrets.token_hex(5)}"


def provider_id_of(name: str) -> str:
    return f"simulated://{name}"


def node_manifest(config: Config, group_name: str, name: str, offering: OfferingKey = ANY_OFFERING) -> dict[str, Any]:
    pool, group = next(each for each in config.node_groups if each[1].name == group_name)
    # Where the config leaves a choice to the cloud, make it.
    choices = {
        "machine_types": [offering.machine_type]
        if offering.machine_type in group.machine_types
        else group.machine_types,
        "zones": [offering.zone] if offering.zone in group.zones else group.zones,
    }
    group = group.model_copy(update={key: (random.choice(options),) for key, options in choices.items() if options})
    node = (
        chosen_node(config, pool, group, name, offering) if group.choose else configured_node(config, pool, group, name)
    )
    taints = dict.fromkeys((*node.taints, *([Taint(keys.HOLD)] if group.steered else [])))
    resources = {PODS: "110"} | node.allocatable.to_quantities()
    image = {keys.SIMULATED_IMAGE: group.simulated_image} if group.simulated_image else {}
    now = format_time(time.time())
    ready = {
        "type": "Ready",
        "status": "True",
        "reason": "Simulated",
        "lastHeartbeatTime": now,
        "lastTransitionTime": now,
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": node.labels | group.node_selector, "annotations": image},
        "spec": {
            "providerID": provider_id_of(name),
            "taints": [{"key": each.key, "value": each.value, "effect": each.effect} for each in taints],
        },
        "status": {"capacity": resources, "allocatable": resources, "conditions": [ready]},
    }


def devices_of(config: Config, labels: Mapping[str, str]) -> tuple[DeviceSet, ...]:
    stated = (each for each in config.machine_types if each.name == labels.get(keys.INSTANCE_TYPE))
    return next((each.device_sets for each in stated), ())


def register_node(calls: KubeCalls, manifest: dict[str, Any], devices: Sequence[DeviceSet] = ()) -> None:
    """Safe to repeat, since the name was stored first."""
    path = node_path(manifest["metadata"]["name"])
    try:
        node: dict[str, Any] | None = calls.write("POST", NODE.path, manifest)
    except Conflict:
        node = None
    if node is None or _is_not_ready(node):
        retry_conflicts(lambda: _lift_not_ready(calls, path))
    if devices and (node := node or calls.get(path)):
        publish(calls, node, devices)


def delete_node(calls: KubeCalls, node: Node) -> None:
    calls.write("DELETE", node_path(node.name), {"preconditions": {"uid": node.uid}})


def _is_not_ready(node: dict[str, Any]) -> bool:
    return any(taint["key"] == keys.NOT_READY for taint in node["spec"].get("taints", ()))


def _lift_not_ready(calls: KubeCalls, path: str) -> None:
    # Admission adds this taint to every new Node, and the controller that lifts it may not be running.
    node = calls.get(path)
    if node and _is_not_ready(node):
        taints = [taint for taint in node["spec"]["taints"] if taint["key"] != keys.NOT_READY]
        calls.write(
            "PATCH",
            path,
            {"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "spec": {"taints": taints}},
        )
