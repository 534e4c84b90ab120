"""Why a pod has no place: what rules out each node group, and the one reason that matters most."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

from poolctl.config.values import near_match, quoted
from poolctl.model.offerings import OfferingKey
from poolctl.model.reasons import Obstacle
from poolctl.model.resources import CPU, PODS, format_amount
from poolctl.planner.placement.placer import Demand
from poolctl.planner.scale_up.choices import needs_of
from poolctl.planner.scale_up.landing import why_not_launched
from poolctl.planner.scale_up.packing_input import grows_for
from poolctl.planner.scale_up.shortlist import closest_offerings
from poolctl.planner.state.choosing import ChoosingGroup
from poolctl.planner.state.groups import Choice, Group
from poolctl.planner.state.planned_cluster import Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.planner.state.sizes import Sizes
from poolctl.predicates.base import Reason
from poolctl.predicates.filters.resources import InsufficientResource
from poolctl.snapshot.classes import PodClass


@dataclass(frozen=True)
class Verdict:
    choice: Choice  # of the group's, the one that comes closest
    reasons: list[Reason]  # why such a node would not take the pod
    obstacle: Obstacle | None  # why the group cannot have one

    @property
    def group(self) -> Group:
        return self.choice.group


@contextmanager
def trying_new_nodes(planning: PlanningState, sizes: Sizes) -> Iterator["Refusals"]:
    """Whatever is added to the trial meanwhile is taken away at the end."""
    with planning.trial.what_if():
        yield Refusals(planning, sizes)


class Refusals:
    """Tries pods on one more node of each group. `trying_new_nodes` gives one."""

    def __init__(self, planning: PlanningState, sizes: Sizes) -> None:
        self._planning, self._sizes = planning, sizes
        self._rows: dict[Choice, int] = {}

    def _probes(self, choices: Iterable[Choice] = ()) -> dict[Choice, int]:
        if not self._rows:
            fixed = (group for group in self._planning.groups.values() if not group.spec.choose)
            choices = [*(group.any_offering for group in fixed), *choices]
        for choice in choices:
            if choice not in self._rows:
                self._rows[choice] = self._planning.cluster.add_node(choice, Role.NEW, "next")
        return self._rows

    def verdicts(self, pod: PodClass) -> list[Verdict]:
        choices = [self._choices(group, pod) for group in self._planning.groups.values() if grows_for(group, pod)]
        rows = self._probes(chain.from_iterable(choices))

        def verdict(choice: Choice) -> Verdict:
            reasons, obstacle = (
                self._planning.fit.reasons(pod, rows[choice]),
                self._sizes.obstacle(choice.group, choice),
            )
            if any(choice.key) and not reasons and (choice.unavailable or not obstacle):
                obstacle = why_not_launched(self._sizes, choice)
            return Verdict(choice, reasons, obstacle)

        return [min(map(verdict, each), key=lambda one: (_distance(one), bool(one.obstacle))) for each in choices]

    def _choices(self, group: Group, pod: PodClass) -> Sequence[Choice]:
        """A pod that no offering suits is told what it lacks in the best zone, and not that the zone is unknown."""
        if isinstance(group, ChoosingGroup):
            return closest_offerings(self._planning.cluster, self._sizes, group, pod)
        if needed := needs_of(self._planning.cluster, group, [pod]).get(pod):
            return needed
        return [group.any_offering, *(group.choice(OfferingKey(zone=zone)) for zone in group.zones)]

    def held_back(self, demands: Iterable[Demand]) -> dict[Group, Demand]:
        """The groups that would grow for one of the demands, if only a size bound let them."""
        found: dict[Group, Demand] = {}
        full = [
            each for each in self._planning.groups.values() if self._sizes.may_grow(each) and not self._sizes.room(each)
        ]
        for demand in demands:
            if demand.missing and len(found) < len(full):
                pod = demand.pod_class
                tried = [
                    choice
                    for each in full
                    if grows_for(each, pod)
                    for choice in (self._choices(each, pod) if each.spec.choose else [each.any_offering])
                ]
                probes, fits = self._probes(tried), self._planning.fit.mask(pod)
                found = {each.group: demand for each in tried if fits[probes[each]]} | found
        return found

    def own_fault(self, pod: PodClass) -> Obstacle | None:
        """Why the pod can run on no node at all, if that is so."""
        reason = self._planning.fit.own_fault(pod)
        return Obstacle(reason.code, str(reason)) if reason else None

    def why(self, pod: PodClass) -> Obstacle:
        if fault := self.own_fault(pod) or self._planning.class_backoff(pod):
            return fault
        if pod.pools and pod.pools[0] not in self._planning.groups.policies:
            hint = near_match(pod.pools[0], self._planning.groups.policies)
            return Obstacle("UnknownPool", f"its primary pool, {quoted(pod.pools[0])}, is not in the config{hint}")
        verdicts = self.verdicts(pod)
        if not verdicts:
            return Obstacle("NoNodeGroup", "no existing node has room, and there is no node group to grow")
        unknown = [each for each in verdicts if _has_no_known_machine(each)]
        if suitable := [each for each in verdicts if not each.reasons] or unknown:
            obstacles = list(dict.fromkeys(each.obstacle for each in suitable if each.obstacle))
            if not obstacles:
                message = "a new node would suit it, but not together with the other nodes that the plan needs"
                return Obstacle("TopologyConflict", message)
            others = f" (and {len(obstacles) - 2} more)" if len(obstacles) > 2 else ""
            return Obstacle(obstacles[0].reason, "; ".join(each.message for each in obstacles[:2]) + others)
        nearest = min(verdicts, key=_distance)
        reason = nearest.reasons[0]
        if isinstance(reason, InsufficientResource):
            return Obstacle(reason.code, _too_large(reason, nearest, verdicts))
        which = f"on {nearest.group.name}" + (f", the closest of {len(verdicts)} groups" if len(verdicts) > 1 else "")
        return Obstacle(reason.code, f"{reason} ({which})")


def _has_no_known_machine(verdict: Verdict) -> bool:
    """Then what stops the group says more than what its machines seem to lack."""
    no_catalogue = bool(verdict.group.spec.choose) and not verdict.choice.template.allocatable[CPU]
    return verdict.obstacle is not None and (no_catalogue or verdict.obstacle.reason == "UnknownMachine")


def _distance(verdict: Verdict) -> tuple[int, int, float]:
    shortages = [each for each in verdict.reasons if isinstance(each, InsufficientResource)]
    lacking = max((1 - (each.capacity - each.used) / each.requested for each in shortages), default=0.0)
    return len(verdict.reasons) - len(shortages), sum(not each.capacity for each in shortages), lacking


def _too_large(reason: InsufficientResource, closest: Verdict, verdicts: list[Verdict]) -> str:
    name = reason.resource
    if name == PODS:
        return f"daemons take all {reason.capacity} pod slots of {closest.group.name}"
    needs, has = (format_amount(name, amount) for amount in (reason.requested, max(0, reason.capacity - reason.used)))
    if any(each.template.allocatable[name] > reason.capacity for each in closest.choice.offerings):
        return f"needs {needs} {name}; the cloud picks among the types of {closest.group.name}; the smallest has {has}"
    if not any(each.choice.template.allocatable[name] for each in verdicts):
        return f"needs {needs} {name}; no machine type offers any"
    is_largest = all(each.choice.template.allocatable[name] <= reason.capacity for each in verdicts)
    machine = "the largest machine" if is_largest else f"the closest group that suits it, {closest.group.name},"
    if closest.group.spec.choose:
        machine = f"the closest type that suits it, {closest.choice.key.machine_type},"
    return f"needs {needs} {name}; {machine} has {has}" + (" after its daemons" if reason.used else "")
