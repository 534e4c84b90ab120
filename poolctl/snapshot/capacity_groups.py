"""The capacity groups that are in force, the config's and the teams' alike, and which of them a pod draws on."""

import math
from functools import cached_property, lru_cache

from poolctl.config.cron import open_windows
from poolctl.config.schema import CapacityGroup, Config
from poolctl.config.team_spec import read_spec
from poolctl.model.cluster import ClusterState
from poolctl.model.pod import Pod
from poolctl.model.selectors import LabelSelector, SelectorIndex
from poolctl.snapshot.admission import Verdict, admit


class CapacityGroups:
    """A team's group is named NAMESPACE/NAME. All are kept by seniority: the config's, then the teams' by age."""

    def __init__(self, state: ClusterState, config: Config, now: float) -> None:
        self.verdicts = admit(state.team_reservations, config) if state.team_reservations else []
        teams = [_as_group(each.reservation.key, each.accepted) for each in self.verdicts if each.accepted]
        self.of_teams = frozenset(each.name for each in teams)
        self.changes_at = math.inf  # when a schedule next opens or closes
        self.by_name = {each.name: self._as_scheduled(each, now) for each in (*config.capacity_groups, *teams)}
        selecting: dict[str, list[tuple[LabelSelector, str]]] = {}
        for group in self.by_name.values():
            if group.pod_selector:
                for namespace in set(group.namespaces) or ("",):
                    selecting.setdefault(namespace, []).append((group.pod_selector.selector, group.name))
        self._selectors = {namespace: SelectorIndex(entries) for namespace, entries in selecting.items()}
        self._seniority = {name: place for place, name in enumerate(self.by_name)}

    @property
    def refused(self) -> list[Verdict]:
        return [each for each in self.verdicts if each.refusal and not each.is_foreign]

    @cached_property
    def verdicts_by_key(self) -> dict[str, Verdict]:
        return {each.reservation.key: each for each in self.verdicts}

    def named_by(self, pod: Pod) -> str:
        """The group that its label or annotation names, if that admits it. A team's never hides one of the config."""
        asked = pod.capacity_group
        for name in (asked, f"{pod.namespace}/{asked}") if asked else ():
            if name in self.by_name and self.by_name[name].admits(pod.namespace):
                return name
        return ""

    def drawn_on_by(self, pod: Pod) -> tuple[str, ...]:
        """The group that it names, or else all that select it."""
        if not self.by_name:
            return ()
        if name := self.named_by(pod):
            return (name,)
        # A daemon is part of its node's overhead. Were it charged, each node bought for a slot would use that slot up.
        if not self._selectors or pod.stays_with_node:
            return ()
        indexes = (self._selectors[each] for each in {"", pod.namespace} if each in self._selectors)
        names = (name for index in indexes for name in index.matching(pod.labels))
        usable = (name for name in names if not pod.pools or self.by_name[name].pool in pod.pools)
        return tuple(sorted(usable, key=self._seniority.__getitem__))

    def _as_scheduled(self, group: CapacityGroup, now: float) -> CapacityGroup:
        opened, changes_at = open_windows(group.schedules, now)
        self.changes_at = min(self.changes_at, changes_at)
        return group.model_copy(update={"count": opened[-1].count}) if opened else group


@lru_cache(maxsize=16384)
def _as_group(key: str, spec: str) -> CapacityGroup:
    return CapacityGroup.model_construct(name=key, namespaces=(key.partition("/")[0],), **dict(read_spec(spec)))
