"""From a cycle's decisions to the plan that reports them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from poolctl.model.offerings import ANY_OFFERING
from poolctl.model.times import format_time
from poolctl.planner.cycle import Cycle
from poolctl.planner.output.accounts import pool_summaries, reservations, why_missing
from poolctl.planner.output.gang_reports import gang_reports, gang_warnings
from poolctl.planner.output.plan_cost import plan_cost, spot_warnings
from poolctl.planner.output.provider_warnings import provider_warnings
from poolctl.planner.output.rollout_reports import new_successions, rollout_reports, rollout_warnings
from poolctl.planner.output.teams import team_statuses, team_warnings, why_not_admitted
from poolctl.planner.output.trough import settle_trough
from poolctl.planner.placement.placer import Demand, Placer
from poolctl.planner.reservations.seniority import favour_seniors
from poolctl.planner.result import (
    ActuatorNotes,
    BoughtFor,
    GroupChange,
    KeptNode,
    NewNode,
    Placement,
    Plan,
    Reservation,
    Unplaced,
)
from poolctl.planner.scale_down.holds import freeing_settings
from poolctl.planner.scale_down.rehearsal import slot_name
from poolctl.planner.scale_down.successions import Successions
from poolctl.planner.scale_up.deliveries import deliveries
from poolctl.planner.scale_up.fallbacks import fallbacks
from poolctl.planner.scale_up.landing import wanted_offerings
from poolctl.planner.scale_up.refusals import trying_new_nodes
from poolctl.planner.scale_up.surges import deferred_rows, is_surge
from poolctl.planner.state.groups import Choice, Group, total_price

_OFFERINGS_NAMED = 3


def write_up(cycle: Cycle, standing: Mapping[str, Reservation] | None = None) -> Plan:
    """`standing` has the teams' accounts from before the cycle, where their statuses are wanted."""
    planning, slots, waiting, ledger = cycle.planning, cycle.slots, cycle.waiting, cycle.ledger
    staying = planning.cluster.open_rows()
    staying[list(ledger.rows)] = False
    idle = [Demand(each.pod_class, each.pods, each.purpose, list(each.rows)) for each in slots.required]
    delivered = deliveries(planning, [*waiting.all, *slots.required], waiting.gangs)
    gangs, gang_notes = gang_reports(cycle)
    favour_seniors(planning, slots, staying)
    missing = why_missing(planning, cycle.sizes, slots)
    lifted = slots.lift()
    # The scheduler binds a young pod into an idle slot. Nothing is bought for the slot until it has.
    Placer(planning.cluster).schedule(waiting.patient, staying)
    settled = [each for each in (*waiting.all, *cycle.moves) if each.rows]
    trough_moves, displaced = settle_trough(planning, slots, settled, waiting.trough, ledger.rows)
    changes = _group_changes(cycle)
    placements = sorted(
        (pod.key, planning.trial.nodes[row].name)
        for demand in (*waiting.all, *cycle.moves, *trough_moves)
        if demand not in waiting.stand_ins
        for pod, row in zip(demand.pods, demand.rows, strict=False)
    )
    served = [each for each in settled if not each.pod_class.trough]
    surge = is_surge(cycle.sizes.bought, served)
    new_nodes, bought_for = _new_nodes(cycle, served, idle, surge=surge)
    rollouts = rollout_reports(planning, ledger)
    accounts = reservations(planning.cluster, lifted, missing, staying)
    return Plan(
        node_groups=changes,
        new_nodes=new_nodes,
        remove_nodes=sorted(ledger.removals, key=lambda each: each.name),
        placements=[Placement(pod=pod, node=node) for pod, node in placements],
        unplaced=_unplaced(cycle),
        kept_nodes=_kept_nodes(cycle),
        cost=plan_cost(cycle),
        pools=pool_summaries(planning, lifted, changes, staying),
        capacity_groups=accounts,
        displaced=sorted(pod.key for pod in displaced),
        warnings=list(dict.fromkeys((*_warnings(cycle, missing), *rollout_warnings(rollouts)))),
        rollouts=rollouts,
        gangs=gangs,
        notes=ActuatorNotes(
            bought_for=bought_for,
            unneeded={
                planning.cluster.nodes[row].name
                for row, kept in ledger.kept.items()
                if kept.unneeded and row not in ledger.rows
            },
            fingerprints={pod.key: each.pod_class.fingerprint for each in waiting.all for pod in each.pods},
            deliveries=delivered,
            outgoing={planning.cluster.nodes[row].name for row in planning.cluster.outgoing},
            next_to_leave={planning.cluster.nodes[row].name for row in cycle.next_to_leave},
            successions=new_successions(planning, ledger),
            complaints=Successions.of(planning).complaints,
            gangs=gang_notes,
            surge=surge,
            team_statuses={} if standing is None else team_statuses(planning, standing, accounts),
            valid_until=planning.timeline.valid_until,
        ),
    )


def _group_changes(cycle: Cycle) -> list[GroupChange]:
    change = Counter(each.group.name for each in cycle.sizes.bought)
    change.subtract(each.node_group for each in cycle.ledger.removals)
    return [
        GroupChange(
            name=group.name,
            pool=group.pool.name,
            current=group.current,
            target=group.current + change[group.name],
            machine_type=group.machine_types_shown,
            zone=group.zones_shown,
            price_per_hour=group.price,
            chooses=group.spec.choose is not None,
            change_per_hour=_change_in_price(cycle, group) if group.spec.choose else None,
        )
        for group in cycle.planning.groups.values()
    ]


def _change_in_price(cycle: Cycle, group: Group) -> float | None:
    leaving = {each.name for each in cycle.ledger.removals}
    added = total_price(each.choice.price for each in cycle.sizes.bought if each.group is group)
    saved = total_price(group.price_of(node) for node in group.nodes if node.name in leaving)
    return None if added is None or saved is None else added - saved


def _new_nodes(
    cycle: Cycle, placed: Sequence[Demand], slots: Sequence[Demand], *, surge: bool
) -> tuple[list[NewNode], dict[str, BoughtFor]]:
    deferred = deferred_rows(cycle.planning, cycle.sizes.bought, placed, surge=surge)
    patterns: dict[int, Counter[str]] = {each.row: Counter() for each in cycle.sizes.bought}
    wanted = wanted_offerings(cycle.planning.cluster, [*placed, *slots], patterns)
    wanted |= {
        each.row: each.choice.key for each in cycle.sizes.bought if each.why == "OutageProbe" or each.group.spec.choose
    }
    for_saving = {name for each in cycle.ledger.removals if each.reason == "Replaced" for name in each.waits_for}
    others = fallbacks(cycle.planning.cluster, cycle.sizes, [*placed, *slots], for_saving)
    # Where the cloud picks, a machine lands as predicted only if those before it are ordered too.
    hoping = {
        each.group for each in cycle.sizes.bought if each.row in wanted.keys() - deferred and not each.choice.sure
    }
    for demand in (*placed, *slots):
        for row in demand.rows:
            if row in patterns:
                patterns[row][demand.pod_class.fingerprint] += 1
    bought_for = {
        cycle.planning.trial.nodes[row].name: BoughtFor(
            pattern=dict(sorted(pattern.items())), offering=wanted.get(row, ANY_OFFERING), fallbacks=others.get(row, ())
        )
        for row, pattern in patterns.items()
    }
    nodes = [
        NewNode(
            name=cycle.planning.trial.nodes[each.row].name,
            node_group=each.group.name,
            reason=each.why,
            deferred=each.row in deferred and each.group not in hoping,
            machine_type=promised.template.machine_type or None,
            zone=promised.zone or None,
            capacity_type=each.choice.capacity_type,
            prepaid=each.choice.prepaid is not None,
            price_per_hour=0.0 if each.choice.prepaid else _one_price(promised),
        )
        for each in sorted(cycle.sizes.bought, key=lambda each: (each.group.name, each.row))
        for promised in [each.choice if each.row in wanted and each.choice.sure else each.group.any_offering]
    ]
    return nodes, bought_for


def _one_price(choice: Choice) -> float | None:
    return choice.price if len({each.price for each in choice.offerings}) == 1 else None


def _unplaced(cycle: Cycle) -> list[Unplaced]:
    found, obstacles = [], cycle.waiting.obstacles()
    with trying_new_nodes(cycle.planning, cycle.sizes) as refusals:
        for demand in cycle.waiting.all:
            if demand.missing and demand not in cycle.waiting.stand_ins:
                pod_class, patience = demand.pod_class, obstacles.get(demand)
                reason, message, *_ = refusals.own_fault(pod_class) or patience or refusals.why(pod_class)
                found += [
                    Unplaced(pod=pod.key, reason=reason, message=message) for pod in demand.pods[len(demand.rows) :]
                ]
    return sorted(found, key=lambda each: each.pod)


def _kept_nodes(cycle: Cycle) -> list[KeptNode]:
    planning, ledger = cycle.planning, cycle.ledger
    return [
        KeptNode(
            name=planning.cluster.nodes[row].name,
            reason=stay.why.reason,
            message=stay.why.message,
            node_group=planning.snapshot.group_of(planning.cluster.nodes[row]) or "",
            saves_per_hour=stay.saves,
        )
        for row, stay in sorted(ledger.kept.items())
        if row not in ledger.rows
    ]


def _warnings(cycle: Cycle, missing: Mapping[Demand, str]) -> Iterator[str]:
    planning, sizes = cycle.planning, cycle.sizes
    if planning.state.stale:
        yield f"Nothing is removed, because the state is in doubt: {planning.state.stale}"
    yield from (f"An operator paused {pause}." for pause in planning.memory.pauses)
    yield from (f"Outage: {message}. Nodes there are kept until it is over." for message in planning.outages.values())
    yield from planning.config.discovery_warnings
    yield from gang_warnings(cycle)
    yield from provider_warnings(planning.groups.values())
    for group in planning.groups.values():
        if sizes.of_group(group) < group.min_size and (obstacle := sizes.obstacle(group)):
            yield f"Node group {group.name} stays below its minSize of {group.min_size}: {obstacle.message}"
    for each in planning.memory.group_backoffs:
        if planning.now < each.until:
            yield f"Node group {each.name} does not grow until {format_time(each.until)}: {each.message}"
    resting = [each for each in planning.memory.offering_backoffs if planning.now < each.until]
    # One launch can find dozens of offerings out of stock.
    for each in resting[:_OFFERINGS_NAMED]:
        yield f"Until {format_time(each.until)}, an offering is not asked for: {each.message}"
    if len(resting) > _OFFERINGS_NAMED:
        yield f"In all, {len(resting)} offerings are not asked for just now."
    for pool, policy in planning.groups.policies.items():
        if sizes.of_pool(pool) < policy.min_size:
            cause = next(filter(None, map(sizes.obstacle, planning.groups.of_pool(pool))), None)
            yield f"Pool {pool} stays below its minSize of {policy.min_size}" + (f": {cause.message}" if cause else ".")
    for slot, message in missing.items():
        yield f"The {slot_name(slot).removeprefix('the ')} cannot be met: {message}"
    yield from team_warnings(planning)
    yield from _member_warnings(cycle)
    yield from spot_warnings(planning.groups.values())
    held = (row for row, stay in cycle.ledger.kept.items() if stay.why.reason in ("LocalStorage", "SystemPod"))
    yield from freeing_settings(planning, cycle.ledger.budgets, held)


def _member_warnings(cycle: Cycle) -> Iterator[str]:
    planning = cycle.planning
    lowest_trough = min((each.priority for each in planning.classes.all if each.trough), default=None)
    found = set()
    for pod in planning.classes.all if planning.capacity_groups.by_name else ():
        if why := why_not_admitted(planning, pod.pod):
            found.add(f"Pods in {pod.namespace} name the capacity group {pod.pod.capacity_group}, which {why}.")
        if (name := pod.capacity_group) and not pod.trough and lowest_trough is not None and not pod.preempts:
            found.add(f"Members of {name} have preemptionPolicy: Never, so they cannot reclaim room from trough pods.")
    return iter(sorted(found))
