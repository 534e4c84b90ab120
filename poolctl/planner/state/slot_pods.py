"""Stand-in pods for idle slots, so that reservations and headroom pass the same predicates as real pods."""

from collections.abc import Container, Iterable

from msgspec.structs import replace

from poolctl.config.schema import CapacityGroup, Config, Headroom
from poolctl.model import keys
from poolctl.model.frozen import Labels
from poolctl.model.pod import AffinityTerm, Pod, PodSpec
from poolctl.model.selectors import LabelSelector
from poolctl.model.taints import Toleration, first_untolerated
from poolctl.planner.state.groups import Group

_LABEL = "poolctl.io/slot"
# Above every real priority: room that a trough pod has borrowed still counts as idle.
_PRIORITY = 2**31


class SlotPods:
    def __init__(self, config: Config, groups: Iterable[Group], outages: Container[str]) -> None:
        by_pool: dict[str, list[Group]] = {}
        for group in groups:
            by_pool.setdefault(group.pool.name, []).append(group)
        # By capacity group: a pod for each zone that gets an even share, then one for the slots that are left over.
        self.reserved = {
            each.name: _reserved(each, _zones(each, by_pool.get(each.pool, []), outages))
            for each in config.capacity_groups
        }
        self.headroom = {
            pool: _headroom(pool, headroom, members)
            for pool, members in by_pool.items()
            if (headroom := members[0].policy.headroom)
        }
        self.all = [*(pod for pods in self.reserved.values() for pod in pods), *self.headroom.values()]


def _slot(name: str, pool: str, shape: CapacityGroup | Headroom, tolerations: Iterable[Toleration] = ()) -> Pod:
    spec = PodSpec(
        requests=shape.resources,
        scored_requests=shape.resources,
        qos="Burstable",
        node_selector=shape.node_selector,
        tolerations=(*shape.tolerations, *tolerations),
        priority=_PRIORITY,
    )
    return Pod("", name, spec, labels=Labels({_LABEL: name}), annotations=Labels({keys.RESOURCE_POOLS[0]: pool}))


def _headroom(pool: str, headroom: Headroom, groups: list[Group]) -> Pod:
    """Whatever runs in a pool tolerates the taints that all its nodes have."""
    taints = set.intersection(*(set(group.template.taints) for group in groups))
    return _slot(pool, pool, headroom, (Toleration(t.key, "Equal", t.value, t.effect) for t in sorted(taints)))


def _zones(reservation: CapacityGroup, groups: list[Group], outages: Container[str]) -> list[str]:
    if not reservation.zone_balance:
        return []
    suitable = (
        variant.zone
        for group in groups
        for variant in group.variants
        if reservation.node_selector.items() <= variant.labels.items()
        and variant.allocatable.covers(reservation.resources)
        and first_untolerated(variant.taints, reservation.tolerations) is None
    )
    return sorted({zone for zone in suitable if zone and zone not in outages})


def _reserved(reservation: CapacityGroup, zones: list[str]) -> list[Pod]:
    pod = _slot(reservation.name, reservation.pool, reservation)
    if len(zones) < 2:
        return [pod]
    selectors = (Labels({**pod.spec.node_selector, keys.ZONE: zone}) for zone in zones)
    pinned = [replace(pod, labels=Labels(), spec=replace(pod.spec, node_selector=each)) for each in selectors]
    one_per_zone = AffinityTerm(LabelSelector.of(pod.labels), keys.ZONE)
    return [*pinned, replace(pod, spec=replace(pod.spec, anti_affinity=(one_per_zone,)))]
