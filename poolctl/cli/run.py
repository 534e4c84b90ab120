"""`poolctl run`."""

import logging
import os
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from poolctl.cli import options
from poolctl.cli.acting import AllowSimulated, config_path, connect, live_config, stop_on_signal, writing_config
from poolctl.cli.times import patience

if TYPE_CHECKING:
    from poolctl.config.schema import Config

EXAMPLES = options.examples(
    ("Shadow the autoscaler that you run today", "poolctl run --dry-run --config pools.yaml"),
    ("Take over, as the Helm chart does", "poolctl run --config pools.yaml --namespace poolctl --listen :8080"),
)

# Within the 30 seconds that Kubernetes gives a pod to end.
_TIME_TO_STOP = 20.0


@options.with_live_source
def run(
    source: options.Source,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Plan every cycle, but write nothing.")] = False,
    allow_simulated: AllowSimulated = False,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to serve /metrics, /healthz, /readyz and the dashboard.")
    ] = "127.0.0.1:8080",
    lease_duration: Annotated[
        str, typer.Option(metavar="DURATION", help="How long a standby waits for a silent leader.")
    ] = "15s",
) -> None:
    """Run the controller until it is stopped.

    Of several replicas, the one that holds the Lease acts. A changed config is reloaded. Logs are JSON.
    """
    import structlog

    from poolctl.cli.inputs import given_prices
    from poolctl.cli.logs import configure_logging
    from poolctl.controller.config_file import ConfigFile
    from poolctl.controller.loop import Loop
    from poolctl.controller.relay import own_address
    from poolctl.controller.server import Server, parse_address
    from poolctl.report.pages.dashboard import Dashboard

    configure_logging(logging.DEBUG if source.verbose else logging.INFO, as_json=True)
    address, duration = parse_address(listen), patience("--lease-duration", lease_duration, least=2)

    def load() -> "Config":
        return live_config(source) if dry_run else writing_config(source, allow_simulated)

    file = ConfigFile(config_path(source), load)
    prices = given_prices(source)
    client, namespace = connect(source, read_only=dry_run)
    loop, stop, log = Loop(file, client, namespace, duration, dry_run, prices), stop_on_signal(), structlog.get_logger()
    with closing(Server(address, loop.status, loop.metrics.registry, Dashboard().page)) as server:
        host, port = server.socket.getsockname()[:2]
        log.info("started", host=host, port=port, dry_run=dry_run)
        loop.start(own_address(host, port))
        stop.wait()
        if not loop.stop(_TIME_TO_STOP):
            log.error("the cycle in hand did not finish in time; the Lease is left to expire")
            os._exit(1)  # an ordinary exit would wait for that cycle's thread
    log.info("stopped")
