"""From the options of `poolctl simulate` to a workload, configs and conditions."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from poolctl.cli.inputs import checked_config
from poolctl.cli.times import duration, moment
from poolctl.config.schema import MAX_EVICTION_PRICE, Config
from poolctl.cost.settling import overridden
from poolctl.model.errors import InputError
from poolctl.model.prices import Prices
from poolctl.simulation import demo as example
from poolctl.simulation.arrivals.reading import read_arrivals
from poolctl.simulation.cloud import BootTime, undescribed
from poolctl.simulation.replay import Conditions
from poolctl.simulation.workload import LONGEST, Workload

MAX_CONFIGS = 4


def check_sources(arrivals: Path | None, configs: Sequence[Path], *, demo: bool, dumps: Sequence[str]) -> None:
    if demo and dumps:
        raise InputError("--demo and --from each name what to replay; give only one")
    if any(each.lower().endswith(".csv") for each in dumps):
        raise InputError(
            "--from takes a dump, a snapshot or a recording; for arrivals: `poolctl simulate ARRIVALS.csv`"
        )
    if not dumps and demo == (arrivals is not None):
        raise InputError("give either a CSV file of arrivals or --demo, or --from a dump; --help shows each")
    if not (demo or dumps or configs):
        raise InputError("a replay needs --config FILE, or --from a dump of your cluster to infer one from")
    if len(configs) > MAX_CONFIGS:
        raise InputError(f"--config: at most {MAX_CONFIGS} can be compared")


def workload(arrivals: Path | None, now: str | None) -> Workload:
    found = read_arrivals(arrivals or example.ARRIVALS, moment(now))
    return found if arrivals else dataclasses.replace(found, name="the built-in day")


def named_configs(paths: Sequence[Path]) -> list[tuple[str, Config]]:
    """The configs for a replay from an empty cluster, each with its name."""
    paths = paths or example.CONFIGS
    return list(zip(names_of(paths), map(_replayable, paths), strict=True))


def eviction_prices(given: Sequence[float], configs: Sequence[Path]) -> list[float]:
    if given and len(configs) > 1:
        raise InputError("--eviction-price compares values under one config; give --config only once")
    if len(distinct := list(dict.fromkeys(given))) > MAX_CONFIGS:
        raise InputError(f"--eviction-price: at most {MAX_CONFIGS} can be compared")
    for each in distinct:
        if not 0 <= each <= MAX_EVICTION_PRICE:
            raise InputError(f"--eviction-price: {each:g} is not between 0 and {MAX_EVICTION_PRICE}")
    return distinct


def at_each_price(config: Config, prices: Sequence[float]) -> list[tuple[str, Config]]:
    return [(f"evictionPrice {each:g}", overridden(config, eviction_price=each)) for each in prices]


def names_of(paths: Sequence[Path]) -> list[str]:
    """Each file's name, or its whole path where names repeat."""
    distinct = len({path.name for path in paths}) == len(paths)
    return [path.name if distinct else str(path) for path in paths]


def _replayable(path: Path) -> Config:
    config = checked_config(path)
    if config.discovery and not config.node_groups:
        raise InputError(
            f"{path}: a replay discovers no groups; give --from, or list them with `poolctl init --group '*'`"
        )
    if problems := undescribed(config):
        raise InputError(*(f"{path}: {each}" for each in problems))
    return config


def conditions(length: str | None, boot_time: str | None, stop_time: str, seed: int, prices: Prices) -> Conditions:
    seconds = None if length is None else _span("--for", length)
    if seconds is not None and seconds < 1:
        raise InputError("--for: must be at least 1s")
    boot = None
    if boot_time is not None:
        bounds = [_span("--boot-time", each) for each in boot_time.split("-", 1)]
        boot = BootTime(min(bounds), max(bounds))
    return Conditions(seconds, boot, _span("--stop-time", stop_time), seed, prices=prices)


def _span(option: str, text: str) -> float:
    if (seconds := duration(option, text)) > LONGEST:
        raise InputError(f"{option}: must be at most {LONGEST / 86400:.0f}d")
    return seconds
