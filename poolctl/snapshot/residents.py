"""How many pods of each class are on each row of a trial: those that are bound, as arrays, and what was moved since.

A cycle looks at few of a large cluster's rows and classes one by one, so those views are made only on demand.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from poolctl.model.node import Node
from poolctl.snapshot.classes import PodClass, PodClasses
from poolctl.snapshot.pod_index import PodIndex

Counts = NDArray[np.int64]

# Absurdly overcommitted nodes are clamped here rather than overflowing.
_FLOOR = -(2**62)
# Up to this many classes, adding each apart is quicker than one pass over all pods.
_FEW_CLASSES = 8
_FEW_PODS = 16  # up to this many, a loop is quicker than a call to numpy


class Residents:
    """`residents[row]` has the count of each class that is on the row. Read it afresh after a change."""

    def __init__(self, pods: PodIndex, classes: PodClasses, nodes: Sequence[Node]) -> None:
        self._classes = classes.all
        class_of_set = np.array([classes.of(pod).id if pod else 0 for pod in pods.bound_samples()], np.int64)
        for pod in pods.unbound:
            classes.of(pod)
        sets = [pods.on(node.name).set_numbers for node in nodes]
        sizes = np.array([len(each) for each in sets], np.int64)
        # The class and the row of every bound pod, in the order of rows; then the rows again, in the order of classes.
        self._ids = class_of_set[np.concatenate([np.zeros(0, np.int64), *sets])]
        self._rows = np.repeat(np.arange(len(nodes)), sizes)
        self._rows_by_class = np.sort(self._ids * len(nodes) + self._rows) % max(len(nodes), 1)
        self._row_starts = [0, *np.cumsum(sizes).tolist()]
        self._class_starts = [0, *np.cumsum(np.bincount(self._ids)).tolist()]
        self._most_on_a_row = int(sizes.max(initial=0))
        self._moved_on: dict[int, dict[PodClass, int]] = defaultdict(dict)
        self._moved_of: dict[PodClass, dict[int, int]] = defaultdict(dict)
        self._views: dict[int, dict[PodClass, int]] = {}

    def __getitem__(self, row: int) -> dict[PodClass, int]:
        if row not in self._views:
            bound = map(self._classes.__getitem__, _part(self._ids, self._row_starts, row).tolist())
            counts = Counter(bound)
            counts.update(self._moved_on.get(row, ()))
            self._views[row] = {each: count for each, count in counts.items() if count}
        return self._views[row]

    def homes(self, pod_class: PodClass) -> dict[int, int]:
        counts = Counter(_part(self._rows_by_class, self._class_starts, pod_class.id).tolist())
        counts.update(self._moved_of.get(pod_class, ()))
        return {row: count for row, count in counts.items() if count}

    def change(self, pod_class: PodClass, row: int, count: int) -> None:
        on_row, of_class = self._moved_on[row], self._moved_of[pod_class]
        if total := on_row.get(pod_class, 0) + count:
            on_row[pod_class] = of_class[row] = total
        elif count:
            del on_row[pod_class], of_class[row]
        self._views.pop(row, None)

    def weighed(self, weights: dict[PodClass, int], bases: list[int] | None, rows: int) -> Counts:
        """For each of so many rows, its base, if it has one, plus the weights of its pods."""
        moved = [(each, value) for each, value in weights.items() if self._moved_of.get(each)]
        most = self._most_on_a_row + sum(max(map(abs, self._moved_of[each].values())) for each, _ in moved)
        largest = max(map(abs, weights.values()), default=0) * (most + 1) + max(bases or (0,))
        kind = np.int64 if largest < -_FLOOR else object
        sums = np.zeros(rows, kind)
        if bases:
            sums[: len(bases)] = bases
        if len(weights) <= _FEW_CLASSES:
            for each, value in weights.items():
                homes = _part(self._rows_by_class, self._class_starts, each.id)
                if len(homes) > _FEW_PODS:
                    np.add.at(sums, homes, np.array(value, kind))
                else:
                    for row in homes.tolist():
                        sums[row] += value
        else:
            by_id = np.zeros(len(self._classes), kind)
            by_id[[each.id for each in weights]] = list(weights.values())
            np.add.at(sums, self._rows, by_id[self._ids])
        for each, value in moved:
            for row, count in self._moved_of[each].items():
                sums[row] += value * count
        return sums if kind is np.int64 else np.maximum(sums, _FLOOR).astype(np.int64)


def _part(values: Counts, starts: list[int], index: int) -> Counts:
    return values[starts[index] : starts[index + 1]] if index + 1 < len(starts) else values[:0]
