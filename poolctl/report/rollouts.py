"""Rollouts for people: how many nodes are left, which is next, and what holds the rest."""

from collections import Counter
from collections.abc import Sequence

from poolctl.planner.result import Rollout, RolloutNode
from poolctl.report.layout import Blocks, first, heading, item, rest
from poolctl.report.text import counted, listed


def rollouts_report(rollouts: Sequence[Rollout], everything: bool) -> Blocks:
    if rollouts:
        yield heading("Rollouts")
    for rollout in rollouts:
        yield item(f"Pool {rollout.pool}, {rollout.reason}: {progress(rollout)}")
        if rollout.stopped:
            yield item(rollout.stopped, mark="!", style="red", indent=4)
        rows = alike(rollout)
        shown = first(rows, everything)
        for nodes in shown:
            one, names = nodes[0], [each.name for each in nodes]
            who = ", ".join(names) if everything else listed(names)
            because = "" if one.held_by == "RolloutStopped" else f": {one.held_because}"
            mark, style = {"Leaving": ("-", ""), "Waiting": (".", ""), "Held": ("=", "yellow")}[one.state]
            yield item(f"{who}: {one.held_by}{because}", mark=mark, style=style, indent=4)
        yield from rest(rows, shown, "reasons", indent=4)
        yield item(f"Why {rollout.nodes[0].name} is due: {rollout.nodes[0].message}.", style="dim", indent=4)


def progress(rollout: Rollout) -> str:
    states = Counter(each.state.lower() for each in rollout.nodes)
    parts = ", ".join(f"{states[each]:,} {each}" for each in ("leaving", "waiting", "held") if states[each])
    return f"{counted(rollout.left, 'node')} left ({parts})." + (f" Next is {rollout.next}." if rollout.next else "")


def alike(rollout: Rollout) -> list[list[RolloutNode]]:
    """Its nodes by what they wait for: those that are leaving first, then those that are held."""
    found: dict[tuple[int, str, str], list[RolloutNode]] = {}
    for each in rollout.nodes:
        place = ("Leaving", "Held", "Waiting").index(each.state)
        found.setdefault((place, each.held_by, each.held_because), []).append(each)
    return [found[key] for key in sorted(found, key=lambda key: key[0])]
