"""What a node costs: by the config, else by a table or a cloud's price service, else by an estimate.

A node that is prepaid costs nothing more.
"""

from functools import cached_property
from typing import NamedTuple

from poolctl.config.schema import Config, NodeGroup
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.node import Node
from poolctl.model.prices import SPOT_SHARE, CapacityType, capacity_type_of, estimate, physical_gpus, region_of
from poolctl.planner.state.prepaid import Commitment, commitments_of, cover
from poolctl.snapshot.membership import node_groups

CONFIG, ESTIMATE, PREPAID = "config", "estimate", "prepaid"
_GOOGLE_GPU = "cloud.google.com/gke-accelerator"


class Price(NamedTuple):
    per_hour: float
    source: str  # CONFIG, ESTIMATE, PREPAID or a price list's
    on_demand_for_spot: bool = False  # a spot machine has the config's price for on-demand ones

    @property
    def quoted(self) -> float | None:
        """What may justify a replacement or count towards a limit. An estimate may not."""
        return None if self.source == ESTIMATE else self.per_hour


class PriceBook:
    def __init__(self, state: ClusterState, config: Config) -> None:
        self._state, self._config = state, config
        self._types = {each.name: each.price_per_hour for each in config.machine_types}
        given = state.prices.discount
        self.discount = float(config.settings.price_discount) if given is None else given
        self._by_node: dict[tuple[int, int], tuple[Node, NodeGroup | None, Price]] = {}
        self.commitments = commitments_of(config.prepaid)
        self.prepaid = self._cover_nodes() if config.prepaid else {}  # by node name

    def _cover_nodes(self) -> dict[str, Commitment]:
        """The oldest first, so that a new node never takes another's place."""
        groups, group_of = (
            {each.name: each for _, each in self._config.node_groups},
            node_groups(self._state, self._config),
        )
        found = {}
        for node in sorted(self._state.nodes, key=lambda node: (node.created, node.name)):
            group = groups.get(group_of.get(node.name, ""))
            if group and (commitment := cover(self.commitments, node, group, self.look_up(node, group).per_hour)):
                found[node.name] = commitment
        return found

    def of(self, node: Node, group: NodeGroup | None) -> Price:
        """A real node or a template, by its own machine type, zone and capacity type."""
        if node.name in self.prepaid:
            return Price(0.0, PREPAID)
        key = id(node), id(group)
        if key not in self._by_node:
            # Holding the two keeps their ids from being used again.
            self._by_node[key] = node, group, self.look_up(node, group)
        return self._by_node[key][2]

    @property
    def inputs(self) -> object:
        """All that a template's price depends on, besides the config's machine types."""
        return self._state.prices, self.discount, self._state.prices.lists and self._only_region

    def has_on_demand_price(self, node: Node) -> bool:
        return self._types.get(node.machine_type) is not None or self._listed(node, "on-demand") is not None

    def look_up(self, node: Node, group: NodeGroup | None) -> Price:
        """Its price if it is not prepaid."""
        capacity = capacity_type_of(node, group.capacity_type if group else "on-demand")
        spot = capacity == "spot"
        if group and group.price_per_hour is not None:
            return Price(group.price_per_hour, CONFIG, spot and group.capacity_type != "spot")
        typed = self._types.get(node.machine_type)
        # A group that chooses weighs spot against on-demand, so the config's one price must not hide the other.
        if spot and (typed is None or (group and group.choose)) and (found := self._listed(node, "spot")):
            return found
        if typed is not None:
            return Price(typed, CONFIG, spot)
        on_demand = self._listed(node, "on-demand")
        if on_demand and not spot:
            return Price(round(on_demand.per_hour * (1 - self.discount), 9), on_demand.source)
        if group and group.machine_types and node.machine_type not in group.machine_types:
            # A node of an unexpected type must still count towards limits.costPerHour.
            expected = [price for name in group.machine_types if (price := self._types.get(name)) is not None]
            if len(expected) == len(group.machine_types):
                return Price(max(expected), CONFIG, spot)
        full = on_demand.per_hour if on_demand else estimate(node.allocatable, physical_gpus(node))
        return Price(round(full * (SPOT_SHARE if spot else 1 - self.discount), 6), ESTIMATE)

    def _listed(self, node: Node, capacity: CapacityType) -> Price | None:
        if not self._state.prices.lists:
            return None
        places = (node.zone, region_of(node) or self._only_region, "")

        def find(quotes: dict[tuple[str, str, str], float], name: str) -> float | None:
            return next((quotes[key] for place in places if (key := (name.lower(), capacity, place)) in quotes), None)

        for source, quotes in self._lists:
            # The services are asked for Linux prices, which lack the licence.
            if source != "file" and node.labels.get(keys.OS, "linux") != "linux":
                continue
            if (price := find(quotes, node.machine_type)) is None:
                continue
            if source == "google" and (_GOOGLE_GPU in node.labels or physical_gpus(node)):
                gpu, gpus = find(quotes, node.labels.get(_GOOGLE_GPU, "")), physical_gpus(node)
                # A partitioned GPU is advertised as several, and one whose driver has yet to start as none.
                if gpu is None or not gpus or "cloud.google.com/gke-gpu-partition-size" in node.labels:
                    continue
                price += gpu * gpus
            return Price(price, source)
        return None

    @cached_property
    def _lists(self) -> list[tuple[str, dict[tuple[str, str, str], float]]]:
        return [
            (each.source, {(one.name.lower(), one.capacity_type, one.place): one.per_hour for one in each.quotes})
            for each in self._state.prices.lists
        ]

    @cached_property
    def _only_region(self) -> str:
        """The cluster's region, if it has just one. It prices a template that names no zone."""
        regions = {*map(region_of, self._state.nodes), *(each.region for each in self._state.prices.lists)} - {""}
        return regions.pop() if len(regions) == 1 else ""
