"""The protocol's messages, cut down to the fields that poolctl uses. Protobuf skips the others.

They are declared here and not generated, so there is no build step and no need for Kubernetes' own definitions.
"""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from poolctl.model.node import Node

SERVICE = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider"

INSTANCE_CREATING = 2
INSTANCE_DELETING = 3

# Each field is its number and type; a type in a list repeats. On the wire a map is a repeated key and value, an
# enum is an int32, and bytes that hold a message are that message.
_MESSAGES: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "Empty": {},
    "GroupId": {"id": (1, "string")},
    "Delta": {"delta": (1, "int32"), "id": (2, "string")},
    "Groups": {"groups": (1, ["Group"])},
    "Group": {"id": (1, "string"), "min_size": (2, "int32"), "max_size": (3, "int32")},
    "TargetSize": {"size": (1, "int32")},
    "Instances": {"instances": (1, ["Instance"])},
    "Instance": {"id": (1, "string"), "status": (2, "InstanceStatus")},
    "InstanceStatus": {"state": (1, "int32"), "error": (2, "InstanceError")},
    "InstanceError": {"code": (1, "string"), "message": (2, "string")},
    "Deletion": {"nodes": (1, ["NamedNode"]), "id": (2, "string")},
    "NamedNode": {
        "provider_id": (1, "string"),
        "name": (2, "string"),
        "labels": (3, ["Entry"]),
        "annotations": (4, ["Entry"]),
    },
    "Entry": {"key": (1, "string"), "value": (2, "string")},
    # Servers up to Cluster Autoscaler 1.34.1 fill the first field, and those from 1.35 only the second.
    "Template": {"node_info": (1, "Node"), "node_bytes": (2, "Node")},
    "Node": {"metadata": (1, "Metadata"), "spec": (2, "NodeSpec"), "status": (3, "NodeStatus")},
    "Metadata": {"labels": (11, ["Entry"])},
    "NodeSpec": {"taints": (5, ["Taint"])},
    "Taint": {"key": (1, "string"), "value": (2, "string"), "effect": (3, "string")},
    "NodeStatus": {"capacity": (1, ["Resource"]), "allocatable": (2, ["Resource"])},
    "Resource": {"name": (1, "string"), "quantity": (2, "Quantity")},
    "Quantity": {"text": (1, "string")},
    # The same releases moved times and durations to new fields. Requests fill both.
    "PriceQuery": {
        "node": (1, "NamedNode"),
        "old_start": (2, "Seconds"),
        "old_end": (3, "Seconds"),
        "start": (4, "Seconds"),
        "end": (5, "Seconds"),
    },
    "Price": {"price": (1, "double")},
    "OptionsQuery": {"id": (1, "string"), "defaults": (2, "Options")},
    "GroupOptions": {"options": (1, "Options")},
    "Options": {
        "old_unneeded": (3, "Nanoseconds"),
        "old_unready": (4, "Nanoseconds"),
        "old_provision": (5, "Nanoseconds"),
        "all_or_nothing": (6, "bool"),
        "unneeded": (8, "Seconds"),
        "unready": (9, "Seconds"),
        "provision": (10, "Seconds"),
    },
    "Seconds": {"seconds": (1, "int64")},
    "Nanoseconds": {"nanoseconds": (1, "int64")},
}

_CALLS = {
    "Refresh": ("Empty", "Empty"),
    "NodeGroups": ("Empty", "Groups"),
    "NodeGroupTargetSize": ("GroupId", "TargetSize"),
    "NodeGroupNodes": ("GroupId", "Instances"),
    "NodeGroupTemplateNodeInfo": ("GroupId", "Template"),
    "NodeGroupGetOptions": ("OptionsQuery", "GroupOptions"),
    "PricingNodePrice": ("PriceQuery", "Price"),
    "NodeGroupIncreaseSize": ("Delta", "Empty"),
    "NodeGroupDecreaseTargetSize": ("Delta", "Empty"),
    "NodeGroupDeleteNodes": ("Deletion", "Empty"),
}


def _build_classes() -> dict[str, Any]:
    kinds = descriptor_pb2.FieldDescriptorProto
    scalars = {name: getattr(kinds, f"TYPE_{name.upper()}") for name in ("string", "int32", "int64", "double", "bool")}
    file = descriptor_pb2.FileDescriptorProto(name="wire.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, (number, declared) in fields.items():
            kind = declared[0] if isinstance(declared, list) else declared
            message.field.add(
                name=field,
                number=number,
                label=kinds.LABEL_REPEATED if isinstance(declared, list) else kinds.LABEL_OPTIONAL,
                type=scalars.get(kind, kinds.TYPE_MESSAGE),
                type_name=None if kind in scalars else f".{kind}",
            )
    return dict(message_factory.GetMessages([file], pool=descriptor_pool.DescriptorPool()))


_CLASSES = _build_classes()


def message_classes(call: str) -> tuple[Any, Any]:
    """The classes of a call's request and of its response."""
    request, response = _CALLS[call]
    return _CLASSES[request], _CLASSES[response]


def named_node(provider_id: str, node: Node | None) -> dict[str, Any]:
    # Cluster Autoscaler names an instance that has no node after its id, and servers rely on that.
    node = node or Node(provider_id)
    return {
        "provider_id": provider_id,
        "name": node.name,
        "labels": _entries(node.labels),
        "annotations": _entries(node.annotations),
    }


def _entries(mapping: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"key": key, "value": value} for key, value in mapping.items()]
