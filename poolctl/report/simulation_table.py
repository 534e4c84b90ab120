"""A simulation, for a terminal."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from poolctl.report.layout import first, heading, item, rest, table, text
from poolctl.report.simulation_rows import Section, columns, group_rows, remarks, scope, sections, verdicts
from poolctl.simulation.result import Simulation

_GROUPS = 5


def simulation_report(simulation: Simulation, *, everything: bool = False) -> Iterator[RenderableType]:
    runs = columns(simulation)
    groups = group_rows(runs)
    shown = first(groups, everything, _GROUPS)
    rows: list[list[str | Text]] = []
    for section in (*sections(runs), *[Section("Node groups", list(shown))] * bool(shown)):
        rows.append([text(section.heading, "bold"), *[""] * (len(runs) + 1)])
        rows += ([f"  {row.label}", *row.values, row.change] for row in section.rows)
    yield text(f"Replay of {scope(simulation)}", "bold")
    yield from map(text, verdicts(simulation))
    yield text("")
    yield table([" ", *(f">{run.config}" for run in runs), ">change"], rows)
    yield from rest(groups, shown, "node groups", indent=4)
    if notes := list(remarks(simulation)):
        yield heading("Notes")
        yield from (item(each, mark="!") for each in notes)
