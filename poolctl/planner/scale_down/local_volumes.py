"""Bound volumes whose data lives on nodes, found by their node affinity.

A volume that is tied only to a zone or region outlives every node there. Any other key, be it the hostname or a
storage driver's own, may tie it to the machines that carry it now, so the last of them must stay.
"""

import re
from collections.abc import Container, Iterator, Sequence

from poolctl.model import keys
from poolctl.model.pod import Pod
from poolctl.model.reasons import Obstacle
from poolctl.model.selectors import NODE_NAME_FIELD, NodeSelectorTerm, Requirement
from poolctl.model.storage import Volume
from poolctl.planner.state.live_nodes import own_keys
from poolctl.planner.state.planning_state import PlanningState

_MOVE_DATA = (
    f"move its data to a volume that other nodes can reach, or give it up by labelling the node {keys.REMOVABLE[0]}"
)
# What a new machine gets from where and how it is launched, under Kubernetes' names and those of CSI drivers.
_PLACE = re.compile(r"(.*[/._-])?(zone|zone-id|region|location|datacenter)")
_KIND_OF_MACHINE = re.compile(
    r"(beta\.)?kubernetes\.io/(os|arch)|disk-type\.gke\.io/.*|node\.csi\.alibabacloud\.com/disktype\..*"
)


class LocalVolumes:
    def __init__(self, planning: PlanningState) -> None:
        self._planning = planning
        self._rows_by_value: dict[str, dict[str | None, list[int]]] = {}
        self._zones = {node.zone for node in planning.cluster.nodes} - {""}
        self._per_machine: dict[str, bool] = {}
        self._by_row: dict[int, list[tuple[Volume, str, frozenset[int]]]] = {}
        reaches: dict[tuple[NodeSelectorTerm, ...], frozenset[int]] = {}
        for volume, claim in _bound_volumes(planning):
            terms = volume.node_affinity or ()
            if terms not in reaches:
                local = all(map(self._names_machines, terms))
                reaches[terms] = frozenset(row for term in terms if local for row in self._matching(term))
            # Volumes with the same reach hold the same nodes, so one of them stands for all in each node's list.
            for row in reaches[terms]:
                known = self._by_row.setdefault(row, [])
                if len(reaches[terms]) == 1 or all(rows != reaches[terms] for _, _, rows in known):
                    known.append((volume, claim, reaches[terms]))
        for volume, claim, row in _host_paths(planning):
            self._by_row.setdefault(row, []).append((volume, claim, frozenset({row})))

    @classmethod
    def of(cls, planning: PlanningState) -> "LocalVolumes":
        return planning.trial.cached("local volumes", lambda: cls(planning))

    def hold(self, row: int, removed: Container[int] = ()) -> Obstacle | None:
        """Whether the node has the last copy of a volume, once the `removed` rows have gone."""
        for volume, claim in self._last_copies(row, removed):
            message = f"only this node can reach the persistent volume {volume.name} of the claim {claim}"
            return Obstacle("LocalStorage", message, remedy=_MOVE_DATA)
        return None

    def ties(self, pod: Pod, row: int) -> bool:
        """Whether the pod can run on no other node, for want of its data."""
        claims = {f"{pod.namespace}/{name}" for name in pod.claims}
        return bool(claims) and any(claim in claims for each, claim in self._last_copies(row, ()) if each.node_affinity)

    def _last_copies(self, row: int, removed: Container[int]) -> Iterator[tuple[Volume, str]]:
        nodes, states = self._planning.cluster.nodes, self._planning.cluster.states
        for volume, claim, rows in self._by_row.get(row, ()):
            others = (each for each in rows if each != row and each not in removed)
            if not any(nodes[each].ready and not states[each].on_the_way_out for each in others):
                yield volume, claim

    def _names_machines(self, term: NodeSelectorTerm) -> bool:
        return bool(term.fields) or not all(map(self._names_a_place, term.expressions))

    def _names_a_place(self, rule: Requirement) -> bool:
        if _KIND_OF_MACHINE.fullmatch(rule.key):
            return True
        seems_so = _PLACE.fullmatch(rule.key) or (rule.values and self._zones.issuperset(rule.values))
        return bool(seems_so) and not self._tells_machines_apart(rule.key)

    def _tells_machines_apart(self, key: str) -> bool:
        """A key names no place if it repeats a node's name, or differs within a zone."""
        if key not in self._per_machine:
            nodes = [node for node in self._planning.cluster.nodes if key in node.labels]
            places = {(node.zone, node.labels[key]) for node in nodes if node.zone}
            varies = key not in keys.ZONES and len(places) > len({zone for zone, _ in places})
            self._per_machine[key] = varies or any(key in own_keys(node) for node in nodes)
        return self._per_machine[key]

    def _matching(self, term: NodeSelectorTerm) -> list[int]:
        nodes = self._planning.cluster.nodes
        listed = (each for each in (*term.fields, *term.expressions) if each.operator == "In")
        rows: Sequence[int] = min(map(self._listed_by, listed), key=len, default=range(len(nodes)))
        return [row for row in rows if term.matches(nodes[row].name, nodes[row].labels)]

    def _listed_by(self, rule: Requirement) -> list[int]:
        if rule.key not in self._rows_by_value:
            index = self._rows_by_value[rule.key] = {}
            for row, node in enumerate(self._planning.cluster.nodes):
                index.setdefault(node.name if rule.key == NODE_NAME_FIELD else node.label(rule.key), []).append(row)
        return [row for value in rule.values for row in self._rows_by_value[rule.key].get(value, ())]


def may_be_local(volume: Volume) -> bool:
    """It is a folder on a node, or its node affinity names more than a place."""
    rules = (rule for term in volume.node_affinity or () for rule in (*term.fields, *term.expressions))
    return volume.host_path or not all(
        _PLACE.fullmatch(rule.key) or _KIND_OF_MACHINE.fullmatch(rule.key) for rule in rules
    )


def _host_paths(planning: PlanningState) -> Iterator[tuple[Volume, str, int]]:
    """With no node affinity, a hostPath volume's data is wherever its pods ran.

    One that many nodes may use at once is taken to be a network mount.
    """
    volumes = {
        each.claim: each
        for each in planning.state.volumes
        if each.host_path and not each.node_affinity and not any(mode.endswith("Many") for mode in each.access_modes)
    }
    for pod in planning.state.pods if volumes else ():
        if pod.claims and not pod.stays_with_node and (row := planning.trial.rows.get(pod.node_name)) is not None:
            claims = (f"{pod.namespace}/{name}" for name in pod.claims if name not in pod.ephemeral_claims)
            yield from ((volumes[claim], claim, row) for claim in claims if claim in volumes)


def _bound_volumes(planning: PlanningState) -> list[tuple[Volume, str]]:
    """Those with a node affinity, each with its claim. An ephemeral volume ends with its pod, so it is left out."""
    volumes = [each for each in planning.state.volumes if each.node_affinity]
    if not volumes:
        return []
    claims = {each.volume_name: f"{each.namespace}/{each.name}" for each in planning.state.claims if each.volume_name}
    ephemeral = {f"{pod.namespace}/{name}" for pod in planning.state.pods for name in pod.ephemeral_claims}
    # Binding is written to the volume first and to the claim second, so either is enough.
    named = ((each, claims.get(each.name) or (each.claim if each.phase in ("Bound", "") else "")) for each in volumes)
    return sorted(((each, claim) for each, claim in named if claim and claim not in ephemeral), key=lambda e: e[0].name)
