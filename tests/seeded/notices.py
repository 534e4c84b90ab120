"""Interruptions, lone replicas and Jobs: their faults and workloads, and what must hold for them."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from poolctl.actuator.journal import Action
from poolctl.actuator.observation import is_leaving
from poolctl.model import keys
from poolctl.model.frozen import Labels
from poolctl.model.pod import Owner
from poolctl.model.selectors import LabelSelector
from poolctl.model.taints import Taint
from poolctl.model.times import format_time
from poolctl.model.workloads import Deployment, Job
from poolctl.simulation.budgets import Budget
from tests.seeded.faults import change_node, during_a_drain, fault, on_some_node
from tests.seeded.invariants import holds_at
from tests.seeded.scenario import a_template, deploy, some_time

SPOT = "EC2 Spot Instance Interruption Warning"
REBALANCE = "EC2 Instance Rebalance Recommendation"


@dataclass
class Given:
    deadline: float
    final: bool = True


def an_event(kind, instance, at, **detail):
    detail = {"instance-id": instance, **detail}
    return json.dumps(
        {"version": "0", "source": "aws.ec2", "detail-type": kind, "time": format_time(at), "detail": detail}
    )


def _taint(world, name, key):
    change_node(world, name, lambda node: replace(node, taints=(*node.taints, Taint(key))))


def reclaim(world, name, by="queue"):
    """Two minutes' notice. Like Auto Scaling, the cloud then starts another machine, unless the size was lowered."""

    def take_away():
        if machine := world.cloud.machines.get(name):
            world.disturb(f"the cloud takes {name} away, and replaces it")
            world.cloud.end(name)
            world.cloud.fill(machine.group)

    if name in world.cloud.machines and name not in world.notices:
        world.disturb(f"{name} gets a spot notice by {by}")
        world.notices[name] = Given(world.clock.now + 120)
        if by == "queue":
            world.queue.send(an_event(SPOT, name, world.clock.now))
        else:
            _taint(world, name, "aws-node-termination-handler/spot-itn")
        world.clock.after(140, take_away)


@fault
def spot_interruptions(world, random):
    for _ in range(random.choice((1, 1, 3))):
        strike = partial(reclaim, world, by=random.choice(("queue", "taint")))
        random.choice((on_some_node, on_some_node, during_a_drain))(world, random, strike)


@fault
def rebalance_recommendation(world, random):
    def recommend(name):
        world.disturb(f"{name} gets a rebalance recommendation")
        world.queue.send(an_event(REBALANCE, name, world.clock.now))
        if random.random() < 0.4:
            world.clock.after(random.choice((3, 20, 60)), partial(reclaim, world, name))

    on_some_node(world, random, recommend)


@fault
def maintenance_that_never_comes(world, random):
    key = "cloud.google.com/impending-node-termination"

    def withdraw(node):
        return replace(node, taints=tuple(each for each in node.taints if each.key != key))

    def announce(name):
        world.disturb(f"{name} is due for maintenance")
        world.notices.setdefault(name, Given(world.clock.now + 120, final=False))
        _taint(world, name, key)
        world.clock.after(random.choice((10, 100)), partial(change_node, world, name, withdraw))

    on_some_node(world, random, announce)


@fault
def noise_in_the_queue(world, random):
    def send(name):
        now = world.clock.now
        world.note(f"the queue gets noise about {name}")
        for body in ("{", an_event(SPOT, "i-of-another-cluster", now), an_event(SPOT, name, now - 3600)):
            world.queue.send(body)

    world.queue.repeats = True
    on_some_node(world, random, send)


def add_lone_replica(world, cpu=1, ready_time=8, **budget):
    world.document["settings"]["successorFirst"] = True
    world.reload()
    template = replace(
        a_template("lone", cpu, annotations={keys.SUCCESSOR_FIRST: "true"}),
        labels=Labels({"app": "lone", keys.TEMPLATE_HASH: "abc"}),
        owner=Owner("ReplicaSet", "lone-abc", "lone-abc"),
    )
    world.cluster.declare(replace(world.cluster.declared, deployments=[Deployment("default", "lone", "lone")]))
    if budget:
        world.cluster.budgets.append(Budget("default", "lone", LabelSelector.of({"app": "lone"}), **budget))
    return deploy(world, template, ready_time=ready_time)


@fault
def lone_replica(world, random):
    budget = random.choice(({}, {"min_available": 1}, {"max_unavailable": 0}))
    replicas = add_lone_replica(world, random.choice((0.5, 2)), random.choice((0, 8, 8, 45)), **budget)

    def mark():
        if replicas[0].key in world.cluster.running:
            name = world.cluster.pods[replicas[0].key].node_name
            world.disturb(f"an operator marks {name}, which has the lone replica")
            change_node(world, name, lambda node: replace(node, labels=Labels({**node.labels, keys.REMOVABLE[0]: ""})))

    if random.random() < 0.5:
        some_time(world, random, mark)


@fault
def job_with_few_retries(world, random):
    limit, failed = random.choice((0, 1)), Counter()

    def declare():
        jobs = [Job("default", "fragile", max(0, limit - failed.total()))]
        world.cluster.declare(replace(world.cluster.declared, jobs=jobs))

    def count(pod):
        if pod.labels["app"] == "fragile":
            failed[pod.uid] = 1
            declare()

    declare()
    world.on_eviction.append(count)
    deploy(world, a_template("fragile", 0.5, "Job"), 3, duration=900)


@holds_at("eviction")
def no_job_fails_to_save_money(world, pod):
    reason = world.cluster.nodes[pod.node_name].annotations.get(keys.DRAIN_REASON)
    for job in world.cluster.declared.jobs if reason in ("Empty", "Underused", "Replaced") else ():
        excused = pod.node_name in world.notices or keys.REMOVABLE[0] in world.cluster.nodes[pod.node_name].labels
        if pod.owner and pod.owner.name == job.name and not job.retries and not excused:
            return f"evicting {pod.key} fails its Job"
    return None


@holds_at("eviction")
def a_lone_replica_is_never_left_without_a_ready_pod(world, pod):
    """Unless the machine has less time left than the pod needs to stop."""
    notice = world.notices.get(pod.node_name)
    if (
        keys.SUCCESSOR_FIRST not in pod.annotations
        or not pod.ready
        or (notice and world.clock.now >= notice.deadline - 46)
    ):
        return None
    ready = any(each.ready and keys.SUCCESSOR_FIRST in each.annotations for each in world.cluster.pods.values())
    return None if ready else f"{pod.key} is evicted, and no other pod of it is Ready"


@holds_at("end")
def no_pod_is_left_out_of_its_replica_set(world):
    return next((f"{key} is still released" for key in world.cluster.released), None)


@holds_at("end")
def no_message_is_left_in_the_queue(world):
    return next((f"{each.body} was never deleted" for each in world.queue.messages), None)


@holds_at("step")
def only_a_notice_interrupts_and_that_is_not_undone_while_it_lasts(world):
    for name, node in world.cluster.nodes.items():
        if is_leaving(node) and node.annotations.get(keys.DRAIN_REASON) == Action.INTERRUPTED:
            world.interrupted.add(name)
            if name not in world.notices:
                return f"{name} is drained as interrupted, but had no notice"
        elif name in world.interrupted and world.clock.now < world.notices[name].deadline + 300:
            return f"the drain of {name} was undone"
    return None


@holds_at("step")
def an_interrupted_node_is_drained_by_its_deadline(world):
    """Where nothing kept the controller from it, and but for what a budget refuses or what came back."""
    for name, notice in (
        world.notices.items() if not (world.wire.crashes or world.wire.losses or world.hindered) else ()
    ):
        pods = (
            world.cluster.residents.get(name, {}).values() if notice.final and world.clock.now > notice.deadline else ()
        )
        for pod in pods:
            protected = any(each.selector.matches(pod.labels) for each in world.cluster.budgets)
            if not (pod.stays_with_node or pod.deleting or protected or pod.created >= notice.deadline - 120):
                return f"{pod.key} is still on {name}"
    return None
