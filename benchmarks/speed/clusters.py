"""Seeded synthetic clusters, described without poolctl's own types so that plans can be checked against them."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from random import Random
from typing import NamedTuple

ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")
MACHINE_TYPES = [f"{family}.{size}xlarge" for family in ("c6i", "m6i", "r6i") for size in (2, 8, 24)]
RUNNING_TYPE = "m6i.8xlarge"
PODS_PER_NODE = 30
REPLICAS = 50


class Machine(NamedTuple):
    name: str
    millicores: int
    mebibytes: int
    pods: int
    price: float


class Group(NamedTuple):
    machine: Machine
    zone: str

    @property
    def name(self):
        return f"{self.machine.name.replace('.', '-')}-{self.zone[-1]}"


class Rule(Enum):
    NONE = auto()
    ZONE_SPREAD = auto()
    HOST_SPREAD = auto()
    ONE_ZONE = auto()  # pod affinity: all replicas share a zone
    NAMED_ZONE = auto()  # node affinity
    HOST_APART = auto()


class Service(NamedTuple):
    name: str
    namespace: str
    millicores: int
    mebibytes: int
    rule: Rule = Rule.NONE
    zone: str = ""  # for NAMED_ZONE


class Replica(NamedTuple):
    service: Service
    number: int
    node: str = ""

    @property
    def name(self):
        return f"{self.service.name}-7d9c6b5f48-{self.number:05}"

    @property
    def key(self):
        return f"{self.service.namespace}/{self.name}"


@dataclass(frozen=True)
class Cluster:
    groups: list[Group]
    nodes: dict[str, Group]
    pods: list[Replica]
    settings: dict

    def config(self):
        """As a config file holds it."""
        machines = dict.fromkeys(group.machine for group in self.groups)
        machine_types = [
            {
                "name": each.name,
                "allocatable": {"cpu": f"{each.millicores}m", "memory": f"{each.mebibytes}Mi", "pods": each.pods},
                "pricePerHour": each.price,
            }
            for each in machines
        ]
        groups = [{"name": each.name, "machineType": each.machine.name, "zone": each.zone} for each in self.groups]
        return {
            "apiVersion": "poolctl.io/v1",
            "kind": "AutoscalerConfig",
            "settings": self.settings,
            "machineTypes": machine_types,
            "pools": [{"name": "main", "nodeGroups": groups}],
        }


def steady(data: Path, nodes: int, seed: int = 0) -> Cluster:
    """Nodes in three zones, each running 30 pods that request about 80% of its CPU. `nodes` is a multiple of 50."""
    random = Random(seed)
    machines = _machines(data)
    groups = [Group(machines[name], zone) for name in MACHINE_TYPES for zone in ZONES]
    running = [group for group in groups if group.machine.name == RUNNING_TYPE]
    names = [f"node-{number:05}" for number in range(nodes)]
    pods = []
    for number, node in enumerate(_seats(names, random)):
        if number % REPLICAS == 0:
            service = _running_service(number // REPLICAS, random)
        pods.append(Replica(service, number % REPLICAS, node))
    return Cluster(groups, {name: running[number % len(ZONES)] for number, name in enumerate(names)}, pods, {})


def surge(data: Path, nodes: int, waiting: int = 5000, seed: int = 0) -> Cluster:
    """A steady cluster at which pods arrive, a fifth under each kind of rule."""
    cluster, random = steady(data, nodes, seed), Random(seed)
    services = [_arriving_service(number, random) for number in range(waiting // REPLICAS)]
    return replace(cluster, pods=cluster.pods + [Replica(each, n) for each in services for n in range(REPLICAS)])


def half_empty(data: Path, nodes: int, seed: int = 0, **settings) -> Cluster:
    """A steady cluster that has lost half of its services. Nodes may leave at once."""
    cluster = steady(data, nodes, seed)
    services = list(dict.fromkeys(pod.service for pod in cluster.pods))
    kept = set(Random(seed).sample(services, len(services) // 2))
    pods = [pod for pod in cluster.pods if pod.service in kept]
    return replace(cluster, pods=pods, settings={"scaleDownAfter": "0s", **settings})


def all_different(data: Path, nodes: int, waiting: int, seed: int = 0) -> Cluster:
    """A steady cluster at which pods arrive, no two of the same size."""
    cluster, random = steady(data, nodes, seed), Random(seed)
    sizes = [divmod(each, 16000) for each in random.sample(range(4000 * 16000), waiting)]
    jobs = [Service(f"job-{n}", "batch", 100 + cpu, 128 + memory) for n, (cpu, memory) in enumerate(sizes)]
    return replace(cluster, pods=cluster.pods + [Replica(job, 0) for job in jobs])


def _machines(data):
    with (data / "aws-machine-types.csv").open(newline="") as file:
        return {
            row["name"]: Machine(
                row["name"],
                int(row["allocatable_cpu_milli"]),
                int(row["allocatable_memory_mib"]),
                int(row["pods"]),
                float(row["usd_per_hour"]),
            )
            for row in csv.DictReader(file)
            if row["name"] in MACHINE_TYPES
        }


def _seats(names, random) -> Iterator[str]:
    """Every node, 30 times over. Each run of 50 has different nodes, and takes the zones in turn."""
    for _ in range(PODS_PER_NODE):
        shuffled = list(names)
        for zone in range(len(ZONES)):
            members = names[zone :: len(ZONES)]
            shuffled[zone :: len(ZONES)] = random.sample(members, len(members))
        yield from shuffled


def _running_service(number, random):
    rule = Rule.ZONE_SPREAD if number % 10 == 0 else Rule.HOST_APART if number % 30 == 1 else Rule.NONE
    size = random.choice((500, 750, 1000, 1000, 1000)), random.choice((512, 1024, 2048, 3072))
    return Service(f"svc-{number}", f"team-{number % 40}", *size, rule)


def _arriving_service(number, random):
    affinity = Rule.ONE_ZONE if number % 2 else Rule.NAMED_ZONE
    rule = (Rule.NONE, Rule.ZONE_SPREAD, Rule.HOST_SPREAD, affinity, Rule.HOST_APART)[number % 5]
    millicores = random.choice((250, 500, 1000, 2000, 4000, 6000))
    mebibytes = millicores * 1024 // 1000 * random.choice((1, 2, 4, 8))
    return Service(f"surge-{number}", f"team-{number % 40}", millicores, mebibytes, rule, random.choice(ZONES))
