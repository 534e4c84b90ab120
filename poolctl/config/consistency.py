"""Checks between the parts of a config: names, references, sizes and overlapping node groups."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from poolctl.config.providers import Ec2Provider, PluginProvider, SimulatedProvider
from poolctl.config.schema import Config, NodeGroup, Overrides, Pool
from poolctl.config.values import near_match
from poolctl.model import keys
from poolctl.model.frozen import NO_LABELS
from poolctl.model.groups import MAX_PLANNED_NODES, MAX_SLOTS

Location = tuple[str | int, ...]

# Looking for near matches costs names times references, so a config that is wrong throughout gets only some.
_MAX_HINTS = 50


class Problem(NamedTuple):
    location: Location
    message: str


class _Asked(NamedTuple):
    amount: int
    location: Location


def inconsistencies(config: Config) -> Iterator[Problem]:
    yield from _missing(config)
    yield from _duplicates(config)
    yield from _references(config)
    for index, pool in enumerate(config.pools):
        yield from _pool_sizes(("pools", index), pool, may_gain_groups=bool(config.discovery))
    yield from _too_many(list(_nodes_asked_for(config)), MAX_PLANNED_NODES, "nodes")
    yield from _too_many(list(_slots_asked_for(config)), MAX_SLOTS, "slots")
    yield from _choosing(config)
    yield from _prepaid(config)
    yield from _labels(config)
    yield from _overlaps(config)
    yield from _unpriced(config)


def _prepaid(config: Config) -> Iterator[Problem]:
    groups = {group.name: group for _, group in config.node_groups}
    for index, each in enumerate(config.prepaid):
        at, group = ("prepaid", index), groups.get(each.node_group or "")
        if each.node_group and not group and not config.discovery:
            hint = near_match(each.node_group, groups) if index < _MAX_HINTS else ""
            yield Problem((*at, "nodeGroup"), f"there is no node group {each.node_group}{hint}")
        elif group and "on-demand" not in (
            group.choose.allowed_capacity_types if group.choose else (group.capacity_type,)
        ):
            yield Problem((*at, "nodeGroup"), f"{group.name} has only spot machines, which cannot be prepaid")
        elif group and group.choose and (each.nodes is not None or not (each.family or each.per_hour is not None)):
            yield Problem(at, f"{group.name} chooses its machines, so give it perHour, or cpu with a family")


def _missing(config: Config) -> Iterator[Problem]:
    if config.discovery:
        return
    if "pools" not in config.model_fields_set:
        yield Problem(("pools",), "is required, unless there is `discovery`")
    for index, pool in enumerate(config.pools):
        if "node_groups" not in pool.model_fields_set:
            yield Problem(("pools", index, "nodeGroups"), "is required, unless there is `discovery`")


def _groups(config: Config) -> Iterator[tuple[Location, Pool, NodeGroup]]:
    for i, pool in enumerate(config.pools):
        for j, group in enumerate(pool.node_groups):
            yield ("pools", i, "nodeGroups", j), pool, group


def _repeats(entries: Iterable[tuple[Location, Hashable]], message: str) -> Iterator[Problem]:
    seen = set()
    for location, value in entries:
        if value in seen:
            yield Problem(location, message)
        seen.add(value)


def _duplicates(config: Config) -> Iterator[Problem]:
    for key, noun, names in (
        ("machineTypes", "machine type", [each.name for each in config.machine_types]),
        ("pools", "pool", [each.name for each in config.pools]),
        ("capacityGroups", "capacity group", [each.name for each in config.capacity_groups]),
    ):
        yield from _repeats((((key, i, "name"), name) for i, name in enumerate(names)), f"another {noun} has this name")
    groups = list(_groups(config))
    yield from _repeats((((*at, "name"), group.name) for at, _, group in groups), "another node group has this name")
    yield from _repeats(
        (
            ((*at, "provider"), group.provider.target)
            for at, _, group in groups
            if group.provider and group.provider.target
        ),
        "another node group resizes the same machines; node groups must not overlap",
    )
    yield from _repeats(
        ((("capacityGroups", i, "buffer"), each.pool) for i, each in enumerate(config.capacity_groups) if each.buffer),
        "its pool already has a buffer group; a pool can have only one",
    )


def _references(config: Config) -> Iterator[Problem]:
    types = {each.name for each in config.machine_types}
    pools = {pool.name for pool in config.pools}
    unknown = [
        ((*at, "machineType"), "machine type", name, types)
        for at, _, group in _groups(config)
        for name in group.machine_types
        if name not in types
    ]
    unknown += [
        (("capacityGroups", i, "pool"), "pool", each.pool, pools)
        for i, each in enumerate(config.capacity_groups)
        if each.pool not in pools
    ]
    for count, (location, noun, name, known) in enumerate(unknown):
        yield Problem(location, f"unknown {noun} {name!r}{near_match(name, known) if count < _MAX_HINTS else ''}")


def _pool_sizes(at: Location, pool: Pool, *, may_gain_groups: bool) -> Iterator[Problem]:
    for index, group in enumerate(pool.node_groups):
        if group.max_size is not None and group.min_size > group.max_size:
            yield Problem((*at, "nodeGroups", index, "minSize"), f"{group.min_size} is above maxSize {group.max_size}")
    floor = sum(group.min_size for group in pool.node_groups)
    maxima = [group.max_size for group in pool.node_groups if group.max_size is not None]
    ceiling = sum(maxima) if len(maxima) == len(pool.node_groups) and not may_gain_groups else None
    yield from _level_sizes(at, pool, pool, floor, ceiling)
    for index, schedule in enumerate(pool.schedules):
        yield from _level_sizes((*at, "schedules", index), schedule, pool, floor, ceiling)


def _level_sizes(at: Location, level: Overrides, pool: Pool, floor: int, ceiling: int | None) -> Iterator[Problem]:
    """The sizes that a pool or a schedule sets, against each other and the sums of the node groups' sizes."""
    least, most = level.min_size, level.max_size
    if least is not None:
        if most is not None and least > most:
            yield Problem((*at, "minSize"), f"{least} is above maxSize {most}")
        elif most is None and pool.max_size is not None and least > pool.max_size:
            yield Problem((*at, "minSize"), f"{least} is above the pool's maxSize {pool.max_size}")
        elif ceiling is not None and least > ceiling:
            yield Problem((*at, "minSize"), f"{least} is above {ceiling}, the sum of the node groups' maxSize")
    if most is not None:
        if least is None and most < pool.min_size:
            yield Problem((*at, "maxSize"), f"{most} is below the pool's minSize {pool.min_size}")
        elif most < floor:
            yield Problem((*at, "maxSize"), f"{most} is below {floor}, the sum of the node groups' minSize")
    if level.headroom and level.headroom.min > level.headroom.max:
        yield Problem((*at, "headroom", "min"), f"{level.headroom.min} is above max {level.headroom.max}")


def _levels(index: int, pool: Pool) -> Iterator[tuple[Location, Overrides]]:
    yield ("pools", index), pool
    yield from ((("pools", index, "schedules", number), each) for number, each in enumerate(pool.schedules))


def _nodes_asked_for(config: Config) -> Iterator[_Asked]:
    """For each pool, the setting or the groups' settings that ask for the most."""
    for index, pool in enumerate(config.pools):
        ways = [
            [_Asked(count or 0, (*at, key))]
            for at, level in _levels(index, pool)
            for key, count in (("minSize", level.min_size), ("minimumScaleUpStep", level.minimum_scale_up_step))
        ]
        ways.append([_least_size(("pools", index, "nodeGroups", j), each) for j, each in enumerate(pool.node_groups)])
        yield from max(ways, key=lambda way: sum(each.amount for each in way))


def _least_size(at: Location, group: NodeGroup) -> _Asked:
    ordered = (group.provider.target_size or 0) if isinstance(group.provider, SimulatedProvider) else 0
    return max(_Asked(group.min_size, (*at, "minSize")), _Asked(ordered, (*at, "provider", "targetSize")))


def _slots_asked_for(config: Config) -> Iterator[_Asked]:
    yield from (
        _Asked(each.peak_count, ("capacityGroups", i, "count")) for i, each in enumerate(config.capacity_groups)
    )
    for index, pool in enumerate(config.pools):
        levels = _levels(index, pool)
        if asked := [_Asked(each.headroom.min, (*at, "headroom", "min")) for at, each in levels if each.headroom]:
            yield max(asked)


def _too_many(asked: list[_Asked], limit: int, nouns: str) -> Iterator[Problem]:
    if (total := sum(each.amount for each in asked)) > limit:
        yield Problem(
            max(asked).location, f"the config asks for {total:,} {nouns} in all, above the limit of {limit:,}"
        )


def _choosing(config: Config) -> Iterator[Problem]:
    for at, pool, group in _groups(config):
        if not group.choose:
            if isinstance(group.provider, Ec2Provider):
                yield Problem((*at, "choose"), "is required with the ec2 provider; `choose: {}` allows any type")
            continue
        for field, key, instead in (
            ("machine_types", "machineType", "use choose.machineTypes"),
            ("zones", "zone", "use choose.zones"),
            ("capacity_type", "capacityType", "use choose.capacityTypes"),
            ("price_per_hour", "pricePerHour", "give each machine type its own, under machineTypes"),
        ):
            if field in group.model_fields_set:
                yield Problem((*at, key), f"cannot be set in a group that chooses; {instead}")
        if group.provider and not isinstance(group.provider, SimulatedProvider | Ec2Provider | PluginProvider):
            message = f"the {group.provider.type} provider cannot launch a machine type of poolctl's choice; ec2 can"
            yield Problem((*at, "choose"), message)
        for key in (keys.INSTANCE_TYPE, keys.ZONE, keys.CAPACITY_TYPE):
            if key in group.labels or key in pool.labels:
                where = at if key in group.labels else at[:2]
                yield Problem(
                    (*where, "labels", key), f"differs by machine in {group.name}; narrow its `choose` instead"
                )


def _own_labels(pool: Pool, group: NodeGroup) -> dict[str, str]:
    """The labels that follow from where a group stands in the config."""
    labels = {keys.POOL: pool.name, keys.NODE_GROUP: group.name}
    for key, values in ((keys.INSTANCE_TYPE, group.machine_types), (keys.ZONE, group.zones)):
        if len(values) == 1:
            labels[key] = values[0]
    return labels


def _labels(config: Config) -> Iterator[Problem]:
    for at, pool, group in _groups(config):
        labels = {**pool.labels, **group.labels}
        for key, value in _own_labels(pool, group).items():
            if labels.get(key, value) != value:
                where = at if key in group.labels else at[:2]
                yield Problem(
                    (*where, "labels", key), f"{labels[key]!r} contradicts node group {group.name}'s {value!r}"
                )
        if not group.node_selector:
            yield Problem(
                (*at, "nodeSelector"), "an empty selector would claim every node; name a label or leave it out"
            )


def _overlaps(config: Config) -> Iterator[Problem]:
    """A selector overlaps another group if it would match that group's new nodes."""
    type_labels = {each.name: each.labels for each in config.machine_types}
    carriers: dict[tuple[str, str], set[str]] = defaultdict(set)
    for _, pool, group in _groups(config):
        of_type = type_labels.get(group.machine_types[0], NO_LABELS) if len(group.machine_types) == 1 else NO_LABELS
        for label in {
            **of_type,
            **pool.labels,
            **group.labels,
            **_own_labels(pool, group),
            **group.node_selector,
        }.items():
            carriers[label].add(group.name)
    for at, _, group in _groups(config):
        if not group.node_selector:
            continue
        smallest, *rest = sorted((carriers[label] for label in group.node_selector.items()), key=len)
        if others := smallest.intersection(*rest) - {group.name}:
            yield Problem(
                (*at, "nodeSelector"), f"also selects the nodes of {min(others)}; node groups must not overlap"
            )


def _unpriced(config: Config) -> Iterator[Problem]:
    if config.settings.limits.cost_per_hour is None:
        return
    unpriced = {each.name for each in config.machine_types if each.price_per_hour is None}
    for at, _, group in _groups(config):
        if group.choose:
            continue  # its prices are known only at run time
        if group.price_per_hour is None and (not group.machine_types or unpriced.intersection(group.machine_types)):
            yield Problem(at, "has no pricePerHour, nor has its machine type, so limits.costPerHour cannot be kept")
