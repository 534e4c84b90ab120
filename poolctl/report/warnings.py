"""The sections that several reports share: what was inferred, and warnings."""

from collections.abc import Sequence

from poolctl.report.layout import Blocks, first, heading, item, rest


def inferred_report(notes: Sequence[str]) -> Blocks:
    if notes:
        yield heading("Inferred")
        yield from map(item, notes)


def warnings_report(warnings: Sequence[str], everything: bool) -> Blocks:
    if warnings:
        shown = first(warnings, everything)
        yield heading("Warnings")
        yield from (item(warning, mark="!", style="yellow") for warning in shown)
        yield from rest(warnings, shown, "warnings")
