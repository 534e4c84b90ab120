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

_LISTING_TIME = 900.0  # the default provisionTimeout, within which a new instance is listed and registers
_NO_NODE = 3  # as a soundness: below it, a Node shows a sign
_DRAINED = (*keys.SCALING_DOWN, "ToBeDeletedByClusterAutoscaler")


class Terminating:
    def __init__(self, nodes: Callable[[], Sequence[Node]]) -> None:
        self._nodes = nodes
        self._before_growth: Recent[ServerGroup] = Recent(_LISTING_TIME)
        self._listed: dict[str, set[str]] = {}  # by group, as last read
        self._new: Recent[bool] = Recent(_LISTING_TIME)

    def remember(self, group: ServerGroup) -> None:
        """Call before growth, since a raised size hides the surplus until the new instances are listed."""
        if self._surplus(group)[0] <= _excess(group):
            self._before_growth.put(group.id, group)

    def marked(self, group: ServerGroup) -> ServerGroup:
        """The group, with as many instances `deleting` as it has beyond its size."""
        alive = _living(group)
        for each in alive - self._listed.get(group.id, alive):
            self._new.put(each, True)
        self._listed[group.id] = alive
        count, suspects = self._surplus(group)
        if count <= 0 or not suspects:
            return group
        nodes = {node.provider_id: node for node in self._nodes()}
        soundness = {each: _soundness(nodes.get(each), self._new.get(each)) for each in suspects}
        going = set(sorted(suspects, key=lambda each: (soundness[each], each))[:count])
        # Growth may also come from elsewhere, or from before a restart. But with no sign on the Nodes, the surplus
        # may only be a size that lags, and is not worth remembering.
        if all(soundness[each] < _NO_NODE for each in going):
            self.remember(group)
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


def _soundness(node: Node | None, new: bool | None) -> int:
    """Lowest for the likeliest to be terminating. A new instance with no working Node is more likely booting."""
    if node and any(taint.key in _DRAINED for taint in node.taints):
        return 0
    if new:
        return 5
    if node is None:
        return _NO_NODE
    return 1 if not node.ready else 2 if node.unschedulable else 4
