"""The cost report as a page."""

from collections.abc import Sequence

from poolctl.cost.result import Cost
from poolctl.report.cost_table import parts_of
from poolctl.report.pages.frame import render

_OPEN_ROWS = 15


def cost_page(cost: Cost, now: float, inferred: Sequence[str] = ()) -> str:
    pods, apart = parts_of(cost)
    kinds = {
        kind: sum(each.per_hour for each in (*pods, *apart) if each.kind == kind)
        for kind in ("pods", "daemons", "reservation", "idle")
    }
    return render(
        "cost.html",
        cost=cost,
        now=now,
        inferred=inferred,
        shown=pods[:_OPEN_ROWS],
        folded=pods[_OPEN_ROWS:],
        apart=apart,
        kinds=kinds,
        largest=max(each.per_hour for each in (*pods, *apart)),
    )
