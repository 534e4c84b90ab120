"""A simulation's figures as rows with a column for each config, which the table and the page both show."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from poolctl.model.group_warnings import named
from poolctl.model.times import format_duration
from poolctl.report.text import counted, hourly, money, monthly
from poolctl.simulation.result import UNKNOWN_REASON, Reservation, Run, Simulation, Waits

Figure = Callable[[Run], float | None]


class Row(NamedTuple):
    label: str
    values: list[str]
    change: str  # from the first config to the second, if there are exactly two


class Section(NamedTuple):
    heading: str
    rows: list[Row]


def period(seconds: float) -> str:
    days, rest = divmod(round(seconds), 86400)
    return (
        f"{days}d{format_duration(rest - rest % 3600) if rest >= 3600 else ''}"
        if days > 1
        else format_duration(seconds)
    )


def scope(simulation: Simulation) -> str:
    pods = counted(simulation.runs[0].pods.arrived, "pod")
    return f"{pods} of {simulation.workload}, over {period(simulation.seconds)} from {simulation.start}"


def dollars(amount: float) -> str:
    return money(round(amount, 2) if abs(amount) >= 1 else amount)


def columns(simulation: Simulation) -> list[Run]:
    """What really happened comes first, so that changes are from it."""
    return [simulation.recorded, *simulation.runs] if simulation.recorded else simulation.runs


def verdicts(simulation: Simulation) -> Iterator[str]:
    """For a real cluster: what each config comes to, against what is paid today."""
    recorded, first = simulation.recorded, simulation.cost_at_start
    for run in simulation.runs:
        who = "poolctl" if run.config == "poolctl" else f"poolctl with {run.config}"
        if is_unknown(run):
            continue
        if recorded:
            paid, would = recorded.cost.estimated_total, run.cost.estimated_total
            yield (
                f"The cluster cost {_about(recorded.cost.estimated)}{dollars(paid)}; {who} would have paid "
                f"{_about(run.cost.estimated)}{dollars(would)}{_share(paid, would)}{_caveat(run, recorded)}."
            )
        elif first:
            last = (run.timeline.cost_per_hour or [0.0])[-1]
            change = f", about {monthly(abs(last - first.per_hour))} a month" * bool(_share(first.per_hour, last))
            yield (
                f"The cluster costs {_about(first.estimated)}{hourly(first.per_hour)}; under {who} it ends at "
                f"{_about(run.cost.estimated)}{hourly(last)}{_share(first.per_hour, last, change)}{_caveat(run, None)}."
            )


def is_unknown(run: Run) -> bool:
    """Nothing gives a price or a size for its machines."""
    return run.cost.estimated and not run.cost.estimated_total


def _about(estimated: bool) -> str:
    return "an estimated " if estimated else ""


def _share(before: float, after: float, detail: str = "") -> str:
    share = after / before - 1 if before else 0.0
    return f" ({abs(share):.1%} {'more' if share > 0 else 'less'}{detail})" if abs(share) >= 0.001 else ""


def _caveat(run: Run, recorded: Run | None) -> str:
    """A saving that comes of leaving pods out is none."""
    more = run.pods.never_ran - (recorded.pods.never_ran if recorded else 0)
    return f", but {counted(more, 'more pod' if recorded else 'pod')} never ran" if more > 0 else ""


def remarks(simulation: Simulation) -> Iterator[str]:
    """What the figures do not say, or what would make them mislead."""
    runs = columns(simulation)
    for run in runs:
        under = f"{run.config}: " if len(runs) > 1 else ""
        for each in run.never_ran:
            pods = counted(each.count, "pod")
            yield f"{under}{pods} never ran ({each.reason}), such as {each.example}: {each.message}"
        if run.pods.unfinished:
            yield f"{under}{counted(run.pods.unfinished, 'pod')} had not finished, so the cost is of part of the work"
        yield from (under + each for each in run.warnings)
    if unpriced := sorted({each.name for run in runs for each in run.node_groups if each.estimated}):
        what = "unknown" if all(map(is_unknown, runs)) else "an estimate"
        yield f"The cost is {what}, because no price is known for {named(unpriced)}; --prices reads a table"
    yield from simulation.notes


def sections(runs: Sequence[Run]) -> list[Section]:
    def row(label: str, figure: Figure, write: Callable[[float], str] = "{:,.0f}".format, *, unit: str = "") -> Row:
        return _row(label, [figure(run) for run in runs], write, unit)

    def wait(label: str, figure: Figure) -> Row:
        return row(label, figure, period)

    def wait_rows(first: Callable[[Run], Waits], again: Callable[[Run], Waits]) -> list[Row]:
        return [
            wait("median", lambda run: first(run).p50),
            wait("90th percentile", lambda run: first(run).p90),
            wait("99th percentile", lambda run: first(run).p99),
            wait("longest", lambda run: first(run).max),
            wait("longest after an eviction", lambda run: again(run).max),
        ]

    def use(name: str) -> Row:
        return row(name, lambda run: run.use.get(name), "{:.1%}".format, unit="points")

    def reservation(name: str) -> list[Row]:
        def of(figure: Callable[[Reservation], float | None]) -> Figure:
            return lambda run: next((figure(each) for each in run.reservations if each.name == name), None)

        return [
            wait("unmet for", of(lambda each: each.unmet_seconds)),
            row("most slots missing", of(lambda each: each.most_missing)),
            wait("members' longest wait", of(lambda each: each.member_waits.max)),
        ]

    usual_waits = "Wait, without trough pods" if any(run.trough_waits.count for run in runs) else "Wait for a node"
    found = {
        "Estimated cost" if any(run.cost.estimated for run in runs) else "Cost": [
            row("total", lambda run: None if is_unknown(run) else run.cost.estimated_total, dollars, unit="percent"),
            row("per hour", lambda run: None if is_unknown(run) else run.cost.estimated_per_hour, dollars),
        ],
        usual_waits: wait_rows(lambda run: run.waits, lambda run: run.restart_waits),
        "Wait of trough pods": wait_rows(lambda run: run.trough_waits, lambda run: run.trough_restart_waits),
        "Pods": [row("pods that never ran", lambda run: run.pods.never_ran)],
        "Use": [use(name) for name in sorted({name for run in runs for name in run.use})],
        "Evictions": [
            row("by drains", lambda run: run.evictions.drained),
            row("by preemption", lambda run: run.evictions.preempted),
        ],
        "Nodes": [
            row("bought", lambda run: run.nodes.bought),
            row("never used", lambda run: run.nodes.never_used),
            row("replaced", _replaced),
            row("most at once", lambda run: run.nodes.most),
            row("node hours", lambda run: run.nodes.hours, "{:,.1f}".format),
        ],
    }
    for name in dict.fromkeys(each.name for run in runs for each in run.reservations):
        found[f"Reservation {name}"] = reservation(name)
    return [
        Section(heading, shown)
        for heading, rows in found.items()
        if (shown := [each for each in rows if set(each.values) != {"-"}])
    ]


def _replaced(run: Run) -> int | None:
    """Another autoscaler does not say why it removes a node."""
    return None if UNKNOWN_REASON in run.nodes.removed else run.nodes.removed.get("Replaced", 0)


def _row(label: str, values: Sequence[float | None], write: Callable[[float], str], unit: str = "") -> Row:
    change = ""
    if len(values) == 2 and values[0] is not None and values[1] is not None:
        change = _change(values[0], values[1], write, unit)
    return Row(label, ["-" if each is None else write(each) for each in values], change)


def _change(before: float, after: float, write: Callable[[float], str], unit: str) -> str:
    if write(before) == write(after):
        return ""
    if unit == "points":
        return f"{round(100 * after, 1) - round(100 * before, 1):+.1f} pts"
    if write is dollars and max(before, after) >= 1:
        before, after = round(before, 2), round(after, 2)
    share = f" ({after / before - 1:+.1%})" if unit == "percent" and before else ""
    return f"{'+' if after > before else '-'}{write(abs(after - before))}{share}"


def group_rows(runs: Sequence[Run]) -> list[Row]:
    """What each node group that was used cost, the dearest first."""

    def row(name: str) -> Row:
        costs = [next((each.estimated_cost for each in run.node_groups if each.name == name), 0.0) for run in runs]
        return _row(name, costs, dollars)

    used = [
        each for run in runs for each in run.node_groups if each.estimated_cost or (each.hours and not each.estimated)
    ]
    used.sort(key=lambda each: -each.estimated_cost)
    return [row(name) for name in dict.fromkeys(each.name for each in used)]
