"""`poolctl cost`: the bill, its shares, and what could be saved."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from poolctl.config.schema import Config
from poolctl.cost.bill import Bill, Billed, bill_of, total_of
from poolctl.cost.bound import lower_bound
from poolctl.cost.holds import hold_savings
from poolctl.cost.machine_types import catalogue, type_savings
from poolctl.cost.price_report import machine_prices, price_notes
from poolctl.cost.result import Cost, PoolCost, Saving
from poolctl.cost.settling import Effort, Settled, settle
from poolctl.cost.shares import split
from poolctl.model.cluster import ClusterState
from poolctl.planner.output.plan_cost import prepaid_use
from poolctl.planner.state.pricing import ESTIMATE, PriceBook

_STEP = "poolctl does this by itself, once it runs."


def cost_of(
    state: ClusterState, config: Config, now: float, by: str = "namespace", say: Callable[[str], None] = lambda _: None
) -> Cost:
    """`say` is told each stage as it begins."""
    bill, effort = bill_of(state, config), Effort()
    say("Planning until nothing more would change")
    settled = settle(state, config, now, effort)
    shares, idle = split(state, bill, by, settled.first.capacity_groups)
    planned = list(_planned_savings(bill, settled))
    say("Pricing each hold")
    # Until the cluster is at rest, a trial would be credited with what poolctl saves anyway.
    effort.left *= settled.at_rest
    for_holds = Effort(effort.left * 2 // 3)
    effort.left -= for_holds.left
    savings = [*planned, *hold_savings(settled, now, for_holds)]
    say("Trying other machine types")
    savings += type_savings(settled, now, Effort(effort.left + for_holds.left))
    total, at_rest = total_of(bill), settled.per_hour
    before, after = (_grouped(each.values(), lambda node: node.pool) for each in (bill, settled.bill))
    prepaid = prepaid_use(PriceBook(state, config))
    return Cost(
        estimated=any(each.price.source == ESTIMATE for each in (*bill.values(), *settled.bill.values())),
        by=by,
        total_per_hour=round(total, 9),
        estimated_per_hour=_price(each for each in bill.values() if each.price.source == ESTIMATE),
        idle_per_hour=round(sum(idle.values()), 9),
        shares=shares,
        settled_per_hour=round(at_rest, 9),
        at_rest=settled.at_rest,
        growth_per_hour=max(round(at_rest - total + sum(each.per_hour for each in planned), 5), 0.0),
        lower_bound_per_hour=lower_bound(settled) * 1e6 // 1 / 1e6,
        savings=sorted(savings, key=lambda each: (-each.per_hour, each.what)),
        pools=[
            PoolCost(
                name=pool,
                nodes=len(before[pool]),
                per_hour=_price(before[pool]),
                idle_per_hour=round(idle.get(pool, 0.0), 6),
                settled_per_hour=_price(after[pool]),
            )
            for pool in sorted({*before, *after}, key=lambda pool: (-_price(before[pool]), pool))
        ],
        prices=machine_prices(bill),
        notes=[
            *(f"The bill leaves out what is {each}." for each in prepaid),
            *price_notes(state, config, bill, now),
            *_notes(bill, settled),
        ],
        prepaid=prepaid,
    )


def _planned_savings(bill: Bill, settled: Settled) -> Iterator[Saving]:
    gone = [each for name, each in bill.items() if name not in settled.bill]
    new = (each for name, each in settled.bill.items() if name in settled.successors)
    successors = _grouped(new, lambda each: each.pool)
    replaced = _grouped((each for each in gone if each.node.name in settled.replaced), lambda each: each.pool)
    removed = _grouped((each for each in gone if each.node.name not in settled.replaced), lambda each: each.group)
    for group, nodes in removed.items():
        what = f"{_count(nodes)} of {group} {'is' if len(nodes) == 1 else 'are'} not needed"
        if saved := _price(nodes):
            yield Saving(kind="Remove", per_hour=saved, what=what, step=_STEP, nodes=_names(nodes))
    for pool, nodes in replaced.items():
        groups = _grouped(successors[pool], lambda each: each.group)
        others = ", ".join(f"{len(members):,} in {name}" for name, members in groups.items()) or "none"
        if (saved := round(_price(nodes) - _price(successors[pool]), 6)) > 0:
            what = f"{_count(nodes)} of pool {pool} can give way to {others}"
            yield Saving(kind="Replace", per_hour=saved, what=what, step=_STEP, nodes=_names(nodes))


def _notes(bill: Bill, settled: Settled) -> Iterator[str]:
    if outside := [each for each in bill.values() if not each.group]:
        yield f"The bill includes {_count(outside)} in no group, which poolctl never removes."
    if settled.state.stale:
        yield f"Nothing is removed, because the state is in doubt: {settled.state.stale}"
    if not settled.at_rest:
        yield "Planning stopped before the bill had settled, so poolctl may save more."
    if waiting := len(settled.last.unplaced):
        yield f"The bill leaves out pods that no node can be bought for: {waiting:,}. `poolctl plan` says why."
    if bill and not catalogue(settled):
        yield "No other machine types were tried, since no price list gives their sizes."


def _grouped(nodes: Iterable[Billed], key: Callable[[Billed], str]) -> dict[str, list[Billed]]:
    found = defaultdict(list)
    for each in nodes:
        found[key(each)].append(each)
    return found


def _price(nodes: Iterable[Billed]) -> float:
    return round(sum(each.price.per_hour for each in nodes), 6)


def _names(nodes: Iterable[Billed]) -> list[str]:
    return [each.node.name for each in nodes]


def _count(nodes: list[Billed]) -> str:
    return f"{len(nodes):,} node{'' if len(nodes) == 1 else 's'}"
