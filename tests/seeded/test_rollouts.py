"""Whole rollouts, by the real controller in virtual time, under every invariant of the search by seed."""

from collections import Counter
from functools import partial
from itertools import pairwise
from random import Random

import pytest
from msgspec.structs import replace

from poolctl.actuator.journal import Action
from poolctl.model import keys
from poolctl.model.frozen import Labels
from poolctl.model.pod import SpreadConstraint
from poolctl.model.selectors import LabelSelector
from poolctl.model.workloads import DaemonSet
from poolctl.simulation.budgets import Budget
from poolctl.simulation.reservations import missing_slots
from tests.seeded import rollouts
from tests.seeded.faults import change_node
from tests.seeded.runs import _no_logs
from tests.seeded.scenario import EVERYTHING, a_config, a_template, deploy
from tests.seeded.world import World

SETTLED = 2400  # the cluster has been bought and consolidated by then
ONE_GROUP = [{"name": "all", "machineType": "small", "zone": ["a", "b", "c"]}]
BY_ZONE = [{"name": zone, "machineType": "small", "zone": zone} for zone in "abc"]


def a_fleet(groups=BY_ZONE, services=2, replicas=6, **settings):
    """Services with hard zone spread and a budget each, beside a daemon and a reservation."""
    document = a_config(Random(0))
    document["pools"] = [{"name": "main", "nodeGroups": [{"maxSize": 60} | each for each in groups]}]
    document["capacityGroups"] = [{"name": "pay", "pool": "main", "count": 2, "resources": {"cpu": 2}}]
    document["settings"] |= {"scaleDown": "replace", "scaleDownAfter": "3m", "maxConcurrentDrains": 3}
    document["settings"] |= {"replaceDrifted": True, **settings}
    world = World(0, document)
    agent = a_template("agent", 0.25, "DaemonSet", tolerations=EVERYTHING)
    world.cluster.declare(replace(world.cluster.declared, daemon_sets=[DaemonSet("default", "agent", agent)]))
    for number in range(3):
        world.cloud.boot(world.cloud.start(groups[number % len(groups)]["name"]))
    for number in range(services):
        peers = LabelSelector.of({"app": (app := f"app{number}")})
        template = a_template(app, (1, 0.5, 1.5)[number % 3], spread=(SpreadConstraint(peers, keys.ZONE),))
        deploy(world, template, replicas, ready_time=8)
        world.cluster.budgets.append(Budget("default", app, peers, max_unavailable=1))
    rollouts.Images(world)
    rollouts.watch(world)
    # Buying the whole fleet takes more rounds than the invariants allow for one small change.
    world.listeners[Action.ORDERED].append(lambda _: hasattr(world, "before") or world.purchases.clear())
    world.calm_at += SETTLED
    world.decisions = []
    for action in Action:
        world.listeners[action].append(world.decisions.append)

    def begin():
        world.before = dict(world.cluster.nodes)
        world.price_before = bill(world)
        world.decisions.clear()
        world.evictions.clear()

    later(world, -1, begin)
    return world


def bill(world):
    return sum(each.price.per_hour for each in world.cloud.machines.values())


def later(world, seconds, event):
    world.clock.after(SETTLED + seconds, event)


def run(world):
    with _no_logs():
        world.run()
    assert world.violations == [], "\n".join(world.trace[-40:])
    return Counter(each.action for each in world.decisions)


@pytest.mark.parametrize(
    ("groups", "services"), [(BY_ZONE, 11), (ONE_GROUP, 5)], ids=["thirty-nodes-by-zone", "a-group-that-spans-zones"]
)
def test_a_fleet_rolls_with_few_evictions_and_no_dearer(groups, services):
    world, unmet = a_fleet(groups, services, replicas=9), []
    later(world, 0, world.images.release)
    for action in (Action.DRAIN_STARTED, Action.REMOVED):
        world.listeners[action].append(
            lambda _: unmet.append(missing_slots(world.cluster, world.config, world.clock.now)["pay"])
        )
    later(world, -1, unmet.clear)
    run(world)
    assert len(world.before) >= 2.5 * services
    assert not world.before.keys() & world.cluster.nodes.keys()
    assert len(world.evictions) <= 1.3 * 9 * services
    assert bill(world) <= world.price_before
    assert not any(unmet)


@pytest.mark.parametrize("flaw", rollouts.FLAWS)
def test_a_bad_image_stops_after_one_node_and_no_pod_moves(flaw):
    world = a_fleet()
    later(world, 0, partial(world.images.release, flaw))
    for seconds in (45, 400, 2000):
        later(world, seconds, world._start_controller)
    done = run(world)
    assert (done[Action.ORDERED], done[Action.ROLLOUT_STOPPED], done[Action.EVICTED]) == (1, 1, 0)
    assert world.cluster.nodes.keys() == world.before.keys()
    assert len(world.cloud.machines) == len(world.before)
    assert not any(node.taints for node in world.cluster.nodes.values())


def test_a_stopped_rollout_goes_on_once_the_template_changes_again():
    world = a_fleet()
    later(world, 0, partial(world.images.release, "breaks its daemons"))
    later(world, 1000, world.images.release)
    run(world)
    assert {world.images.of[name] for name in world.cluster.nodes} == {"v3"}


def test_an_operator_can_have_a_stopped_rollout_try_again():
    world = a_fleet()

    def retry():
        world.images.flaws["v2"] = world.images.stopped = None
        world.disturb("an operator asks for a retry")
        change_node(
            world,
            min(world.before),
            lambda n: replace(n, annotations=Labels({**n.annotations, keys.RETRY_ROLLOUT: ""})),
        )

    later(world, 0, partial(world.images.release, "is never Ready"))
    later(world, 1000, retry)
    assert run(world)[Action.ROLLOUT_STOPPED] == 1
    assert {world.images.of[name] for name in world.cluster.nodes} == {"v2"}


def test_a_stock_out_does_not_stop_the_rollout():
    world = a_fleet()
    later(world, 0, lambda: world.cloud.stock.update(dict.fromkeys("abc", 0)))
    later(world, 1, world.images.release)
    later(world, 100, world.cloud.stock.clear)
    done = run(world)
    assert (done[Action.ORDER_FAILED] > 0, done[Action.ROLLOUT_STOPPED]) == (True, 0)
    assert {world.images.of[name] for name in world.cluster.nodes} == {"v2"}


def test_a_pool_at_its_max_size_rolls_if_one_node_can_be_emptied():
    world = a_fleet(scaleDown="empty")

    def cap():
        world.document["pools"][0]["maxSize"] = len(world.before)
        world.document["capacityGroups"] = []
        world.reload()
        world.images.release()

    sizes = []
    later(world, 0, cap)
    world.listeners[Action.ORDERED].append(lambda _: sizes.append(len(world.cloud.machines)))
    run(world)
    assert {world.images.of[name] for name in world.cluster.nodes} == {"v2"}
    assert sizes[-1] <= len(world.before)


def test_old_nodes_whose_successors_fail_are_tried_ever_more_seldom():
    world = a_fleet()

    def spoil():
        world.images.flaw_of = lambda name: None if name in world.before else "never registers"
        world.document["settings"]["maxNodeAge"] = "30m"
        world.reload()

    later(world, 0, spoil)
    with _no_logs():
        world.run()
    times = sorted({each.at for each in world.decisions if each.action is Action.ORDERED})
    assert [round((b - a - 120) / 900) for a, b in pairwise(times)][:2] == [1, 2]
    assert not world.evictions
