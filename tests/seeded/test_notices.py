"""Stories of interruptions and lone replicas, through the whole controller in virtual time."""

import json
from random import Random

import pytest
from msgspec.structs import replace

from poolctl.actuator.journal import Action
from poolctl.model import keys
from poolctl.model.frozen import Labels
from poolctl.model.groups import Pause
from poolctl.model.selectors import LabelSelector
from poolctl.model.times import format_time
from poolctl.simulation.budgets import Budget
from tests.seeded.faults import change_node
from tests.seeded.notices import REBALANCE, SPOT, Given, add_lone_replica, an_event, reclaim
from tests.seeded.scenario import a_config, a_template, deploy
from tests.seeded.world import World

STATE = "EC2 Instance State-change Notification"
OLD = "spot-1"


class Story:
    """Nodes of the group `spot`. The interval is 30 s, and machines boot within 25 s."""

    def __init__(self, nodes=1):
        document = a_config(Random(0)) | {"capacityGroups": []}
        document["settings"] |= {"scaleDown": "underused", "scaleDownAfter": "10m", "youngPodThreshold": "0s"}
        spot = {"name": "spot", "machineType": "small", "zone": "a", "maxSize": 9, "pricePerHour": 0.3}
        document["pools"] = [{"name": "main", "nodeGroups": [spot, {**spot, "name": "sure", "pricePerHour": 1}]}]
        self.world = world = World(0, document)
        self.start, self.decisions = world.clock.now, []
        for _ in range(nodes):
            machine = world.cloud.start("spot")
            world.cloud.boot(machine)
            world.cluster.put_node(replace(machine.node, created=self.start - 9999, ready_changed=self.start - 9900))
        for action in Action:
            world.listeners[action].append(self.decisions.append)

    def at(self, second, event):
        self.world.clock.after(second, event)

    def send(self, second, make):
        self.at(second, lambda: self.world.queue.send(make(self.world.clock.now)))

    def run(self):
        self.world.scheduler.settle()
        assert self.world.run().violations == []

    def times(self, action):
        return [each.at - self.start for each in self.decisions if each.action == action]


@pytest.mark.parametrize("by", ["queue", "taint"])
def test_the_order_waits_for_no_cycle_and_the_pod_runs_until_its_node_is_ready(by):
    story = Story()
    deploy(story.world, a_template("web", 3))
    story.at(5, lambda: reclaim(story.world, OLD, by))
    story.run()
    assert story.times(Action.ORDERED) == [6]
    [(_, waited)] = story.world.cluster.evicted
    assert (waited, len(story.world.cloud.bought)) == (0, 2)


def test_a_pod_with_nowhere_to_go_runs_until_only_its_grace_period_is_left():
    story = Story()
    deploy(story.world, replace(a_template("web", 3), grace_period=10))
    story.world.cloud.stock |= {"spot": 1, "sure": 0}
    story.world.at_calm(story.world.cloud.stock.clear)
    story.at(5, lambda: reclaim(story.world, OLD))
    story.run()
    assert story.times(Action.EVICTED) == [5 + 120 - 10 - 15]


def test_a_budget_is_kept_and_the_machine_is_ended_at_the_deadline_so_that_the_cloud_does_not_replace_it():
    story = Story()
    deploy(story.world, a_template("web", 3))
    story.world.cluster.budgets.append(Budget("default", "web", LabelSelector.of({"app": "web"}), 1))
    story.at(5, lambda: reclaim(story.world, OLD))
    story.run()
    [ended] = story.times(Action.REMOVED)
    assert (story.times(Action.EVICTED), 125 <= ended <= 128, len(story.world.cloud.bought)) == ([], True, 2)


def test_a_pause_holds_the_drain_up_without_undoing_it():
    story = Story()
    deploy(story.world, a_template("web", 3))
    story.at(5, lambda: reclaim(story.world, OLD))
    story.at(7, lambda: story.world.pauses.change(lambda _: (Pause(),)))
    story.at(100, lambda: story.world.pauses.change(lambda _: ()))
    story.run()
    assert (story.times(Action.EVICTED), story.times(Action.DRAIN_UNDONE)) == ([100], [])


def a_health_event(at, **detail):
    about = {"service": "EC2", "eventTypeCategory": "scheduledChange", "affectedEntities": [{"entityValue": OLD}]}
    head = {"source": "aws.health", "detail-type": "AWS Health Event", "time": format_time(at)}
    return json.dumps(head | {"detail": about | detail})


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda now: an_event(SPOT, OLD, now), "Interrupted"),
        (lambda now: an_event("EC2 Capacity Reservation Instance Interruption Warning", OLD, now), "Interrupted"),
        (lambda now: an_event(STATE, OLD, now, state="stopping"), "Interrupted"),
        (lambda now: an_event(STATE, OLD, now, state="shutting-down"), "Interrupted"),
        (lambda now: an_event(SPOT, OLD, now + 10**6), "Interrupted"),
        (a_health_event, "Interrupted"),
        (lambda now: a_health_event(now, startTime="Sat, 05 Jun 2100 15:10:09 GMT"), "AtRisk"),
        (lambda now: an_event(REBALANCE, OLD, now), "AtRisk"),
        (lambda now: a_health_event(now, eventTypeCategory="issue"), None),
        (lambda now: a_health_event(now, statusCode="closed"), None),
        (lambda now: an_event(STATE, OLD, now, state="running"), None),
        (lambda now: an_event(SPOT, OLD, now - 600), None),
        (lambda now: an_event(SPOT, "i-of-another-cluster", now), None),
        (lambda now: an_event(SPOT, "", now), None),
        (lambda now: an_event(SPOT, [OLD], now), None),
        (lambda now: an_event(SPOT, OLD, now).replace("aws.ec2", "custom"), None),
        (lambda now: an_event(SPOT, OLD, now)[:-9], None),
        (lambda now: '{"detail": ' + "[" * 100_000, None),
        (lambda now: "null", None),
    ],
)
def test_each_kind_of_message_delivered_twice(make, reason):
    story = Story()
    deploy(story.world, a_template("web", 3))
    story.world.queue.repeats = True
    story.world.notices |= {OLD: Given(story.start + 125, final=False)} if reason == "Interrupted" else {}
    story.send(5, make)
    reasons, nodes = [], story.world.cluster.nodes
    story.world.listeners[Action.DRAIN_STARTED].append(
        lambda it: reasons.append(nodes[it.node].annotations[keys.DRAIN_REASON])
    )
    story.run()
    assert (reasons, len(story.world.cloud.bought)) == (([reason], 2) if reason else ([], 1))
    assert len(story.times(Action.INTERRUPTED)) == bool(reason)


def test_a_message_for_another_cluster_is_left_in_the_queue_for_five_minutes():
    story, left = Story(), []
    story.send(5, lambda now: an_event(SPOT, "i-of-another-cluster", now))
    for second in (300, 320):
        story.at(second, lambda: left.append(len(story.world.queue.messages)))
    story.run()
    assert left == [1, 0]


def test_the_third_interruption_in_a_row_is_bought_for_in_another_group():
    story = Story(3)
    deploy(story.world, a_template("web", 3), 3)
    for number in (1, 2, 3):
        story.at(100 * number, lambda name=f"spot-{number}": reclaim(story.world, name))
    story.run()
    assert [each.group for each in story.world.cloud.bought[3:]] == ["spot", "spot", "sure"]


def _mark(world):
    change_node(world, OLD, lambda node: replace(node, labels=Labels({**node.labels, keys.REMOVABLE[0]: ""})))


@pytest.mark.parametrize("cause", [_mark, lambda world: reclaim(world, OLD)])
def test_a_lone_replica_moves_under_a_budget_of_none(cause):
    story = Story()
    add_lone_replica(story.world, min_available=1)
    story.at(20, lambda: cause(story.world))
    story.run()
    assert (len(story.times(Action.EVICTED)), OLD in story.world.cloud.machines) == (1, False)


@pytest.mark.parametrize("mishap", ["never ready", "never scheduled"])
def test_a_lone_replica_is_put_back_if_its_successor_fails(mishap):
    story = Story()
    [replica] = add_lone_replica(story.world, ready_time=0)
    story.world.scheduler.settle()
    first = replica.key
    if mishap == "never ready":
        replica.arrival = type(replica.arrival)(replica.arrival.pod, story.start, ready_time=10**6)
    else:
        story.world.scheduler.own_rule = lambda pod, node: False
    story.at(20, lambda: _mark(story.world))
    story.at(
        590,
        lambda: change_node(
            story.world, OLD, lambda node: replace(node, labels=story.world.cloud.machines[OLD].node.labels)
        ),
    )
    story.run()
    assert (replica.key, story.times(Action.EVICTED), story.times(Action.DRAIN_UNDONE)[0] < 120) == (first, [], True)


def test_a_machine_that_outlives_a_withdrawn_notice_returns_to_service_if_it_could_not_be_drained():
    story = Story()
    deploy(story.world, a_template("web", 3))
    story.world.cluster.budgets.append(Budget("default", "web", LabelSelector.of({"app": "web"}), 1))
    story.world.notices[OLD] = Given(story.start + 125, final=False)
    story.send(5, a_health_event)
    story.run()
    [undone] = story.times(Action.DRAIN_UNDONE)
    assert (undone > 125 + 300, list(story.world.cloud.machines)) == (True, [OLD])
