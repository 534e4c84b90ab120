"""What the commands that write have in common."""

import signal
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from poolctl.cli.options import Source
from poolctl.model.errors import InputError
from poolctl.model.times import parse_duration

if TYPE_CHECKING:
    from poolctl.config.schema import Config
    from poolctl.kube.client import KubeClient

AllowSimulated = Annotated[
    bool,
    typer.Option("--allow-simulated", help="Allow the simulated provider. Real pods will be bound to its fake nodes."),
]


def writing_config(source: Source, allow_simulated: bool) -> "Config":
    from poolctl.cli.inputs import config_for_writing

    config = config_for_writing(source.config, source.dumps, source.demo, source.now)
    simulated = [group.name for _, group in config.node_groups if group.provider and group.provider.type == "simulated"]
    if simulated and not allow_simulated:
        raise InputError(
            f"{source.config}: node group {simulated[0]} uses the simulated provider, whose nodes swallow real pods; "
            "in a test cluster, pass --allow-simulated"
        )
    return config


def live_config_path(source: Source) -> Path | None:
    """Refuses the options that stand in for the live cluster or the real time."""
    for option, given in (("--from", source.dumps), ("--demo", source.demo), ("--now", source.now is not None)):
        if given:
            raise InputError(f"{option} cannot be used with this command, which acts on the live cluster")
    return source.config


def connect(source: Source, *, read_only: bool = False) -> tuple["KubeClient", str]:
    """A client, and the namespace of the Lease and state."""
    from poolctl.actuator.store import find_namespace
    from poolctl.kube.client import KubeClient

    client = KubeClient.connect(source.kubeconfig, source.context, read_only=read_only)
    return client, find_namespace(client, source.namespace)


def seconds(option: str, text: str, least: float) -> float:
    try:
        duration = parse_duration(text)
    except ValueError as error:
        raise InputError(f"{option}: {error}") from error
    if not least <= duration <= 86400:
        raise InputError(f"{option}: must be between {least:g}s and 24h")
    return duration


def stop_on_signal() -> threading.Event:
    """Set by the first SIGTERM or Ctrl-C. A second one ends the process at once."""
    stop, signals = threading.Event(), (signal.SIGTERM, signal.SIGINT)

    def handle(*_: object) -> None:
        for each in signals:
            signal.signal(each, signal.SIG_DFL)
        # Not from the handler itself, which may have interrupted a wait that holds the event's lock.
        threading.Thread(target=stop.set).start()

    for each in signals:
        signal.signal(each, handle)
    return stop
