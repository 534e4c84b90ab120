"""The templates of the last plan, which the next one reuses if it has the same to learn from.

Most plans follow a change to pods, and learning is about a sixth of a small plan's work. This changes no result, as
long as `_basis` holds all that templates are learnt from.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from poolctl.config.schema import Config
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.frozen import NO_LABELS
from poolctl.model.node import Node
from poolctl.planner.state.live_nodes import LiveNodes

# By group: what else its template was learnt from, and the template.
Learnt = dict[str, tuple[object, Node]]

_last: tuple[Config | None, object, Learnt] = None, None, {}


def learnt_from(state: ClusterState, config: Config, live: LiveNodes) -> Learnt:
    """The caller adds to it."""
    global _last
    basis, last = _basis(state, config, live), _last
    if last[0] is not config or last[1] != basis:
        last = _last = config, basis, {}
    return last[2]


def _basis(state: ClusterState, config: Config, live: LiveNodes) -> object:
    storage = state.csi_nodes, state.volumes, state.storage_classes, state.storage_capacities
    told = [each.template for each in state.groups]
    return as_evidence(live.all, config, live), dict(live.group_of), told, list(map(tuple, storage))


def as_evidence(nodes: Sequence[Node], config: Config, live: LiveNodes) -> object:
    """What learning reads of these nodes and their ages. Of their annotations, which often change, it reads one."""
    booted_by = live.now - config.settings.provision_timeout
    return [
        (
            replace(node, annotations=NO_LABELS),
            node.annotations.get(keys.BOOTED_AS),
            live.is_settled(node),
            node.created <= booted_by,
        )
        for node in nodes
    ]
