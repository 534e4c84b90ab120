"""Keeping up with the groups that a config's `discovery` selects.

Listings run in the background and a cycle takes the last one that finished, so a provider that hangs or fails
delays no cycle and loses no group.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import closing
from typing import TYPE_CHECKING

import structlog
from pydantic import ValidationError

from poolctl.config.discovery import AwsDiscovery, ClusterApiDiscovery, Discovery
from poolctl.config.providers import AwsProvider, ClusterApiProvider, ExternalGrpcProvider, ProviderSection
from poolctl.config.resolving import with_digest
from poolctl.config.schema import Config
from poolctl.config.values import is_name, quoted
from poolctl.model import keys
from poolctl.model.discovered import Findings, FoundGroup
from poolctl.model.errors import PoolctlError
from poolctl.model.frozen import Labels
from poolctl.model.group_warnings import named
from poolctl.model.groups import MachineTemplate
from poolctl.model.node import Node
from poolctl.providers.discovery import DiscoveredGroup, Finder, group_names
from poolctl.providers.loading import provider_class

if TYPE_CHECKING:
    from poolctl.kube.client import KubeClient

# A first listing also reads every template, so it gets twice the time that a provider has for a read.
FIRST_ANSWER = 30.0

_EKS_GROUP = "eks.amazonaws.com/nodegroup"
# Groups that are alike still differ in these, and in any label that holds the zone.
_NAME_LABELS = (_EKS_GROUP, "alpha.eksctl.io/nodegroup-name", "kops.k8s.io/instancegroup", keys.NODE_GROUP)

log = structlog.get_logger()


class Discoverer:
    def __init__(self, client: "KubeClient", patience: float = FIRST_ANSWER) -> None:
        self._client, self._patience = client, patience
        self._listings: dict[str, _Listing] = {}

    def findings(self, config: Config, nodes: Sequence[Node]) -> Findings:
        """The latest, less the groups that `pools` names. It waits only for an entry that is new to it."""
        for listing in self._listings.values():
            listing.refresh()
        new = self._follow(config.discovery)
        wait([listing.running for listing in new], self._patience)
        for listing in new:
            listing.collect()
        by_id = {node.provider_id: node for node in nodes if node.provider_id} if self._listings else {}
        claims = _Claims(config)
        found: list[tuple[int, DiscoveredGroup]] = []
        errors, warnings = [], []
        for index, entry in enumerate(config.discovery):
            listing, where = self._listings[entry.search], f"discovery[{index}] ({entry.type})"
            if listing.error:
                effect = "the groups last found are kept" if listing.groups else "its groups are unknown"
                errors.append(f"Listing {where} failed, so {effect}: {listing.error}")
            elif not listing.groups:
                warnings.append(f"{where} selects no node group.")
            groups, strangers = listing.of_this_cluster(by_id)
            if strangers:
                warnings.append(
                    f"{where} also selects groups of {named(strangers)}. They are left out, since no node here is "
                    "known to be theirs; narrow the entry to this cluster."
                )
            for group in groups:
                try:
                    if claims.claim(entry.provider_for(group.id)):
                        found.append((index, group))
                except ValidationError:
                    warnings.append(f"{where} has a group whose id poolctl cannot use: {quoted(group.id)}")
        names = group_names([group for _, group in found], {group.name for _, group in config.node_groups})
        groups_found = (_found(name, *each) for name, each in zip(names, found, strict=True))
        return Findings(tuple(sorted(groups_found, key=lambda each: each.name)), tuple(errors), tuple(warnings))

    def close(self) -> None:
        self._follow(())

    def _follow(self, entries: Sequence[Discovery]) -> list["_Listing"]:
        """Keep one listing for each entry, and return those that are new."""
        wanted = {entry.search: entry for entry in entries}
        finders = {key: _finder(entry, self._client) for key, entry in wanted.items() if key not in self._listings}
        new = {key: _Listing(finder, self._patience) for key, finder in finders.items()}
        for key in self._listings.keys() - wanted.keys():
            self._listings.pop(key).finder.close()
        self._listings |= new
        return list(new.values())


def discover_once(config: Config, client: "KubeClient", nodes: Sequence[Node]) -> Findings:
    with closing(Discoverer(client)) as discoverer:
        return discoverer.findings(config, nodes)


def _finder(entry: Discovery, client: "KubeClient") -> Finder:
    # Says which extra to install, if the import would fail.
    provider_class(entry.type)
    if isinstance(entry, AwsDiscovery):
        from poolctl.providers.aws.discovery import TaggedGroups

        return TaggedGroups(entry)
    if isinstance(entry, ClusterApiDiscovery):
        from poolctl.providers.clusterapi.discovery import AnnotatedGroups

        return AnnotatedGroups(entry, client)
    from poolctl.providers.externalgrpc.discovery import ServedGroups

    return ServedGroups(entry.connection)


class _Listing:
    """The groups of one entry, as last seen."""

    def __init__(self, finder: Finder, patience: float) -> None:
        self.finder, self._patience = finder, patience
        self.groups: dict[str, DiscoveredGroup] = {}
        self.error = ""
        self._missing: set[str] = set()
        self._clusters: set[str] = set()
        self._collected, self._deadline = False, 0.0
        self._start()

    def refresh(self) -> None:
        if self.collect():
            self._start()

    def collect(self) -> bool:
        """Take in the running listing, if it has finished."""
        if not self.running.done():
            if time.monotonic() >= self._deadline:
                self.error = f"there was no answer within {self._patience:g}s"
            return False
        if not self._collected:
            self._collected = True
            answer = self.running.result()
            self.error = answer if isinstance(answer, str) else ""
            if not isinstance(answer, str):
                self._take(answer)
        return True

    def of_this_cluster(self, nodes: Mapping[str, Node]) -> tuple[list[DiscoveredGroup], list[str]]:
        """Where the groups are of several clusters: those of the one whose nodes these are, and the others' names.

        poolctl ends machines that never register, so it must not take another cluster's group.
        """
        groups = list(self.groups.values())
        clusters = {group.cluster for group in groups} - {""}
        # Remembered, since all of this cluster's groups may be empty later.
        self._clusters |= {group.cluster for group in groups if group.cluster and group.nodes(nodes)}
        strangers = clusters - self._clusters if len(clusters | self._clusters) > 1 else set()
        return [group for group in groups if group.cluster not in strangers], sorted(strangers)

    def _take(self, answer: list[DiscoveredGroup]) -> None:
        # A group that cannot be read just now keeps its pool and its options.
        listed = {each.id: self.groups.get(each.id, each) if each.status.error else each for each in answer}
        # It takes two listings to drop a group: AWS's reads can lag, and a server that has just started may list none.
        self._missing = self.groups.keys() - listed.keys() - self._missing
        self.groups = {key: self.groups[key] for key in self._missing} | listed

    def _start(self) -> None:
        running: Future[list[DiscoveredGroup] | str] = Future()
        self.running, self._collected, self._deadline = running, False, time.monotonic() + self._patience
        # Not an executor, whose threads would keep the process from exiting while a provider hangs.
        threading.Thread(target=lambda: running.set_result(self._find()), name="discovery", daemon=True).start()

    def _find(self) -> list[DiscoveredGroup] | str:
        try:
            return self.finder.find()
        except PoolctlError as error:
            return str(error)
        except Exception as error:
            log.exception("discovery failed")
            return repr(error)


class _Claims:
    """The groups that are spoken for. A block that leaves out its region or kubeconfig may mean any."""

    def __init__(self, config: Config) -> None:
        self._places: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for _, group in config.node_groups:
            if group.provider:
                self.claim(group.provider)

    def claim(self, provider: ProviderSection) -> bool:
        """False if the group was claimed already."""
        group: tuple[str, ...]
        match provider:
            case AwsProvider():
                place, group = provider.region or "", (provider.type, provider.auto_scaling_group)
            case ClusterApiProvider():
                # Two paths may hold one kubeconfig.
                place, group = provider.context or "", (provider.kind, provider.namespace, provider.name)
            case ExternalGrpcProvider():
                place, group = provider.address, (provider.type, provider.id)
            case _:
                return True
        places = self._places[group]
        free = not places or (bool(place) and places.isdisjoint({"", place}))
        places.add(place)
        return free


def _found(name: str, entry: int, group: DiscoveredGroup) -> FoundGroup:
    template = group.status.template or MachineTemplate()
    hint = Node("", labels=Labels(template.labels))
    selector = {key: value for key, value in template.labels.items() if key == _EKS_GROUP and is_name(value)}
    return FoundGroup(
        name,
        group.provider["type"],
        group.id,
        entry,
        pool=hint.label(*keys.POOLS) or "",
        machine_types=group.machine_types,
        template_type="" if group.machine_types else hint.machine_type,
        zones=tuple(filter(is_name, group.zones)),
        capacity_type=group.capacity_type,
        price_per_hour=group.price_per_hour,
        node_selector=selector,
        options=group.options,
        steered=any(taint.key == keys.HOLD for taint in template.taints),
        likeness=_likeness(group, template, group.zones or (hint.zone,)),
    )


def _likeness(group: DiscoveredGroup, template: MachineTemplate, zones: Sequence[str]) -> str:
    if len(zones) != 1 or not zones[0] or not template.allocatable:
        return ""
    labels = sorted(each for each in template.labels.items() if each[0] not in _NAME_LABELS and each[1] != zones[0])
    # An estimate of what a known type offers may change with poolctl's version, and must not rename its pool.
    machine = group.machine_types or sorted(template.allocatable.items())
    taints = sorted(map(str, template.taints))
    return with_digest("like", repr((machine, group.capacity_type, labels, taints, sorted(group.options.items()))))
