"""A small catalogue, and short ways to have a group choose from it."""

from collections import Counter

from poolctl.model import keys
from poolctl.model.prices import PriceList, Prices, Quote
from poolctl.testing import a_node, a_pod
from tests.planner.plans import LONG_AGO, a_config

ZONES = ["us-east-1a", "us-east-1b", "us-east-1c"]
A, B, C = ZONES
GPU = "nvidia.com/gpu"
# Cores, GiB and price.
TYPES = {
    "c6i.large": (2, 4, 0.09),
    "c6i.xlarge": (4, 8, 0.17),
    "c6i.4xlarge": (16, 32, 0.66),
    "c5.xlarge": (4, 8, 0.18),
    "m6i.xlarge": (4, 16, 0.2),
    "m6i.4xlarge": (16, 64, 0.79),
    "r6i.xlarge": (4, 32, 0.25),
    "c7g.xlarge": (4, 8, 0.14),
    "g5.xlarge": (4, 16, 1.0),
}


def a_type(name, cpu, memory, price, **fields):
    allocatable = {"cpu": cpu, "memory": f"{memory}Gi", "pods": 30} | ({GPU: 1} if name.startswith("g5") else {})
    return {"name": name, "allocatable": allocatable, **({"pricePerHour": price} if price else {}), **fields}


def choosing(*others, group=None, types=TYPES, pool=None, settings=None, top=None, **choose):
    """A config with the group `any`. The keywords that are left are its `choose`."""
    own = {"name": "any", "choose": {"zones": ZONES, **choose}, **(group or {})}
    config = a_config(own, *others, settings=settings, **(pool or {}))
    return config | {"machineTypes": [a_type(name, *facts) for name, facts in types.items()], **(top or {})}


def requires(key, operator, *values):
    return [{"key": key, "operator": operator, "values": list(values)}]


def chosen(name, machine_type, zone=A, capacity_type="on-demand", labels=None, **options):
    """An old node of the group."""
    cpu, memory, _ = TYPES[machine_type]
    given = {"cpu": cpu, "memory": f"{memory}Gi", "pods": 30, "created": LONG_AGO, "group": "any", **options}
    labels = {keys.CAPACITY_TYPE: capacity_type, keys.ARCH: "amd64", **(labels or {})}
    return a_node(name, machine_type=machine_type, zone=zone, pool="main", labels=labels, **given)


def replicas(count, name="web", **options):
    given = {"cpu": 3, "memory": "1Gi", "labels": {"app": name}, "owner": f"ReplicaSet/{name}", **options}
    return [a_pod(f"{name}-{number}", **given) for number in range(count)]


def spot_prices(share=0.4, **by_family):
    """Each type's spot price is a share of its on-demand one, in every zone."""
    quotes = (
        Quote(name, round(price * by_family.get(name.partition(".")[0], share), 6), "spot")
        for name, (_, _, price) in TYPES.items()
    )
    return Prices((PriceList("file", tuple(quotes)),))


def bought(plan, field="machine_type"):
    return dict(Counter(getattr(each, field) for each in plan.new_nodes))
