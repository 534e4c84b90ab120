"""Sorting node groups into pools. Groups whose nodes take the same pods, under the same policy, share one."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from poolctl.config.resolving import UNNEEDED_TIME
from poolctl.migration.groups import Group, unique_name
from poolctl.migration.notes import Notes
from poolctl.migration.predecessor import Bounds
from poolctl.migration.settings import duration
from poolctl.migration.traits import Traits
from poolctl.migration.writing import Blank, Commented
from poolctl.model.group_warnings import once_each
from poolctl.model.groups import MAX_COUNT
from poolctl.model.taints import Taint
from poolctl.planner.inference import DEFAULT_POOL

Member = tuple[Group, Traits]


@dataclass(frozen=True)
class Layout:
    """What Cluster Autoscaler's flags say about every pool."""

    zone_balance: bool
    startup_taints: list[str]
    priorities: Sequence[tuple[int, re.Pattern[str]]]
    bounds: Bounds
    notes: Notes

    def discovery(self, entries: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        priorities: dict[int, list[str]] = defaultdict(list)
        for rank, pattern in self.priorities:
            priorities[rank].append(pattern.pattern.strip() or ".*")
        shared = without_empty(
            balanceSimilarGroups=self.zone_balance and Commented(True, "--balance-similar-node-groups"),
            startupTaints=self.startup_taints and Commented(self.startup_taints, "--startup-taint"),
            priorities=priorities and Commented(dict(priorities), "--expander=priority"),
        )
        return [entry | shared for entry in entries]

    def pools(self, members: Sequence[Member]) -> list[dict[str, Any]]:
        alike: dict[Hashable, list[Member]] = defaultdict(list)
        for group, traits in members:
            key = tuple(traits.labels.items()), tuple(traits.taints), self._unneeded_time(group)
            alike[traits.pool or key].append((group, traits))
        self.notes.not_carried += once_each(
            (group.name, f"no pool setting matches the option {option}={value}.")
            for group, _ in members
            for option, value in sorted(group.found.options.items())
            if option != UNNEEDED_TIME
        )
        pools: dict[str, dict[str, Any]] = {}
        # Names that nodes already carry have first pick.
        for each in sorted(alike.values(), key=lambda each: not each[0][1].pool):
            name = unique_name(_pool_name(each), pools)
            pools[name] = self._pool(name, each)
        return [pools[name] for name in sorted(pools)]

    def _pool(self, name: str, members: Sequence[Member]) -> dict[str, Any]:
        first = members[0][1]
        labels = {k: v for k, v in first.labels.items() if all(each.labels.get(k) == v for _, each in members)}
        taints = [taint for taint in first.taints if all(taint in each.taints for _, each in members)]
        unneeded = next(filter(None, (self._unneeded_time(group) for group, _ in members)), None)
        balanced = self.zone_balance and len(members) > 1
        return without_empty(
            name=name,
            labels=labels,
            taints=written_taints(taints),
            startupTaints=self.startup_taints and Commented(self.startup_taints, "--startup-taint"),
            zoneBalance=balanced and Commented(True, "--balance-similar-node-groups"),
            scaleDownAfter=unneeded and Commented(unneeded, f"the option {UNNEEDED_TIME}"),
            nodeGroups=[self._group(group, traits, labels, taints) for group, traits in members],
        )

    def _group(self, group: Group, traits: Traits, labels: dict[str, str], taints: list[Taint]) -> dict[str, Any]:
        found, status = group.found, group.found.status
        priority = max((rank for rank, pattern in self.priorities if pattern.search(group.id)), default=0)
        zones: Any = _one_or_list(traits.zones)
        if zones and not found.zones and not status.template:
            zones = Commented(zones, "where its nodes are now; list every zone that it can use")
        entry = without_empty(
            name=group.name,
            machineType=_one_or_list(traits.machine_types),
            zone=zones,
            capacityType=group.spot and "spot",
            priority=priority and Commented(priority, "--expander=priority"),
            pricePerHour=found.price_per_hour or (not traits.machine_types and Blank("0.00")),
        )
        entry |= self._sizes(group)
        return entry | without_empty(
            nodeSelector=dict(group.selector),
            labels={key: value for key, value in traits.labels.items() if key not in labels} | traits.group_labels,
            taints=written_taints([taint for taint in traits.taints if taint not in taints]),
            provider=found.provider or Blank("{type: aws, autoScalingGroup: NAME}"),
        )

    def _sizes(self, group: Group) -> dict[str, Any]:
        """A provider's own bounds are read in every cycle. Written here, they would hide a later change."""
        status = group.found.status
        if group.id not in self.bounds and group.found.provider:
            return {}
        bounds = self.bounds.get(group.id) or (status.min_size, status.max_size)
        least, most = (size and max(0, min(size, MAX_COUNT)) for size in bounds)
        return {
            "minSize": Blank("0") if least is None else least,
            "maxSize": Blank("10") if most is None else max(most, least or 0),
        }

    def _unneeded_time(self, group: Group) -> str | None:
        text = group.found.options.get(UNNEEDED_TIME)
        try:
            return text and duration(text)
        except ValueError as error:
            self.notes.not_carried.append(f"The option {UNNEEDED_TIME} of {group.name}: {error}.")
            return None


def _pool_name(members: Sequence[Member]) -> str:
    """The words that all of its groups' names begin with, less any region; or else what sets its nodes apart."""
    traits = members[0][1]
    columns = zip(*(group.name.split("-") for group, _ in members), strict=False)
    shared = "-".join(words[0] for words in takewhile(lambda words: len(set(words)) == 1, columns))
    if len(members) > 1 and traits.zones:
        shared = shared.removesuffix(traits.zones[0].rpartition("-")[0])
    marks = [*traits.labels.values(), *(taint.value or taint.key.rpartition("/")[2] for taint in traits.taints)]
    return traits.pool or shared.strip("-") or next(filter(None, marks), DEFAULT_POOL)


def _one_or_list(names: list[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else names


def written_taints(taints: Sequence[Taint]) -> list[dict[str, str]]:
    return [without_empty(key=each.key, value=each.value, effect=each.effect) for each in taints]


def without_empty(**entries: Any) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if value}
