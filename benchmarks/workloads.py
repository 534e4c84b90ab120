"""Pods that all wait at once on an empty cluster, and the machines on sale for them."""

import csv
from dataclasses import dataclass, replace
from random import Random

from poolctl.model import keys
from poolctl.testing import a_pod, a_spread, a_term

TRACE = "openb_pod_list_default.csv"
MACHINE_LIST = "aws-machine-types.csv"
GPU = "nvidia.com/gpu"
CPU_TYPES = [f"{family}.{size}xlarge" for family in ("c6i", "m6i", "r6i") for size in (2, 8, 24)]
GPU_TYPES = ["g4dn.2xlarge", "g4dn.4xlarge", "g4dn.8xlarge", "g4dn.12xlarge", "g4dn.metal", "g5.48xlarge"]
ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")
RULES = ("plain", "zone spread", "host spread", "zone affinity", "host anti-affinity")
# Millicores, and GiB for each core.
WIDE_SHAPES = (250, 500, 1000, 1500, 2000, 3000, 4000, 8000), (1, 2, 4, 6, 8)
USUAL_SHAPES = (250, 500, 1000, 2000, 4000), (1, 2, 4, 8)
CREATED = "2026-01-01T00:00:00Z"
NOW = "2026-01-02T00:00:00Z"


@dataclass(frozen=True)
class Machine:
    name: str
    room: tuple[int, int, int, int]  # millicores, MiB, GPUs, pods
    price: float

    def holds(self, pod):
        return all(asked <= offered for asked, offered in zip(pod.requests, self.room, strict=True))

    def as_config(self):
        cpu, memory, gpus, pods = self.room
        allocatable = {"cpu": f"{cpu}m", "memory": f"{memory}Mi", "pods": pods} | ({GPU: gpus} if gpus else {})
        return {"name": self.name, "allocatable": allocatable, "pricePerHour": self.price}


@dataclass(frozen=True)
class Pod:
    name: str
    requests: tuple[int, int, int, int]  # as Machine.room
    service: str = ""
    rule: str = "plain"

    def as_manifest(self):
        cpu, memory, gpus, _ = self.requests
        labels = {"app": self.service} if self.service else None
        return a_pod(
            self.name,
            cpu=f"{cpu}m",
            memory=f"{memory}Mi",
            requests={GPU: gpus} if gpus else None,
            labels=labels,
            owner=f"ReplicaSet/{self.service or self.name}",
            created=CREATED,
            **placement_rule(self.rule, labels),
        )


@dataclass(frozen=True)
class Workload:
    pods: list[Pod]
    machines: list[Machine]
    zones: tuple[str, ...] = ZONES[:1]
    chooses = False

    @property
    def groups(self):
        """The machine and zone of each node group, by its name."""
        return {f"{m.name.replace('.', '-')}-{zone[-1]}": (m, zone) for m in self.machines for zone in self.zones}

    def machine_of(self, node):
        """The machine and zone of one of a plan's new nodes."""
        return self.groups[node["nodeGroup"]]

    def manifests(self):
        return [pod.as_manifest() for pod in self.pods]

    def config(self, *, steered=False, boot_seconds=0):
        """One pool with a simulated node group for each machine and zone. Every setting is the default."""
        shared = {
            "maxSize": 5000,
            "steered": steered,
            "provider": {"type": "simulated", "bootTime": f"{boot_seconds}s"},
        }
        groups = [
            {"name": name, "machineType": m.name, "zone": zone, **shared} for name, (m, zone) in self.groups.items()
        ]
        return {
            "apiVersion": "poolctl.io/v1",
            "kind": "AutoscalerConfig",
            "machineTypes": [machine.as_config() for machine in self.machines],
            "pools": [{"name": "main", "nodeGroups": groups}],
        }


def placement_rule(rule, labels):
    """One of RULES over the pods with these labels, as options of `a_pod`."""
    if rule == "plain":
        return {}
    return {
        "zone spread": {"spread": [a_spread(labels)]},
        "host spread": {"spread": [a_spread(labels, keys.HOSTNAME)]},
        "zone affinity": {"near": [a_term(labels, keys.ZONE)]},
        "host anti-affinity": {"apart": [a_term(labels)]},
    }[rule]


def machines(data, names):
    with open(data / MACHINE_LIST, newline="") as file:
        rows = {row["name"]: row for row in csv.DictReader(file)}
    columns = ("allocatable_cpu_milli", "allocatable_memory_mib", "nvidia_gpus", "pods")
    return [
        Machine(n, tuple(int(rows[n][column]) for column in columns), float(rows[n]["usd_per_hour"])) for n in names
    ]


def trace(data, start=0, pods=1000):
    """A stretch of the trace's pods that fit some machine. With the defaults, the reference workload."""
    on_sale = machines(data, CPU_TYPES + GPU_TYPES)
    with open(data / TRACE, newline="") as file:
        listed = [
            Pod(row["name"], (int(row["cpu_milli"]), int(row["memory_mib"]), int(row["num_gpu"]), 1))
            for row in csv.DictReader(file)
        ]
    fitting = [pod for pod in listed if any(machine.holds(pod) for machine in on_sale)]
    return Workload(fitting[start : start + pods], on_sale)


def services(data, seed, rules=RULES[:1], zones=ZONES[:1], shapes=WIDE_SHAPES):
    """40 services of 5 to 45 replicas, which arrive one service after another. They take the `rules` in turn."""
    random, pods, (millicores, gibibytes_per_core) = Random(seed), [], shapes
    for number in range(40):
        cpu = random.choice(millicores)
        requests = cpu, cpu * random.choice(gibibytes_per_core) * 1024 // 1000, 0, 1
        name, rule = f"service-{number:02}", rules[number % len(rules)]
        pods += [Pod(f"{name}-{replica:02}", requests, name, rule) for replica in range(random.randint(5, 45))]
    return Workload(pods, machines(data, CPU_TYPES), zones)


def interleaved(data, seed):
    """Services of the usual shapes, which all scale up at once."""
    workload = services(data, seed, shapes=USUAL_SHAPES)
    return replace(workload, pods=Random(seed).sample(workload.pods, len(workload.pods)))
