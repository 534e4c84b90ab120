"""Stand-in pods for idle slots, so that reservations and headroom pass the same predicates as real pods."""

from collections.abc import Container, Iterable

from msgspec.structs import replace

from poolctl.config.schema import CapacityGroup, Headroom
from poolctl.model import keys
from poolctl.model.frozen import Labels
from poolctl.model.pod import AffinityTerm, Pod, PodSpec
from poolctl.model.selectors import LabelSelector
from poolctl.model.taints import Toleration, first_untolerated, tolerations_for
from poolctl.planner.state.buffers import Buffer
from poolctl.planner.state.groups import Group
from poolctl.snapshot.capacity_groups import CapacityGroups

_LABEL = "poolctl.io/slot"
# Above every real priority: room that a trough pod has borrowed still counts as idle.
_PRIORITY = 2**31
# Where a pool cannot grow for all, it grows for the config's slots first.
_TEAM_PRIORITY, _BUFFER_PRIORITY = _PRIORITY - 1, _PRIORITY - 2


class SlotPods:
    def __init__(
        self, reservations: CapacityGroups, buffers: Iterable[Buffer], groups: Iterable[Group], outages: Container[str]
    ) -> None:
        by_pool: dict[str, list[Group]] = {}
        for group in groups:
            by_pool.setdefault(group.pool.name, []).append(group)
        # By capacity group: a pod for each zone that gets an even share, then one for the slots that are left over.
        self.reserved = {
            name: _reserved(each, _zones(each, by_pool.get(each.pool, []), outages), name in reservations.of_teams)
            for name, each in reservations.by_name.items()
        }
        self.headroom = {
            pool: _headroom(pool, headroom, members)
            for pool, members in by_pool.items()
            if (headroom := members[0].policy.headroom)
        }
        self.buffers = {each.key: (_buffer(each.key, each.pod), each.slots) for each in buffers if each.pod}
        self.all = [
            *(pod for pods in self.reserved.values() for pod in pods),
            *self.headroom.values(),
            *(pod for pod, _ in self.buffers.values()),
        ]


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
    return _slot(pool, pool, headroom, tolerations_for(taints))


def _buffer(name: str, like: Pod) -> Pod:
    """A slot like this pod. It has none of its labels, since no real pod may count on a neighbour that is not there.

    So the rules that keep such pods apart are restated for the slots.
    """
    labels, spec = Labels({_LABEL: f"buffer {name}"}), like.spec
    own = LabelSelector.of(labels)
    apart = (each for each in spec.anti_affinity if each.selector and each.selector.matches(like.labels))
    spread = (each for each in spec.spread if each.required and each.selector and each.selector.matches(like.labels))
    spec = replace(
        spec,
        anti_affinity=(*spec.anti_affinity, *(AffinityTerm(own, each.topology_key) for each in apart)),
        spread=tuple(replace(each, selector=own, match_label_keys=()) for each in spread),
        preferred_affinity=(),
        priority=_BUFFER_PRIORITY,
        priority_class="",
        preemption_policy="",
        gates=(),
        disks=(),
        host_name="",
    )
    pools = Labels({keys.RESOURCE_POOLS[0]: ",".join(like.pools)})
    # Like a new replica, a slot gets its own claims from their templates.
    claims = tuple(replace(each, claim="") if each.template else each for each in like.device_claims if each.name)
    return Pod(like.namespace, name, spec, labels=labels, annotations=pools, device_claims=claims)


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


def _reserved(reservation: CapacityGroup, zones: list[str], of_team: bool) -> list[Pod]:
    pod = _slot(reservation.name, reservation.pool, reservation)
    if of_team:
        pod = replace(pod, spec=replace(pod.spec, priority=_TEAM_PRIORITY))
    if len(zones) < 2:
        return [pod]
    selectors = (Labels({**pod.spec.node_selector, keys.ZONE: zone}) for zone in zones)
    pinned = [replace(pod, labels=Labels(), spec=replace(pod.spec, node_selector=each)) for each in selectors]
    one_per_zone = AffinityTerm(LabelSelector.of(pod.labels), keys.ZONE)
    return [*pinned, replace(pod, spec=replace(pod.spec, anti_affinity=(one_per_zone,)))]
