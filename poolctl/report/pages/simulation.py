"""A simulation as one web page."""

from collections.abc import Callable, Iterator, Sequence

from poolctl.model.resources import CPU, MEMORY
from poolctl.model.times import parse_time
from poolctl.report.pages.charts import Chart, Series, chart
from poolctl.report.pages.frame import render
from poolctl.report.simulation_rows import (
    columns,
    dollars,
    group_rows,
    is_unknown,
    period,
    remarks,
    scope,
    sections,
    verdicts,
)
from poolctl.simulation.result import Simulation, Timeline

_UNITS = {CPU: ("CPU, in cores", 1), MEMORY: ("Memory, in GiB", 2**30)}


def simulation_page(simulation: Simulation) -> str:
    runs = columns(simulation)
    return render(
        "simulation.html",
        scope=scope(simulation),
        seed=simulation.seed,
        runs=runs,
        verdicts=list(verdicts(simulation)),
        sections=sections(runs),
        groups=group_rows(runs),
        remarks=list(remarks(simulation)),
        charts=list(_charts(simulation)),
        step=period(max(1, simulation.runs[0].timeline.step)),
        dollars=dollars,
        is_unknown=is_unknown,
        period=period,
    )


def _charts(simulation: Simulation) -> Iterator[Chart]:
    start, runs = parse_time(simulation.start), columns(simulation)

    def series(
        values: Callable[[Timeline], Sequence[float] | None], unit: int = 1, *, filled: bool = False
    ) -> list[Series]:
        return [
            Series(run.config, number, [each / unit for each in found], filled)
            for number, run in enumerate(runs, 1)
            if (found := values(run.timeline))
        ]

    def resource(name: str) -> Chart:
        title, unit = _UNITS.get(name, (name, 1))
        requested = series(lambda each: each.requested.get(name), unit, filled=True)
        offered = series(lambda each: each.allocatable.get(name), unit)
        return chart(title, "line: paid for; shaded: requested", [*requested, *offered], start, simulation.seconds)

    if prices := series(lambda each: each.cost_per_hour):
        yield chart(
            "Cost",
            "dollars an hour" + ", estimated" * any(run.cost.estimated for run in runs),
            prices,
            start,
            simulation.seconds,
        )
    yield chart("Waiting pods", "the most at once", series(lambda each: each.waiting), start, simulation.seconds)
    yield chart("Nodes", "booting ones included", series(lambda each: each.nodes), start, simulation.seconds)
    yield from map(resource, sorted({name for run in runs for name in run.timeline.allocatable}))
