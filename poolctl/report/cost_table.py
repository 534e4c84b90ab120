"""The cost report for people, and for spreadsheets."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from poolctl.cost.result import Cost, Saving
from poolctl.report.layout import Blocks, first, heading, item, rest, table, text
from poolctl.report.prices_table import notes_report
from poolctl.report.text import HOURS_A_MONTH, counted, hourly, listed, money, monthly, printable
from poolctl.report.warnings import inferred_report

IDLE = "(idle)"


class Part(NamedTuple):
    """A line of the bill."""

    name: str
    kind: str
    per_hour: float
    pods: int = 0


def parts_of(cost: Cost) -> tuple[list[Part], list[Part]]:
    """What pods cost, and what is shown apart."""
    parts = [Part(each.name, each.kind, each.per_hour, each.pods) for each in cost.shares]
    apart = [*(each for each in parts if each.kind != "pods"), Part(IDLE, "idle", cost.idle_per_hour)]
    return [each for each in parts if each.kind == "pods"], apart


def cost_report(cost: Cost, inferred: Sequence[str], *, everything: bool) -> Blocks:
    nodes = sum(each.nodes for each in cost.pools)
    yield text(f"Cost of {counted(nodes, 'node')}. A month is {HOURS_A_MONTH} hours.")
    yield from inferred_report(inferred)
    if cost.total_per_hour:
        yield from _shares(cost, everything)
    yield from _savings(cost.savings, everything)
    yield from notes_report(cost.notes)
    yield heading("Summary")
    yield from (item(words, mark=mark) for mark, words in _summary(cost, nodes))


def _shares(cost: Cost, everything: bool) -> Blocks:
    pods, apart = parts_of(cost)
    shown = list(first(pods, everything))
    if others := pods[len(shown) :]:
        name = f"({len(others):,} more; --all lists them)"
        shown.append(Part(name, "pods", sum(each.per_hour for each in others), sum(each.pods for each in others)))
    yield heading(f"By {cost.by}" + (", with estimated prices" if cost.estimated else ""))
    yield table(
        (cost.by.partition(":")[0].upper(), ">PODS", ">AN HOUR", ">A MONTH", ">SHARE"),
        (
            (name, f"{count:,}" * bool(count), money(price), monthly(price), f"{price / cost.total_per_hour:.0%}")
            for name, _, price, count in (*shown, *apart)
        ),
    )


def _savings(savings: Sequence[Saving], everything: bool) -> Blocks:
    if not savings:
        return
    shown = first(savings, everything, 10)
    amounts = [f"{'up to ' * each.at_most}{monthly(each.per_hour)}" for each in shown]
    width = max(map(len, amounts))
    yield heading("What could be saved, a month")
    for amount, each in zip(amounts, shown, strict=True):
        names = listed(each.workloads or each.nodes, None if everything else 3)
        yield item(
            f"{each.what}{f': {names}' if names and each.kind != 'MachineType' else ''}", mark=amount.rjust(width)
        )
        yield item(each.step, style="dim", indent=width + 3)
    yield from rest(savings, shown, "savings")


def _summary(cost: Cost, nodes: int) -> Iterator[tuple[str, str]]:
    def figure(per_hour: float) -> str:
        return f"{'an estimated ' * cost.estimated}{monthly(per_hour)} a month ({hourly(per_hour)})"

    if not (cost.total_per_hour or cost.settled_per_hour) and (cost.estimated or not nodes):
        yield "Today:", "unknown, because no node has a price or a size" if nodes else "there are no nodes"
        return
    total, saved = cost.total_per_hour, cost.saved_per_hour
    idle = f", {cost.idle_per_hour / total:.0%} of it idle" if total else ""
    yield "Today:  ", figure(total) + idle
    yield "Settled:", f"{figure(cost.settled_per_hour)}, once poolctl has made its changes"
    if cost.growth_per_hour:
        growth = monthly(cost.growth_per_hour)
        yield "Growth: ", f"{growth} of that is for new nodes that waiting pods, reservations or minimums need"
    if cost.lower_bound_per_hour:
        least = monthly(cost.lower_bound_per_hour)
        yield "Floor:  ", f"no fleet of these machine types could run the same pods for less than {least}"
    if saved:
        yield "Saving: ", f"poolctl would save {figure(saved)}, or {saved / total:.0%}"
    else:
        yield "Saving: ", "none by poolctl alone" + ("; see the steps above" if cost.savings else "")


def cost_csv(cost: Cost) -> str:
    """The rows of the section `bill` add up to the total."""
    pods, apart = parts_of(cost)
    rows = [("bill", each.kind, each.name, each.per_hour, "") for each in (*pods, *apart)]
    totals = {"total": cost.total_per_hour, "settled": cost.settled_per_hour, "lowerBound": cost.lower_bound_per_hour}
    rows += [("summary", name, name, price, "") for name, price in totals.items()]
    rows += [
        ("saving", each.kind, each.what + " (at most)" * each.at_most, each.per_hour, each.step)
        for each in cost.savings
    ]
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(("section", "kind", "name", "usd_per_hour", "usd_per_month", "estimated", "step"))
    for section, kind, name, price, step in rows:
        figures = f"{price:.6f}", f"{price * HOURS_A_MONTH:.2f}", str(cost.estimated).lower()
        writer.writerow((section, kind, _as_text(name), *figures, _as_text(step)))
    return file.getvalue()


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that begins with one of these as a formula. Some split cells at semicolons too."""
    parts = printable(cell).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(("=", "+", "-", "@")) else part for part in parts)
