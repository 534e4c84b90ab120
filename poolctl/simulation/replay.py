"""Replaying one workload under one config. The same input and seed give the same result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from poolctl.config.schema import Config
from poolctl.model.prices import Prices
from poolctl.simulation.clock import Clock
from poolctl.simulation.cloud import BootTime, Cloud
from poolctl.simulation.cluster import Cluster
from poolctl.simulation.environment import InlineProviders, fake_environment
from poolctl.simulation.figures import figures
from poolctl.simulation.loop import Loop
from poolctl.simulation.meter import Meter
from poolctl.simulation.real.origin import Origin
from poolctl.simulation.real.playback import Playback, first_objects
from poolctl.simulation.record import Record
from poolctl.simulation.reservations import missing_slots
from poolctl.simulation.result import Run
from poolctl.simulation.scheduler import Scheduler
from poolctl.simulation.workload import Workload
from poolctl.snapshot.capacity_groups import CapacityGroups


@dataclass(frozen=True)
class Conditions:
    """What neither the workload nor the config says."""

    length: float | None = None  # by default, the workload's
    boot_time: BootTime | None = None
    stop_time: float = 10.0
    seed: int = 0
    skipping: bool = True
    prices: Prices = field(default_factory=Prices)


class Replay:
    def __init__(
        self, workload: Workload, config: Config, conditions: Conditions, origin: Origin | None = None
    ) -> None:
        """With `origin`, it starts from that cluster, and `config` must be the origin's."""
        self._config = config
        self.end = workload.start + (conditions.length or workload.length)
        self.clock = Clock(workload.start)
        self.cluster = Cluster(self.clock, conditions.stop_time)
        self.cluster.declared = replace(self.cluster.declared, prices=conditions.prices)
        if origin:
            first_objects(origin, self.cluster)
        known = origin.known if origin else None
        self.cloud = Cloud(config, self.clock, self.cluster, conditions.boot_time, conditions.seed, known)
        if origin:
            Playback(origin, self.clock, self.cluster, self.cloud).begin()
        self._scheduler = Scheduler(self.cluster, config.settings, conditions.seed)
        self._record = Record(self.cluster)
        env = fake_environment(self.clock, self.cluster, skipping=conditions.skipping)
        self._loop = Loop(lambda: config, env, InlineProviders([self.cloud]), self._record.note_decision)
        self._meter = Meter(self.cluster, self.cloud.bill, workload.start, self.end)
        self._measured, self._measured_until = -1, 0.0
        for arrival in workload.arrivals:
            self.clock.at(arrival.start, partial(self.cluster.admit, arrival))

    def run(self, name: str, after_step: Callable[["Replay"], None] = lambda _: None) -> Run:
        clock, loop = self.clock, self._loop
        self._measure_reservations()
        while True:
            moment = min(clock.next_event, loop.due(), self.end)
            self._meter.hold(clock.now, moment)
            if moment == self.end:
                return figures(name, self._config, self.cluster, self.cloud.bill, self._record, self._meter, self.end)
            clock.advance(moment)
            self._scheduler.settle()
            if moment == loop.due():
                cycle = loop.take_turn()
                self._scheduler.settle()
                if cycle:
                    self._record.note_plan(cycle.plan)
                    self._measure_reservations()
            after_step(self)

    def _measure_reservations(self) -> None:
        if self._measured != self.cluster.version or self.clock.now >= self._measured_until:
            groups = CapacityGroups(self.cluster.declared, self._config, self.clock.now)
            self._measured, self._measured_until = self.cluster.version, groups.changes_at
            self._meter.reserved.update((name, each.peak_count) for name, each in groups.by_name.items())
            self._meter.missing = missing_slots(self.cluster, self._config, self.clock.now)
