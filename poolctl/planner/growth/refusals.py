"""Why a pod has no place: what rules out each node group, and the one reason that matters most."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from poolctl.config.values import near_match, quoted
from poolctl.model.resources import PODS, format_amount
from poolctl.planner.groups import Group, Obstacle
from poolctl.planner.growth.offers import grows_for
from poolctl.planner.placing import Demand
from poolctl.planner.scene import Role, Scene
from poolctl.planner.sizes import Sizes
from poolctl.predicates.base import Reason
from poolctl.predicates.filters.resources import InsufficientResource
from poolctl.snapshot.classes import PodClass


@dataclass(frozen=True)
class Verdict:
    group: Group
    reasons: list[Reason]  # why a new node of the group would not take the pod
    obstacle: Obstacle | None  # why the group cannot have one


class Refusals:
    """While this is in use, the trial holds one more node of each group. Make it inside `Trial.what_if`."""

    def __init__(self, scene: Scene, sizes: Sizes) -> None:
        self._scene, self._sizes = scene, sizes

    @cached_property
    def _probes(self) -> dict[Group, int]:
        return {group: self._scene.add_node(group, Role.NEW, "next") for group in self._scene.groups.values()}

    def verdicts(self, pod: PodClass) -> list[Verdict]:
        return [
            Verdict(group, self._scene.fit.reasons(pod, row), self._sizes.obstacle(group))
            for group, row in self._probes.items()
            if grows_for(group, pod)
        ]

    def held_back(self, demands: Iterable[Demand]) -> dict[Group, Demand]:
        """The groups that would grow for one of the demands, if only a size bound let them."""
        found: dict[Group, Demand] = {}
        full = [
            each for each in self._scene.groups.values() if self._sizes.may_grow(each) and not self._sizes.room(each)
        ]
        for demand in demands:
            if demand.missing and len(found) < len(full):
                probes, pod = self._probes, demand.pod_class
                fits = self._scene.fit.mask(pod)
                found = {each: demand for each in full if fits[probes[each]] and grows_for(each, pod)} | found
        return found

    def own_fault(self, pod: PodClass) -> Obstacle | None:
        """A reason that no node could change."""
        reason = self._scene.fit.own_fault(pod)
        return Obstacle(reason.code, str(reason)) if reason else None

    def why(self, pod: PodClass) -> Obstacle:
        if fault := self.own_fault(pod):
            return fault
        if pod.pools and pod.pools[0] not in self._scene.policies:
            hint = near_match(pod.pools[0], self._scene.policies)
            return Obstacle("UnknownPool", f"its primary pool, {quoted(pod.pools[0])}, is not in the config{hint}")
        verdicts = self.verdicts(pod)
        if not verdicts:
            return Obstacle("NoNodeGroup", "no existing node has room, and there is no node group to grow")
        unknown = [each for each in verdicts if each.obstacle and each.obstacle.reason == "UnknownMachine"]
        if suitable := [each for each in verdicts if not each.reasons] or unknown:
            obstacles = list(dict.fromkeys(each.obstacle for each in suitable if each.obstacle))
            if not obstacles:
                message = "a new node would suit it, but not together with the other nodes that the plan needs"
                return Obstacle("TopologyConflict", message)
            others = f" (and {len(obstacles) - 2} more)" if len(obstacles) > 2 else ""
            return Obstacle(obstacles[0].reason, "; ".join(each.message for each in obstacles[:2]) + others)
        closest = min(verdicts, key=_distance)
        reason = closest.reasons[0]
        if isinstance(reason, InsufficientResource):
            return Obstacle(reason.code, _too_large(reason, closest, verdicts))
        which = f"on {closest.group.name}" + (f", the closest of {len(verdicts)} groups" if len(verdicts) > 1 else "")
        return Obstacle(reason.code, f"{reason} ({which})")


def _distance(verdict: Verdict) -> tuple[int, int, float]:
    shortages = [each for each in verdict.reasons if isinstance(each, InsufficientResource)]
    lacking = max((1 - (each.capacity - each.used) / each.requested for each in shortages), default=0.0)
    return len(verdict.reasons) - len(shortages), sum(not each.capacity for each in shortages), lacking


def _too_large(reason: InsufficientResource, closest: Verdict, verdicts: list[Verdict]) -> str:
    name = reason.resource
    if name == PODS:
        return f"daemons take all {reason.capacity} pod slots of {closest.group.name}"
    needs, has = (format_amount(name, amount) for amount in (reason.requested, max(0, reason.capacity - reason.used)))
    if not any(each.group.template.allocatable[name] for each in verdicts):
        return f"needs {needs} {name}; no machine type offers any"
    is_largest = all(each.group.template.allocatable[name] <= reason.capacity for each in verdicts)
    machine = "the largest machine" if is_largest else f"the closest group that suits it, {closest.group.name},"
    return f"needs {needs} {name}; {machine} has {has}" + (" after its daemons" if reason.used else "")
