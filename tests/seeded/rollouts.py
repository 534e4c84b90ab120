"""New images, old nodes, windows and faulty nodes: the events that start a rollout, and what must hold during one."""

from functools import partial

from msgspec.structs import replace

from poolctl.actuator.journal import Action
from poolctl.actuator.store import DEFAULT_NAMESPACE, LedgerStore
from poolctl.model import keys
from poolctl.model.taints import Taint
from poolctl.model.workloads import DaemonSet
from poolctl.planner.planning import plan
from poolctl.simulation.workload import DEFAULT_ORIGIN
from poolctl.snapshot.notices import notice_of
from tests.seeded.faults import change_node, on_some_node
from tests.seeded.invariants import holds_at
from tests.seeded.scenario import EVERYTHING, a_template, some_time

FLAWS = ("never registers", "is never Ready", "breaks its daemons", "has a broken disk")
ROLLED = ("Drifted", "Expired", "Unhealthy")
MAX_AGE = 12 * 3600
WINDOW = 1200  # from the half hour
_CHANCE = 0.12


class Images:
    """Gives the cloud an image, which it reports on as a real provider does. A bad one has one of FLAWS."""

    def __init__(self, world):
        self._world, cloud, cluster = world, world.cloud, world.cluster
        self.current, self.flaws, self.of = "v1", {}, dict.fromkeys(cloud.machines, "v1")
        self.stopped = None  # the image that the controller has given up on
        world.images = self
        self._read, cloud.read = cloud.read, self._read_with_drift
        self._run, cluster._run = cluster._run, self._run_unless_broken
        cloud.quirks.append(self._launch)
        cloud.mishaps.insert(0, self._spoil)
        world.listeners[Action.ROLLOUT_STOPPED].append(self._note_stop)

    def release(self, flaw=None):
        self.current = f"v{len(self.flaws) + 2}"
        self.flaws[self.current] = flaw
        self._world.disturb(f"the groups now launch {self.current}" + (f", which {flaw}" if flaw else ""))

    def flaw_of(self, name):
        return self.flaws.get(self.of.get(name))

    def _launch(self, group, node):
        self.of.setdefault(node.name, self.current)
        return node

    def _read_with_drift(self):
        def told(machine):
            image = self.of[machine.provider_id]
            return machine if image == self.current else replace(machine, drift=f"it runs {image}")

        return [
            each if each.error else replace(each, revision=self.current, machines=tuple(map(told, each.machines)))
            for each in self._read()
        ]

    def _spoil(self, machine):
        flaw = self.flaw_of(machine.node.name)
        if flaw == "is never Ready":
            machine.node = replace(machine.node, ready=False, taints=(*machine.node.taints, Taint(keys.NOT_READY)))
        elif flaw == "has a broken disk":
            machine.node = replace(machine.node, faults=(("StorageReady", self._world.clock.now),))
        return flaw == "never registers"

    def _run_unless_broken(self, pod, ready_time):
        if not (pod.stays_with_node and self.flaw_of(pod.node_name) == "breaks its daemons"):
            self._run(pod, ready_time)

    def _note_stop(self, decision):

        if decision.message.endswith("changes") and self.flaws.get(self.current):
            self.stopped = self.current


def _ledger(world):
    return LedgerStore(world.config_maps, DEFAULT_NAMESPACE).ledger


def _configure(world, **settings):
    world.document["settings"].update(settings)
    world.reload()


def new_image(world, random):
    """Perhaps a bad one, which is mended at the calm."""
    images = Images(world)
    flaws = [each for each in FLAWS if each != "breaks its daemons" or world.cluster.declared.daemon_sets]
    flaw = random.choice(flaws) if random.random() < 0.5 else None
    _configure(world, replaceDrifted=True)
    world.clock.after(random.choice((0, 0, 100, 300)), partial(images.release, flaw))
    if flaw:
        world.at_calm(images.release)


def new_daemon_set(world, random):
    def add():
        world.disturb("a DaemonSet is added")
        declared, pod = world.cluster.declared, a_template("logs", 0.5, "DaemonSet", tolerations=EVERYTHING)
        world.cluster.declare(replace(declared, daemon_sets=[*declared.daemon_sets, DaemonSet("default", "logs", pod)]))
        for node in list(world.cluster.nodes.values()):
            world.cluster.put_node(node)

    _configure(world, replaceDrifted=True)
    some_time(world, random, add)


def age_limit(world, random):
    """The nodes that are there at the start are a day old."""
    if random.random() < 0.5:
        window = {"start": "30 * * * *", "duration": f"{WINDOW}s", "drainsByCause": {"expired": random.choice((1, 2))}}
        world.document["pools"][0] |= {"drainsByCause": {"expired": 0}, "schedules": [window]}
    _configure(world, maxNodeAge=f"{MAX_AGE}s")


def agent_reports_a_fault(world, random):
    condition = "AcceleratedHardwareReady"

    def others(node):
        """A disk that a bad image broke stays broken."""
        return tuple(each for each in node.faults if each[0] != condition)

    def report(name):
        world.disturb(f"{name} reports a broken accelerator")
        fault = condition, world.clock.now - random.choice((0, 550))
        change_node(world, name, lambda node: replace(node, faults=(*others(node), fault)))
        if random.random() < 0.3:
            world.clock.after(30, partial(change_node, world, name, lambda node: replace(node, faults=others(node))))

    for _ in range(random.choice((1, 1, 4))):
        on_some_node(world, random, report)


EVENTS = (new_image, new_daemon_set, age_limit, agent_reports_a_fault)


def inject(world):
    for each in EVENTS:
        random = world.random(each.__name__)
        if random.random() < _CHANCE:
            world.note(f"rollout: {each.__name__}")
            each(world, random)
    watch(world)


def watch(world):
    def started(decision):
        if node := world.cluster.nodes.get(decision.node):
            world.check("drain", node)
            # Each node of a rollout is a new cause for a purchase.
            if _reason(node) in ROLLED:
                world.last_disturbance = world.clock.now

    world.listeners[Action.DRAIN_STARTED].append(started)


def _reason(node):
    return node.annotations.get(keys.DRAIN_REASON)


@holds_at("drain")
def no_node_expires_early(world, node):
    if _reason(node) == "Expired" and world.clock.now < node.created + world.config.settings.max_node_age:
        return f"{node.name} is drained before its time"
    return None


@holds_at("drain")
def expiry_keeps_to_its_window(world, node):
    """A node whose successors were ordered in the window may leave once they are there."""
    if _reason(node) == "Expired" and world.config.pools[0].schedules:
        since_opening = (world.clock.now - DEFAULT_ORIGIN - 1800) % 3600
        if since_opening > WINDOW + world.config.settings.provision_timeout + 60:
            return f"{node.name} is drained {since_opening:.0f}s after the window opened"
    return None


@holds_at("drain")
def no_node_gives_way_to_a_bad_image(world, node):
    images, succession = getattr(world, "images", None), _ledger(world).successions.get(node.name)
    if images and succession and _reason(node) in ROLLED:
        for name in succession.successors:
            flaw, daemons = images.flaw_of(name), world.cluster.residents[node.name].values()
            shows = flaw != "breaks its daemons" or any(pod.stays_with_node and pod.ready for pod in daemons)
            if flaw and shows and name in world.cluster.nodes:
                return f"{node.name} is drained for {name}, which {flaw}"
    return None


@holds_at("purchase")
def a_new_image_starts_with_one_node(world):
    if images := getattr(world, "images", None):
        ledger = _ledger(world)
        worked = any(not flaw and image in images.of.values() for image, flaw in images.flaws.items())
        drifted = [name for name, each in ledger.successions.items() if each.drifted and each.at == world.clock.now]
        outdated = [name for name in drifted if name in ledger.replacing and not world.cluster.nodes[name].faults]
        if images.flaws.get(images.current) and not worked and len(outdated) > 1:
            return f"successors are ordered for {outdated}, and no node has proved {images.current}"
        if images.stopped == images.current and outdated:
            return f"a successor is ordered for {outdated[0]}, although {images.current} has failed"
    return None


# What may keep a due node for good in these worlds, where no group is at its maxSize.
_LASTING = {
    *("PodOptedOut", "NodeOptedOut", "LocalStorage", "ToleratesDrain", "DisruptionBudget", "EvictionBackoff"),
    *("ZoneOutage", "ReportOnly", "DrainBackoff", "RolloutStopped", "Unready", "NoRoom", "Headroom", "ArrivalOrder"),
    "GangMember",
}


@holds_at("end")
def every_rollout_ends_or_is_held(world):
    state = replace(world.cluster.state(), groups=world.cloud.read(), memory=_ledger(world).memory((), world.clock.now))
    # As it would be in the window.
    always = tuple(pool.model_copy(update={"drains_by_cause": None}) for pool in world.config.pools)
    found = plan(state, world.config.model_copy(update={"pools": always}), world.clock.now, bound=False)
    due = {each.name: each for rollout in found.rollouts for each in rollout.nodes}
    for each in due.values():
        if each.held_by not in _LASTING:
            return f"{each.name} is still due, for {each.held_by}: {each.held_because}"
    for name, node in world.cluster.nodes.items():
        at_risk = notice_of(node, state.memory.notices, world.clock.now)
        if name not in due and not at_risk and any(taint.key == keys.OUTGOING for taint in node.taints):
            return f"{name} is left with the taint {keys.OUTGOING}"
    return None
