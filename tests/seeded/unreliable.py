"""What stands between the controller and the fake cluster and cloud. Faults set its dials, and invariants watch it."""

from functools import partial

from msgspec.structs import replace

from poolctl.kube.errors import ApiError
from poolctl.model.groups import GroupStatus
from poolctl.model.notices import Message
from poolctl.providers.base import SETTLE_TIME, OutcomeUnknown, ProviderError
from poolctl.simulation.cloud import BootTime, Cloud
from poolctl.simulation.environment import FakeWatch

_WRITES = {
    "mark_node",
    "edit_node",
    "lift_taint",
    "delete_node",
    "nominate",
    "evict",
    "release",
    "put_back",
    "save",
    "write_status",
}
_READS = {
    "get_node",
    "list_nodes",
    "pods_on",
    "unbound_pods",
    "list_volumes",
    "wanted_replicas",
    "get_deployment",
    "get",
}


class Crash(BaseException):
    """The process is killed, so no handler of its own runs."""


class Wire:
    """Carries every write."""

    def __init__(self, world):
        self._world, self._random = world, world.random("wire")
        self._reads = world.random("reads")
        self.crashes = self.losses = 0.0  # the chance of each, for one call

    def downtime(self):
        return self._random.choice((1, 15, 15, 90))

    def loses_a_read(self):
        if lost := self._world.stormy and self._reads.random() < self.losses:
            self._world.disturb("a read fails")
        return lost

    def write(self, name, call, refused, unanswered, may_land_late=False):
        world, roll = self._world, self._random.random()
        if not world.stormy or roll >= self.crashes + self.losses:
            return call()
        outcome = self._random.choice(("took effect", "had no effect", *["will land late"] * may_land_late))
        if outcome == "took effect":
            call()
        elif outcome == "will land late":
            world.clock.after(self._random.uniform(1, SETTLE_TIME - 1), partial(self._land, name, call))
        if roll < self.crashes:
            world.disturb(f"the controller dies in {name}, which {outcome}")
            raise Crash
        world.disturb(f"{name} fails, and {outcome}")
        raise refused if outcome == "had no effect" and self._random.random() < 0.5 else unanswered

    def _land(self, name, call):
        self._world.disturb(f"{name} lands")
        try:
            call()
        except ProviderError as error:
            self._world.note(f"the cloud refuses it: {error}")


class ConfigMaps:
    def __init__(self):
        self._stored = {}

    def get(self, plural, namespace, name, timeout=None):
        return self._stored.get(name)

    def save(self, plural, namespace, manifest, timeout=None):
        metadata = manifest["metadata"]
        revision = self._stored.get(metadata["name"], {"metadata": {}})["metadata"].get("resourceVersion")
        if metadata.get("resourceVersion") != revision:
            raise ApiError("the ConfigMap has changed", 409)
        saved = {**manifest, "metadata": {**metadata, "resourceVersion": str(int(revision or 0) + 1)}}
        self._stored[metadata["name"]] = saved
        return saved


class UnreliableApi:
    def __init__(self, world, api):
        self._world, self._api = world, api

    def __getattr__(self, name):
        if name in _READS and self._world.wire.loses_a_read():
            raise ApiError("no answer")
        method = {"evict": self._evict, "write_status": self._write_status}.get(name) or getattr(self._api, name)
        return partial(self._write, name, method) if name in _WRITES else method

    def _write(self, name, method, *arguments, **options):
        call = partial(method, *arguments, **options)
        return self._world.wire.write(name, call, ApiError("too many requests", 429), ApiError("no answer"))

    def _write_status(self, kind, target, *arguments):
        cluster = self._world.cluster
        before = cluster.declared.provisioning_requests
        written = self._api.write_status(kind, target, *arguments)
        for old, new in zip(before, cluster.declared.provisioning_requests, strict=True):
            if old != new:
                self._world.note(f"{new.name}: {', '.join(f'{each.type}={each.status}' for each in new.conditions)}")
                self._world.check("answer", old, new)
        return written

    def _evict(self, pod):
        world, running = self._world, self._world.cluster.running
        live, replica, siblings = world.cluster.pods.get(pod.key), running.get(pod.key), len(world.running(pod.owner))
        released = pod.key in world.cluster.released
        self._api.evict(pod)
        if released:
            world.check("eviction", live)
        if replica and live.uid == pod.uid:
            world.check("eviction", live)
            world.note_eviction(live, replica, siblings)


class UnreliableQueue:
    """A message that is taken and not deleted comes again. With `repeats`, each comes twice anyway."""

    def __init__(self, world):
        self._world, self.repeats = world, False
        self.messages = {}  # when each is next delivered

    def send(self, body):
        now = self._world.clock.now
        for delay in (0, 20)[: 1 + self.repeats]:
            self._hide(Message(body, now, f"{now} {delay}"), delay)

    def _hide(self, message, seconds):
        self.messages[message] = self._world.clock.now + seconds
        self._world.clock.after(seconds, lambda: None)

    @property
    def has_messages(self):
        return any(due <= self._world.clock.now for due in self.messages.values())

    def take(self):
        taken = [each for each, due in self.messages.items() if due <= self._world.clock.now]
        for each in taken:
            self._hide(each, 5)
        return taken

    def delete(self, messages):
        for each in messages:
            self.messages.pop(each, None)

    def follow(self, name):
        pass


class LaggingWatch(FakeWatch):
    """Each kind has a watch of its own, so the nodes may be seen as they were and the pods as they are."""

    def __init__(self, cluster):
        super().__init__(cluster)
        self._frozen, self._changes = {}, 0

    @property
    def lagging(self):
        return bool(self._frozen)

    def freeze(self, kinds, stale=""):
        state = self.state()
        self._frozen = {kind: getattr(state, kind) for kind in kinds} | {"stale": stale}
        self._changes += 1

    def thaw(self):
        self._frozen = {}
        self._changes += 1

    @property
    def version(self):
        return super().version + self._changes

    def state(self):
        return replace(super().state(), **self._frozen) if self._frozen else super().state()

    def nodes(self):
        return self.state().nodes

    def node(self, name):
        return next((node for node in self.nodes() if node.name == name), None)

    def pod(self, namespace, name):
        return next((pod for pod in self.state().pods if (pod.namespace, pod.name) == (namespace, name)), None)

    def wait_until_seen(self, written, timeout):
        return "pods" not in self._frozen


class UnreliableCloud(Cloud):
    def __init__(self, world):
        self._world = world
        self.quirks = []  # each turns (group, node as configured) into the node as it really is
        self.mishaps = []  # each may take over a machine's registration, and returns whether it did
        self.on_end = None  # takes over the deletion of an ended machine's Node
        self.unreadable = set()  # groups
        super().__init__(world.config, world.clock, world.cluster, BootTime(5, 25), world.seed)

    def really(self, group, node):
        for quirk in self.quirks:
            node = quirk(group, node)
        return node

    def node_of_next_machine(self, group, *offering):
        return self.really(group, super().node_of_next_machine(group, *offering))

    def register(self, machine):
        if machine.ended is None and not any(mishap(machine) for mishap in self.mishaps):
            self.boot(machine)

    def boot(self, machine):
        self._world.note(f"{machine.node.name} registers in zone {machine.node.zone}")
        super().register(machine)

    def fill(self, group):
        """Start a machine that nobody ordered."""
        Cloud.grow(self, group, self.size(group), self.size(group) + 1)

    def deregister(self, name):
        (self.on_end or super().deregister)(name)

    def read(self):
        return [
            GroupStatus(each.name, error="no answer") if each.name in self.unreadable else each
            for each in super().read()
        ]

    def grow(self, group, seen, target):
        def grow():
            before = self.size(group)
            Cloud.grow(self, group, seen, target)
            self._world.purchases.append((self._world.clock.now, self.size(group) - before))
            self._world.check("purchase")

        self._write("grow", grow, may_land_late=True)

    def launch(self, group, seen, offering, count):
        def launch():
            names = Cloud.launch(self, group, seen, offering, count)
            # One cycle's launches are one purchase.
            if names and self._world.clock.now not in dict(self._world.purchases):
                self._world.purchases.append((self._world.clock.now, len(names)))
                self._world.check("purchase")
            return names

        return self._write("launch", launch)

    def cancel(self, group, seen, target):
        return self._write("cancel", partial(super().cancel, group, seen, target))

    def remove(self, group, provider_id, node):
        # It is judged when it is sent. What changes while a call is in flight is beyond any controller.
        if provider_id in self.machines and provider_id in self._world.cluster.nodes:
            self._world.check("removal", self._world.cluster.nodes[provider_id])
        self._write("remove", partial(super().remove, group, provider_id, node), may_land_late=True)

    def _write(self, name, call, **options):
        return self._world.wire.write(name, call, ProviderError("throttled"), OutcomeUnknown("no answer"), **options)
