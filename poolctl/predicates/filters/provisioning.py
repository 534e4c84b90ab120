"""Where a storage class can make a new volume."""

from poolctl.model.node import Node
from poolctl.model.resources import format_amount
from poolctl.model.selectors import LabelSelector, SelectorIndex
from poolctl.predicates.base import NodeView, Reason
from poolctl.snapshot.storage import NO_PROVISIONER, Request, reach_of
from poolctl.snapshot.trial import Trial


class NoVolumeAvailable(Reason, frozen=True):
    storage_class: str

    def __str__(self) -> str:
        return f"the storage class {self.storage_class} has no free volume that suits it here, and cannot make one here"


class InsufficientStorage(Reason, frozen=True):
    storage_class: str
    size: int

    def __str__(self) -> str:
        return f"the storage class {self.storage_class} reports no room here for {format_amount('storage', self.size)}"


class ClaimOnOtherNode(Reason, frozen=True):
    node: str

    def __str__(self) -> str:
        return f"its volume is already being made for the node {self.node}"


class Provisioning:
    """Compared by identity: `provisioning` gives equal requests the same one."""

    def __init__(self, request: Request, trial: Trial) -> None:
        self._request = request
        storage_class = trial.classes.storage.classes[request.storage_class]
        self._allowed = reach_of(storage_class.allowed_topologies or None)
        if storage_class.provisioner in ("", NO_PROVISIONER):
            self._allowed = ()
        tracked = any(
            each.storage_capacity for each in trial.state.csi_drivers if each.name == storage_class.provisioner
        )
        roomy = self._with_room(trial) if tracked else [LabelSelector()]
        self._roomy = SelectorIndex((selector, True) for selector in roomy)
        read = {each.key for selector in (*(self._allowed or ()), *roomy) for each in selector.requirements}
        self.view = NodeView(tuple(sorted(read)), ("storage", "name") if request.selected_node else ("storage",))

    def _with_room(self, trial: Trial) -> list[LabelSelector]:
        return [
            each.topology
            for each in trial.state.storage_capacities
            if each.storage_class == self._request.storage_class
            and each.topology is not None
            and each.largest_volume is not None
            and each.largest_volume >= self._request.size
        ]

    def refusal(self, node: Node) -> Reason | None:
        request = self._request
        if request.selected_node not in ("", node.name):
            return ClaimOnOtherNode(request.selected_node)
        if self._allowed is not None and not any(selector.matches(node.labels) for selector in self._allowed):
            return NoVolumeAvailable(request.storage_class)
        if not self._roomy.matching(node.labels) and node.storage.get(request.storage_class, -1) < request.size:
            return InsufficientStorage(request.storage_class, request.size)
        return None


def provisioning(request: Request, trial: Trial) -> Provisioning:
    key = (Provisioning, request.storage_class, request.size, request.selected_node)
    return trial.cached(key, lambda: Provisioning(request, trial))
