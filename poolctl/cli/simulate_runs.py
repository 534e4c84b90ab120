"""Running the replays of `poolctl simulate`, and saying on standard error how far they are."""

import logging
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import typer

from poolctl.cli import simulate_cluster
from poolctl.cli.inputs import checked_config, collect_rarely
from poolctl.cli.logs import configure_logging, progress
from poolctl.cli.simulate_inputs import at_each_price, names_of
from poolctl.cli.times import moment
from poolctl.config.schema import Config
from poolctl.model.times import format_time
from poolctl.report.simulation_rows import period
from poolctl.report.text import counted, printable
from poolctl.simulation.real.notes import config_notes
from poolctl.simulation.real.origin import Origin
from poolctl.simulation.real.recorded import cost_at_start, recorded_run
from poolctl.simulation.replay import Conditions, Replay
from poolctl.simulation.result import Run, Simulation
from poolctl.simulation.workload import Workload

# Seconds between updates at a terminal, and between lines in a log.
_LIVELY, _SPARING = 0.2, 15.0


def run_all(
    workload: Workload, configs: Sequence[tuple[str, Config]], conditions: Conditions, *, verbose: bool
) -> Simulation:
    _set_up(verbose=verbose)
    runs = [_run(workload, name, config, conditions) for name, config in configs]
    return _simulation(workload, conditions, runs)


def run_from(
    paths: Sequence[str],
    arrivals: Path | None,
    configs: Sequence[Path],
    now: str | None,
    conditions: Conditions,
    eviction_prices: Sequence[float] = (),
    *,
    verbose: bool,
) -> Simulation:
    """Replay a real cluster. What it really cost is priced as under the first config."""
    configure_logging(logging.DEBUG if verbose else logging.WARNING)
    given: list[tuple[str, Config | None]] = list(zip(names_of(configs), map(checked_config, configs), strict=True))
    real = simulate_cluster.real_cluster(paths, moment(now))
    workload = simulate_cluster.workload(real, paths, arrivals, conditions.length)
    origins = [
        (name, simulate_cluster.origin(real, name, config, conditions)) for name, config in given or [("poolctl", None)]
    ]
    notes = [
        f"{name}: {note}" if len(origins) > 1 else note
        for name, origin in origins
        for note in config_notes(origin, boot_given=conditions.boot_time is not None)
    ]
    priced = at_each_price(origins[0][1].config, eviction_prices)
    origins = [(name, origins[0][1].under(config)) for name, config in priced] or origins
    _set_up(verbose=verbose)
    runs = [_run(workload, name, origin.config, conditions, origin) for name, origin in origins]
    result, first = _simulation(workload, conditions, runs), origins[0][1]
    found = (
        {"recorded": recorded_run(first, workload.start + result.seconds)}
        if real.recorded_seconds
        else {"cost_at_start": cost_at_start(first)}
    )
    return result.model_copy(update=found | {"notes": [*result.notes, *notes]})


def _set_up(*, verbose: bool) -> None:
    # The controller's warnings are summed up in the result.
    configure_logging(logging.DEBUG if verbose else logging.ERROR)
    collect_rarely()


def _simulation(workload: Workload, conditions: Conditions, runs: list[Run]) -> Simulation:
    return Simulation(
        workload=workload.name,
        start=format_time(workload.start),
        seconds=conditions.length or workload.length,
        seed=conditions.seed,
        notes=list(workload.notes),
        runs=runs,
    )


def _run(workload: Workload, name: str, config: Config, conditions: Conditions, origin: Origin | None = None) -> Run:
    began, used = time.monotonic(), time.process_time()
    replay = Replay(workload, config, conditions, origin)
    with progress(f"Replaying {name}") as say:
        result = replay.run(name, _Progress(workload, origin, name, replay.end, say))
    _tell(
        f"Replayed {period(replay.end - workload.start)} under {name} in {time.monotonic() - began:.1f} s "
        f"({time.process_time() - used:.1f} s of CPU, {counted(result.plans, 'plan')})"
    )
    return result


def _tell(line: str) -> None:
    typer.echo(printable(line), err=True)


class _Progress:
    """The share is of the pods, since idle time costs nothing."""

    def __init__(
        self, workload: Workload, origin: Origin | None, name: str, end: float, say: Callable[[str], None]
    ) -> None:
        self._start, self._name = workload.start, name
        arrivals = [*workload.arrivals, *(each.arrival for each in (origin.real.demands if origin else ()))]
        self._pods = sum(each.count for each in arrivals if each.start < end)
        self._say, self._pause = (say, _LIVELY) if sys.stderr.isatty() else (_tell, _SPARING)
        self._next = time.monotonic() + self._pause

    def __call__(self, replay: Replay) -> None:
        if time.monotonic() >= self._next:
            self._next, cluster = time.monotonic() + self._pause, replay.cluster
            elapsed = f"{period(replay.clock.now - self._start)} of {period(replay.end - self._start)}"
            pods = f"{len(cluster.replicas):,} of {counted(self._pods, 'pod')} arrived"
            self._say(f"Replaying {self._name}: {elapsed}, {pods}, {counted(len(cluster.nodes), 'node')}")
