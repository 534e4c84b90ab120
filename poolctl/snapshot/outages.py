"""Zones where so many nodes failed together that the fault is probably not theirs.

An outage is over once a node there has become Ready since the others failed, be it a new one or one that recovered.
Those that are still unready are then simply broken. The planner buys such a node if nothing else does.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from poolctl.config.schema import Settings
from poolctl.model import keys
from poolctl.model.node import Node
from poolctl.snapshot.node_snapshot import NodeSnapshot
from poolctl.snapshot.node_states import NodeState, never_worked

_FEWEST = 3
_LEAST_SHARE = 1 / 5
# Of `unreadyAfter`, so five minutes by default. Nodes come back one by one, and the first must not doom the rest.
_TIME_TO_FOLLOW = 1 / 4


@dataclass
class Outage:
    zone: str
    failed: list[Node]  # in the order of their failing
    size: int
    recovering: bool  # a node has become Ready since, and the others are given time to follow
    given_up: str = ""  # a failed node that makes way for a probe

    @property
    def since(self) -> float:
        return _changed(self.failed[-1])

    def holds(self, node: Node | None) -> bool:
        """None stands for a machine that never registered. One that never worked has nothing to come back with."""
        if node is None or never_worked(node) or node.name == self.given_up:
            return False
        return node.ready or not any(taint.key in keys.SCALING_DOWN for taint in node.taints)

    def __str__(self) -> str:
        where = f"in {self.zone}" if self.zone else "without a zone"
        return f"{len(self.failed)} of the {self.size} nodes {where} are unready"


def find_outages(snapshot: NodeSnapshot, settings: Settings, has_passed: Callable[[float], bool]) -> dict[str, Outage]:
    """By zone. Only nodes that belong to a group, and that once worked, count as failed."""
    ready: dict[str, list[Node]] = defaultdict(list)
    unready: dict[str, list[Node]] = defaultdict(list)
    for node in snapshot:
        if snapshot.state_of(node) is NodeState.TERMINATED:
            continue
        if node.ready:
            ready[node.zone].append(node)
        elif snapshot.group_of(node) and not never_worked(node):
            unready[node.zone].append(node)
    found = {}
    for zone, failed in sorted(unready.items()):
        size, wait = len(ready[zone]) + len(failed), settings.unready_after * _TIME_TO_FOLLOW
        proven = _last_change(node for node in ready[zone] if has_passed(_changed(node) + wait))
        failed = sorted((node for node in failed if _changed(node) >= proven), key=_changed)
        if is_widespread(len(failed), size):
            found[zone] = Outage(zone, failed, size, recovering=_last_change(ready[zone]) > _changed(failed[-1]))
    return found


def is_widespread(failed: int, size: int) -> bool:
    return failed >= max(_FEWEST, _LEAST_SHARE * size - 1e-9)


def _changed(node: Node) -> float:
    return node.ready_changed or node.created


def _last_change(nodes: Iterable[Node]) -> float:
    return max(map(_changed, nodes), default=0.0)
