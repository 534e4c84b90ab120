"""Finding the instances that are terminating, where a server lists them with no state.

Cluster Autoscaler's AWS provider does that. The Node of such an instance would be counted towards the group's size, in
place of a machine that was just ordered, and that machine would be ordered again. The size says how many instances are
terminating, and their Nodes suggest which. Only counts rest on the guess: no write does.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from poolctl.model import keys
from poolctl.model.groups import Machine
from poolctl.model.node import Node
from poolctl.providers.externalgrpc.groups import ServerGroup
from poolctl.providers.recent import Recent

_LISTING_TIME = 900.0  # the default provisionTimeout: a new instance is listed well before it registers
_DRAINED = (*keys.SCALING_DOWN, "ToBeDeletedByClusterAutoscaler")


class Terminating:
    def __init__(self, nodes: Callable[[], Sequence[Node]]) -> None:
        self._nodes = nodes
        self._before_growth: Recent[ServerGroup] = Recent(_LISTING_TIME)

    def note_growth(self, group: ServerGroup) -> None:
        """Call before growth, since a raised size hides the surplus until the new instances are listed."""
        if self._surplus(group)[0] <= _excess(group):
            self._before_growth.put(group.id, group)

    def marked(self, group: ServerGroup) -> ServerGroup:
        """The group, with as many instances `deleting` as it has beyond its size."""
        count, suspects = self._surplus(group)
        if count <= 0 or not suspects:
            return group
        nodes = {node.provider_id: node for node in self._nodes()}
        going = set(sorted(suspects, key=lambda each: (_soundness(nodes.get(each)), each))[:count])
        machines = (Machine(m.provider_id, "deleting") if m.provider_id in going else m for m in group.machines)
        return replace(group, machines=tuple(machines))

    def _surplus(self, group: ServerGroup) -> tuple[int, set[str]]:
        """How many instances must be terminating, and among which."""
        alive = _living(group)
        count, among = _excess(group), alive
        if (before := self._before_growth.get(group.id)) and _excess(before) > 0:
            remaining = alive & _living(before)
            if (still := _excess(before) - before.alive + len(remaining)) >= count:
                count, among = still, remaining
        return count, among & group.stateless


def _living(group: ServerGroup) -> set[str]:
    return {each.provider_id for each in group.machines if each.state != "deleting"}


def _excess(group: ServerGroup) -> int:
    return group.alive + len(group.failed) - group.size


def _soundness(node: Node | None) -> int:
    """Lowest for the likeliest to be terminating. An instance with no Node may also be booting."""
    if node is None:
        return 2
    if any(taint.key in _DRAINED for taint in node.taints):
        return 0
    if not node.ready:
        return 1
    return 3 if node.unschedulable else 4
