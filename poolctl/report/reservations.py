"""Capacity groups, as both `plan` and `status` show them."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType

from poolctl.model.resources import CPU, MEMORY, Resources, format_amount
from poolctl.planner.result import Reservation
from poolctl.report.layout import first, heading, item, rest, table
from poolctl.report.text import amounts, counted, hourly


def reservations_report(reservations: Sequence[Reservation], everything: bool) -> Iterator[RenderableType]:
    if not reservations:
        return
    ordered = sorted(reservations, key=lambda each: (not each.missing_slots, each.pool, each.name))
    shown = first(ordered, everything)
    yield heading("Capacity groups")
    yield table(
        ("GROUP", "RESOURCE", ">RESERVED", ">USED", ">BORROWED", ">OVERFLOW", ">IDLE COST"),
        (row for each in shown for row in _rows(each)),
    )
    yield from rest(ordered, shown, "capacity groups")
    for each in shown:
        if any(Resources.from_sums(each.overflow).values()):
            places = ((each.in_buffer, "in the buffer"), (each.in_elastic, "in elastic room"))
            where = " and ".join(f"{amounts(used)} {place}" for used, place in places if amounts(used) != "-")
            yield item(f"{each.name} overflows: {where}.")
        if each.missing_slots:
            message = f"{each.name} lacks {counted(each.missing_slots, 'slot')} of its {each.count}: {each.message}"
            yield item(message, mark="!", style="yellow")


def _rows(group: Reservation) -> Iterator[tuple[str, ...]]:
    columns = [Resources.from_sums(each) for each in (group.reserved, group.used, group.borrowed, group.overflow)]
    name = f"{group.name} (buffer)" if group.buffer else group.name
    cost = hourly(group.idle_cost_per_hour)
    for resource in sorted(columns[0], key=lambda resource: (resource not in (CPU, MEMORY), resource)) or [CPU]:
        yield name, resource, *(format_amount(resource, column[resource]) for column in columns), cost
        name = cost = ""
