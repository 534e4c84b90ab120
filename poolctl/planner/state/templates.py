"""What a group's next node will look like.

The cluster is believed before anything that is said about it. The order is: the group's working nodes of that machine
type, then comparable nodes of other groups, then the config and the provider. Between those two the config wins, since
it is how an operator corrects a provider's estimate. Nodes that booted before the config was edited do not overrule it.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product, takewhile

from msgspec.structs import replace

from poolctl.config.schema import Config, NodeGroup, Pool
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.devices import DeviceSet
from poolctl.model.frozen import FrozenMap, Labels
from poolctl.model.groups import MachineTemplate
from poolctl.model.node import Node
from poolctl.model.offerings import OfferingKey
from poolctl.model.resource_names import is_extended
from poolctl.model.resources import CPU, EPHEMERAL_STORAGE, KUBELET_DEFAULT_PODS, MEMORY, PODS, Resources
from poolctl.model.taints import Taint
from poolctl.planner.state.configured import as_listed, config_digest, described_node, machine_types_by_name, named
from poolctl.planner.state.listing import Listing
from poolctl.planner.state.live_nodes import LiveNodes, newest, of_type, operating_system
from poolctl.planner.state.local_storage import LocalStorage
from poolctl.planner.state.new_devices import common_devices, new_devices
from poolctl.planner.state.node_labels import NodeLabels, as_capacity_type
from poolctl.snapshot.devices.published import Published
from poolctl.snapshot.node_states import Expected, advertises

# One odd node among the last three is outvoted, and two in a row are believed.
_LATEST = 3
_NO_TYPE = "<none>"  # no node is of this machine type
# AKS puts it on every spot node.
_AZURE_SPOT = Taint("kubernetes.azure.com/scalesetpriority", "spot")


class Templates:
    def __init__(self, state: ClusterState, config: Config, live: LiveNodes) -> None:
        self._state, self._config, self.live = state, config, live
        self._labels, self._storage = NodeLabels(state, config, live), LocalStorage(state)
        self._volume_limits = {each.name: each.limits for each in state.csi_nodes}
        self._described = machine_types_by_name(config)
        self._published = Published(state.resource_slices)
        self._by_system: dict[str, Node] = {}

    def of(
        self, pool: Pool, group: NodeGroup, nodes: Sequence[Node], expected: Expected, told: MachineTemplate | None
    ) -> Node:
        """`nodes` are the group's healthy ones, and `told` is what its provider says."""
        told, nodes = told or MachineTemplate(), self.live.sample(nodes)
        since_edit = self._since_edit(pool, group, nodes)
        edited = bool(nodes) and not since_edit
        hint = Node("", labels=Labels(told.labels))
        types = group.machine_types or sorted({node.machine_type for node in nodes}) or [hint.machine_type]
        seen = sorted({node.zone for node in nodes})
        # Nodes that all turn up elsewhere show that the config has the zones wrong.
        said = group.zones or sorted(told.zones)
        misplaced = bool(seen) and all(seen) and not edited and not set(seen) & set(said)
        zones = seen if misplaced else said or seen or [hint.zone]
        variants = []
        for machine_type, zone in product(types, zones):
            given = described_node(self._described, pool, group, machine_type, zone)
            variant = self._completed(given, since_edit or nodes, expected, told, spot=group.capacity_type == "spot")
            outdated = edited or (not nodes and self._twins_predate_an_edit(variant))
            variants.append(_overruled(variant, given) if outdated else variant)
        return variants[0] if len(variants) == 1 else either_of(variants)

    def parts(
        self,
        pool: Pool,
        group: NodeGroup,
        nodes: Sequence[Node],
        expected: Expected,
        told: MachineTemplate | None,
        listing: Listing,
    ) -> dict[OfferingKey, Node]:
        """For a group that chooses: a node of no type in each place, and what live nodes show of their types."""
        told, nodes = told or MachineTemplate(), self.live.sample(node for node in nodes if node.machine_type)
        since_edit = self._since_edit(pool, group, nodes)
        shared, peers = described_node({}, pool, group, "", ""), since_edit or nodes

        def learnt(key: OfferingKey, peers: Sequence[Node]) -> Node:
            given, spot = as_listed(shared, listing, key), key.capacity_type == "spot"
            node = self._completed(given, peers, expected, told, spot=spot)
            node = _overruled(node, shared) if nodes and not since_edit else node
            # A taint named after a device comes with the types that have one, unless all are said to get it.
            absent = {name for each in peers for name in each.allocatable} - node.allocatable.keys()
            said = (*shared.taints, *told.taints)
            node = replace(node, taints=tuple(each for each in node.taints if each.key not in absent or each in said))
            return replace(
                node,
                labels=Labels(as_capacity_type(node.labels, spot=spot) | listing.labels(key._replace(machine_type=""))),
            )

        parts = {key: learnt(key._replace(machine_type=_NO_TYPE), peers) for key in (OfferingKey(), *listing.places)}
        anywhere = parts[OfferingKey()]
        # All its machines get the same disk. Devices, like cores, come with the type.
        common = {**anywhere.allocatable, **_usual(node.allocatable for node in self.live.complete(peers))}
        common = {
            name: amount for name, amount in common.items() if name not in (CPU, MEMORY) and not is_extended(name)
        }
        parts[OfferingKey()] = replace(anywhere, allocatable=Resources(common | {PODS: anywhere.allocatable[PODS]}))
        system = operating_system(anywhere.labels)
        for name in sorted(self.live.machine_types & listing.types.keys()):
            own = of_type(peers, name)
            if own or self.live.comparable(system, name):
                node = learnt(OfferingKey(name), own or peers)
                # Each type is learnt apart, so a node of another type that booted since an edit settles nothing.
                if name in self._described and not of_type(since_edit, name) and self._twins_predate_an_edit(node):
                    node = replace(node, allocatable=Resources(node.allocatable | self._described[name].allocatable))
                labels = self._labels.of_type_alone(node.labels, anywhere.labels)
                allocatable = Resources(sorted((common | node.allocatable).items()))
                parts[OfferingKey(name)] = replace(node, allocatable=allocatable, labels=Labels(labels))
        return parts

    def _since_edit(self, pool: Pool, group: NodeGroup, nodes: Sequence[Node]) -> list[Node]:
        digest = config_digest(self._config, pool, group) if nodes else ""
        return list(takewhile(lambda node: node.annotations.get(keys.BOOTED_AS, digest) == digest, nodes))

    def _twins_predate_an_edit(self, variant: Node) -> bool:
        """An empty group learns from other groups' nodes, which must not overrule an edit either."""
        twins = (
            self.live.comparable(operating_system(variant.labels), variant.machine_type) if variant.machine_type else []
        )
        booted_as = {node.annotations.get(keys.BOOTED_AS) for node in twins}
        return bool(twins) and None not in booted_as and booted_as.isdisjoint(self._digests)

    @cached_property
    def _digests(self) -> set[str]:
        return {config_digest(self._config, pool, group) for pool, group in self._config.node_groups}

    def as_settled(self, node: Node, template: Node) -> Node:
        """A young node, with what its drivers have yet to add and report."""
        variant = _form_of(node, template)
        return replace(
            node,
            labels=Labels(named(variant, node.name).labels | node.labels),
            volume_limits=variant.volume_limits,
            devices=node.devices or variant.devices,
            storage=node.storage if self._storage.reports_on(node) else variant.storage,
        )

    def as_booted(self, node: Node, template: Node, expected: Expected) -> Node:
        """A booting node, as it will be."""
        variant = _form_of(node, template)
        advertised = Resources(item for item in node.allocatable.items() if item[1])
        awaited = {name: amount for name, amount in variant.allocatable.items() if not expected.is_offered(node, name)}
        return replace(
            self.as_settled(node, template),
            ready=True,
            allocatable=Resources(awaited | advertised),
            taints=tuple(
                taint
                for taint in node.taints
                if not expected.is_startup(taint) and (taint in variant.taints or not expected.is_fault(taint))
            ),
            features=node.features or variant.features,
        )

    def _completed(
        self, given: Node, nodes: Sequence[Node], expected: Expected, told: MachineTemplate, *, spot: bool
    ) -> Node:
        labels = self._labels.of(told.labels | given.labels, nodes, spot=spot)
        system, machine_type = operating_system(labels), given.machine_type
        alike = of_type(nodes, machine_type)
        twins = self.live.comparable(system, machine_type) if machine_type else []
        sample, anyone = self.live.complete(alike), self._common_to_all(system)
        allocatable = self._allocatable(given, told, alike, twins)
        if not alike:
            allocatable = {**anyone.allocatable, **allocatable}
        if expected.drivers and alike:
            # Its nodes publish devices in place of these resources.
            allocatable = {
                name: amount
                for name, amount in allocatable.items()
                if not all(expected.drivers.stand_for(node, name) and not node.allocatable[name] for node in alike)
            }
        taints = _taints(given, told, self.live.complete(node for node in nodes if not node.unschedulable), expected)
        if not nodes and labels.get(_AZURE_SPOT.key) == _AZURE_SPOT.value:
            taints.append(_AZURE_SPOT)
        limits = {**anyone.volume_limits, **told.volume_limits, **given.volume_limits}
        return Node(
            "",
            allocatable=Resources(sorted(allocatable.items())),
            labels=Labels(labels),
            taints=tuple(dict.fromkeys(taint for taint in taints if not expected.is_startup(taint))),
            volume_limits=FrozenMap(limits | self._limits(twins) | self._limits(sample)),
            features=_shared_features(newest(nodes, _LATEST) or [anyone]),
            storage=self._storage.when_new(sample or twins),
            devices=self._devices(given, told, sample, twins),
        )

    def _devices(
        self, given: Node, told: MachineTemplate, alike: Sequence[Node], twins: Sequence[Node]
    ) -> tuple[DeviceSet, ...]:
        if not self._state.device_classes:
            return ()
        said = (*given.devices, *(each for each in told.devices if all(each.driver != g.driver for g in given.devices)))
        overdue = any(node.created <= self.live.now - self._config.settings.provision_timeout for node in alike)
        return new_devices(self._published, said, alike, twins, overdue=overdue)

    def _common_to_all(self, system: str) -> Node:
        """The disk, attach limits and features of a node of which nothing else is known."""
        if system not in self._by_system:
            nodes = self.live.comparable(system)
            limits = FrozenMap(self._limits(nodes))
            # The root disk does not follow from the machine type, and every kubelet reports one.
            least = min((node.allocatable[EPHEMERAL_STORAGE] for node in nodes), default=0)
            disk = Resources({EPHEMERAL_STORAGE: least} if least else {})
            self._by_system[system] = Node("", allocatable=disk, volume_limits=limits, features=_shared_features(nodes))
        return self._by_system[system]

    def _allocatable(
        self, given: Node, told: MachineTemplate, alike: Sequence[Node], twins: Sequence[Node]
    ) -> dict[str, int]:
        elsewhere = _usual(node.allocatable for node in twins)
        said = {PODS: KUBELET_DEFAULT_PODS, **(told.allocatable or elsewhere), **given.allocatable}
        if not alike:
            # Devices, disks and the pod limit depend on how a group is set up, so other groups only fill gaps in those.
            return said | {name: elsewhere[name] for name in (CPU, MEMORY) if name in elsewhere}
        since = newest(alike, _LATEST)[-1].created
        latest = newest(node for node in alike if node.created >= since)
        # The latest may be too young to have advertised their devices.
        settled = _usual(node.allocatable for node in self.live.complete(alike))
        real = Resources(settled | _usual(node.allocatable for node in latest))
        claimed = {PODS: KUBELET_DEFAULT_PODS, **told.allocatable, **given.allocatable}
        return {name: amount for name, amount in claimed.items() if not self._is_refuted(name, real, alike)} | real

    def _is_refuted(self, name: str, real: Resources, nodes: Sequence[Node]) -> bool:
        """Whether the nodes show that they do not offer a resource that they are said to."""
        if not is_extended(name):
            return all(node.allocatable.get(name) == 0 for node in nodes)
        if advertises(real, name):
            return True
        old = [node for node in nodes if node.created <= self.live.now - self._config.settings.provision_timeout]
        # An amount of zero means that the plug-in is down. Pods may also get a device from a resource driver.
        return bool(old) and not any(name in node.allocatable or (node.name, name) in self._in_use for node in nodes)

    @cached_property
    def _in_use(self) -> set[tuple[str, str]]:
        pods = (pod for pod in self._state.pods if pod.node_name)
        return {(pod.node_name, name) for pod in pods for name in pod.spec.requests if "/" in name}

    def _limits(self, nodes: Sequence[Node]) -> dict[str, int]:
        return _usual(filter(None, (self._volume_limits.get(node.name) for node in nodes)))


def _overruled(learnt: Node, given: Node) -> Node:
    taints = {(taint.key, taint.effect): taint for taint in (*learnt.taints, *given.taints)}
    return replace(
        learnt,
        allocatable=Resources(learnt.allocatable | given.allocatable),
        labels=Labels(learnt.labels | given.labels),
        taints=tuple(taints.values()),
        devices=given.devices or learnt.devices,
    )


def _form_of(node: Node, template: Node) -> Node:
    """The template, narrowed by what a registered node shows of its machine type and zone."""
    variants = template.alternatives or (template,)
    variants = tuple(variant for variant in variants if variant.machine_type == node.machine_type) or variants
    variants = tuple(variant for variant in variants if variant.zone == node.zone) or variants
    variant = variants[0] if len(variants) == 1 else either_of(variants)
    if node.zone in ("", variant.zone):
        return variant
    # It is in a zone that nobody expected, so labels that name the expected one are wrong.
    return replace(
        variant, labels=Labels((k, node.zone if v == variant.zone else v) for k, v in variant.labels.items())
    )


def _taints(given: Node, told: MachineTemplate, nodes: Sequence[Node], expected: Expected) -> list[Taint]:
    """`nodes` leaves out cordoned ones: whatever cordoned them may have tainted them too."""
    seen = set.intersection(*(set(node.taints) for node in nodes)) if nodes else set(told.taints)
    lasting = {(taint.key, taint.effect): taint for taint in sorted(seen) if expected.is_lasting(taint)}
    said = {(taint.key, taint.effect): taint for taint in given.taints}
    if not nodes:
        return [*said.values(), *(taint for key, taint in lasting.items() if key not in said)]
    if said and len(nodes) == 1:
        # A further taint on a single node is more likely an operator's than one that the config forgot.
        lasting = {key: taint for key, taint in lasting.items() if key in said or taint in told.taints}
    return list((said | lasting).values())


def _shared_features(nodes: Sequence[Node]) -> tuple[str, ...]:
    return tuple(name for name in nodes[0].features if all(name in node.features for node in nodes)) if nodes else ()


def _usual(samples: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """For each key that at least half of them list, its most common amount; of equally common ones, the least."""
    samples = list(samples)
    listed = Counter(key for sample in samples for key in sample)
    seen = Counter(item for each in samples for item in each.items() if item[1] and 2 * listed[item[0]] >= len(samples))
    return dict(sorted(seen, key=lambda item: (seen[item], -item[1])))


def either_of(variants: Sequence[Node]) -> Node:
    """What every one of the nodes that the cloud could pick offers."""
    drivers = {driver for variant in variants for driver in variant.volume_limits}
    return Node(
        "",
        allocatable=Resources(
            (name, min(variant.allocatable[name] for variant in variants)) for name in variants[0].allocatable
        ),
        labels=Labels(
            item for item in variants[0].labels.items() if all(item in variant.labels.items() for variant in variants)
        ),
        taints=tuple(dict.fromkeys(taint for variant in variants for taint in variant.taints)),
        volume_limits=FrozenMap(
            (driver, min(variant.volume_limits[driver] for variant in variants if driver in variant.volume_limits))
            for driver in sorted(drivers)
        ),
        alternatives=tuple(variants),
        features=_shared_features(variants),
        devices=common_devices(variants),
        storage=FrozenMap(
            (name, min(variant.storage.get(name, 0) for variant in variants)) for name in variants[0].storage
        ),
    )
