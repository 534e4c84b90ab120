"""The whole cycle in virtual time, under clouds, nodes and schedulers that do not do as predicted."""

import itertools
import random
from collections import Counter
from functools import partial

import pytest
from msgspec.structs import replace

from poolctl.actuator.journal import Action
from poolctl.config.load import parse_config
from poolctl.kube.decode import decode_object
from poolctl.model import keys
from poolctl.model.frozen import Labels
from poolctl.model.resources import Resources
from poolctl.model.taints import Taint
from poolctl.simulation.cloud import BootTime
from poolctl.simulation.replay import Conditions, Replay
from poolctl.simulation.workload import DEFAULT_ORIGIN, Arrival, Workload
from poolctl.testing import a_pod, a_spread
from tests.simulation.replays import a_config, a_group

HOUR = 3600
WIDE = a_group(zone=["a", "b", "c"])
# Waits of 2, 4, 8, 16 and 30 minutes leave room for six tries in an hour.
MOST_TRIES = 6


def arriving(name, count=1, after=0, duration=None, **options):
    pod = decode_object(a_pod(name, **{"cpu": 3, "owner": f"ReplicaSet/{name}", **options}))
    return Arrival(pod, DEFAULT_ORIGIN + after, count, duration)


def in_zone(zone, **options):
    return arriving(f"in-{zone}", nodeSelector={keys.ZONE: zone}, **options)


def small_pods(**options):
    return [arriving(f"small-{n}", after=45 * n, duration=100, cpu="600m", **options) for n in range(HOUR // 45)]


def labelled(node, key, value):
    return replace(node, labels=Labels({**node.labels, key: value}))


def replayed(arrivals, config, change=lambda node: node, length=HOUR, seed=0, own_rule=None, events=()):
    """`change` makes each machine what it really is."""
    conditions = Conditions(length, BootTime(40, 80), seed=seed)
    replay = Replay(Workload("test", arrivals, DEFAULT_ORIGIN), parse_config(config), conditions)
    as_configured = replay.cloud.node_of_next_machine
    replay.cloud.node_of_next_machine = lambda *asked: change(as_configured(*asked))
    replay._scheduler.own_rule = own_rule
    for after, event in events:
        replay.clock.at(DEFAULT_ORIGIN + after, partial(event, replay.cluster))
    replay.run("test")
    return replay


def zones(replay):
    return Counter(node.zone for node in replay.cluster.nodes.values())


def reasons(replay):
    return {each.why_waiting[0] for each in replay.cluster.waiting.values()}


@pytest.mark.parametrize("seed", range(4))
def test_a_pod_gets_its_zone_and_the_misses_are_given_back(seed):
    # With no cool-down, only the hold keeps the cloud from picking the same zone again.
    replay = replayed([in_zone("c")], a_config(WIDE, settings={"scaleDownAfter": "0s"}), seed=seed)
    assert (zones(replay), reasons(replay)) == ({"c": 1}, set())
    assert len({each.node.zone for each in replay.cloud.bought}) == len(replay.cloud.bought)


@pytest.mark.parametrize("steered", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_spread_replicas_buy_no_machine_twice(seed, steered):
    rule = [a_spread({"app": "web"}, keys.ZONE, minDomains=3)]
    web = arriving("web", 24, cpu=2, labels={"app": "web"}, topologySpreadConstraints=rule)
    replay = replayed([web], a_config(WIDE | {"steered": steered}), seed=seed)
    assert (zones(replay), len(replay.cloud.bought), reasons(replay)) == (dict.fromkeys("abc", 4), 12, set())


@pytest.mark.parametrize(
    ("fields", "scale_down", "most"),
    [
        pytest.param({}, "replace", 4 * 5, id="four-misses-a-try"),
        pytest.param({}, "never", 4 + 4, id="one-more-while-the-misses-stay"),
        pytest.param({"maxSize": 2}, "replace", 4 * 3, id="the-misses-fill-the-group"),
    ],
)
def test_a_zone_that_the_cloud_never_picks_is_given_up(fields, scale_down, most):
    others = itertools.cycle("ac")
    config = a_config(WIDE | fields, scaleDown=scale_down)
    replay = replayed([in_zone("b")], config, lambda node: labelled(node, keys.ZONE, next(others)), 2 * HOUR)
    assert 4 < len(replay.cloud.bought) <= most
    assert reasons(replay) <= {"OfferingUnavailable", "MaxSize"}


def test_and_is_had_once_it_is_in_stock_again():
    picks = iter("acac")
    replay = replayed([in_zone("b")], a_config(WIDE), lambda node: labelled(node, keys.ZONE, next(picks, node.zone)))
    assert (zones(replay), reasons(replay)) == ({"b": 1}, set())


@pytest.mark.parametrize("seed", range(4))
def test_a_cloud_that_picks_at_random_obliges_in_the_end(seed):
    dice = random.Random(seed)
    replay = replayed(
        [in_zone("b")], a_config(WIDE), lambda node: labelled(node, keys.ZONE, dice.choice("abc")), 3 * HOUR
    )
    assert (zones(replay), reasons(replay)) == ({"b": 1}, set())


@pytest.mark.parametrize("seed", range(3))
def test_a_machine_type_is_had_by_trying(seed):
    picky = arriving("picky", nodeSelector={keys.INSTANCE_TYPE: "large"})
    replay = replayed([picky], a_config(a_group(machineType=["small", "large"])), seed=seed)
    assert ([node.machine_type for node in replay.cluster.nodes.values()], reasons(replay)) == (["large"], set())


@pytest.mark.parametrize("seed", range(2))
def test_a_marked_node_is_replaced_in_its_zone_at_the_first_try(seed):
    marked = []

    def mark(cluster):
        marked.extend(cluster.nodes)
        cluster.put_node(labelled(cluster.nodes[marked[0]], keys.REMOVABLE[0], ""))

    replay = replayed([in_zone("b")], a_config(WIDE), seed=seed, events=[(1800, mark)])
    assert (zones(replay), reasons(replay), replay.cluster.nodes.keys() & marked) == ({"b": 1}, set(), set())
    assert len({each.ordered for each in replay.cloud.bought if each.ordered >= DEFAULT_ORIGIN + 1800}) == 1


def test_a_balanced_reservation_comes_to_rest():
    reservation = {"name": "pay", "pool": "main", "count": 4, "resources": {"cpu": 3}, "zoneBalance": True}
    replay = replayed([], a_config(WIDE, reserve=[reservation]))
    assert (sorted(zones(replay).values()), len(replay.cloud.bought)) == ([1, 1, 2], 4)


def test_slots_that_must_be_apart_are_not_bought_for_without_end_in_one_zone():
    reservation = {"name": "pay", "pool": "main", "count": 2, "resources": {"cpu": 3}, "zoneBalance": True}
    replay = replayed([], a_config(WIDE, reserve=[reservation]), lambda node: labelled(node, keys.ZONE, "a"))
    # One slot has its node, and each of the two other zones is tried three times.
    assert len(replay.cloud.bought) <= 1 + 2 * 3 * 4


DIFFERENCES = {
    "smaller": lambda node: replace(node, allocatable=Resources({**node.allocatable, "cpu": 3000})),
    "another-label": lambda node: labelled(node, "disk", "slow"),
    "a-taint": lambda node: replace(node, taints=(Taint("surprise"),)),
}
FAST = {"labels": {"disk": "fast"}}


@pytest.mark.parametrize("difference", DIFFERENCES)
def test_a_node_that_cannot_hold_its_pod_is_not_bought_without_end(difference):
    big = arriving("big", cpu="3500m", nodeSelector=FAST["labels"])
    tolerant = small_pods(tolerations=[{"operator": "Exists"}])
    replay = replayed([big, *tolerant], a_config(a_group(**FAST)), DIFFERENCES[difference])
    assert len(replay.cloud.bought) <= MOST_TRIES


@pytest.mark.parametrize("difference", DIFFERENCES)
@pytest.mark.parametrize("kind", ["headroom", "reservation"])
def test_nor_is_one_that_cannot_hold_its_slot(kind, difference):
    slot = {"resources": {"cpu": "3500m"}, "nodeSelector": FAST["labels"]}
    wanted = {"headroom": slot | {"min": 1}, "reserve": [slot | {"name": "pay", "pool": "main", "count": 1}]}
    key = "headroom" if kind == "headroom" else "reserve"
    config = a_config(a_group(**FAST), settings={"scaleDownAfter": "0s"}, **{key: wanted[key]})
    assert 1 <= len(replayed([], config, DIFFERENCES[difference]).cloud.bought) <= MOST_TRIES


def test_nor_one_that_the_scheduler_will_not_use_for_it():
    arrivals = [arriving("big", cpu="3500m"), *small_pods()]
    replay = replayed(arrivals, a_config(), own_rule=lambda pod, node: not pod.name.startswith("big"))
    assert len(replay.cloud.bought) <= MOST_TRIES
    assert "has room while they wait" in replay._record.first_message[Action.CLASS_BACKOFF]


def test_nor_one_for_a_minimum_size_that_is_marked_to_leave_from_the_start():
    replay = replayed([], a_config(a_group(minSize=1)), lambda node: labelled(node, keys.REMOVABLE[0], ""))
    assert len(replay.cloud.bought) <= 3 + MOST_TRIES


def test_a_group_that_suits_is_used_at_once_when_the_first_turns_out_too_small():
    def change(node):
        return DIFFERENCES["smaller"](node) if node.machine_type == "small" else node

    replay = replayed([arriving("big", cpu="3500m")], a_config(a_group(), a_group("large")), change, length=200)
    assert ([each.group for each in replay.cloud.bought], replay.cluster.waiting) == (["small", "large"], {})


def test_headroom_that_pods_keep_taking_is_restored_every_time():
    config = a_config(headroom={"resources": {"cpu": 3}, "min": 1})
    replay = replayed([arriving(f"pod-{n}", after=100 * n) for n in range(1, 9)], config, length=1000)
    assert (len(replay.cluster.nodes), len(replay.cloud.bought)) == (9, 9)
