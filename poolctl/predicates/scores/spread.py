"""PreferredSpread: `ScheduleAnyway` constraints or, for a pod with no constraints, the scheduler's default spread."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from poolctl.model import keys
from poolctl.model.pod import SpreadConstraint
from poolctl.model.selectors import LabelSelector
from poolctl.predicates.base import Predicate
from poolctl.predicates.filters.services import service_labels
from poolctl.predicates.filters.spread import Scope, replica_tally, spread_selector, spread_tally
from poolctl.snapshot.classes import SPREAD_OWNERS, PodClass
from poolctl.snapshot.trial import Counts, Tally, Trial

_DEFAULTS = (SpreadConstraint(None, keys.HOSTNAME, 3), SpreadConstraint(None, keys.ZONE, 5))


class _Preference(NamedTuple):
    constraint: SpreadConstraint
    peers: Tally
    scope: Scope

    def crowding(self, trial: Trial, rows: Counts) -> NDArray[np.float64]:
        key, peers = self.constraint.topology_key, self.peers.values
        domains = trial.domains(key)
        ids = domains.ids[rows]
        if key == keys.HOSTNAME:
            counts, size = peers[rows], len(rows)
        else:
            counts = np.bincount(domains.ids, peers * self.scope.mask(trial))[ids]
            size = int(np.count_nonzero(np.bincount(ids)))
        crowding: NDArray[np.float64] = (counts * math.log(size + 2) + (self.constraint.max_skew - 1)) * (ids > 0)
        return crowding


def _default_peers(pod: PodClass, trial: Trial) -> Tally | None:
    """The pods of its Services and its controller. A shared controller stands in for the controller's selector."""
    selector = LabelSelector.of(service_labels(pod, trial))
    owner = pod.owner
    if owner is None or owner.kind not in SPREAD_OWNERS:
        return spread_tally(trial, pod.namespace, selector) if selector.requirements else None
    return replica_tally(trial, pod, selector)


def _preferences(pod: PodClass, trial: Trial) -> list[_Preference]:
    if not pod.spec.spread:
        peers = _default_peers(pod, trial) if trial.classes.scheduler.default_spread else None
        return [_Preference(each, peers, Scope.of(pod, each, (), trial)) for each in _DEFAULTS if peers]
    soft = [each for each in pod.spec.spread if not each.required]
    needed = tuple(sorted({each.topology_key for each in soft}))
    return [
        _Preference(
            each, spread_tally(trial, pod.namespace, spread_selector(pod, each)), Scope.of(pod, each, needed, trial)
        )
        for each in soft
    ]


class PreferredSpread(Predicate):
    name = "PreferredSpread"
    weight = 2

    def score(self, pod: PodClass, trial: Trial, rows: Counts) -> Counts | None:
        preferences = trial.cached((self.name, pod), lambda: _preferences(pod, trial))
        if not preferences:
            return None
        # The scheduler's default asks for no key, so every node counts.
        if not (needed := preferences[0].scope.keys):
            return _scores(preferences, trial, rows)
        labelled, scores = Scope(needed, ()).mask(trial)[rows], np.zeros(len(rows), np.int64)
        scores[labelled] = _scores(preferences, trial, rows[labelled])
        return scores


def _scores(preferences: list[_Preference], trial: Trial, rows: Counts) -> Counts:
    if not len(rows):
        return rows
    total = preferences[0].crowding(trial, rows)
    for each in preferences[1:]:
        total += each.crowding(trial, rows)
    crowding = (total + 0.5).astype(np.int64)
    most, least = crowding.item(crowding.argmax()), crowding.item(crowding.argmin())
    return 100 * (most + least - crowding) // most if most else np.full(len(rows), 100)
