"""What other machine types would save. Sizes pick a few types for each group, and the planner then packs its pods.

Only quoted prices count: an estimate never justifies a replacement.
"""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from poolctl.config.schema import Config, MachineType, NodeGroup
from poolctl.config.values import is_name
from poolctl.cost.bill import Billed, bill_of, total_of
from poolctl.cost.result import Saving
from poolctl.cost.settling import Effort, Settled, overridden
from poolctl.model import keys
from poolctl.model.evictions import must_move
from poolctl.model.frozen import Labels
from poolctl.model.groups import GroupStatus, MachineTemplate
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.prices import gpus_in
from poolctl.model.resources import CPU, MEMORY, PODS, Resources
from poolctl.planner.outcome import carry_out
from poolctl.planner.state.pricing import PREPAID, PriceBook

_TRIED = 2  # types for each group, in each of two rankings
_LEAST_SAVING = 0.05  # of the group's price; less is not worth a migration
# Burstable machines cannot keep up what they offer, and a1 and the first four generations are much slower.
_UNSUITABLE = re.compile(r"t[0-9][a-z]?\.|a1\.|[a-z]+[1-4][a-z]*\.|standard_b|e2-(micro|small|medium)", re.IGNORECASE)
_OF_THE_TYPE = re.compile("instance-|machine-family|sku-")


class _Type(NamedTuple):
    name: str
    allocatable: Resources
    arch: str  # empty if unknown


class _Fleet(NamedTuple):
    """One group at rest."""

    group: NodeGroup
    nodes: list[Billed]
    pods: list[Pod]

    @property
    def per_hour(self) -> float:
        return sum(each.price.per_hour for each in self.nodes)


class _Packing(NamedTuple):
    kind: _Type
    nodes: int
    per_hour: float


def catalogue(settled: Settled) -> list[_Type]:
    """The machine types whose size is known. A GPU's count says too little to swap it for another."""
    found = {
        quote.name: _Type(quote.name, Resources(quote.allocatable), quote.arch)
        for each in reversed(settled.state.prices.lists)
        for quote in each.quotes
        if quote.allocatable and not _UNSUITABLE.match(quote.name)
    }
    for each in settled.config.machine_types:
        if each.allocatable:
            found[each.name] = _Type(each.name, each.allocatable, each.labels.get(keys.ARCH, ""))
    usable = (each for each in found.values() if each.allocatable[CPU] and each.allocatable[MEMORY])
    return sorted((each for each in usable if not gpus_in(each.allocatable)), key=lambda each: each.name)


def type_savings(settled: Settled, now: float, effort: Effort) -> Iterator[Saving]:
    types, book = catalogue(settled), PriceBook(settled.state, settled.config)
    for fleet in _fleets(settled) if types else ():
        hopes = list(_hopes(fleet, types, book))
        best = min(hopes, key=lambda each: each.per_hour, default=None)
        if best is None or not _is_cheaper(best, fleet.per_hour):
            continue
        if not effort.allows(settled.state, 1 + _TRIED):
            yield _saving(fleet, best.kind, fleet.per_hour - best.per_hour, None)
            continue
        # What only a fresh packing saves is no merit of the other type.
        sample = fleet.nodes[0].node
        same = _planned(settled, fleet, _Type(sample.machine_type, sample.allocatable, ""), now, effort)
        to_beat = min(fleet.per_hour, same.per_hour) if same else fleet.per_hour
        hopes = [each for each in hopes if _is_cheaper(each, to_beat)]
        # Pods that keep apart need as many nodes whatever their type.
        kinds = dict.fromkeys([*_cheapest(hopes, 1), *_cheapest(hopes, same.nodes if same else len(fleet.nodes))])
        packings = (_planned(settled, fleet, kind, now, effort) for kind in kinds if effort.allows(settled.state))
        best = min(filter(None, packings), key=lambda each: each.per_hour, default=None)
        if best and _is_cheaper(best, to_beat):
            yield _saving(fleet, best.kind, to_beat - best.per_hour, best.nodes)


def _is_cheaper(packing: _Packing, price: float) -> bool:
    return packing.per_hour < price * (1 - _LEAST_SAVING) - 1e-6


def _cheapest(hopes: Sequence[_Packing], least_nodes: int) -> list[_Type]:
    ranked = sorted(hopes, key=lambda each: (round(each.per_hour * max(least_nodes / each.nodes, 1), 6), each.nodes))
    return [each.kind for each in ranked[:_TRIED]]


def _fleets(settled: Settled) -> list[_Fleet]:
    """The dearest first."""
    fleets = {group.name: _Fleet(group, [], []) for _, group in settled.config.node_groups}
    for each in settled.bill.values():
        if each.group:
            fleets[each.group].nodes.append(each)
    for pod in settled.state.pods:
        if not pod.finished and (billed := settled.bill.get(pod.node_name)) and billed.group:
            fleets[billed.group].pods.append(pod)
    usable = (
        fleet
        for fleet in fleets.values()
        if fleet.nodes
        and not fleet.group.choose
        and is_name(fleet.nodes[0].node.machine_type)
        and all(
            each.price.quoted is not None and each.price.source != PREPAID and not gpus_in(each.node.allocatable)
            for each in fleet.nodes
        )
    )
    return sorted(usable, key=lambda fleet: -fleet.per_hour)


def _hopes(fleet: _Fleet, types: Sequence[_Type], book: PriceBook) -> Iterator[_Packing]:
    """What each type would cost if the pods packed perfectly."""
    sample = fleet.nodes[0].node
    own = {each.node.machine_type for each in fleet.nodes}
    moving = [pod.spec.requests | {PODS: 1} for pod in fleet.pods if must_move(pod)]
    staying = [pod.spec.requests | {PODS: 1} for pod in fleet.pods if not must_move(pod)]
    names = (CPU, MEMORY, PODS)
    daemons = [sum(each.get(name, 0) for each in staying) / len(fleet.nodes) for name in names]
    totals = [sum(each.get(name, 0) for each in moving) for name in names]
    largest = [max((each.get(name, 0) for each in moving), default=0) for name in names]
    for kind in types if moving else ():
        if kind.name in own or (kind.arch or "amd64") != sample.labels.get(keys.ARCH, "amd64"):
            continue
        offered = _offered(kind, sample)
        room = [offered[name] - taken for name, taken in zip(names, daemons, strict=True)]
        if all(left > 0 and left >= most for left, most in zip(room, largest, strict=True)):
            labels = Labels({**sample.labels, keys.INSTANCE_TYPE: kind.name})
            price = book.of(replace(sample, labels=labels), _retyped(fleet, kind))
            count = max(math.ceil(total / left) for total, left in zip(totals, room, strict=True))
            if price.quoted is not None and not price.on_demand_for_spot:
                yield _Packing(kind, count, count * price.per_hour)


def _offered(kind: _Type, sample: Node) -> Resources:
    return Resources(sample.allocatable | kind.allocatable)


def _retyped(fleet: _Fleet, kind: _Type) -> NodeGroup:
    update = {
        "machine_types": (kind.name,),
        "zones": tuple(sorted({each.node.zone for each in fleet.nodes} - {""})),
        "price_per_hour": fleet.group.price_per_hour if kind.name == fleet.nodes[0].node.machine_type else None,
        "max_size": None,
        "node_selector": Labels({keys.NODE_GROUP: fleet.group.name}),
    }
    # The selector's own labels come back with those that the nodes share.
    return fleet.group.model_copy(update=update)


def _planned(settled: Settled, fleet: _Fleet, kind: _Type, now: float, effort: Effort) -> _Packing | None:
    """Take the group's nodes away, and buy for their pods again, from this group alone."""
    effort.spend(settled.state)
    state, old = settled.state, {each.node.name for each in fleet.nodes}
    pods = [
        replace(pod, node_name="", phase="Pending", unschedulable=True, created=0.0) if pod.node_name in old else pod
        for pod in state.pods
        if pod.node_name and not (pod.node_name in old and (pod.finished or not must_move(pod)))
    ]
    statuses = [
        GroupStatus(each.name, template=_template(fleet, kind), min_size=each.min_size)
        if each.name == fleet.group.name
        else replace(each, max_size=0)
        for each in state.groups
    ]
    nodes = [node for node in state.nodes if node.name not in old]
    config = overridden(_with_type(settled.config, fleet, kind), scale_down="never")
    plan, after, _, _ = carry_out(replace(state, nodes=nodes, pods=pods, groups=statuses), config, now)
    lacking = (sum(each.missing_slots for each in one.capacity_groups) for one in (plan, settled.last))
    if plan.unplaced or not plan.new_nodes or next(lacking) > next(lacking):
        return None
    others = settled.per_hour - fleet.per_hour
    return _Packing(kind, len(plan.new_nodes), total_of(bill_of(after, config)) - others)


def _template(fleet: _Fleet, kind: _Type) -> MachineTemplate:
    first, *rest = (each.node for each in fleet.nodes)
    shared = set(first.labels.items()).intersection(*(node.labels.items() for node in rest))
    return MachineTemplate(
        allocatable=dict(_offered(kind, first)),
        labels={key: value for key, value in sorted(shared) if value != first.name and not _OF_THE_TYPE.search(key)},
        taints=tuple(taint for taint in first.taints if all(taint in node.taints for node in rest)),
    )


def _with_type(config: Config, fleet: _Fleet, kind: _Type) -> Config:
    def groups(members: Sequence[NodeGroup]) -> tuple[NodeGroup, ...]:
        return tuple(_retyped(fleet, kind) if each.name == fleet.group.name else each for each in members)

    types = {kind.name: MachineType(name=kind.name)} | {each.name: each for each in config.machine_types}
    pools = tuple(pool.model_copy(update={"node_groups": groups(pool.node_groups)}) for pool in config.pools)
    return config.model_copy(update={"machine_types": tuple(types.values()), "pools": pools})


def _saving(fleet: _Fleet, kind: _Type, saved: float, count: int | None) -> Saving:
    before = " and ".join(sorted({each.node.machine_type for each in fleet.nodes}))
    after = f"{count:,} {kind.name}" if count else kind.name
    return Saving(
        kind="MachineType",
        per_hour=round(saved, 6),
        what=f"The pods of {fleet.group.name} cost less on {after} than on {before}",
        step=f"Add a node group of {kind.name}, and retire {fleet.group.name}.",
        nodes=[each.node.name for each in fleet.nodes],
        machine_type=kind.name,
        at_most=count is None,
    )
