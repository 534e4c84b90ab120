"""When each node of a recording was ordered, which is when its bill began. The cluster itself shows only its Node."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from statistics import median
from typing import NamedTuple

from poolctl.config.schema import Settings
from poolctl.model.resources import Resources
from poolctl.simulation.real.history import History, NodeLife, PodLife

# A pod that is bound this soon after its node has booted was waiting for it.
_FIRST_PODS = 30.0


class Boots(NamedTuple):
    ordered: dict[NodeLife, float]  # of the nodes that came during the recording
    times: dict[str, list[float]]  # by group: from an order to a booted node; empty if the recording shows none
    shown: int  # how many nodes' orders the recording shows


def boots(history: History, group_of: Mapping[str, str], settings: Settings, usual: Callable[[str], float]) -> Boots:
    """By the provider's word, else by the pods that waited for the node, else like the others or as is `usual`."""
    listed = {each.provider_id: each.created for found in history.recording.machines.values() for each in found}
    waited = _needed_since(history)
    # An autoscaler lets a pod wait a little, and then orders in its next cycle.
    reaction = settings.young_pod_threshold + settings.interval / 2
    newcomers = [each for each in history.nodes if not each.initial and each.name in group_of]
    leads: dict[NodeLife, float] = {}  # from the order to the Node
    for life in newcomers:
        ordered = listed.get(life.working.provider_id)
        if ordered is None and life in waited:
            ordered = waited[life] + reaction
        # Pods that waited longer than a machine may take were waiting for something else, such as a quota.
        if ordered is not None and life.since - ordered <= settings.provision_timeout:
            leads[life] = max(0.0, life.since - ordered)

    own: dict[str, list[NodeLife]] = defaultdict(list)
    for life in leads:
        if life.booted < math.inf:
            own[group_of[life.name]].append(life)
    anyone = [life for lives in own.values() for life in lives]
    samples = {group: own.get(group, anyone) for group in set(group_of.values())}
    typical = {group: median(leads[each] for each in lives) for group, lives in samples.items() if lives}

    def lead(life: NodeLife) -> float:
        group = group_of[life.name]
        return leads.get(life, typical.get(group, max(0.0, usual(group) - (life.booted - life.since))))

    def times(lives: list[NodeLife]) -> list[float]:
        return [leads[each] + each.booted - each.since for each in lives]

    return Boots(
        {life: max(history.start, life.since - lead(life)) for life in newcomers},
        defaultdict(lambda: times(anyone), {group: times(lives) for group, lives in own.items()}),
        len(leads),
    )


def _needed_since(history: History) -> dict[NodeLife, float]:
    """For each node that pods waited for: since when.

    The scheduler may give a new node to a pod that came after it was ordered. So among pods of one size, those that
    were bound first are taken to have come first.
    """
    by_size: dict[Resources, list[PodLife]] = defaultdict(list)
    for pod in history.pods:
        if pod.refused and pod.node:
            by_size[pod.first.spec.requests].append(pod)
    found: dict[NodeLife, float] = {}
    for pods in by_size.values():
        for since, pod in zip(
            sorted(each.since for each in pods), sorted(pods, key=lambda each: each.bound), strict=True
        ):
            node = pod.node
            if node and history.start < since < node.since and pod.bound < node.booted + _FIRST_PODS:
                found[node] = min(since, found.get(node, since))
    return found
