"""Fill many nodes at once with the most valuable pods: a heuristic for the multidimensional knapsack."""

import numpy as np

from poolctl.planner.packing.arithmetic import dot, rough_exp, rough_log
from poolctl.planner.packing.fleet import Floats, Ints
from poolctl.planner.packing.problem import Problem
from poolctl.planner.packing.work import Work

_COMMON_DIMENSIONS = 4  # the rest, such as host ports, concern few items and are checked only when used


def fill(problem: Problem, machines: Ints, values: Floats, bias: Floats, work: Work, start: Ints | None = None) -> Ints:
    """[rows, I]: a pattern for each of `machines`, to which no further pod of any value can be added.

    Each step adds to every row the item with the most value for its share of the room that is left, which
    keeps the dimensions level. `bias` [rows, I] scales that choice so that rows differ.
    """
    demand, rows = problem.demand, np.arange(len(machines))
    most = np.minimum(problem.per_node.T[machines], problem.count)
    taken = np.zeros_like(most) if start is None else start.copy()
    room = problem.capacity[machines] if start is None else problem.capacity[machines] - start @ demand
    by_use = np.argsort(-np.count_nonzero(demand, axis=0), kind="stable")
    common, rare = by_use[:_COMMON_DIMENSIONS], by_use[_COMMON_DIMENSIONS:]
    asked = np.ascontiguousarray(demand.T)
    bulk = asked[common].astype(np.float32)
    # Comparing places in order is twice as quick as comparing the 64-bit amounts.
    ascending = np.sort(asked[common], axis=1)
    place_of = asked[common].argsort(axis=1, kind="stable").argsort(axis=1).astype(np.int32)
    appeal = (values * bias).astype(np.float32)
    fits = (taken < most) & (values > 0)
    if start is not None:
        _rule_out(fits, asked, room, rare, start @ demand[:, rare])
    # Ending with the most valuable pod that fits often beats going on by value for room.
    ending = _BestEnding(taken, values)
    worth = dot(taken, values)
    while True:
        for dimension, amounts, places in zip(common, ascending, place_of, strict=True):
            fits &= places < amounts.searchsorted(room[:, dimension], "right").astype(np.int32)[:, None]
        work.spend(70 + fits.size / 110)
        going = fits.any(axis=1)
        if not going.all():
            ending.close(rows[~going], taken[~going], worth[~going])
            rows, taken, room, worth = rows[going], taken[going], room[going], worth[going]
            most, fits, appeal = most[going], fits[going], appeal[going]
            if not len(rows):
                return ending.patterns
        ending.consider(rows, taken, worth, fits)
        share = np.full(fits.shape, 1e-9, np.float32)
        for scarcity, amounts in zip((1 / (room[:, common].T + 1e-3)).astype(np.float32), bulk, strict=True):
            share += scarcity[:, None] * amounts
        choice = (appeal * fits / share).argmax(axis=1)
        each, chosen = np.arange(len(rows)), demand[choice]
        fitting = np.where(chosen > 0, room // np.maximum(chosen, 1), 2**40).min(axis=1)
        wanted = most[each, choice] - taken[each, choice]
        pods = np.minimum(np.maximum(fitting // 3, 1), wanted)
        taken[each, choice] += pods
        worth += pods * values[choice]
        room -= chosen * pods[:, None]
        fits[each, choice] = pods < wanted
        if len(rare):
            _rule_out(fits, asked, room, rare, chosen[:, rare])


def random_bias(rng: np.random.Generator, problem: Problem, values: Floats, rows: int, plain: int) -> Floats:
    """[rows, I]: the first `plain` rows are unbiased; the others lean, each to its own degree, to large pods."""
    size = rough_log(np.maximum(values, 1e-12) / max(float(values.max()), 1e-12))
    noise = rng.random((rows, len(problem.count))) * np.square(rng.random((rows, 1)))
    lean = np.square(rng.random((rows, 1)))
    bias: Floats = rough_exp(0.5 * noise + 0.4 * lean * size)
    bias[:plain] = 1.0
    return bias


def _rule_out(fits: np.ndarray, asked: Ints, room: Ints, rare: Ints, used: Ints) -> None:
    rows, columns = used.nonzero()
    pairs, items = (asked[rare[columns]] > room[rows, rare[columns], None]).nonzero()
    fits[rows[pairs], items] = False


class _BestEnding:
    """The most valuable pattern that each row has been one pod away from."""

    def __init__(self, start: Ints, values: Floats) -> None:
        self.patterns = start.copy()
        self._values = values
        self._coarse = values.astype(np.float32)
        self._worth = np.zeros(len(start))

    def consider(self, rows: Ints, taken: Ints, so_far: Floats, fits: np.ndarray) -> None:
        last = (fits * self._coarse).argmax(axis=1)
        worth = so_far + self._values[last]
        better = worth > self._worth[rows]
        improved = rows[better]
        self._worth[improved] = worth[better]
        self.patterns[improved] = taken[better]
        self.patterns[improved, last[better]] += 1

    def close(self, rows: Ints, taken: Ints, worth: Floats) -> None:
        better = worth >= self._worth[rows] * (1 - 1e-12)
        self.patterns[rows[better]] = taken[better]
