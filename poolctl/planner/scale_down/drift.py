"""Which nodes are no longer what their group would launch."""

import hashlib
from collections.abc import Iterator

import numpy as np

from poolctl.config.choose import Choose
from poolctl.model import keys
from poolctl.model.node import Node
from poolctl.model.prices import capacity_type_of
from poolctl.model.resources import Resources, format_amount
from poolctl.planner.state.groups import Group
from poolctl.planner.state.live_nodes import SETTLING_TIME
from poolctl.planner.state.planned_cluster import Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.snapshot.classes import PodClass


def revision_of(group: Group) -> str:
    """Changes with what the group would launch. Verdicts store it, so its form has a version."""
    spec = group.spec
    told = group.status.revision if group.status else ""
    choose = spec.choose.model_dump_json(exclude_defaults=True) if spec.choose else ""
    text = "\n".join((told, spec.simulated_image, choose, *sorted(spec.machine_types)))
    return f"v1-{hashlib.blake2b(text.encode(), digest_size=6).hexdigest()}"


def drifted_nodes(planning: PlanningState) -> dict[str, str]:
    """By name: how each has drifted."""

    def find() -> dict[str, str]:
        found = dict(_crowded_out(planning))
        for group in planning.groups.values():
            machines = (group.status and group.status.machines) or ()
            told = {machine.provider_id: machine.drift for machine in machines if machine.drift}
            found |= {
                node.name: drift
                for node in group.nodes
                if (drift := told.get(node.provider_id) or _against_config(node, group))
            }
        return found

    return planning.trial.cached(drifted_nodes, find)


def _against_config(node: Node, group: Group) -> str:
    spec, machine_type = group.spec, node.machine_type
    if (image := spec.simulated_image) and (own := node.annotations.get(keys.SIMULATED_IMAGE)) != image:
        return f"it runs {f'the image {own}' if own else 'an earlier image'}, and {group.name} now launches {image}"
    if spec.choose:
        return _against_choose(node, spec.choose)
    if not machine_type or not spec.machine_types or machine_type in spec.machine_types:
        return ""
    # If the provider launches this type all the same, it is the config that is wrong, and a successor would be too.
    told = group.status and group.status.template
    if told and machine_type in map(told.labels.get, keys.INSTANCE_TYPES):
        return ""
    return f"it is a {machine_type}, which {group.name} no longer lists"


def _against_choose(node: Node, choose: Choose) -> str:
    """A label that the node lacks is no evidence, since it may be one that only the catalogue has."""
    if node.machine_type and not choose.names(node.machine_type):
        return f"it is a {node.machine_type}, which choose.machineTypes no longer admits"
    if choose.zones and node.zone and node.zone not in choose.zones:
        return f"it is in {node.zone}, which choose.zones no longer lists"
    if (capacity_type := capacity_type_of(node, choose.capacity_types[0])) not in choose.capacity_types:
        return f"it is {capacity_type}, which choose.capacityTypes no longer lists"
    for each in choose.requirements:
        if each.key in node.labels and not each.requirement.matches(node.labels):
            return f"it has {each.key}={node.labels[each.key]}, which choose.requirements no longer admits"
    return ""


def _crowded_out(planning: PlanningState) -> Iterator[tuple[str, str]]:
    """Nodes that have no room for a DaemonSet's pod, even by preemption, where a new node of their group would."""
    cluster, real = planning.cluster, len(planning.cluster.nodes)
    for daemon in sorted(cluster.daemons.declared, key=lambda each: each.pod.key):
        lacking = (planning.fit.static(daemon) & cluster.having_role(Role.READY))[:real]
        lacking[[row for row in cluster.daemons.rows_with(daemon) if row < real]] = False
        for row in np.flatnonzero(lacking).tolist():
            node, group = cluster.nodes[row], cluster.info(row).group
            if not group or not (short := _shortage(planning, daemon, row)):
                continue
            if planning.timeline.has_passed(node.created + SETTLING_TIME) and _suits_new_node(planning, daemon, group):
                name = f"{daemon.namespace}/{daemon.owner.name if daemon.owner else daemon.pod.name}"
                needs = f"{format_amount(short, daemon.requests[short])} {short}"
                yield node.name, f"it has no room for the DaemonSet {name}, which needs {needs}"


def _shortage(planning: PlanningState, daemon: PodClass, row: int) -> str:
    """From the bound pods alone: the trial may also hold slots, and pods that are only planned."""
    pods = [planning.classes.of(pod) for pod in planning.pods.on(row) if not pod.deleting]
    taken = Resources.total(pod.requests for pod in pods if not daemon.preempts or pod.priority >= daemon.priority)
    offered = planning.cluster.nodes[row].allocatable
    return next(
        (name for name, amount in daemon.requests.items() if amount and taken[name] + amount > offered[name]), ""
    )


def _suits_new_node(planning: PlanningState, daemon: PodClass, group: Group) -> bool:
    def find() -> bool:
        trial = planning.trial
        with trial.what_if():
            row = planning.cluster.add_node(group.any_offering, Role.NEW, "probe")
            daemons = Resources.total(pod.requests * count for pod, count in trial.residents[row].items())
            return row in planning.cluster.daemons.rows_with(daemon) and trial.nodes[row].allocatable.covers(daemons)

    return planning.trial.cached((_suits_new_node, daemon, group), find)
