"""What is written on a new node: the labels that it lacks, and that it has booted."""

from collections.abc import Iterator

from poolctl.actuator.interfaces import WRITE_BUDGET, Environment
from poolctl.actuator.journal import Action, Journal
from poolctl.actuator.observation import Observation, is_leaving
from poolctl.config.schema import Config, NodeGroup, Pool
from poolctl.model import keys
from poolctl.model.node import Node
from poolctl.model.resources import format_amount
from poolctl.model.times import format_time
from poolctl.planner.state.configured import config_digest, lacking_labels, machine_type_of, promised_labels

# Machines of one type differ a little in memory, with the kernel and firmware.
_TOLERANCE = 0.98


class NewNodeLabels:
    """Completes the labels of registering nodes, and reports those that are not what the config promised."""

    def __init__(self, env: Environment, journal: Journal) -> None:
        self._api, self._workers, self._journal = env.cluster, env.workers, journal
        self._inspected: set[str] = set()

    def label(self, observed: Observation) -> dict[str, dict[str, str]]:
        """Returns the labels that were added, by node name."""
        missing = {}
        for node in self._newcomers(observed):
            group = observed.group_of[node.name]
            if lacking := lacking_labels(node, observed.config, *observed.groups[group], observed.statuses.get(group)):
                missing[node.name] = lacking
        self._workers.write_each(lambda name: self._api.mark_node(observed.nodes[name], labels=missing[name]), missing)
        return missing

    def inspect(self, observed: Observation) -> None:
        self._record_boots(observed)
        nodes = [
            node for node in self._newcomers(observed) if observed.is_open(node.name) or node.uid in self._inspected
        ]
        for node in nodes:
            group = observed.group_of[node.name]
            if node.uid not in self._inspected and (
                found := list(_differences(node, observed.config, *observed.groups[group]))
            ):
                self._journal.record(
                    Action.TEMPLATE_MISMATCH, group, f"it differs from its template: {'; '.join(found)}", node
                )
        self._inspected = {node.uid for node in nodes}

    def _record_boots(self, observed: Observation) -> None:
        """So that a later fault of one of these nodes is not taken for a failed boot.

        Nodes that are older than poolctl get the record too, or no edit of the config could ever overrule them.
        """
        unrecorded = (name for name in observed.group_of if keys.BOOTED not in observed.nodes[name].annotations)
        booted = [observed.nodes[name] for name in unrecorded if observed.is_open(name)]

        def record(node: Node) -> None:
            digest = config_digest(observed.config, *observed.groups[observed.group_of[node.name]])
            self._api.mark_node(node, annotations={keys.BOOTED: format_time(observed.now), keys.BOOTED_AS: digest})

        self._workers.write_each(record, booted, budget=WRITE_BUDGET)

    def _newcomers(self, observed: Observation) -> list[Node]:
        since = observed.now - observed.config.settings.provision_timeout
        return [
            node
            for name in observed.group_of
            if (node := observed.nodes[name]).created >= since and not is_leaving(node)
        ]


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
