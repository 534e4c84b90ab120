"""`poolctl validate`."""

from pathlib import Path
from typing import Annotated

import typer

from poolctl.cli import options
from poolctl.cli.options import Format
from poolctl.cli.output import write, write_data
from poolctl.model.errors import InputError
from poolctl.report.text import counted, printable

EXAMPLES = options.examples(("Check a config before it is deployed", "poolctl validate --config pools.yaml"))


def validate(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="The same as --config.", show_default=False)
    ] = None,
    config: options.ConfigFile = None,
    output: options.Output = Format.TABLE,
    # Accepted so that an alias such as `poolctl --context prod` works with every command.
    kubeconfig: Annotated[str, typer.Option("--kubeconfig", hidden=True)] = "",
    context: Annotated[str, typer.Option("--context", hidden=True)] = "",
    namespace: Annotated[str, typer.Option("--namespace", hidden=True)] = "",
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
    lines = [f"{path} is valid: {', '.join(counts)}.", *(f"warning: {warning}" for warning in warnings)]
    write("".join(f"{printable(line)}\n" for line in lines))
