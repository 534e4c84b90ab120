"""Running the replays of `poolctl simulate`, and saying on standard error how far they are."""

import logging
import sys
import time
from collections.abc import Callable, Sequence

import typer

from poolctl.cli.inputs import collect_rarely
from poolctl.cli.logs import configure_logging, progress
from poolctl.config.schema import Config
from poolctl.model.times import format_time
from poolctl.report.simulation_rows import period
from poolctl.report.text import counted, printable
from poolctl.simulation.replay import Conditions, Replay
from poolctl.simulation.result import Run, Simulation
from poolctl.simulation.workload import Workload

# Seconds between updates at a terminal, and between lines in a log.
_LIVELY, _SPARING = 0.2, 15.0


def run_all(
    workload: Workload, configs: Sequence[tuple[str, Config]], conditions: Conditions, *, verbose: bool
) -> Simulation:
    # The controller's warnings are summed up in the result.
    configure_logging(logging.DEBUG if verbose else logging.ERROR)
    collect_rarely()
    return Simulation(
        workload=workload.name,
        start=format_time(workload.start),
        seconds=conditions.length or workload.length,
        seed=conditions.seed,
        notes=list(workload.notes),
        runs=[_run(workload, name, config, conditions) for name, config in configs],
    )


def _run(workload: Workload, name: str, config: Config, conditions: Conditions) -> Run:
    began, used = time.monotonic(), time.process_time()
    replay = Replay(workload, config, conditions)
    with progress(f"Replaying {name}") as say:
        result = replay.run(name, _Progress(workload, name, replay.end, say))
    _tell(
        f"Replayed {period(replay.end - workload.start)} under {name} in {time.monotonic() - began:.1f} s "
        f"({time.process_time() - used:.1f} s of CPU, {counted(result.plans, 'plan')})"
    )
    return result


def _tell(line: str) -> None:
    typer.echo(printable(line), err=True)


class _Progress:
    """The share is of the pods, since idle time costs nothing."""

    def __init__(self, workload: Workload, name: str, end: float, say: Callable[[str], None]) -> None:
        self._start, self._name = workload.start, name
        self._pods = sum(each.count for each in workload.arrivals if each.start < end)
        self._say, self._pause = (say, _LIVELY) if sys.stderr.isatty() else (_tell, _SPARING)
        self._next = time.monotonic() + self._pause

    def __call__(self, replay: Replay) -> None:
        if time.monotonic() >= self._next:
            self._next, cluster = time.monotonic() + self._pause, replay.cluster
            elapsed = f"{period(replay.clock.now - self._start)} of {period(replay.end - self._start)}"
            pods = f"{len(cluster.replicas):,} of {counted(self._pods, 'pod')} arrived"
            self._say(f"Replaying {self._name}: {elapsed}, {pods}, {counted(len(cluster.nodes), 'node')}")
