"""Existing volumes that unbound claims compete for, such as local disks. Each goes to one claim only."""

from collections.abc import Iterable

import numpy as np

from poolctl.model.node import Node
from poolctl.model.selectors import LabelSelector, SelectorIndex
from poolctl.predicates.base import Constraint, Reason
from poolctl.predicates.filters.provisioning import provisioning
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.storage import Request, reach_of
from poolctl.snapshot.trial import Mask, Trial


class _Stock:
    """Which volumes the trial's pods have taken. It catches up with the trial when asked, so it needs no undo."""

    def __init__(self, trial: Trial) -> None:
        self._trial, self._storage = trial, trial.classes.storage
        self._takers = trial.tally(_Stock, lambda pod: bool(self.requests(pod)))
        self._index = SelectorIndex(
            (selector, volume.name)
            for volume in self._storage.unbound_volumes()
            for selector in _or_anywhere(reach_of(volume.node_affinity))
        )
        # Nodes that reach the same volumes are judged once.
        self.sites = trial.partition(_Stock, self._reachable)
        self._reach: list[frozenset[str]] = [frozenset()]
        self._sites_of: dict[str, list[int]] = {}
        self._offers: dict[tuple[Request, int], list[str]] = {}
        self._taken: set[str] = set()
        self._settled: dict[int, tuple[int, dict[PodClass, int], list[str]]] = {}  # by row: site, pods and volumes
        self._lacking: dict[int, dict[tuple[Request, ...], tuple[Request, ...]]] = {}

    def requests(self, pod: PodClass, besides: Iterable[str] = ()) -> tuple[Request, ...]:
        """In the order in which the scheduler fills them."""
        asked = (mount.request for mount in pod.mounts if mount.request and mount.shared not in besides)
        return tuple(sorted(filter(self._storage.candidates, asked), key=lambda request: request.size))

    def _reachable(self, node: Node) -> frozenset[str] | None:
        forms = (frozenset(self._index.matching(form.labels)) for form in node.alternatives or (node,))
        return frozenset.intersection(*forms) or None

    def catch_up(self) -> None:
        for reach in list(self.sites.index)[len(self._reach) :]:
            assert isinstance(reach, frozenset)
            for name in reach:
                self._sites_of.setdefault(name, []).append(len(self._reach))
            self._reach.append(reach)
        rows = np.flatnonzero(self._takers.values)
        sites = dict(zip(rows.tolist(), self.sites.ids[rows].tolist(), strict=True))
        for row, (site, pods, volumes) in list(self._settled.items()):
            if sites.get(row) != site or self._trial.residents[row] != pods:
                self._flip(volumes)
                del self._settled[row]
        for row, site in sites.items():
            if row not in self._settled:
                self._settle(row, site)

    def _settle(self, row: int, site: int) -> None:
        pods, volumes = dict(self._trial.residents[row]), list[str]()
        filled: set[str] = set()
        for pod, count in pods.items():
            for _ in range(count if pod.mounts else 0):
                chosen, _ = self._match(self.requests(pod, filled), site)
                self._flip(chosen)
                volumes += chosen
                filled.update(mount.shared for mount in pod.mounts if mount.shared)
        self._settled[row] = (site, pods, volumes)

    def _flip(self, volumes: list[str]) -> None:
        """Take free volumes, or free taken ones."""
        self._taken.symmetric_difference_update(volumes)
        for name in volumes:
            for site in self._sites_of[name]:
                self._lacking.pop(site, None)

    def _match(self, requests: tuple[Request, ...], site: int) -> tuple[list[str], tuple[Request, ...]]:
        """The volumes that these would take, and the requests left without one."""
        chosen: list[str] = []
        lacking = []
        for request in requests:
            free = (name for name in self._offered(request, site) if name not in self._taken and name not in chosen)
            if name := next(free, None):
                chosen.append(name)
            else:
                lacking.append(request)
        return chosen, tuple(lacking)

    def _offered(self, request: Request, site: int) -> list[str]:
        if (request, site) not in self._offers:
            ranks = self._trial.cached(
                (_Stock, request), lambda: {each.name: n for n, each in enumerate(self._storage.candidates(request))}
            )
            self._offers[request, site] = sorted(ranks.keys() & self._reach[site], key=ranks.__getitem__)
        return self._offers[request, site]

    def lacking(self, requests: tuple[Request, ...], site: int) -> tuple[Request, ...]:
        known = self._lacking.setdefault(site, {})
        if requests not in known:
            known[requests] = self._match(requests, site)[1]
        return known[requests]

    def filled(self, pod: PodClass) -> set[str]:
        """Those of its shared claims that a placed pod has already filled."""
        shared = {mount.shared for mount in pod.mounts if mount.shared}
        if not shared:
            return shared
        return shared & {
            mount.shared for _, pods, _ in self._settled.values() for each in pods for mount in each.mounts
        }


def _or_anywhere(reach: tuple[LabelSelector, ...] | None) -> tuple[LabelSelector, ...]:
    return (LabelSelector(),) if reach is None else reach


class FreeVolumes(Constraint):
    """Each claim finds a free volume that the node can reach, or else can have one made there."""

    def __init__(self, pod: PodClass, trial: Trial) -> None:
        self._pod, self._trial = pod, trial
        self._stock = trial.cached(_Stock, lambda: _Stock(trial))

    def _open_requests(self) -> tuple[Request, ...]:
        self._stock.catch_up()
        return self._stock.requests(self._pod, self._stock.filled(self._pod))

    def _refusal(self, request: Request, node: Node) -> Reason | None:
        return next(filter(None, map(provisioning(request, self._trial).refusal, node.alternatives or (node,))), None)

    def _can_provision(self, request: Request) -> Mask:
        def evaluate() -> Mask:
            return np.array([not self._refusal(request, node) for node in self._trial.nodes], np.bool_)

        return self._trial.cached_for_nodes(provisioning(request, self._trial), evaluate)

    def allows(self) -> Mask:
        requests, sites = self._open_requests(), self._stock.sites
        lacking = [self._stock.lacking(requests, site) for site in range(len(sites.index))]
        allowed = np.ones(len(self._trial), np.bool_)
        for request in set(requests):
            allowed &= np.array([request not in each for each in lacking])[sites.ids] | self._can_provision(request)
        return allowed

    def reason(self, row: int) -> Reason:
        lacking = self._stock.lacking(self._open_requests(), self._stock.sites.ids.item(row))
        return next(filter(None, (self._refusal(request, self._trial.nodes[row]) for request in lacking)))
