"""Fleets worth replaying. Most only just hold the pods in the LP relaxation."""

from functools import cached_property

import numpy as np

from poolctl.planner.packing.arithmetic import dot
from poolctl.planner.packing.fleet import Floats, Ints, purchasable
from poolctl.planner.packing.lp_relaxation import LpRelaxation
from poolctl.planner.packing.problem import Problem
from poolctl.planner.packing.rounding import with_stranding
from poolctl.planner.packing.work import Work

_ROUND_UP_FROM = 0.7  # a judgement: a smaller fraction of a node is left to cheaper machines
_LARGEST_STEP = 0.2  # of a fleet's price


class Proposer:
    def __init__(self, problem: Problem, work: Work) -> None:
        self._problem = problem
        self._program = LpRelaxation(problem, work, pairs=1_000)
        self._rng = np.random.default_rng(0)

    def favouring_large(self, share: float) -> Ints:
        """Few large nodes strand less room than many small ones."""
        return self._whole(self._program.solve(price=with_stranding(self._problem, share)).sizes)

    def at_other_prices(self) -> Ints:
        price = with_stranding(self._problem, np.square(self._rng.random()))
        return self._whole(self._program.solve(price=price * self._rng.uniform(1, 1.25, len(price))).sizes)

    def mended(self, fleet: Ints, empty: Floats, top_up: Floats) -> Ints:
        """Trade some of the nodes that stayed empty for those that the stranded pods would need."""
        step = self._rng.uniform(0.3, 1.3)
        return self._near(np.maximum(fleet + step * (top_up - empty), 0), capped=empty > top_up)

    def varied(self, fleet: Ints) -> Ints:
        """Trade some nodes of one machine for another that is not much worse value."""
        price, rng = self._problem.price, self._rng
        sold = self._to_sell(fleet)
        capped = np.arange(len(fleet)) == sold
        wanted = fleet.astype(np.float64)
        wanted[sold] -= np.ceil(fleet[sold] * np.square(rng.random()))
        return self._near(wanted, capped, price * rng.uniform(1, 1.3, len(price)))

    def lessened(self, fleet: Ints) -> Ints:
        """Give up some nodes of one machine, for others or for none. It may no longer hold all the pods."""
        price, rng = self._problem.price, self._rng
        if not fleet.any():
            return fleet
        sold = self._to_sell(fleet)
        freed = min(fleet[sold] * price[sold], float(dot(fleet, price)) * _LARGEST_STEP * rng.random())
        wanted = fleet.copy()
        wanted[sold] -= min(fleet[sold], np.ceil(freed / price[sold]))
        if rng.random() < 0.6:
            bought = rng.choice(len(fleet), p=self._appeal)
            wanted[bought] += round(freed * rng.uniform(0.4, 1.4) / price[bought])
        return wanted if (wanted <= fleet + purchasable(self._problem, fleet)).all() else fleet

    def _to_sell(self, fleet: Ints) -> int:
        spending = np.sqrt(fleet * self._problem.price)
        return int(self._rng.choice(len(fleet), p=spending / spending.sum()))

    @cached_property
    def _appeal(self) -> Floats:
        """How often to try each machine: by what the relaxation spends on it at slightly different prices."""
        price = self._problem.price
        fleets = (self._program.solve(price=price * self._rng.uniform(1, 1.25, len(price))).sizes for _ in range(8))
        appeal = np.sqrt(np.sum(list(fleets), axis=0) * price) + 1e-9
        share: Floats = appeal / appeal.sum()
        return share

    def _near(self, wanted: Floats, capped: np.ndarray, price: Floats | None = None) -> Ints:
        """Add what `wanted` lacks, though none of the `capped` machines, then shed what it does not need."""
        enough = self._program.solve(wanted, np.where(capped, wanted, np.inf), price)
        if not enough.complete:
            enough = self._program.solve(wanted, None, price)
        return self._whole(self._program.solve(most=enough.sizes + 1e-6).sizes)

    def _whole(self, sizes: Floats) -> Ints:
        """Round from the dearest machine down, leaving each remainder to cheaper ones."""
        least, most = np.floor(sizes + 1e-4), np.full(len(sizes), np.inf)
        for machine in np.argsort(-self._problem.price, kind="stable"):
            part = sizes[machine] - np.floor(sizes[machine] + 1e-4)
            least[machine] = most[machine] = np.floor(sizes[machine] + 1 - _ROUND_UP_FROM)
            if part > 1e-4:
                relaxed = self._program.solve(least, most)
                if not relaxed.complete:
                    least[machine] = most[machine] = np.ceil(sizes[machine])
                    relaxed = self._program.solve(least, most)
                sizes = relaxed.sizes
        return np.minimum(least.astype(np.int64), self._problem.available)
