"""What kube-scheduler would do with one pod at a time, on the nodes exactly as they are."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
from msgspec.structs import replace

from poolctl.config.schema import Settings
from poolctl.model.cluster import ClusterState
from poolctl.model.pod import Pod
from poolctl.predicates.base import Predicate, Reason
from poolctl.predicates.filters.spread import nominee_tally
from poolctl.predicates.fit import Fit
from poolctl.snapshot.classes import PodClass, PodClasses
from poolctl.snapshot.trial import Counts, Trial


class Scheduler:
    """A bound pod is asked about as if it had been evicted and made again. A daemon is made for the same node."""

    def __init__(self, state: ClusterState, settings: Settings, predicates: Sequence[Predicate]) -> None:
        classes = PodClasses(state, settings, predicates)
        self.trial = Trial(state, classes, sorted(state.nodes, key=lambda node: node.name))
        self.fit = Fit(self.trial, predicates)
        self._nominees = {pod.key: pod for pod in state.pods if pod.waiting and pod.nominated_node}

    def reasons(self, pod: Pod, row: int) -> list[Reason]:
        with self._arriving(pod) as pod_class:
            reasons = self.fit.reasons(pod_class, row)
            with self._beside(self._nominees_before(pod).get(row, ()), row):
                return list(dict.fromkeys((*self.fit.reasons(pod_class, row), *reasons)))

    def passing(self, pod: Pod) -> Counts:
        """The rows of the nodes that it fits: both as they are, and with the pods that are nominated for them."""
        with self._arriving(pod) as pod_class:
            mask = self.fit.mask(pod_class)
            for row, nominees in self._nominees_before(pod).items():
                if mask[row]:
                    with self._beside(nominees, row):
                        mask[row] = self.fit.mask(pod_class)[row]
        return np.flatnonzero(mask)

    def candidates(self, pod: Pod) -> Counts:
        """The rows that the scheduler chooses among. It looks no further than a nominated node that passes."""
        rows = self.passing(pod)
        nominated = rows[rows == self.trial.rows.get(pod.nominated_node, -1)]
        return nominated if len(nominated) and pod.key in self._nominees else rows

    def scores(self, pod: Pod, rows: Counts) -> Counts:
        with self._arriving(pod) as pod_class:
            return self.fit.scores(pod_class, rows)

    def bind(self, pod: Pod, row: int) -> None:
        """Put a waiting pod on a node without asking whether it fits."""
        self._nominees.pop(pod.key, None)
        self.trial.add(self.trial.classes.of(pod), row)

    def _nominees_before(self, pod: Pod) -> dict[int, list[PodClass]]:
        """By row. A nomination holds room against pods of equal or lower priority."""
        found: dict[int, list[PodClass]] = {}
        classes = self.trial.classes
        for key, nominee in self._nominees.items():
            row = self.trial.rows.get(nominee.nominated_node)
            if row is not None and key != pod.key and classes.of(nominee).priority >= classes.of(pod).priority:
                found.setdefault(row, []).append(classes.of(nominee))
        return found

    @contextmanager
    def _beside(self, nominees: Sequence[PodClass], row: int) -> Iterator[None]:
        tallies = [nominee_tally(self.trial, each.namespace) for each in nominees]
        with self.trial.what_if():
            for each, tally in zip(nominees, tallies, strict=True):
                self.trial.add(each, row)
                tally.values[row] += 1
                self.trial.on_revert(partial(tally.values.put, row, tally.values[row] - 1))
            yield

    @contextmanager
    def _arriving(self, pod: Pod) -> Iterator[PodClass]:
        trial = self.trial
        with trial.what_if():
            if not pod.finished and pod.node_name in trial.rows:
                trial.add(trial.classes.of(pod), trial.rows[pod.node_name], -1)
            spec = replace(pod.spec, host_name=pod.node_name) if pod.stays_with_node else pod.spec
            yield trial.classes.of(replace(pod, spec=spec, resized=None, deleting=False))
