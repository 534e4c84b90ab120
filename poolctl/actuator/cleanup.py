"""Taking off every taint and annotation that poolctl has put on nodes."""

from dataclasses import dataclass

from poolctl.actuator.api import ClusterApi
from poolctl.actuator.ledger import Ledger
from poolctl.actuator.parallel import write_each
from poolctl.model import keys
from poolctl.model.errors import PoolctlError
from poolctl.model.node import Node

_TAINTS = (keys.SCALING_DOWN[0], keys.HOLD)
_ANNOTATIONS = (keys.UNNEEDED_SINCE, keys.DRAIN_REASON, keys.DRAINED_BY)


@dataclass(frozen=True)
class Cleaned:
    nodes: list[str]
    ending: list[str]  # left tainted, since their machines are being ended


def clean_nodes(api: ClusterApi, ledger: Ledger, others: set[str]) -> Cleaned:
    """`others` are the namespaces of other controllers, whose drains are left alone."""
    marked = [node for node in api.list_nodes() if _is_marked(node) and node.annotations.get(keys.DRAINED_BY) not in others]
    ending = {ending.node_uid for ending in ledger.endings.values() if ending.accepted}
    nodes = [node for node in marked if node.uid not in ending]
    if not write_each(lambda node: api.edit_node(node, drop=_TAINTS, annotations=dict.fromkeys(_ANNOTATIONS)), nodes):
        raise PoolctlError("some nodes could not be cleaned; run it again")
    return Cleaned(sorted(node.name for node in nodes), sorted(node.name for node in marked if node.uid in ending))


def _is_marked(node: Node) -> bool:
    return any(taint.key in _TAINTS for taint in node.taints) or any(key in node.annotations for key in _ANNOTATIONS)
