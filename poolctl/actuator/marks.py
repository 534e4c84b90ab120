"""What poolctl keeps on nodes besides taints: unneeded-since timers, and a new node's labels and boot."""

from collections.abc import Iterator

from poolctl.actuator.api import ClusterApi
from poolctl.actuator.journal import Action, Journal
from poolctl.actuator.parallel import write_each
from poolctl.actuator.view import View, is_leaving
from poolctl.config.schema import Config, NodeGroup, Pool
from poolctl.model import keys
from poolctl.model.node import Node
from poolctl.model.resources import format_amount
from poolctl.model.times import format_time, parse_time
from poolctl.planner.result import Plan
from poolctl.planner.templates import lacking_labels, machine_type_of, promised_labels
from poolctl.snapshot.node_states import boot_is_in_question

# Machines of one type differ a little in memory, with the kernel and firmware.
_TOLERANCE = 0.98
_BUDGET = 3.0


def unneeded_nodes(plan: Plan) -> set[str]:
    return {kept.name for kept in plan.kept_nodes if kept.unneeded} | {removal.name for removal in plan.remove_nodes}


def keep_timers(api: ClusterApi, view: View, plan: Plan) -> None:
    """Start the timer of each unneeded node, and stop all others."""
    unneeded = unneeded_nodes(plan)
    changes: list[tuple[Node, str | None]] = []
    for name, group in view.group_of.items():
        node = view.nodes[name]
        if group not in view.statuses or is_leaving(node):
            continue
        if name not in unneeded and keys.UNNEEDED_SINCE in node.annotations:
            changes.append((node, None))
        elif name in unneeded and not _has_timer(node, view.now):
            changes.append((node, format_time(view.now)))
    # Stopping comes first: a timer left running could remove a node early.
    changes.sort(key=lambda change: change[1] is not None)
    write_each(
        lambda change: api.mark_node(change[0], annotations={keys.UNNEEDED_SINCE: change[1]}), changes, budget=_BUDGET
    )


def _has_timer(node: Node, now: float) -> bool:
    try:
        return parse_time(node.annotations[keys.UNNEEDED_SINCE]) <= now + 60
    except (KeyError, ValueError):
        return False


class Newcomers:
    """Completes the labels of registering nodes, and reports those that are not what the config promised."""

    def __init__(self, api: ClusterApi, journal: Journal) -> None:
        self._api, self._journal = api, journal
        self._inspected: set[str] = set()

    def label(self, view: View) -> dict[str, dict[str, str]]:
        """Returns the labels that were added, by node name."""
        missing = {}
        for node in self._newcomers(view):
            if lacking := lacking_labels(node, view.config, *view.groups[view.group_of[node.name]]):
                missing[node.name] = lacking
        write_each(lambda name: self._api.mark_node(view.nodes[name], labels=missing[name]), missing)
        return missing

    def inspect(self, view: View) -> None:
        self._record_boots(view)
        nodes = [node for node in self._newcomers(view) if view.is_open(node.name) or node.uid in self._inspected]
        for node in nodes:
            group = view.group_of[node.name]
            if node.uid not in self._inspected and (
                found := list(_differences(node, view.config, *view.groups[group]))
            ):
                self._journal.record(
                    Action.TEMPLATE_MISMATCH, group, f"it differs from its template: {'; '.join(found)}", node
                )
        self._inspected = {node.uid for node in nodes}

    def _record_boots(self, view: View) -> None:
        """So that a later fault of one of these nodes is not taken for a failed boot."""
        unrecorded = (
            name for name in view.group_of if boot_is_in_question(view.nodes[name], view.config.settings, view.now)
        )
        booted = [view.nodes[name] for name in unrecorded if view.is_open(name)]
        record = {keys.BOOTED: format_time(view.now)}
        write_each(lambda node: self._api.mark_node(node, annotations=record), booted, budget=_BUDGET)

    def _newcomers(self, view: View) -> list[Node]:
        since = view.now - view.config.settings.provision_timeout
        return [node for name in view.group_of if (node := view.nodes[name]).created >= since and not is_leaving(node)]


def _differences(node: Node, config: Config, pool: Pool, group: NodeGroup) -> Iterator[str]:
    for key, value in promised_labels(node, config, pool, group).items():
        if key not in (keys.HOSTNAME, keys.OS) and node.labels.get(key, value) != value:
            yield f"label {key} is {node.labels[key]}, not {value}"
    for taint in (*pool.taints, *group.taints):
        if taint not in node.taints:
            yield f"it lacks the taint {taint}"
    if machine_type := machine_type_of(node, group):
        for name, amount in config.machine_type(machine_type).allocatable.items():
            if node.allocatable[name] < amount * _TOLERANCE:
                yield f"it has {format_amount(name, node.allocatable[name])} {name}, not {format_amount(name, amount)}"
