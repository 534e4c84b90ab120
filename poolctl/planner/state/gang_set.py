"""Every gang of a cluster."""

from collections.abc import Collection
from functools import cached_property

from poolctl.model.cluster import ClusterState
from poolctl.model.gangs import GangAttempt
from poolctl.model.node import Node
from poolctl.model.pod import DEFAULT_SCHEDULER, Pod
from poolctl.model.reasons import Obstacle
from poolctl.model.times import CLOCK_SKEW
from poolctl.planner.state.gangs import Gang
from poolctl.planner.state.groups import Group
from poolctl.planner.state.pod_groups import from_pod_group
from poolctl.planner.state.provisioning_requests import follow_request
from poolctl.planner.state.timeline import Timeline
from poolctl.snapshot.gang_members import COSCHEDULING, REQUESTS, VOLCANO, GangName, Members, members_by_gang


class GangSet:
    def __init__(self, state: ClusterState, groups: Collection[Group], timeline: Timeline, boot: float) -> None:
        """`boot` is the longest that a machine may take to register."""
        self._attempts, self._boot = state.memory.gangs, boot
        self.all: list[Gang] = []
        self.not_buying: dict[str, Obstacle] = {}  # by key: waiting pods that may not buy a node for themselves
        self.warnings = [
            f"ProvisioningRequest {each.namespace}/{each.name} is left alone, as it cannot be read: {each.problem}"
            for each in state.provisioning_requests
            if each.problem
        ]
        members = members_by_gang(state)
        for name, found in members.items():
            if name.api_group == REQUESTS:
                obstacle = Obstacle("ConsumesRequest", f"it consumes {name}, so it buys no node of its own")
                self.not_buying.update((pod.key, obstacle) for pod in found.waiting)
        for api_group, pod_groups in ((COSCHEDULING, state.pod_groups), (VOLCANO, state.volcano_groups)):
            for each in pod_groups:
                name = GangName(api_group, each.namespace, each.name)
                attempt = self._attempt(name, each.created)
                if gang := from_pod_group(name, each, members.pop(name, Members()), attempt, groups):
                    self.all.append(gang)
        templates = {(each.namespace, each.name): each for each in state.pod_templates}
        for request in state.provisioning_requests:
            name, size = GangName(REQUESTS, request.namespace, request.name), sum(s.count for s in request.pod_sets)
            gang = Gang(name, request.created, size, members.pop(name, Members()))
            gang.attempt = self._attempt(name, request.created)
            follow_request(gang, request, templates, timeline)
            self.all.append(gang)
        self.all.sort(key=lambda gang: (gang.created, gang.name))
        for name, found in sorted(members.items()):
            self._note_missing(name, found)
        self.warnings.sort()
        self._resting = [each for each in self._attempts.values() if not timeline.has_passed(each.retry)]

    @property
    def stand_ins(self) -> list[Pod]:
        return [pod for gang in self.all for pod, _ in gang.stand_ins]

    @cached_property
    def running(self) -> dict[str, Gang]:
        """By key: the gang of each bound pod whose eviction would stop others."""
        return {pod.key: gang for gang in self.all if gang.runs_together for pod in gang.members.bound}

    def gives_back(self, node: Node, group: str) -> bool:
        """Whether it came while a gang was buying in its group, and that gang has been given up."""
        return any(
            group in each.groups and each.began - CLOCK_SKEW <= node.created <= each.ended + self._boot
            for each in self._resting
            if each.ended is not None
        )

    def _attempt(self, name: GangName, created: float) -> GangAttempt | None:
        attempt = self._attempts.get(name.stored)
        return attempt if attempt and attempt.created == created else None

    def _note_missing(self, name: GangName, members: Members) -> None:
        """A gang scheduler refuses such pods. The default one may know nothing of gangs, and then runs them."""
        if name.api_group != REQUESTS and members.waiting:
            self.warnings.append(f"Waiting pods name {name}, which does not exist.")
            obstacle = Obstacle("PodGroupMissing", f"its scheduler waits for {name}, which does not exist")
            theirs = (pod for pod in members.waiting if pod.spec.scheduler_name != DEFAULT_SCHEDULER)
            self.not_buying.update((pod.key, obstacle) for pod in theirs)
