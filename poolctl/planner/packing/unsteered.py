"""The fleet with the lowest bill once kube-scheduler has bound the pods in its own way.

The scheduler spreads pods, so the cheapest fleet on paper strands some and more must be bought: a top-up. This is a
small evolutionary search. In each race, several fleets are replayed under the scheduler's scores and billed with their
top-up. The best few survive, and race again against variations of themselves.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from poolctl.planner.packing.arithmetic import dot
from poolctl.planner.packing.fleet import (
    Floats,
    Ints,
    pods_in,
    queue_of,
    remainder,
    sizes_of,
    with_count,
    with_machines,
    without_nodes,
)
from poolctl.planner.packing.local_search import local_search
from poolctl.planner.packing.lp_relaxation import LpRelaxation
from poolctl.planner.packing.optimise import optimise
from poolctl.planner.packing.problem import Bin, Limit, Problem
from poolctl.planner.packing.proposals import Proposer
from poolctl.planner.packing.replay import replay, replay_steps
from poolctl.planner.packing.search import MOST_PODS
from poolctl.planner.packing.work import Work

STEPS_PER_POD = 1_200  # the least with which a search is worth making
SMALLEST_SAMPLE = 500  # pods; a replay of fewer says little about a large fleet
# Laps of the queue while the nodes boot. With 1,000 pods and boots over 15 s, a stock scheduler makes about one.
_LAPS = np.array([0.5, 0.75, 1.0, 2.0])
# The size of the search, if the work allows. Judgements: more fleets and races search wider, and take longer.
_GENERATIONS = 6
_SURVIVORS = 3
_MOST_FLEETS = 24
# What a top-up costs over its LP price, since it strands room and is rounded up in its turn. An estimate.
_TOP_UP_WASTE = 1.18
_PRICE_OF_WAITING = 0.1  # each tenth of the pods that must wait for a top-up counts as 1% of the bill
_MOST_LEFT = 0.2  # beyond this share of them, it counts ten times as much
_PACKING_SHARE = 0.12  # of the work, kept for packing the pods onto the winner
# What a fleet that is dearer on paper must save in replays. Judgements: with few pods, replays vary far more.
_MARGIN = 0.003
_MARGIN_FOR_FEW = 0.03


@dataclass
class _Entry:
    sizes: Ints
    empty: Floats
    top_up: Floats
    excess: list[float] = field(default_factory=list)  # its bill over that of the others, in each race

    @property
    def standing(self) -> float:
        """Lower is better. One lucky race counts for less than several good ones."""
        return sum(self.excess) / (len(self.excess) + 0.5)


def survive_scheduler(problem: Problem, cheapest: list[Bin], work: Work) -> list[Bin]:
    """A packing that ends up costing less than `cheapest`, or nothing if none is found."""
    (machines,) = problem.available.nonzero()
    few = problem.count.sum() <= MOST_PODS
    if np.count_nonzero(problem.count) < 2 or len(machines) < 1 + few:
        return []
    bins = [replace(node, machine=int(machines.searchsorted(node.machine))) for node in cheapest]
    rival = _rival_for_few if few else _rival
    found = rival(with_machines(problem, machines), bins, work)
    return [replace(node, machine=int(machines[node.machine])) for node in found]


def _rival_for_few(problem: Problem, cheapest: list[Bin], work: Work) -> list[Bin]:
    start = sizes_of(problem, cheapest)
    if replay(problem, start[None], np.zeros(4), 0, work).waiting.any(axis=2).mean() < 0.5:
        return []
    best = _evolve(problem, start, work.share(0.65), whole=True)
    if (best == start).all() or not (rival := _packed(problem, best, work.share(0.6))):
        return []
    return rival if _beats(problem, sizes_of(problem, rival), start, _MARGIN_FOR_FEW, work) else []


def _rival(problem: Problem, cheapest: list[Bin], work: Work) -> list[Bin]:
    """The fleet that is ordered first need not hold every pod: nodes for those that it would strand are deferred."""
    start = sizes_of(problem, cheapest)
    thinning = max(1.0, problem.count.sum() / max(work.left / STEPS_PER_POD, SMALLEST_SAMPLE))
    sample = _thinned(problem, thinning) if thinning > 1 else problem
    packing = work.share(_PACKING_SHARE)
    sampled_start = np.round(start / thinning).astype(np.int64)
    best = _evolve(sample, sampled_start, work.share(1 - _PACKING_SHARE), whole=False)
    if (best == sampled_start).all():
        return []
    rival = _completed(problem, np.floor(best * thinning).astype(np.int64), cheapest, packing)
    first = sizes_of(problem, (node for node in rival if not node.deferred))
    return rival if rival and (thinning > 1 or _beats(problem, first, start, _MARGIN, work)) else []


def _beats(problem: Problem, rival: Ints, cheapest: Ints, margin: float, work: Work) -> bool:
    """Compare the two in a fresh race, since the winner of many races has had luck on its side."""
    bills, _ = _race(problem, [cheapest, rival], np.tile(_LAPS, 4), _GENERATIONS, work)
    return bool(bills[1] < bills[0] * (1 - margin))


def _evolve(problem: Problem, start: Ints, work: Work, *, whole: bool) -> Ints:
    """Race some fleets, keep the best few, and race them again among their own variations.

    With `whole`, each fleet holds all the pods.
    """
    proposer = Proposer(problem, work)
    pods, nodes = int(problem.count.sum()), int(start.sum())
    fixed = replay_steps(pods, nodes, 0)
    each = replay_steps(pods, nodes, len(_LAPS)) - fixed + (9_000 if whole else 4_000)
    generations = int(np.clip(work.left / (fixed + 12 * each), 1, _GENERATIONS))
    field_size = int(np.clip((work.left / generations - fixed) / each, 4, _MOST_FLEETS))
    fleets = [start, *(proposer.favouring_large(share) for share in (0.05, 0.3, 1.0))]
    fleets += [proposer.at_other_prices() for _ in range((field_size - len(fleets)) // (1 if whole else 4))]
    fleets += [proposer.lessened(fleets[n % 2]) for n in range(field_size - len(fleets))]
    survivors: list[_Entry] = []
    for generation in range(generations):
        for child in range(field_size - len(survivors) if survivors else 0):
            parent = survivors[child // 2 % len(survivors)]
            if child % 6 == 0 or (whole and child % 2 == 0):
                fleets.append(proposer.mended(parent.sizes, parent.empty, parent.top_up))
            else:
                fleets.append(proposer.varied(parent.sizes) if whole else proposer.lessened(parent.sizes))
        fleets = list({fleet.tobytes(): fleet for fleet in fleets if fleet.any()}.values())
        bills, entries = _race(problem, fleets, _LAPS, generation, work)
        # Each race has its own luck, so bills are compared with those of the fleets that ran before.
        par = np.mean([bills[k] - old.standing for k, old in enumerate(survivors)]) if survivors else bills.min()
        for k, entry in enumerate(entries):
            entry.excess = [*(survivors[k].excess if k < len(survivors) else ()), bills[k] - par]
        survivors = sorted(entries, key=lambda entry: entry.standing)[:_SURVIVORS]
        fleets = [entry.sizes for entry in survivors]
    return survivors[0].sizes


def _race(problem: Problem, fleets: list[Ints], laps: Floats, seed: int, work: Work) -> tuple[Floats, list[_Entry]]:
    """Each fleet's mean bill: its own price, empty nodes included, a top-up for the pods left, and their wait."""
    outcome = replay(problem, np.array(fleets), laps, seed, work)
    bills, entries = [], []
    for sizes, waiting, empty in zip(fleets, outcome.waiting, outcome.empty, strict=True):
        price, top_up = _top_up(problem, sizes, waiting, work)
        paid = dot(sizes, problem.price) + price
        left = waiting.sum() / len(waiting) / problem.count.sum()
        bills.append(paid * (1 + _PRICE_OF_WAITING * left + max(0, left - _MOST_LEFT)))
        entries.append(_Entry(sizes, empty, top_up))
    return np.array(bills), entries


def _top_up(problem: Problem, sizes: Ints, waiting: Ints, work: Work) -> tuple[float, Floats]:
    """The mean price of nodes for the pods `waiting` in each scenario, and the mean fleet of them."""
    scenarios = len(waiting)
    if not waiting.any():
        return 0.0, np.zeros(len(sizes))
    left = _scaled(without_nodes(problem, sizes), scenarios)
    program = LpRelaxation(with_count(left, waiting.sum(axis=0)), work, pairs=500)
    relaxed = program.solve()
    smallest = np.where(problem.per_node > 0, problem.price, problem.price.max()).min(axis=1)
    # A pod that nothing can be bought for counts as a node of its own, twice over.
    values = np.minimum(program.charges(relaxed).min(axis=1), 2 * smallest)
    prices = np.maximum(_TOP_UP_WASTE * dot(waiting, values), ((waiting > 0) * smallest).max(axis=1))
    return float(prices.mean()), relaxed.sizes / scenarios


def _scaled(problem: Problem, factor: float) -> Problem:
    """`factor` times as many machines on sale."""
    limits = tuple(Limit(limit.weights, limit.most * factor) for limit in problem.limits)
    return replace(
        problem, available=np.ceil(np.maximum(problem.available, 0) * factor).astype(np.int64), limits=limits
    )


def _thinned(problem: Problem, thinning: float) -> Problem:
    """A smaller problem of the same make-up, with one in every `thinning` pods."""
    queue = queue_of(problem)
    by_item = np.argsort(queue, kind="stable")
    kept = queue[np.sort(by_item[np.arange(thinning / 2, len(queue) - 0.5, thinning).astype(np.int64)])]
    items, kept, count = np.unique(kept, return_inverse=True, return_counts=True)
    smaller = _scaled(problem, 1 / thinning)
    return replace(smaller, demand=problem.demand[items], per_node=problem.per_node[items], count=count, queue=kept)


def _packed(problem: Problem, sizes: Ints, work: Work) -> list[Bin]:
    """Pack all the pods on nearly this fleet, by offering it at a discount; nothing if that fails."""
    sizes = np.minimum(sizes, problem.available)
    offer = replace(
        with_machines(problem, np.tile(np.arange(len(sizes)), 2)),
        price=np.concatenate([problem.price / 2, problem.price]),
        available=np.concatenate([sizes, problem.available - sizes]),
    )
    bins = [Bin(node.machine % len(sizes), node.items) for node in optimise(offer, work)]
    return local_search(problem, bins, work, downsize=False) if pods_in(bins) == problem.count.sum() else []


def _completed(problem: Problem, first: Ints, cheapest: list[Bin], work: Work) -> list[Bin]:
    """The fleet `first`, and deferred nodes for the pods that it cannot hold; nothing if that fails."""
    kept = [node for node in _beyond_deferred(problem, cheapest, first) if not node.deferred]
    rest = _packed(remainder(problem, kept), first - sizes_of(problem, kept), work)
    return _beyond_deferred(problem, kept + rest, first) if pods_in(kept + rest) == problem.count.sum() else []


def _beyond_deferred(problem: Problem, bins: list[Bin], first: Ints) -> list[Bin]:
    """Defer the nodes beyond `first`: those with the largest pods, which the scheduler is the likeliest to strand."""
    left, marked = first.tolist(), []
    for node in sorted(bins, key=lambda node: problem.demand[list(node.items), 0].max()):
        left[node.machine] -= 1
        marked.append(replace(node, deferred=left[node.machine] < 0))
    return marked
