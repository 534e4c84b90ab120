"""The pod that a row of arrivals describes."""

from dataclasses import dataclass, field
from functools import lru_cache

from msgspec.structs import replace

from poolctl.model import keys
from poolctl.model.frozen import Labels
from poolctl.model.pod import AffinityTerm, Owner, Pod, PodSpec, SpreadConstraint
from poolctl.model.resources import CPU, MEMORY, Resources
from poolctl.model.selectors import LabelSelector, NodeSelectorTerm, Requirement
from poolctl.model.taints import Toleration

GPU = "nvidia.com/gpu"
DOMAINS = {"zone": keys.ZONE, "host": keys.HOSTNAME}
# What the scheduler's scores assume of a container that requests none.
_ASSUMED = {CPU: 100, MEMORY: 200 * 2**20}


@dataclass(frozen=True, slots=True)
class Shape:
    """All that a row says of its pods but their name."""

    cpu: int
    memory: int
    gpu: int = 0
    namespace: str = "default"
    app: str = ""
    priority: int = 0
    priority_class: str = ""
    pools: tuple[str, ...] = ()
    capacity_group: str = ""
    node_selector: Labels = field(default_factory=Labels)
    tolerates: tuple[str, ...] = ()
    spread: str = ""  # a key of DOMAINS
    apart: str = ""
    evictable: bool = True


def pod_of(shape: Shape, name: str) -> Pod:
    """Rows with no app are Jobs, one for each name."""
    template = _template(shape)
    return replace(template, name=name, owner=template.owner or Owner("Job", name, f"{shape.namespace}/job/{name}"))


@lru_cache(maxsize=16384)
def _template(shape: Shape) -> Pod:
    """Equal shapes share their parts, by which the planner finds their class quickly."""
    labels = Labels({"app": shape.app} if shape.app else {})
    peers = LabelSelector.of(labels)
    requests = {CPU: shape.cpu, MEMORY: shape.memory, GPU: shape.gpu}
    # As the ExtendedResourceToleration admission plug-in does.
    tolerated = (*shape.tolerates, *[GPU] * bool(shape.gpu))
    in_pools = NodeSelectorTerm((Requirement(keys.POOL, "In", shape.pools),))
    spec = PodSpec(
        requests=Resources((name, amount) for name, amount in requests.items() if amount),
        scored_requests=Resources((name, requests[name] or amount) for name, amount in _ASSUMED.items()),
        qos="Burstable" if shape.cpu or shape.memory else "BestEffort",
        node_selector=shape.node_selector,
        node_affinity=(in_pools,) if shape.pools else None,
        tolerations=tuple(Toleration(key, "Exists") for key in tolerated),
        anti_affinity=(AffinityTerm(peers, DOMAINS[shape.apart]),) if shape.apart else (),
        spread=(SpreadConstraint(peers, DOMAINS[shape.spread]),) if shape.spread else (),
        priority=shape.priority,
        priority_class=shape.priority_class,
    )
    annotations = {
        keys.RESOURCE_POOLS[0]: ",".join(shape.pools),
        keys.CAPACITY_GROUP[0]: shape.capacity_group,
        keys.SAFE_TO_EVICT: "" if shape.evictable else "false",
    }
    return Pod(
        shape.namespace,
        "",
        spec,
        labels=labels,
        annotations=Labels((key, value) for key, value in annotations.items() if value),
        owner=Owner("ReplicaSet", shape.app, f"{shape.namespace}/{shape.app}") if shape.app else None,
    )
