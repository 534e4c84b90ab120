"""What the commands that act on a live cluster have in common."""

import signal
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from poolctl.cli.options import Source
from poolctl.model.errors import InputError

if TYPE_CHECKING:
    from poolctl.config.schema import Config
    from poolctl.kube.client import KubeClient

AllowSimulated = Annotated[
    bool,
    typer.Option("--allow-simulated", help="Allow the simulated provider. Real pods will be bound to its fake nodes."),
]
# So that one set of flags suits every command that writes.
UnusedAllowSimulated = Annotated[bool, typer.Option("--allow-simulated", hidden=True)]


def writing_config(source: Source, allow_simulated: bool) -> "Config":
    """A config whose every node group can be resized."""
    config = live_config(source)
    if lacking := [(pool, group) for pool, group in config.node_groups if group.provider is None]:
        message = "{}: pools[{}].nodeGroups[{}].provider: is required to resize the group"
        raise InputError(*(message.format(source.config, pool.name, group.name) for pool, group in lacking))
    simulated = [group.name for _, group in config.node_groups if group.provider and group.provider.type == "simulated"]
    if simulated and not allow_simulated:
        raise InputError(
            f"{source.config}: node group {simulated[0]} uses the simulated provider, whose nodes have no machine, "
            "so pods that are bound to them never run; in a test cluster, pass --allow-simulated"
        )
    return config


def live_config(source: Source) -> "Config":
    from poolctl.cli.inputs import checked_config

    return checked_config(config_path(source))


def discovered_config(source: Source) -> "Config | None":
    """The config with every group in it, or None if discovery fails: an outage must not keep anyone from pausing."""
    config = live_config(source)
    if not config.discovery:
        return config

    import structlog

    from poolctl.actuator.api import KubeApi
    from poolctl.cli.logs import configure_logging
    from poolctl.config.resolving import with_discovered
    from poolctl.providers.discoverer import discover_once

    configure_logging()
    client, _ = connect(source, read_only=True)
    findings = discover_once(config, client, KubeApi(client).list_nodes())
    for error in findings.errors:
        structlog.get_logger().warning("names are not checked", cause=error)
    return None if findings.errors else with_discovered(config, findings)


def config_path(source: Source) -> Path:
    require_live(source)
    if source.config is None:
        raise InputError("this command needs --config FILE; `poolctl init` writes one from your cluster")
    return source.config


def require_live(source: Source) -> None:
    for option, given in (("--from", source.dumps), ("--demo", source.demo), ("--now", source.now is not None)):
        if given:
            raise InputError(f"{option} cannot be used with a command that acts on a live cluster; try `poolctl plan`")


def connect(source: Source, *, read_only: bool = False) -> tuple["KubeClient", str]:
    """A client, and the namespace of the Lease and state."""
    from poolctl.actuator.store import find_namespace
    from poolctl.kube.client import KubeClient

    client = KubeClient.connect(source.kubeconfig, source.context, read_only=read_only)
    return client, find_namespace(client, source.namespace)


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
