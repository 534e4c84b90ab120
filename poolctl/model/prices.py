"""Quoted prices, which are part of a plan's input and of a snapshot, and the estimate that stands in for a missing one.

The field names of `Quote`, `PriceList` and `Prices` are a stored format. Every price is in US dollars an hour.
"""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from poolctl.model import keys
from poolctl.model.node import Node
from poolctl.model.resource_names import is_gpu
from poolctl.model.resources import CPU, MAX_AMOUNT, MEMORY, Resources
from poolctl.model.times import Instant

CapacityType = Literal["on-demand", "spot"]
MAX_PRICE = 1_000_000

# Least squares on the relative error, over the allocatable resources and on-demand prices of AWS's 228 x86 c, m and r
# types of generations 5 to 8 in us-east-1. A GPU is the median of what they leave unexplained. See docs/cost.md.
CORE_RATE = 0.0376
GIB_RATE = 0.00376
GPU_RATE = 0.82
# An assumption, not a fit: spot prices move by the hour and by zone.
SPOT_SHARE = 0.4

# What marks a node as spot. Any other value of one of these keys marks it as on-demand.
SPOT_LABELS = {
    "karpenter.sh/capacity-type": "spot",
    "eks.amazonaws.com/capacityType": "SPOT",
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "kubernetes.azure.com/scalesetpriority": "spot",
}
_ALSO_SPOT = {"cloud.google.com/gke-provisioning": "spot", "kubernetes.azure.com/priority": "spot"}
_CAPACITY_LABELS = SPOT_LABELS | _ALSO_SPOT | {"node.kubernetes.io/lifecycle": "spot"}
_SERVERLESS = (("eks.amazonaws.com/compute-type", "fargate"), ("type", "virtual-kubelet"))
_GPU_REPLICAS = ("nvidia.com/gpu.replicas", "cloud.google.com/gke-max-shared-clients-per-gpu")
# The zones us-east-1a, us-central1-a and eastus-1.
_ZONE = re.compile(r"([a-z]+(?:-[a-z]+)+-[0-9])[a-z]|([a-z]+-[a-z]+[0-9]+)-[a-z]|([a-z][a-z0-9]+)-[0-9]")


class _Stored(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class Quote(_Stored, frozen=True):
    name: str  # a machine type, or a GPU that is billed beside its machine
    per_hour: Annotated[float, Meta(ge=0, le=MAX_PRICE)]
    capacity_type: CapacityType = "on-demand"
    place: str = ""  # a zone or a region; empty means anywhere
    # About what a node of it offers, where the source tells. Only `poolctl cost` reads these, to suggest other types.
    allocatable: dict[str, Annotated[int, Meta(ge=0, le=MAX_AMOUNT)]] = {}
    arch: str = ""


class PriceList(_Stored, frozen=True):
    source: str  # `file`, or the name of a price service
    quotes: tuple[Quote, ...] = ()
    region: str = ""
    fetched: Instant | None = None


class Prices(_Stored, frozen=True):
    lists: tuple[PriceList, ...] = ()  # the first that has a price gives it
    discount: Annotated[float, Meta(ge=0, lt=1)] | None = None  # overrides settings.priceDiscount


def capacity_type_of(node: Node, default: CapacityType = "on-demand") -> CapacityType:
    said = [node.labels[key] == spot for key, spot in _CAPACITY_LABELS.items() if key in node.labels]
    return default if not said else "spot" if any(said) else "on-demand"


def is_serverless(node: Node) -> bool:
    """Whether the node is billed by its pods, whatever size it reports."""
    return any(node.labels.get(key) == value for key, value in _SERVERLESS)


def region_of_zone(zone: str) -> str:
    return match[match.lastindex or 0] if (match := _ZONE.fullmatch(zone)) else ""


def region_of(node: Node) -> str:
    return node.label(*keys.REGIONS) or region_of_zone(node.zone)


def gpus_in(resources: Resources) -> float:
    """Whole GPUs. A MIG slice such as mig-2g.10gb is two of a GPU's seven parts; GPU memory is not counted."""
    total = 0.0
    for name, amount in resources.items():
        if part := re.search(r"/mig-([1-7])g", name):
            total += amount * int(part[1]) / 7
        elif is_gpu(name) and not re.search("mem|core", name):
            total += amount
    return total


def physical_gpus(node: Node) -> float:
    """A GPU that is shared in time is advertised several times over."""
    advertised = gpus_in(node.allocatable)
    replicas = node.label(*_GPU_REPLICAS) or ""
    return advertised / max(int(replicas), 1) if re.fullmatch("[0-9]{1,4}", replicas) else advertised


def estimate(resources: Resources, gpus: float) -> float:
    """About what so much costs on demand."""
    return resources[CPU] / 1000 * CORE_RATE + resources[MEMORY] / 2**30 * GIB_RATE + gpus * GPU_RATE
