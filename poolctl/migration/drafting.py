"""From what is known of a cluster to a valid config, with notes on what it lacks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from msgspec import structs
from pydantic import ValidationError

from poolctl.config.consistency import inconsistencies
from poolctl.config.load import parse_config
from poolctl.config.resolving import option_warnings
from poolctl.config.schema import API_VERSION, KIND, Config
from poolctl.config.values import near_match, quoted
from poolctl.migration import settings
from poolctl.migration.clouds import Search
from poolctl.migration.evidence import Evidence
from poolctl.migration.flags import boolean
from poolctl.migration.groups import Group, Labelled, found_groups, note_doubts, suggested_groups, unlabelled_note
from poolctl.migration.karpenter.pools import Karpenter
from poolctl.migration.notes import Notes
from poolctl.migration.pools import Layout, Member
from poolctl.migration.predecessor import Predecessor
from poolctl.migration.traits import Traits, machine_type_entries, traits_of
from poolctl.migration.writing import Blank, Commented, plain
from poolctl.model import keys
from poolctl.model.errors import InputError
from poolctl.model.group_warnings import named, once_each
from poolctl.model.groups import GroupStatus
from poolctl.providers.discovery import DiscoveredGroup
from poolctl.report.text import counted, listed

_EXAMPLE_GROUP = "workers"


@dataclass(frozen=True)
class Draft:
    document: dict[str, Any]  # the config's keys, with comments; see `writing`
    origin: str  # a sentence
    launch_templates: Sequence[dict[str, Any]] = ()  # that its ec2 groups name, and that the user has yet to create


def draft_config(
    evidence: Evidence,
    notes: Notes,
    *,
    autoscaler: str | None,
    typed_flags: Sequence[str],
    ask_providers: bool,
    only: Sequence[str] = (),
) -> Draft:
    """With `only`, the groups whose names match those globs are listed, and nothing is left to discovery."""
    karpenter, node_count = Karpenter(evidence, notes), len(evidence.state.nodes)
    others = [node for node in evidence.state.nodes if not karpenter.owns(node)]
    evidence = replace(evidence, state=structs.replace(evidence.state, nodes=others))
    predecessor = Predecessor(evidence, autoscaler, typed_flags, notes)
    flags, labelled = predecessor.flags, Labelled(evidence.state)
    search = Search(evidence, labelled.workers, predecessor, ask_providers, notes)
    found = search.groups()
    discovery = [] if only else search.discovery
    if found:
        groups = found_groups(found, labelled, notes)
    else:
        # Under discovery these give only the machine types.
        groups = suggested_groups(labelled, Notes() if discovery else notes)
    groups = _chosen(groups, only, karpenter) if only else groups
    if not (groups or discovery or karpenter):
        groups = [_example_group(notes)]
    note_doubts(groups, labelled, notes)

    document: dict[str, Any] = {"apiVersion": API_VERSION, "kind": KIND}
    if predecessor:
        document["settings"] = settings.settings_from(flags, notes)
    layout = Layout(
        zone_balance=bool(flags.last("balance-similar-node-groups", boolean)),
        startup_taints=settings.startup_taints(flags),
        priorities=predecessor.priorities() if settings.uses_priorities(flags, notes) else (),
        bounds=search.bounds,
        notes=notes,
    )
    members = [(group, traits_of(group, layout.startup_taints)) for group in groups]
    if types := {name for _, traits in members for name in traits.machine_types}:
        entries = machine_type_entries(types, groups, evidence.state)
        document["machineTypes"] = [entry | {"pricePerHour": Blank("0.00")} for entry in entries]
    # A group that is named in the config would outlast its deletion, so discovered ones are not.
    written = [member for member in members if not discovery or member[0].id in search.bounds]
    if discovery:
        document["discovery"] = layout.discovery(discovery)
    document["pools"] = layout.pools(written)

    _add_node_pools(document, karpenter, only)

    _drop_overlapping_selectors(document, notes)
    if discovery and found:
        _note_discovered([member for member in members if member[0].id not in search.bounds], notes)
    _note_gaps(members if found else written, written, notes)
    if not (predecessor or karpenter) and autoscaler is None:
        how = "" if evidence.client else "add its Deployment to the dump, or "
        notes.to_do.append(f"No Cluster Autoscaler was found. If you have one, {how}give its flags after `--`.")
    settings.note_the_rest(flags, notes)
    parse_config(plain(document), "the config that init drafted")
    installation = predecessor.installation
    origin = f" and the Cluster Autoscaler {installation.key}" if installation else ""
    origin += " and Karpenter's NodePools" if karpenter else ""
    origin = f"Written by `poolctl init` from {counted(node_count, 'node')}{origin}."
    return Draft(document, origin, karpenter.launch_templates)


def _add_node_pools(document: dict[str, Any], karpenter: Karpenter, only: Sequence[str]) -> None:
    alone = not (document["pools"] or document.keys() & {"discovery", "settings"})
    pools = document.pop("pools")
    pools += karpenter.pools(only, pools)
    if limits := karpenter.limits(alone=alone):
        document["settings"] = {"limits": {"resources": Commented(limits, "the NodePools' limits")}}
    document["pools"] = pools


def _chosen(groups: Sequence[Group], patterns: Sequence[str], karpenter: Karpenter) -> list[Group]:
    def matches(group: Group, pattern: str) -> bool:
        return fnmatchcase(group.name, pattern) or pattern == group.id

    for pattern in patterns:
        if not karpenter.has(pattern) and not any(matches(group, pattern) for group in groups):
            hint = near_match(pattern, [group.name for group in groups])
            raise InputError(f"--group: no node group that was found matches {quoted(pattern)}{hint}")
    return [group for group in groups if any(matches(group, pattern) for pattern in patterns)]


def _example_group(notes: Notes) -> Group:
    notes.to_do.append(
        f"No node group was found, so {_EXAMPLE_GROUP} is an example. Give it a provider, or label its nodes "
        f"{keys.NODE_GROUP}={_EXAMPLE_GROUP}."
    )
    return Group(_EXAMPLE_GROUP, _EXAMPLE_GROUP, DiscoveredGroup({}, GroupStatus(_EXAMPLE_GROUP)))


def _drop_overlapping_selectors(document: dict[str, Any], notes: Notes) -> None:
    """A label that only one group's nodes have today may be on another group's next node."""
    try:
        config = Config.model_validate(plain(document))
    except ValidationError:
        return  # the check of the finished draft says what is wrong
    for problem in inconsistencies(config):
        match problem.location:
            case ("pools", int(pool), "nodeGroups", int(index), "nodeSelector"):
                group = document["pools"][pool]["nodeGroups"][index]
                del group["nodeSelector"]
                if isinstance(group["provider"], Blank):
                    notes.to_do.append(unlabelled_note(group["name"]))


def _note_discovered(members: Sequence[Member], notes: Notes) -> None:
    if members:
        notes.to_do.insert(0, f"`discovery` selects these node groups now: {named([g.name for g, _ in members])}.")
    notes.not_carried += once_each(
        (group.name, f"{warning}.") for group, _ in members for warning in option_warnings(group.found.options)
    )
    if untold := [group.name for group, traits in members if _is_untold(group, traits)]:
        notes.to_do.append(
            f"The nodes of {named(untold)} have labels or taints that their provider does not report, and that are "
            "unknown while a group is empty. Add template tags or annotations, or name the group in `pools`, as "
            "`poolctl init --group NAME` writes it."
        )


def _is_untold(group: Group, traits: Traits) -> bool:
    status = group.found.status
    if not status.template or status.min_size:
        return False
    return not (
        traits.labels.items() <= status.template.labels.items() and {*traits.taints} <= {*status.template.taints}
    )


def _note_gaps(members: Sequence[Member], written: Sequence[Member], notes: Notes) -> None:
    groups = [group for group, _ in members]
    gaps = {
        "Providers are unknown for {}. They can be planned, but `apply` and `run` need a `provider` on each; see "
        "docs/providers.md.": [g for g in groups if not g.found.provider],
        "Karpenter starts the nodes of {} one by one. For a group that does the same, let init read its NodePools "
        "and EC2NodeClasses.": [g for g in groups if not g.found.provider and _is_karpenters(g)],
        "Size limits are unknown for {}. Set `minSize` and `maxSize`, or they may shrink to nothing and grow without "
        "end.": [g for g in groups if g.found.status.max_size is None and not g.found.status.error],
        "No node or template was seen for {}. If the provider has no template either, set `machineType` with its "
        "`allocatable`, and any `labels` and `taints`.": [g for g, _ in written if not (g.nodes or _has_template(g))],
        "Labels and taints were copied from the one node of {}. Take out any that the next node would not have.": [
            group for group, traits in written if len(group.nodes) == 1 and (traits.labels or traits.taints)
        ],
        "Prices are unknown for {}. Set `pricePerHour` on each machine type, or on a spot or prepaid group. Until "
        "then they are looked up, or else estimated.": [g for g in groups if not g.found.price_per_hour],
    }
    notes.to_do += (text.format(listed([each.name for each in which], 5)) for text, which in gaps.items() if which)


def _is_karpenters(group: Group) -> bool:
    return any(node.label("karpenter.sh/nodepool", "karpenter.sh/provisioner-name") for node in group.nodes)


def _has_template(group: Group) -> bool:
    return bool(group.found.status.template and group.found.status.template.allocatable)
