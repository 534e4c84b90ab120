"""From `poolctl simulate --from` to the real cluster that a replay starts with."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from poolctl.cli.inputs import all_prices, collect_rarely
from poolctl.cli.logs import progress
from poolctl.config.schema import Config
from poolctl.kube.dump import read_dumps
from poolctl.kube.recording import Recording, is_recording, read_recording
from poolctl.model.cluster import ClusterState
from poolctl.model.errors import InputError
from poolctl.model.times import format_time
from poolctl.report.simulation_rows import period
from poolctl.simulation.arrivals.reading import read_arrivals
from poolctl.simulation.real.notes import input_notes
from poolctl.simulation.real.origin import Origin, RealCluster
from poolctl.simulation.replay import Conditions
from poolctl.simulation.workload import DEFAULT_ORIGIN, Workload

_DAY = 86400.0


def real_cluster(paths: Sequence[str], now: float | None) -> RealCluster:
    collect_rarely()
    with progress(f"Reading {_name(paths)}"):
        if len(paths) == 1 and is_recording(paths[0]):
            if now is not None:
                raise InputError(f"{_name(paths)}: a recording has times of its own, so --now does not apply")
            return RealCluster(read_recording(paths[0]))
        state = read_dumps(paths)
        start = next(each for each in (now, state.taken, _latest_time(state)) if each is not None)
        return RealCluster(Recording(start, start, replace(state, taken=start), listed=True, ended=True))


def _latest_time(state: ClusterState) -> float:
    """A dump does not say when it was written. The real time would give another result on every run."""
    times = [pod.created for pod in state.pods]
    times += (each for node in state.nodes for each in (node.created, node.ready_changed or 0.0))
    return math.ceil(max(times, default=0.0)) or DEFAULT_ORIGIN


def _name(paths: Sequence[str]) -> str:
    return ", ".join("standard input" if each == "-" else each for each in paths)


def origin(real: RealCluster, name: str, config: Config | None, conditions: Conditions) -> Origin:
    prices = all_prices(conditions.prices, real.everything, config)
    try:
        with progress("Learning the node groups"):
            return Origin(real, config, prices, conditions.boot_time)
    except InputError as error:
        raise InputError(*(f"{name}: {line}" for line in error.lines)) from error


def workload(real: RealCluster, paths: Sequence[str], arrivals: Path | None, length: float | None) -> Workload:
    """Its arrivals are only those that are added to the cluster's own."""
    start, recorded, name = real.history.start, real.recorded_seconds, _name(paths)
    if recorded and length and length > math.ceil(recorded):
        raise InputError(f"--for: {name} holds only {period(recorded)}")
    notes = tuple(input_notes(real))
    if arrivals is None:
        return Workload(name, (), start, notes, recorded or _DAY)
    added = read_arrivals(arrivals)
    is_dated, shift = added.start != DEFAULT_ORIGIN, start - added.start
    if is_dated and recorded:
        if not start <= added.start < start + recorded:
            span = f"{format_time(start)} to {format_time(start + recorded)}"
            raise InputError(f"{arrivals}: begins at {format_time(added.start)}, outside the recording's {span}")
        shift = 0.0
    elif is_dated and shift:
        notes += (f"The dates of {arrivals} were moved, so that its first row arrives at the start.",)
    if recorded:
        notes += (f"Only the replay has the pods of {arrivals}, so it does more work than was recorded.",)
    moved = [
        dataclasses.replace(each, start=each.start + shift, end=None if each.end is None else each.end + shift)
        for each in added.arrivals
    ]
    return Workload(f"{name} and {arrivals}", moved, start, (*notes, *added.notes), recorded or None)
