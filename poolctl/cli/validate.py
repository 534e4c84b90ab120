"""`poolctl validate`."""

from pathlib import Path
from typing import Annotated

import typer

from poolctl.cli import options
from poolctl.cli.options import Format
from poolctl.cli.output import write_data, write_lines
from poolctl.model.errors import InputError
from poolctl.report.text import counted

EXAMPLES = options.examples(("Check a config before it is deployed", "poolctl validate --config pools.yaml"))


def validate(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="The same as --config.", show_default=False)
    ] = None,
    config: options.ConfigFile = None,
    output: options.Output = Format.TABLE,
    kubeconfig: options.UnusedKubeconfig = "",
    context: options.UnusedContext = "",
    namespace: options.UnusedNamespace = "",
    verbose: Annotated[bool, typer.Option("-v", "--verbose", hidden=True)] = False,
) -> None:
    """Check a config, without a cluster.

    Every mistake is reported with its line and field, and the exit status is then 2.
    """
    from poolctl.cli.inputs import checked_config
    from poolctl.config.advice import advice

    path = config or file
    if path is None or (config and file):
        raise InputError("name one config to check: poolctl validate --config FILE")
    checked = checked_config(path)
    warnings = list(advice(checked))
    if output is not Format.TABLE:
        write_data(
            {"apiVersion": checked.api_version, "kind": "Validation", "valid": True, "warnings": warnings}, output
        )
        return
    counts = (
        counted(len(checked.pools), "pool"),
        counted(len(checked.node_groups), "node group"),
        counted(len(checked.machine_types), "machine type"),
        counted(len(checked.capacity_groups), "capacity group"),
    )
    more = ", and the groups that its discovery finds" if checked.discovery else ""
    write_lines([f"{path} is valid: {', '.join(counts)}{more}.", *(f"warning: {warning}" for warning in warnings)])
