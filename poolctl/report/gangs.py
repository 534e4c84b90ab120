"""Gangs for people: each that is not simply running, and what it waits for."""

from collections.abc import Sequence

from poolctl.planner.result import GangReport
from poolctl.report.layout import Blocks, first, heading, item, rest
from poolctl.report.text import counted

_MARKS = {"Provisioning": ("+", "green"), "Failed": ("!", "red"), "Waiting": ("!", "yellow")}


def gangs_report(gangs: Sequence[GangReport], everything: bool) -> Blocks:
    if not gangs:
        return
    yield heading("Gangs")
    rows = [each for each in gangs if everything or each.state != "Running"]
    rows.sort(key=lambda each: each.state != "Provisioning")
    shown = first(rows, everything)
    for each in shown:
        name, (mark, style) = f"{each.kind} {each.name}", _MARKS.get(each.state, (".", ""))
        words = each.message if each.message.startswith(name) else f"{name} is {each.state}: {each.message}"
        yield item(words, mark=mark, style=style)
    yield from rest(rows, shown, "gangs")
    if running := len(gangs) - len(rows):
        yield item(f"Running: {counted(running, 'gang')}.", style="dim")
