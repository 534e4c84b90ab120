"""From the shared options to what a plan is made of: a cluster, a config and a time."""

import gc
import logging
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from poolctl.cli.logs import configure_logging, note, progress
from poolctl.cli.options import Source
from poolctl.cli.times import moment
from poolctl.config.load import load_config
from poolctl.config.schema import Config
from poolctl.model.cluster import ClusterState
from poolctl.model.errors import InputError
from poolctl.model.prices import Prices

if TYPE_CHECKING:
    from poolctl.planner.result import Plan


@dataclass(frozen=True)
class Inputs:
    state: ClusterState
    config: Config
    now: float
    inferred: tuple[str, ...] = ()  # what was inferred for want of a config or a provider, in sentences

    @property
    def notes(self) -> dict[str, list[str]]:
        """What a command adds to its JSON."""
        return {"inferred": list(self.inferred)} if self.inferred else {}


def checked_config(path: Path) -> Config:
    """The config in a file, once its predicates are known to exist. Every command loads it this way."""
    from poolctl.predicates.registry import Registry

    config = load_config(path)
    try:
        Registry.default().build(config.settings.predicates)
    except InputError as error:
        raise InputError(*(f"{path}: {line}" for line in error.lines)) from error
    return config


def read_inputs(source: Source) -> Inputs:
    """What to plan with, for a command that runs once and never writes. With no --config, one is inferred."""
    state, config, now = read_source(source)
    if config is not None:
        from poolctl.planner.discovery import resolve
        from poolctl.snapshot.membership import overlaps

        resolved = resolve(state, config)
        if found := dict.fromkeys(overlaps(resolved.state, resolved.config).values()):
            raise InputError(*(f"{source.config}: {each}; a node can be in only one" for each in found))
        return Inputs(resolved.state, resolved.config, now, resolved.notes)

    from poolctl.planner.inference import infer

    inference = infer(state)
    return Inputs(inference.state, inference.config, now, inference.notes)


def collect_rarely() -> None:
    """For commands that end: a plan makes many objects that live as long as it does. It saves a fifth of the time."""
    gc.set_threshold(100_000)


@contextmanager
def _no_garbage() -> Iterator[None]:
    """What is made meanwhile lives until the command ends, so looking through it for garbage would only cost time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def read_source(source: Source) -> tuple[ClusterState, Config | None, float]:
    """The cluster as it was read, the config if there is one, and the time."""
    collect_rarely()
    configure_logging(logging.DEBUG if source.verbose else logging.WARNING)
    now = moment(source.now)
    config = checked_config(source.config) if source.config else None
    given = given_prices(source)
    if source.demo:
        from poolctl.cli import demo

        return replace(demo.cluster(), prices=given), config or demo.config(), demo.NOW if now is None else now

    with _no_garbage():
        state = _read_dumps(source.dumps) if source.dumps else _read_live(source, config, now)
    note("read the cluster", nodes=len(state.nodes), pods=len(state.pods))
    if now is None:
        # Whole seconds, as Kubernetes and snapshots write times.
        now = time.time() // 1 if state.taken is None else state.taken
    return replace(state, prices=all_prices(given, state, config)), config, now


def given_prices(source: Source) -> Prices:
    """The prices that the command line gives."""
    discount = None
    if source.discount is not None:
        if not (match := re.fullmatch(r"\s*([0-9]{1,2}(?:[.,][0-9]{1,6})?)\s*%\s*", source.discount)):
            raise InputError(f"--discount: {source.discount!r} is not a share below 100%; write it like 12%")
        discount = float(match[1].replace(",", ".")) / 100
    if source.prices is None:
        return Prices(discount=discount)

    from poolctl.prices.table import read_price_table

    return Prices((read_price_table(source.prices),), discount)


def all_prices(given: Prices, state: ClusterState, config: Config | None) -> Prices:
    """A snapshot that has prices keeps to them, so that it plans alike everywhere."""
    from poolctl.prices.cache import cached_prices

    known = state.prices.lists or cached_prices(state.nodes, config)
    return Prices((*given.lists, *known), state.prices.discount if given.discount is None else given.discount)


def make_plan(inputs: Inputs) -> "Plan":
    from poolctl.planner.planning import plan

    with progress("Planning"), _no_garbage():
        result = plan(inputs.state, inputs.config, inputs.now)
    note("planned", new_nodes=len(result.new_nodes), removals=len(result.remove_nodes))
    return result


def _read_dumps(dumps: Sequence[str]) -> ClusterState:
    from poolctl.kube.dump import read_dumps

    with progress(f"Reading {', '.join('standard input' if each == '-' else each for each in dumps)}"):
        return read_dumps(dumps)


def _read_live(source: Source, config: Config | None, now: float | None) -> ClusterState:
    from poolctl.cli.live import read_live

    with progress("Reading the cluster") as say:
        return read_live(source, config, now, say)
