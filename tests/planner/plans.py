"""Short ways to write a config and plan some objects with it."""

from collections import Counter

from msgspec.structs import replace

from poolctl.config.load import parse_config
from poolctl.kube.decode import cluster_from_objects
from poolctl.model.times import parse_time
from poolctl.planner.planning import plan
from poolctl.testing import a_node

NOW = parse_time("2026-01-02T00:00:00Z")  # a Friday
MINUTE = 60
LONG_AGO = NOW - 24 * 60 * MINUTE

# Cores, GiB and price. Large is a little cheaper for its size.
MACHINES = {"small": (4, 16, 0.2), "large": (16, 64, 0.7), "lean": (8, 16, 0.3)}


def a_group(name, machine=None, zone="a", **fields):
    return {"name": name, "machineType": machine or name, "zone": zone, **fields}


def a_config(*groups, settings=None, reservations=(), other_pools=(), **pool):
    """One pool, main, whose nodes may all leave at once and with no cool-down. Its default group is `small`."""
    machine_types = [
        {"name": name, "allocatable": {"cpu": cpu, "memory": f"{memory}Gi", "pods": 30}, "pricePerHour": price}
        for name, (cpu, memory, price) in MACHINES.items()
    ]
    return {
        "apiVersion": "poolctl.io/v1",
        "kind": "AutoscalerConfig",
        "settings": {"scaleDownAfter": "0s", "maxConcurrentDrains": "100%", **(settings or {})},
        "machineTypes": machine_types,
        "pools": [{"name": "main", "nodeGroups": list(groups) or [a_group("small")], **pool}, *other_pools],
        "capacityGroups": list(reservations),
    }


def a_reservation(name="team", count=2, cpu=2, **fields):
    return {"name": name, "pool": "main", "count": count, "resources": {"cpu": cpu, "memory": "1Gi"}, **fields}


def member(name, machine="small", **options):
    """An old node of the group that is named after its machine type."""
    cpu, memory, _ = MACHINES[machine]
    defaults = {"cpu": cpu, "memory": f"{memory}Gi", "pods": 30, "machine_type": machine, "created": LONG_AGO}
    return a_node(name, **{**defaults, "zone": "a", "pool": "main", "group": machine, **options})


def state_of(objects, **fields):
    return replace(cluster_from_objects(objects), **fields)


def planned(objects, config=None, now=NOW, **fields):
    """`fields` are those of ClusterState that no object gives, such as `groups` and `memory`."""
    return plan(state_of(objects, **fields), parse_config(config or a_config()), now)


def added(plan):
    return dict(Counter(each.node_group for each in plan.new_nodes))


def removed(plan):
    return {each.name: each.reason for each in plan.remove_nodes}


def kept(plan):
    return {each.name: each.reason for each in plan.kept_nodes}


def unplaced(plan):
    return {each.pod.partition("/")[2]: each.reason for each in plan.unplaced}


def placed(plan):
    return {each.pod.partition("/")[2]: each.node for each in plan.placements}
