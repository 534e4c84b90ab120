"""Puts back faults that poolctl once had, one at a time, and counts the seeds that catch each.

A search that finds nothing proves little until it is shown to find these. Run it as
`python -m tests.seeded.old_faults FIRST LAST [NAME...]`.
"""

import argparse
import math
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import cache
from unittest.mock import patch

from poolctl.actuator import last_checks, ledger, successors
from poolctl.actuator.deliveries import Deliveries
from poolctl.actuator.drains import Drains
from poolctl.planner import cycle
from poolctl.planner.scale_down import holds
from poolctl.planner.scale_down.local_volumes import LocalVolumes
from poolctl.planner.state import planning_state, templates
from poolctl.snapshot.node_states import NodeState
from poolctl.snapshot.outages import Outage
from tests.seeded.runs import run_seed

OLD_FAULTS = {}


def old_fault(patches):
    OLD_FAULTS[patches.__name__] = patches
    return patches


def _around(owner, name, wrapper):
    """Patch in `wrapper`, which gets the real function as its first argument."""
    real = getattr(owner, name)
    return patch.object(owner, name, lambda *arguments, **options: wrapper(real, *arguments, **options))


def _without(owner, name):
    return _around(owner, name, lambda *_, **__: None)


@old_fault
def a_volume_holds_its_node_only_through_a_pod():
    def hold(real, self, row, removed=()):
        return real(self, row, removed) if any(pod.claims for pod in self._planning.pods.on(row)) else None

    yield _around(LocalVolumes, "hold", hold)


@old_fault
def holds_are_ignored_after_the_last_eviction():
    def recheck(real, self, nodes, state, observed):
        evicting = {pod.node_name for pod in state.pods if not (pod.deleting or pod.stays_with_node)}
        asked = [node for node in nodes if node.name in evicting or self._progress[node.uid].rechecked == -math.inf]
        passed = real(self, asked, state, observed) if asked else []
        return [node for node in nodes if node in passed or node not in asked]

    yield _around(Drains, "_pass_recheck", recheck)
    yield _without(last_checks, "_marks")


@old_fault
def successors_are_not_awaited():
    yield _without(successors.Successors, "_outcome")


@old_fault
def pods_that_return_are_evicted_again():
    yield _without(successors, "_came_back")
    yield _without(holds, "_tolerates_drain")
    yield patch.object(ledger, "EVICTIONS_PER_REPLICA", math.inf)


@old_fault
def a_long_grace_period_times_a_drain_out():
    def review(real, self, *arguments):
        before = {uid: each.advanced for uid, each in self._progress.items()}
        failures = real(self, *arguments)
        for uid, advanced in before.items():
            self._progress[uid].advanced = advanced
        return failures

    yield _around(Drains, "_review_successors", review)
    yield patch.object(ledger, "EVICTIONS_PER_REPLICA", math.inf)


@old_fault
def the_config_is_believed_and_only_an_empty_node_is_futile():
    def believe(real, self, given, *arguments, **options):
        return templates._overruled(real(self, given, *arguments, **options), given)

    def back_off(real, self, name, cause, order, stored, observed):
        empty = not any(pod.node_name == order.node and not pod.stays_with_node for pod in observed.state.pods)
        if empty and any(pod.waiting for pod in observed.state.pods):
            real(self, name, cause, order, stored, observed)

    yield _around(templates.Templates, "_completed", believe)
    yield _around(Deliveries, "_back_off_class", back_off)


@old_fault
def any_three_unready_nodes_are_an_outage_without_end():
    def find(_, snapshot, *__):
        dead = [each for each in snapshot if not each.ready and snapshot.state_of(each) is not NodeState.BOOTSTRAPPING]
        by_zone = {zone: [each for each in dead if each.zone == zone] for zone in sorted({each.zone for each in dead})}
        return {zone: Outage(zone, nodes, len(nodes), False) for zone, nodes in by_zone.items() if len(nodes) >= 3}

    yield _around(planning_state, "find_outages", find)
    yield _around(Outage, "holds", lambda *_: True)
    yield _without(cycle, "buy_probes")
    yield _without(cycle, "make_way_for_probes")


@contextmanager
def put_back(name):
    with ExitStack() as stack:
        for each in OLD_FAULTS[name]():
            stack.enter_context(each)
        yield


@cache
def _passes(seed):
    return not run_seed(seed).violations


def catches(name, seeds):
    """Each seed that fails with the fault and passes without it, with the invariant that it breaks."""
    for seed in seeds:
        with put_back(name):
            violations = run_seed(seed).violations
        # An exception is more likely a patch that no longer fits the code.
        if violations and violations[0][0] != "nothing_raises" and _passes(seed):
            yield seed, violations[0][0]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.seeded.old_faults", description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    parser.add_argument("names", nargs="*", help=f"by default, all of: {', '.join(OLD_FAULTS)}")
    options = parser.parse_args()
    if unknown := set(options.names) - OLD_FAULTS.keys():
        parser.error(f"no such fault: {', '.join(sorted(unknown))}")
    seeds, missed = range(options.first, options.last + 1), False
    for name in options.names or OLD_FAULTS:
        caught = dict(catches(name, seeds))
        by = ", ".join(f"{count} by {invariant}" for invariant, count in Counter(caught.values()).most_common())
        print(f"{name}: caught by {len(caught)} of {len(seeds)} seeds, first {list(caught)[:5]}; {by}", flush=True)
        missed |= not caught
    return missed


if __name__ == "__main__":
    sys.exit(main())
