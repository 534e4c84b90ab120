"""Gangs under the real controller in virtual time: shortages that last, and the search by seed."""

from random import Random

import pytest

from poolctl.actuator.journal import Action
from poolctl.model import keys
from poolctl.model.gangs import PodGroup
from poolctl.model.resources import Resources
from tests.seeded import gangs
from tests.seeded.runs import _no_logs, failures
from tests.seeded.scenario import a_config, a_template, deploy
from tests.seeded.world import World

HOUR = 3600
every_kind = pytest.mark.parametrize("start", [gangs.pod_group, gangs.request, gangs.volcano_job])


def a_world(**stock):
    """Groups of one machine type, each dearer than the last. Idle nodes would stay for half an hour."""
    document = a_config(Random(0))
    groups = [
        {"name": name, "machineType": "small", "zone": "a", "maxSize": 30, "pricePerHour": price}
        for price, name in enumerate(stock, 1)
    ]
    document |= {"pools": [{"name": "main", "nodeGroups": groups}], "capacityGroups": []}
    document["settings"]["scaleDownAfter"] = "30m"
    world = World(0, document)
    world.cloud.stock.update(stock)
    world._start_controller()
    return world


def run_for(world, seconds):
    end = world.clock.now + seconds
    with _no_logs():
        world._run_until(lambda: end)
    assert world.violations == []


def held_back_by_volcano(world, name, size, cpu):
    least = Resources({"cpu": size * cpu * 1000})
    gangs.declare(
        world, "volcano_groups", PodGroup("default", name, world.clock.now, size, least, "Pending", "default")
    )


@every_kind
def test_a_gang_is_finished_in_another_group(start):
    world = a_world(cheap=5, dear=9)
    start(world, "train", 8, 3)
    run_for(world, 300)
    assert (len(world.cluster.running), world.cloud.size("cheap"), len(world.cloud.bought)) == (8, 5, 8)


@pytest.mark.parametrize(("start", "crashes"), [(gangs.pod_group, 0), (gangs.request, 0.2), (held_back_by_volcano, 0)])
def test_part_of_a_gang_is_given_back_and_seldom_bought_again(start, crashes):
    world = a_world(cheap=3, dear=2)
    world.wire.crashes = crashes
    start(world, "train", 8, 3)
    run_for(world, 3 * HOUR)
    assert not world.cloud.machines
    assert len(world.cloud.bought) <= 5 * 5
    assert sum(each.ended - each.ordered for each in world.cloud.bought) < 2.5 * HOUR


@every_kind
def test_a_gang_starts_once_the_stock_is_back(start):
    world = a_world(only=5)
    start(world, "train", 8, 3)
    run_for(world, 540)
    assert (len(world.cloud.bought), len(world.cloud.machines)) == (5, 0)
    world.cloud.stock.clear()
    run_for(world, 600)
    assert len(world.cluster.running) == len(world.cloud.machines) == 8


def test_a_short_stock_out_gives_nothing_back():
    world = a_world(only=5)
    gangs.request(world, "train", 8, 3)
    world.clock.after(100, world.cloud.stock.clear)
    run_for(world, 540)
    assert len(world.cluster.running) == len(world.cloud.bought) == 8


def test_with_stock_for_one_of_two_gangs_one_runs_and_the_rest_goes_back():
    world = a_world(only=5)
    for name in ("one", "two"):
        gangs.pod_group(world, name, 4, 3)
    run_for(world, 540)
    assert len(world.cluster.running) == len(world.cloud.machines) == 4


def test_nodes_are_not_kept_for_a_job_that_volcano_holds_back():
    world = a_world(only=9)
    held_back_by_volcano(world, "train", 4, 3)
    run_for(world, 540)
    assert (len(world.cloud.bought), len(world.cloud.machines)) == (4, 0)


def test_a_gang_whose_nodes_are_always_taken_stops_buying():
    world = a_world(only=30)
    gangs.volcano_job(world, "warm", 1, 3)
    run_for(world, 100)
    deploy(world, a_template("spare", 3, priority=-100, priority_class="best-effort-evictable"), 40)
    gangs.declare(world, "volcano_groups", PodGroup("default", "train", world.clock.now, 2))
    deploy(world, a_template("train", 3, "Job", annotations={keys.VOLCANO_GROUP: "train"}), 2)
    world.listeners[Action.ORDERED].append(lambda _: world.disturb("trough pods will take these"))
    run_for(world, 600)
    assert any("gave back" in line for line in world.trace)
    assert len(world.cloud.bought) < 25


def test_an_answer_is_not_taken_back_by_a_watch_that_lags():
    world = a_world(only=9)
    gangs.request(world, "train", 2, 3, delay=None)
    run_for(world, 1)
    world.watch.freeze(["provisioning_requests"])
    run_for(world, 100)
    world.cloud.end(next(iter(world.cloud.machines)))
    run_for(world, 100)
    assert gangs.request_named(world, "train").holding("Provisioned")


def test_no_seed_with_gangs_breaks_an_invariant():
    assert list(failures(range(30), with_gangs=True)) == [], "replay one with: python -m tests.seeded --gangs SEED"
