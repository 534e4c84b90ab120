"""Whether the successors of a drifted, expired or unhealthy node are fit to take its pods.

Ready is not enough. A bad image often lets the kubelet register, and then breaks the network agent or a driver.
"""

from collections.abc import Iterator

from poolctl.model.groups import Succession
from poolctl.planner.scale_down.drift import drifted_nodes, revision_of
from poolctl.planner.scale_down.repair import damage_of
from poolctl.planner.state.planning_state import PlanningState
from poolctl.snapshot.node_states import has_booted


class Successions:
    @classmethod
    def of(cls, planning: PlanningState) -> "Successions":
        return planning.trial.cached("successions", lambda: cls(planning))

    def __init__(self, planning: PlanningState) -> None:
        self._planning = planning
        self.by_node = {each.node: each for each in planning.memory.successions}
        self.predecessors = {name: each.node for each in self.by_node.values() for name in each.successors}
        self.complaints = {name: self._complaint(name, self.by_node[old]) for name, old in self.predecessors.items()}

    def awaited(self, node: str) -> str:
        """What its successors still lack. Empty once there is nothing more to wait for."""
        succession = self.by_node[node]
        orders = (each for each in self._planning.memory.orders if each.at == succession.at and not each.node)
        if any(order.group in succession.revisions for order in orders):
            return "a machine has yet to register"
        return next(
            (f"{name} {self.complaints[name]}" for name in succession.successors if self.complaints.get(name)), ""
        )

    def is_provided_for(self, node: str) -> bool:
        """It has successors, so its pods need not wait for more."""
        found = self.by_node.get(node)
        return found is not None and any(name in self._planning.trial.rows for name in found.successors)

    def _complaint(self, name: str, succession: Succession) -> str:
        row = self._planning.trial.rows.get(name)
        return "" if row is None else next(self._flaws(row, succession), "")

    def _flaws(self, row: int, succession: Succession) -> Iterator[str]:
        planning = self._planning
        node, group = planning.cluster.nodes[row], planning.cluster.info(row).group
        if group is None:
            return
        if not has_booted(node, group.expected):
            yield "has not finished booting" if node.ready else "is not Ready"
        if damage := damage_of(node):
            yield f"is unhealthy: {damage.message}"
        # If the template has changed again since the order, this one could not have been up to date.
        if (drift := drifted_nodes(planning).get(node.name)) and succession.revisions.get(group.name) == revision_of(
            group
        ):
            yield f"has drifted too: {drift}"
        if daemon := next(self._unready_daemons(row, succession), None):
            yield f"has no Ready pod of the DaemonSet {daemon}"

    def _unready_daemons(self, row: int, succession: Succession) -> Iterator[str]:
        """Only those that work on the node that it replaces: one that is broken everywhere says nothing of this one."""
        planning = self._planning
        if (old := planning.trial.rows.get(succession.node)) is None:
            return
        here, before = self._daemons_on(row), self._daemons_on(old)
        due = {
            f"{each.namespace}/{each.owner.name}"
            for each in planning.cluster.daemons.declared
            if each.owner and planning.fit.static(each)[row]
        }
        yield from (name for name in sorted(due | here.keys()) if before.get(name) and not here.get(name))

    def _daemons_on(self, row: int) -> dict[str, bool]:
        """Whether each is Ready."""
        pods = (pod for pod in self._planning.pods.on(row) if pod.stays_with_node and not pod.deleting)
        return {
            f"{pod.namespace}/{pod.owner.name}": pod.ready for pod in pods if pod.owner and pod.owner.kind != "Node"
        }
