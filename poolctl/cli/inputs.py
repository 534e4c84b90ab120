"""From the shared options to what a plan is made of: a cluster, a config and a time."""

import gc
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import structlog

from poolctl.cli.logs import configure_logging, progress
from poolctl.config.load import load_config
from poolctl.config.schema import Config
from poolctl.model.cluster import ClusterState
from poolctl.model.errors import InputError
from poolctl.model.times import parse_time

if TYPE_CHECKING:
    from poolctl.planner.result import Plan

log = structlog.get_logger()

_LAST_TIME = parse_time("9000-01-01T00:00:00Z")


@dataclass(frozen=True)
class Inputs:
    state: ClusterState
    config: Config
    now: float
    inferred: tuple[str, ...] = ()  # with no --config: what was inferred, in sentences


def checked_config(path: Path) -> Config:
    """The config in a file, once its predicates are known to exist. Every command loads it this way."""
    from poolctl.predicates.registry import Registry

    config = load_config(path)
    try:
        Registry.default().build(config.settings.predicates)
    except InputError as error:
        raise InputError("\n".join(f"{path}: {line}" for line in str(error).split("\n"))) from error
    return config


def config_for_writing(path: Path | None, dumps: Sequence[str] | None, demo: bool, now: str | None) -> Config:
    """The config of a command that changes the cluster, which must act on the live cluster at the real time."""
    for option, given in (("--from", dumps), ("--demo", demo), ("--now", now is not None)):
        if given:
            raise InputError(f"{option} cannot be used with a command that writes; use it with `poolctl plan`")
    if path is None:
        raise InputError("a command that writes needs --config FILE; `poolctl init` writes one from your cluster")
    config = checked_config(path)
    if lacking := [(pool, group) for pool, group in config.node_groups if group.provider is None]:
        message = "{}: pools[{}].nodeGroups[{}].provider: is required to resize the group"
        raise InputError("\n".join(message.format(path, pool.name, group.name) for pool, group in lacking))
    return config


def read_inputs(
    config_file: Path | None,
    dumps: Sequence[str] | None,
    demo: bool,
    now: str | None,
    kubeconfig: str | None,
    context: str | None,
    namespace: str | None = None,
    verbose: bool = False,
) -> Inputs:
    """Read what the options name, for a command that runs once and never writes."""
    configure_logging(logging.DEBUG if verbose else logging.WARNING)
    if demo and dumps:
        raise InputError("--demo and --from each name the cluster to read; give only one")
    moment = None if now is None else _moment(now)
    config = checked_config(config_file) if config_file else None
    if demo:
        from poolctl.cli import demo as example

        return Inputs(example.cluster(), config or example.config(), example.NOW if moment is None else moment)

    # What is read lives until the command ends, so collecting garbage meanwhile would only cost time.
    gc.disable()
    try:
        state = _read_dumps(dumps) if dumps else _read_live(config, kubeconfig, context, namespace)
    finally:
        gc.freeze()
        gc.enable()
    log.info("read the cluster", nodes=len(state.nodes), pods=len(state.pods))
    moment = time.time() if moment is None else moment
    if config is not None:
        return Inputs(state, config, moment)

    from poolctl.planner.inference import infer

    inference = infer(state)
    return Inputs(inference.state, inference.config, moment, inference.notes)


def make_plan(inputs: Inputs) -> "Plan":
    from poolctl.planner.planning import plan

    with progress("Planning"):
        result = plan(inputs.state, inputs.config, inputs.now)
    log.info("planned", new_nodes=len(result.new_nodes), removals=len(result.remove_nodes))
    return result


def _moment(text: str) -> float:
    try:
        moment = parse_time(text)
    except ValueError as error:
        raise InputError(f"--now: {text[:60]!r} is not a time; write it like 2026-01-02T15:04:05Z") from error
    if not 0 <= moment < _LAST_TIME:
        raise InputError(f"--now: {text!r} is outside the years 1970 to 8999")
    return moment


def _read_dumps(dumps: Sequence[str]) -> ClusterState:
    from poolctl.kube.dump import read_dumps

    with progress(f"Reading {', '.join('standard input' if each == '-' else each for each in dumps)}"):
        return read_dumps(dumps)


def _read_live(
    config: Config | None, kubeconfig: str | None, context: str | None, namespace: str | None
) -> ClusterState:
    from poolctl.kube.client import KubeClient
    from poolctl.kube.live import read_cluster
    from poolctl.providers.loading import read_groups

    with progress("Reading the cluster") as say:
        client = KubeClient.connect(kubeconfig, context)
        state = read_cluster(client)
        if config is None:
            return state
        say("Reading the providers")
        return msgspec.structs.replace(state, groups=read_groups(config, client, namespace))
