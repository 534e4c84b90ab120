"""Prices for people."""

from collections.abc import Sequence

from poolctl.cost.result import MachinePrice, PriceReport
from poolctl.report.layout import Blocks, first, heading, item, rest, table, text
from poolctl.report.text import money, monthly


def prices_report(report: PriceReport, *, everything: bool) -> Blocks:
    if report.sources:
        yield text("Sources", "bold")
        yield table(
            ("SOURCE", "REGION", ">PRICES", "FETCHED"),
            ((each.name, each.region, f"{each.prices:,}", each.fetched_at or "") for each in report.sources),
        )
    else:
        yield text("No table or cached price list applies.")
    yield from machine_prices(report.prices, everything)
    yield from notes_report(report.notes)


def machine_prices(prices: Sequence[MachinePrice], everything: bool) -> Blocks:
    def row(each: MachinePrice) -> tuple[str, ...]:
        known = bool(each.per_hour) or each.source != "estimate"
        figures = (money(each.per_hour), monthly(each.per_hour)) if known else ("unknown", "")
        return each.name, each.capacity_type, each.place, f"{each.nodes:,}" * bool(each.nodes), *figures, each.source

    if prices:
        shown = first(prices, everything, 30)
        yield heading("Prices, for one node")
        yield table(("MACHINE TYPE", "CAPACITY", "PLACE", ">NODES", ">AN HOUR", ">A MONTH", "SOURCE"), map(row, shown))
        yield from rest(prices, shown, "prices")


def notes_report(notes: Sequence[str]) -> Blocks:
    if notes:
        yield heading("Notes")
        yield from (item(note, mark="-") for note in notes)
