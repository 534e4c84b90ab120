"""From a config and what its `discovery` found, to a config that lists every group.

The planner and the actuator see only the result, so a discovered group is to them like any other. Nothing about a
group's size or template is written into it: those are read from the provider in every cycle.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import ValidationError

from poolctl.config.discovery import Discovery
from poolctl.config.schema import Config, MachineType, NodeGroup, Pool, Settings
from poolctl.model.discovered import Findings, FoundGroup
from poolctl.model.group_warnings import once_each
from poolctl.model.times import parse_duration

# Cluster Autoscaler's options for one group.
UNNEEDED_TIME = "scaledownunneededtime"
UNREADY_TIME = "scaledownunreadytime"
PROVISION_TIME = "maxnodeprovisiontime"
ALL_AT_ONCE = "zeroormaxnodescaling"
_THRESHOLD = "scaledownutilizationthreshold"
# poolctl has these two for the whole cluster.
_TIMEOUTS = {PROVISION_TIME: "provision_timeout", UNREADY_TIME: "unready_after"}
_DURATIONS = (UNNEEDED_TIME, *_TIMEOUTS)


class _Member(NamedTuple):
    found: FoundGroup
    entry: Discovery
    spec: NodeGroup


def with_discovered(config: Config, findings: Findings) -> Config:
    if not config.discovery:
        return config
    named = {group.name for _, group in config.node_groups}
    priced = {each.name for each in config.machine_types if each.price_per_hour is not None}
    pools: dict[str, list[_Member]] = defaultdict(list)
    warnings: list[tuple[str, str]] = []
    for found in findings.groups:
        # A snapshot may be planned under another config than it was taken with.
        entries = (*config.discovery[found.entry : found.entry + 1], *config.discovery)
        entry = next((each for each in entries if each.type == found.type), None)
        if entry is None or found.name in named:
            continue
        named.add(found.name)
        try:
            _require_usable(found, config.settings, priced)
            member = _Member(found, entry, _node_group(found, entry))
        except ValueError as error:
            warnings.append((found.name, f"left out, since {error}"))
        else:
            pools[_pool_name(member, config)].append(member)
            warnings += ((found.name, each) for each in option_warnings(found.options))
    members = [member for each in pools.values() for member in each]
    given = {pool.name: pool for pool in config.pools}
    joined = {name: _pool(given.get(name) or Pool(name=name), pools[name], config.settings) for name in sorted(pools)}
    update = {
        "settings": _settings(config.settings, members),
        "machine_types": with_types(config, [member.spec for member in members]),
        "pools": tuple((given | joined).values()),
    }
    return config.resolved(update, (*findings.errors, *findings.warnings, *once_each(warnings)))


def with_types(config: Config, groups: Sequence[NodeGroup]) -> tuple[MachineType, ...]:
    """The config's machine types, and an empty one for each other that these groups name."""
    others = {name for group in groups for name in group.machine_types} - {each.name for each in config.machine_types}
    return (*config.machine_types, *(MachineType(name=name) for name in sorted(others)))


def with_digest(stem: str, text: str) -> str:
    """A valid name that begins like `stem` and depends on all of `text`."""
    # Six hex digits: two of 100 groups with one stem would clash once in 3,000 clusters.
    return f"{stem[:56].rstrip('-_.')}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def _require_usable(found: FoundGroup, settings: Settings, priced: set[str]) -> None:
    if found.options.get(ALL_AT_ONCE) == "true":
        raise ValueError(f"{ALL_AT_ONCE} asks for all nodes or none, and poolctl sizes a group node by node")
    has_price = found.price_per_hour is not None or priced.issuperset(found.machine_types or [found.template_type])
    if settings.limits.cost_per_hour is not None and not has_price:
        raise ValueError("limits.costPerHour needs a pricePerHour for every machine type")


def _node_group(found: FoundGroup, entry: Discovery) -> NodeGroup:
    selector: dict[str, Any] = {"node_selector": found.node_selector} if found.node_selector else {}
    try:
        Pool(name=found.pool or found.name)
        return NodeGroup(
            name=found.name,
            machine_types=found.machine_types,
            zones=found.zones,
            capacity_type=found.capacity_type,
            priority=entry.priority_of(found.id),
            price_per_hour=found.price_per_hour,
            steered=found.steered,
            provider=entry.provider_for(found.id),
            **selector,
        )
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from error


def _pool_name(member: _Member, config: Config) -> str:
    """It depends on no other discovered group, so one that comes or goes renames no pool."""
    found, entry, spec = member
    if asked := found.pool or entry.pool:
        return asked
    if _is_balanced(member):
        return with_digest(next(iter(spec.machine_types), "similar"), found.likeness)
    # The labels and taints of a pool with groups of its own need not be true of this one.
    if any(pool.name == found.name and pool.node_groups for pool in config.pools):
        return with_digest(found.name, found.id)
    return found.name


def _is_balanced(member: _Member) -> bool:
    return member.entry.balance_similar_groups and bool(member.found.likeness)


def _pool(pool: Pool, members: Sequence[_Member], settings: Settings) -> Pool:
    """What the config says of the pool beats its groups' options. Of those, the most cautious holds."""
    options: dict[str, Any] = {}
    waits = [_seconds(member.found.options, UNNEEDED_TIME) for member in members] + [None] * bool(pool.node_groups)
    if any(wait is not None for wait in waits):
        options["scale_down_after"] = max(settings.scale_down_after if wait is None else wait for wait in waits)
    if settings.scale_down != "never" and any(_removes_only_empty(member.found.options) for member in members):
        options["scale_down"] = "empty"
    if not pool.node_groups and all(map(_is_balanced, members)) and len({m.found.likeness for m in members}) == 1:
        options["zone_balance"] = True
    startup_taints = (*pool.startup_taints, *(key for member in members for key in member.entry.startup_taints))
    update = {key: value for key, value in options.items() if key not in pool.model_fields_set} | {
        "startup_taints": tuple(dict.fromkeys(startup_taints)),
        "node_groups": (*pool.node_groups, *(member.spec for member in members)),
    }
    return pool.model_copy(update=update)


def _settings(settings: Settings, members: Sequence[_Member]) -> Settings:
    """The longest time that any group asks for, so that no machine is ended sooner than its group allows."""
    longest = {
        key: max([getattr(settings, key), *(_seconds(member.found.options, option) or 0.0 for member in members)])
        for option, key in _TIMEOUTS.items()
    }
    return settings.model_copy(update={key: value for key, value in longest.items() if value != getattr(settings, key)})


def _seconds(options: Mapping[str, str], option: str) -> float | None:
    with suppress(KeyError, ValueError):
        return parse_duration(options[option])
    return None


def _removes_only_empty(options: Mapping[str, str]) -> bool:
    with suppress(KeyError, ValueError):
        return float(options[_THRESHOLD]) == 0
    return False


def option_warnings(options: Mapping[str, str]) -> Iterator[str]:
    """One for each of a discovered group's options that has no effect."""
    for option in sorted(options):
        if option in _DURATIONS:
            if _seconds(options, option) is None:
                yield f"the option {option} is ignored: write it like 10m"
        elif option != ALL_AT_ONCE and not (option == _THRESHOLD and _removes_only_empty(options)):
            yield f"the option {option[:100]} is ignored: poolctl has no such setting"
