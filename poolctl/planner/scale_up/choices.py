"""Which pods care what the cloud picks for a group of several zones or machine types, and what they need it to pick."""

from collections.abc import Iterable, Sequence

import numpy as np

from poolctl.model.offerings import OfferingKey
from poolctl.planner.state.groups import Choice, Group
from poolctl.planner.state.planned_cluster import PlannedCluster
from poolctl.predicates.static import undecided
from poolctl.snapshot.classes import PodClass

Needs = dict[PodClass, tuple[Choice, ...]]


def needs_of(cluster: PlannedCluster, group: Group, pods: Iterable[PodClass]) -> Needs:
    """The classes that only some of the group's offerings suit, each with the widest choices that do.

    A class with a rule over zones needs to know the zone, so it gets a choice for each.
    """
    if group.spec.choose or len(group.offerings) == 1:
        return {}
    known: Needs = cluster.trial.cached((needs_of, group), dict)
    classes = list(dict.fromkeys(pods))
    if unknown := [pod for pod in classes if pod not in known]:
        known.update(dict.fromkeys(unknown, ()))
        suited = _suited(cluster, [group.any_offering], unknown)
        left = [pod for pod in unknown if pod not in suited]
        for keys in _narrower_keys(group):
            if left and keys:
                known.update(_suited(cluster, [group.choice(key) for key in keys], left))
                left = [pod for pod in left if not known[pod]]
    return {pod: known[pod] for pod in classes if known[pod]}


def choices_in(needs: Needs) -> list[Choice]:
    return sorted({choice for choices in needs.values() for choice in choices}, key=lambda choice: choice.key)


def _narrower_keys(group: Group) -> list[list[OfferingKey]]:
    """Zones come first, since the cloud's pick of a zone can be predicted."""
    return [
        [OfferingKey(zone=zone) for zone in group.zones],
        [OfferingKey(name) for name in group.machine_types],
        [OfferingKey(name, zone) for name in group.machine_types for zone in group.zones],
    ]


def _suited(cluster: PlannedCluster, choices: Sequence[Choice], pods: Sequence[PodClass]) -> Needs:
    fit, found = cluster.fit, {}
    with cluster.trial.what_if():
        rows = cluster.add_probes(choices)
        for pod in pods:
            suits = (fit.room(pod, rows) > 0) & fit.static(pod)[rows]
            for constraint in fit.checks(pod).constraints:
                if constraint.key:
                    suits &= ~undecided(cluster.trial, constraint.key)[rows]
            if kept := tuple(
                choices[i] for i in np.flatnonzero(suits).tolist() if _has_chance(cluster, choices[i], pod)
            ):
                found[pod] = kept
    return found


def _has_chance(cluster: PlannedCluster, choice: Choice, pod: PodClass) -> bool:
    """A pod that is merely too large for some machine types buys only those that the cloud has been seen to launch."""
    name, group = choice.key.machine_type, choice.group
    if not name or choice.sure or any(node.machine_type == name for node in group.nodes):
        return True
    others = group.choice(OfferingKey(zone=choice.key.zone)).template
    return cluster.fit.static_reason(pod, others) is not None
