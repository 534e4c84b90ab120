"""Taking off every taint and annotation that poolctl has put on nodes."""

from typing import NamedTuple

from poolctl.actuator.api import KubeApi
from poolctl.actuator.ledger import Ledger
from poolctl.actuator.observation import Observation
from poolctl.actuator.parallel import Threads
from poolctl.model import keys
from poolctl.model.evictions import is_released
from poolctl.model.node import Node

_TAINTS = (keys.SCALING_DOWN[0], keys.HOLD, keys.OUTGOING, keys.NEXT_TO_LEAVE)
_ANNOTATIONS = (keys.UNNEEDED_SINCE, keys.DRAIN_REASON, keys.DRAINED_BY, keys.BOOTED, keys.BOOTED_AS)


class Cleaned(NamedTuple):
    nodes: list[str]
    failed: list[str]
    ending: list[str]  # left tainted, since their machines are being ended
    holding: list[str]  # node groups whose new machines register with the hold


def clean_nodes(api: KubeApi, observed: Observation, ledger: Ledger, namespace: str) -> Cleaned:
    """A node that the controller of another namespace is draining is left to it, unless this config claims it."""
    marked = [
        node
        for node in observed.state.nodes
        if _is_marked(node)
        and (node.name in observed.group_of or node.annotations.get(keys.DRAINED_BY, namespace) == namespace)
    ]
    terminating = {
        each.node_uid
        for each in ledger.endings.values()
        if each.accepted or (each.group in observed.statuses and observed.is_ended(each.group, each.provider_id))
    }
    nodes, cleaned = [node for node in marked if node.uid not in terminating], set()

    def clean(node: Node) -> None:
        api.edit_node(node, drop=_TAINTS, annotations=dict.fromkeys(_ANNOTATIONS))
        cleaned.add(node.name)

    Threads().write_each(clean, nodes)
    Threads().write_each(
        api.put_back, [pod for pod in observed.state.pods if is_released(pod) and pod.node_name in cleaned]
    )
    return Cleaned(
        nodes=sorted(cleaned),
        failed=sorted(node.name for node in nodes if node.name not in cleaned),
        ending=sorted(node.name for node in marked if node.uid in terminating),
        holding=sorted(name for name in observed.groups if _adds_hold(name, observed)),
    )


def _is_marked(node: Node) -> bool:
    return any(taint.key in _TAINTS for taint in node.taints) or any(key in node.annotations for key in _ANNOTATIONS)


def _adds_hold(name: str, observed: Observation) -> bool:
    template = observed.statuses[name].template if name in observed.statuses else None
    return observed.groups[name][1].steered or any(
        taint.key == keys.HOLD for taint in (template.taints if template else ())
    )
