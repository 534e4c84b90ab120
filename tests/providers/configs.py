from poolctl.config.load import parse_config
from poolctl.model.node import Node

MACHINE = {"name": "m6i.2xlarge", "allocatable": {"cpu": "4", "memory": "16Gi", "pods": "58"}, "pricePerHour": 0.4}


def config_file(blocks, settings=None, **group_fields):
    """A config's keys, with one node group for each provider block."""
    fixed = {"machineType": MACHINE["name"], "zone": "us-east-1a"}
    chosen = {"choose": {"machineTypes": [MACHINE["name"]]}}
    groups = [
        {"name": name, **(chosen if block["type"] == "ec2" else fixed), "provider": block, **group_fields}
        for name, block in blocks.items()
    ]
    return {
        "apiVersion": "poolctl.io/v1",
        "kind": "AutoscalerConfig",
        "settings": settings or {},
        "machineTypes": [MACHINE],
        "pools": [{"name": "main", "nodeGroups": groups}],
    }


def a_config(blocks, **group_fields):
    return parse_config(config_file(blocks, **group_fields))


def status(fleet, group="web"):
    return next(each for each in fleet.read() if each.name == group)


def alive(group_status):
    return sorted(each.provider_id for each in group_status.machines if each.state != "deleting")


def node_of(provider_id):
    return Node(provider_id.rpartition("/")[2], provider_id=provider_id)
