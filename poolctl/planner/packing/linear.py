"""A linear program that grows by columns, solved by HiGHS."""

import numpy as np

from poolctl.planner.packing.fleet import Floats, Ints
from poolctl.planner.packing.work import Work


class LinearProgram:
    """Minimise the cost of non-negative columns whose sums lie between `lower` and `upper` in each row."""

    def __init__(self, lower: Floats, upper: Floats) -> None:
        import highspy  # most plans are small enough never to need it

        self._highs = highspy.Highs()  # type: ignore[no-untyped-call]
        self._optimal = highspy.HighsModelStatus.kOptimal
        self._refused = highspy.HighsStatus.kError
        for option, value in (("output_flag", False), ("threads", 1), ("presolve", "off"), ("solver", "simplex")):
            self._highs.setOptionValue(option, value)
        self._rows, self._entries = len(lower), 0
        nothing = np.zeros(0, np.int32)
        self._highs.addRows(self._rows, lower, upper, 0, nothing, nothing, np.zeros(0))

    def add(self, costs: Floats, columns: Ints, rows: Ints, entries: Floats) -> None:
        """Add columns given as sparse entries; `columns` counts from 0 and ascends."""
        added = len(costs)
        starts = np.searchsorted(columns, np.arange(added)).astype(np.int32)
        bounds = np.zeros(added), np.full(added, np.inf)
        self._highs.addCols(added, costs, *bounds, len(rows), starts, rows.astype(np.int32), entries)
        self._entries += len(rows)

    def add_dense(self, costs: Floats, matrix: Floats) -> None:
        columns, rows = matrix.nonzero()
        self.add(costs, columns, rows, matrix[columns, rows])

    def revise(self, costs: Floats, least: Floats, most: Floats) -> None:
        """Give the first columns new costs and bounds."""
        columns = np.arange(len(costs), dtype=np.int32)
        self._highs.changeColsCost(len(columns), columns, costs)
        self._highs.changeColsBounds(len(columns), columns, least, most)

    def solve(self, work: Work, *, primal: bool = False) -> tuple[Floats, Floats] | None:
        """The columns' amounts and the rows' prices, or None if the optimum was out of reach."""
        per_pivot = 8 + self._rows / 8 + self._entries / 400
        self._highs.setOptionValue("simplex_strategy", 4 if primal else 1)
        self._highs.setOptionValue("simplex_iteration_limit", 1_000 + 20 * self._rows)
        if self._highs.run() == self._refused:
            # The first program in a process fixes the number of threads, and that program may not have been ours.
            self._highs.setOptionValue("threads", 0)
            self._highs.run()
        work.spend(400 + self._entries / 8 + per_pivot * self._highs.getInfo().simplex_iteration_count)
        if self._highs.getModelStatus() != self._optimal:
            return None
        solution = self._highs.getSolution()
        return np.array(solution.col_value), np.array(solution.row_dual)
