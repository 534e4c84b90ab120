"""What goes wrong. Each seed draws a few of these, since all at once would hide each other.

To add one, write a function under `@fault` that schedules its events, and that ends its cause with `world.at_calm`.
"""

from functools import partial

from msgspec.structs import replace

from poolctl.actuator.journal import Action
from poolctl.model import keys
from poolctl.model.frozen import Labels
from poolctl.model.groups import Pause
from poolctl.model.node import Node
from poolctl.model.resources import Resources
from poolctl.model.taints import NO_EXECUTE, Taint
from poolctl.simulation.workload import Arrival
from tests.seeded.offerings import offerings_of
from tests.seeded.scenario import a_template, deploy, some_time
from tests.seeded.world import STORM

FAULTS = []
_CHANCE = 0.15
_CORDON = Taint(keys.UNSCHEDULABLE)
_UNREADY = (Taint(keys.NOT_READY), Taint(keys.NOT_READY, effect=NO_EXECUTE))


def fault(function):
    FAULTS.append(function)
    return function


def inject(world):
    for each in FAULTS:
        random = world.random(each.__name__)
        if random.random() < (0.6 if each is offerings_run_out else _CHANCE):
            world.note(f"fault: {each.__name__}")
            each(world, random)


def change_node(world, name, change):
    if name in world.cluster.nodes:
        world.cluster.put_node(change(world.cluster.nodes[name]))


def on_some_node(world, random, event):
    """At some time, to one of the nodes that there are then."""

    def choose():
        if names := [name for name in world.cluster.nodes if name in world.cloud.machines]:
            event(random.choice(names))

    some_time(world, random, choose)


def during_a_drain(world, random, event):
    """Once, to a node that is draining: just after it is tainted, or while an evicted pod is ending."""
    listeners = world.listeners[random.choice((Action.DRAIN_STARTED, Action.EVICTED, Action.EVICTED))]

    def strike(decision):
        if strike not in struck and world.clock.now < world.calm_at - 60:
            struck.append(strike)
            world.clock.after(random.choice((0.5, 1.5, 1.5, 4)), partial(event, decision.node))

    struck = []
    listeners.append(strike)


@fault
def crashes(world, random):
    world.wire.crashes = random.choice((0.03, 0.1))


@fault
def lost_replies(world, random):
    world.wire.losses = random.choice((0.05, 0.2))


@fault
def lagging_watch(world, random):
    """A silent connection is noticed within 20 seconds. From then on the state is known to be stale."""

    def lag(_=None):
        if world.watch.lagging:
            return
        kinds = random.choice((("nodes",), ("pods",), ("budgets",), ("nodes", "pods", "budgets")))
        seconds = random.choice((3, 8, 19, 60))
        world.disturb(f"the watch of {' and '.join(kinds)} stalls for {seconds}s")
        world.watch.freeze(kinds)
        if seconds > 20:
            world.clock.after(20, partial(world.watch.freeze, kinds, "a watch is broken"))
        world.clock.after(seconds, world.watch.thaw)

    during_a_drain(world, random, lag)
    some_time(world, random, lag)


@fault
def stock_out(world, random):
    group = random.choice(list(world.cloud.groups))
    world.cloud.stock[group] = random.randint(0, 3)
    world.at_calm(world.cloud.stock.clear)
    some_time(world, random, partial(deploy, world, a_template("rush", 3), 2))


@fault
def offerings_run_out(world, random):
    """Most do, until well after the calm. A large on-demand machine is left in each zone."""
    for group in filter(lambda each: each.choose, world.cloud.groups.values()):
        others = [each for each in offerings_of(world, group) if each[::2] != ("large", "on-demand")]
        world.cloud.sold_out.update(random.sample(others, random.randint(len(others) // 2, len(others))))
        world.note(f"sold out: {', '.join(map(str, sorted(world.cloud.sold_out)))}")
        some_time(world, random, partial(deploy, world, a_template("dash", 1.5), 3))

    def restock():
        world.disturb("all offerings are in stock again")
        world.cloud.sold_out.clear()

    if world.cloud.sold_out:
        world.clock.at(world.calm_at + 600, restock)


@fault
def wrong_template(world, random):
    """New nodes are smaller than the config says, or have another label. At the calm, the config is corrected."""
    pool, cloud = world.document["pools"][0], world.cloud

    def shrink(_, node):
        return replace(node, allocatable=Resources({**node.allocatable, "cpu": node.allocatable["cpu"] - 1000}))

    def correct_sizes():
        for each in world.document["machineTypes"]:
            each["allocatable"]["cpu"] -= 1

    if random.random() < 0.5:
        names = (name for group in cloud.groups.values() for name in group.machine_types or ["large"])
        largest = max(world.config.machine_type(name).allocatable["cpu"] for name in names)
        cpu, selector, correct = largest / 1000 - 0.5, {}, correct_sizes
        cloud.quirks.append(shrink)
    else:
        cpu, selector, correct = 1, {"disk": "nvme"}, partial(pool["labels"].update, disk="ssd")
        pool["labels"]["disk"] = "nvme"
    if random.random() < 0.3:
        pool["headroom"] = {"resources": {"cpu": cpu, "memory": "1Gi"}, "nodeSelector": selector, "min": 2}
    else:
        deploy(world, a_template("misfit", cpu, node_selector=Labels(selector)), 2)
        _come_and_go(world)
    world.reload()
    world.at_calm(lambda: (correct(), world.reload()))


def _come_and_go(world):
    """Small pods, which the scheduler puts on the emptiest node, so that a useless one never looks it."""
    template, start = a_template("tiny", 0.1, "Job"), world.clock.now
    for at in range(10, STORM - 60, 30):
        world.clock.at(start + at, partial(world.cluster.admit, Arrival(template, start + at, end=start + at + 60)))


@fault
def failed_boots(world, random):
    """Some machines never register, or never become Ready."""
    left, registers = [random.choice((1, 3, 3, 4))], random.random() < 0.7

    def mishap(machine):
        if not (left[0] and world.stormy):
            return False
        left[0] -= 1
        world.disturb(f"{machine.node.name} will never {'be Ready' if registers else 'register'}")
        if registers:
            machine.node = replace(machine.node, ready=False, taints=(*machine.node.taints, *_UNREADY))
            world.cloud.boot(machine)
        return True

    world.cloud.mishaps.append(mishap)
    some_time(world, random, partial(deploy, world, a_template("surge", 3), left[0] + 1))


@fault
def dead_nodes_of_no_group(world, random):
    zone, long_ago = random.choice(list(world.cluster.nodes.values())).zone, world.clock.now - 86400
    for name in ("stray-1", "stray-2", "stray-3"):
        labels = Labels({keys.HOSTNAME: name, keys.ZONE: zone})
        dead = {"ready": False, "ready_changed": long_ago + 3600, "taints": _UNREADY}
        world.cluster.put_node(Node(name, labels=labels, uid=name, provider_id=name, created=long_ago, **dead))
    some_time(world, random, partial(deploy, world, a_template("local", 3, node_selector=Labels({keys.ZONE: zone})), 2))


def _fail(world, name, lasting):
    """`lasting` is None for a node that never recovers."""

    def set_ready(ready, node):
        taints = tuple(each for each in node.taints if each not in _UNREADY) + _UNREADY * (not ready)
        return replace(node, ready=ready, ready_changed=world.clock.now, taints=taints)

    def recover():
        world.disturb(f"{name} recovers, if it is still there")
        change_node(world, name, partial(set_ready, True))

    def evict_from_dead_node():
        """As Kubernetes does after five minutes."""
        if name in world.cluster.nodes and not world.cluster.nodes[name].ready:
            world.disturb(f"the pods on {name} are deleted")
            _evict_all(world, name, lambda pod: not pod.spec.tolerations)

    if world.cluster.nodes[name].ready:
        world.disturb(f"{name} turns unready")
        change_node(world, name, partial(set_ready, False))
        world.clock.after(300, evict_from_dead_node)
        if lasting:
            world.clock.after(lasting, recover)


@fault
def node_failure(world, random):
    on_some_node(world, random, lambda name: _fail(world, name, random.choice((None, None, 60, 119))))


@fault
def zone_failure(world, random):
    def fail(one):
        zone, lasting = world.cluster.nodes[one].zone, random.choice((None, 100, 400))
        for name in [name for name, node in world.cluster.nodes.items() if node.zone == zone]:
            _fail(world, name, lasting)

    if random.random() < 0.5:
        on_some_node(world, random, fail)


@fault
def machine_is_reclaimed(world, random):
    def reclaim(name):
        world.disturb(f"the cloud takes {name} away")
        world.cloud.end(name)

    on_some_node(world, random, reclaim)


def _evict_all(world, name, chosen):
    for pod in list(world.cluster.residents.get(name, {}).values()):
        if pod.key in world.cluster.running and chosen(pod):
            world.cluster.evict(pod.key, "NodeLost")


@fault
def nodes_outlive_their_machines(world, random):
    """No cloud controller deletes them. They look Ready for a while, and are left to poolctl or to the calm."""

    def linger(name):
        world.wake()
        if name in world.cluster.nodes:
            world.clock.after(40, lambda: name in world.cluster.nodes and _fail(world, name, None))
            world.clock.at(world.calm_at, lambda: name in world.cluster.nodes and world.cluster.remove_node(name))

    world.cloud.on_end = linger


@fault
def provider_outage(world, random):
    def begin(_=None):
        group = random.choice(list(world.cloud.groups))
        world.disturb(f"{group} cannot be read")
        world.cloud.unreadable.add(group)
        world.clock.after(random.choice((20, 59)), end)

    def end():
        world.disturb("the provider answers again")
        world.cloud.unreadable.clear()

    random.choice((during_a_drain, some_time))(world, random, begin)


@fault
def slow_agents(world, random):
    """New nodes are Ready some time before their network agent lifts its taint."""
    taint = Taint("node.cilium.io/agent-not-ready")

    def lift(node):
        return replace(node, taints=tuple(each for each in node.taints if each != taint))

    def register_tainted(machine):
        machine.node = replace(machine.node, taints=(*machine.node.taints, taint))
        world.clock.after(random.choice((10, 45, 80)), partial(change_node, world, machine.node.name, lift))
        return False

    world.cloud.mishaps.insert(0, register_tainted)


@fault
def scheduler_with_its_own_rule(world, random):
    """One workload may not join a node that is there at the start, or any node at all, until the calm."""
    app = random.choice(world.cluster.replicas).arrival.pod.name
    barred = set(world.cluster.nodes) if random.random() < 0.7 else None
    world.note(f"the scheduler keeps {app} off {'the first nodes' if barred else 'every node'}")
    world.scheduler.own_rule = lambda pod, node: pod.labels["app"] != app or (bool(barred) and node.name not in barred)

    def lift():
        world.scheduler.own_rule = None
        world.cluster.touch()

    world.at_calm(lift)


@fault
def operator_cordons(world, random):
    """And perhaps drains, as kubectl does."""

    def cordon(name):
        world.disturb(f"an operator cordons {name}")
        change_node(world, name, lambda node: replace(node, unschedulable=True, taints=(*node.taints, _CORDON)))
        if random.random() < 0.6:
            _evict_all(world, name, lambda pod: not pod.stays_with_node)
        world.at_calm(partial(change_node, world, name, uncordon))

    def uncordon(node):
        return replace(node, unschedulable=False, taints=tuple(each for each in node.taints if each != _CORDON))

    on_some_node(world, random, cordon)


def _label(world, key, name):
    world.disturb(f"an operator labels {name} {key}")
    change_node(world, name, lambda node: replace(node, labels=Labels({**node.labels, key: ""})))


@fault
def operator_keeps_a_node(world, random):
    during_a_drain(world, random, partial(_label, world, keys.UNREMOVABLE[0]))


@fault
def operator_marks_a_node(world, random):
    on_some_node(world, random, partial(_label, world, keys.REMOVABLE[0]))


@fault
def operator_pauses(world, random):
    def pause(_=None):
        chosen = Pause(only_removals=random.random() < 0.5)
        world.disturb(f"an operator pauses {chosen}")
        world.pauses.change(lambda _: (chosen,))
        world.clock.after(random.choice((5, 100)), resume)

    def resume():
        world.disturb("an operator resumes")
        world.pauses.change(lambda _: ())

    random.choice((during_a_drain, some_time))(world, random, pause)


@fault
def operator_turns_scale_down_off(world, random):
    settings = world.document["settings"]

    def set_to(value):
        world.disturb(f"the config now has scaleDown: {value}")
        settings["scaleDown"] = value
        world.reload()

    world.at_calm(partial(set_to, settings["scaleDown"]))
    during_a_drain(world, random, lambda _: set_to("never"))


@fault
def a_pod_needs_the_draining_node(world, random):
    during_a_drain(world, random, lambda _: deploy(world, a_template("late", 2.5), random.randint(1, 2)))
