"""One seed's cluster, cloud and controller, from the first fault to rest.

Faults strike during the storm. At the calm their causes end, though what they broke stays broken. The run is over once
the controller has changed nothing for an hour, which is longer than it backs off from a group or a node.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from random import Random

from poolctl.actuator.observation import is_leaving
from poolctl.actuator.store import DEFAULT_NAMESPACE, LedgerStore, PauseStore
from poolctl.config.load import parse_config
from poolctl.model.errors import PoolctlError
from poolctl.model.pod import Pod
from poolctl.simulation.clock import Clock
from poolctl.simulation.cluster import Cluster, Replica
from poolctl.simulation.environment import InlineProviders, fake_environment
from poolctl.simulation.loop import Loop
from poolctl.simulation.scheduler import Scheduler
from poolctl.simulation.workload import DEFAULT_ORIGIN
from tests.seeded import invariants
from tests.seeded.unreliable import (
    ConfigMaps,
    Crash,
    LaggingWatch,
    UnreliableApi,
    UnreliableCloud,
    UnreliableQueue,
    Wire,
)

STORM = 600
# Just short of the hour for which evictions are counted, so that a loop which only that limit stops is no rest.
QUIET = 3540
LONGEST_CALM = 6 * 3600


@dataclass
class Eviction:
    at: float
    pod: Pod
    replica: Replica
    siblings: int  # how many pods its workload had running, this one included
    settled: bool = False  # its successor was bound, or is not expected
    offered_back: bool = False  # its node was open again, and the scheduler did not use it


class World:
    def __init__(self, seed, document):
        self.seed, self.document, self.config = seed, document, parse_config(document)
        self.clock = Clock(DEFAULT_ORIGIN)
        self.calm_at = self.clock.now + STORM
        self.cluster = Cluster(self.clock, stop_time=5)
        self.wire = Wire(self)
        self.cloud = UnreliableCloud(self)
        self.watch = LaggingWatch(self.cluster)
        self.scheduler = Scheduler(self.cluster, self.config.settings, seed)
        self.config_maps = ConfigMaps()
        self.pauses = PauseStore(self.config_maps, DEFAULT_NAMESPACE)
        self.queue = UnreliableQueue(self)
        self.notices, self.interrupted = {}, set()  # by node name: those given, and those that were drained for
        self.hindered = False  # a pause or a stalled watch may have held the controller up
        self.on_eviction = []
        self.gangs = {}  # their sizes, by name
        self.loop = None
        self.trace, self.violations, self.listeners = [], [], defaultdict(list)
        self.evictions, self.purchases = [], []
        self.last_action = self.last_disturbance = self.clock.now
        self.turns = 0

    def random(self, purpose):
        """A stream of its own for each purpose, so that a new fault leaves the others of a seed as they were."""
        return Random(f"{self.seed} {purpose}")

    def note(self, text):
        self.trace.append(f"{self.clock.now - DEFAULT_ORIGIN:8.1f}  {text}")

    def disturb(self, text):
        """Record something that the controller has to react to."""
        self.note(f"* {text}")
        self.last_disturbance = self.clock.now
        self.wake()

    def wake(self):
        if self.loop:
            self.loop.wake()

    def reload(self):
        """Take up the changed `document`."""
        self.config = parse_config(self.document)
        self.wake()

    def at_calm(self, event):
        self.clock.at(self.calm_at, event)

    @property
    def stormy(self):
        return self.clock.now < self.calm_at

    @property
    def at_rest(self):
        return self.last_action + QUIET <= self.clock.now

    def check(self, moment, *arguments):
        for invariant in invariants.BY_MOMENT[moment]:
            if problem := invariant(self, *arguments):
                self.violations.append((invariant.__name__, problem))
                self.note(f"VIOLATION of {invariant.__name__}: {problem}")

    def running(self, owner):
        return [each for each in self.cluster.running.values() if each.arrival.pod.owner == owner]

    def note_eviction(self, pod, replica, siblings):
        self.evictions.append(Eviction(self.clock.now, pod, replica, siblings))
        for listener in self.on_eviction:
            listener(pod)

    def run(self):
        self._start_controller()
        self.at_calm(lambda: self.disturb("calm"))
        self._run_until(lambda: min(max(self.calm_at, self.last_action) + QUIET, self.calm_at + LONGEST_CALM))
        if not self.violations and not (self.at_rest and invariants.a_retry_fell_due(self)):
            # A new process plans afresh, so it shows up any work that the old one skipped or forgot.
            self._start_controller()
            self._take_turn()
            self.check("end")
        return self

    def _run_until(self, end):
        while not self.violations:
            moment = min(self.clock.next_event, self.loop.due() if self.loop else math.inf)
            self.clock.advance(min(moment, end()))
            if moment > end():
                return
            self._settle()
            if self.loop and self.loop.due() == moment:
                self._take_turn()
                self._settle()
            self.check("step")

    def _settle(self):
        self.scheduler.settle()
        self.hindered |= self.watch.lagging or (self.stormy and bool(self.pauses.read()))
        for each in self.evictions:
            each.settled |= not each.replica.key or each.replica.key in self.cluster.running
            if not each.settled and (node := self.cluster.nodes.get(each.pod.node_name)):
                each.offered_back |= not is_leaving(node)

    def _start_controller(self):
        env = fake_environment(self.clock, self.cluster)
        env = replace(
            env,
            watch=self.watch,
            queue=self.queue,
            cluster=UnreliableApi(self, env.cluster),
            store=LedgerStore(UnreliableApi(self, self.config_maps), DEFAULT_NAMESPACE),
            pauses=PauseStore(self.config_maps, DEFAULT_NAMESPACE),
        )
        self.loop = Loop(lambda: self.config, env, InlineProviders([self.cloud]), self._note_decision)

    def _take_turn(self):
        self.turns += 1
        try:
            self.loop.take_turn()
        except Crash:
            self.loop = None
            self.clock.after(self.wire.downtime(), self._start_controller)
        except PoolctlError as error:
            self.note(f"the turn failed: {error}")

    def _note_decision(self, decision):
        self.note(f"{decision.action} {decision.node or decision.group}: {decision.message}")
        self.last_action = self.clock.now
        for listener in self.listeners[decision.action]:
            listener(decision)
