"""`poolctl status`."""

from typing import Annotated

import typer

from poolctl.cli import options
from poolctl.cli.options import Format
from poolctl.cli.output import plain, write_data, write_report
from poolctl.model.errors import InputError
from poolctl.model.resources import Resources
from poolctl.snapshot.pod_facts import PodFormat

EXAMPLES = options.examples(
    ("The built-in example", "poolctl status --demo"),
    ("One pool, with its nodes", "poolctl status --demo --pool batch --nodes"),
    ("Every pod in full, for a script", "poolctl status --config pools.yaml --pods details -o json"),
)


@options.with_source
def status(
    source: options.Source,
    pools: Annotated[
        list[str] | None, typer.Option("--pool", metavar="NAME", help="Only this pool. Repeatable.", show_default=False)
    ] = None,
    nodes: Annotated[bool, typer.Option("--nodes", help="List every node. JSON and YAML always do.")] = False,
    pods: Annotated[
        PodFormat | None,
        typer.Option("--pods", case_sensitive=False, help="List every pod, in this form.", show_default=False),
    ] = None,
    idle_at_least: Annotated[
        str | None,
        typer.Option(
            "--idle-at-least",
            metavar="SHAPE",
            help="Count a node's idle room only if it holds this much, like cpu=1,memory=2Gi.",
            show_default=False,
        ),
    ] = None,
    idle_by_fullest: Annotated[
        bool, typer.Option("--idle-by-fullest", help="A node's fullest resource sets the share of it that is idle.")
    ] = False,
    output: options.Output = Format.TABLE,
    everything: options.Everything = False,
) -> None:
    """Show pools, nodes, pods, reservations and cost.

    It shows the cluster as it stands; `plan` shows what would change. It never writes.
    """
    from poolctl.cli.inputs import read_inputs
    from poolctl.config.values import near_match
    from poolctl.status.survey import Survey

    smallest = None if idle_at_least is None else _shape(idle_at_least)
    inputs = read_inputs(source)
    known = [pool.name for pool in inputs.config.pools]
    for name in pools or ():
        if name not in known:
            raise InputError(f"--pool: unknown pool {name!r}{near_match(name, known)}")
    survey = Survey(inputs.state, inputs.config, inputs.now)
    result = survey.status(pools or (), smallest, by_fullest=idle_by_fullest)
    listing = survey.list_pods(pods, pools or ()) if pods else None
    if output is not Format.TABLE:
        write_data(plain(result) | ({} if listing is None else {"pods": listing}) | inputs.notes, output)
        return

    from poolctl.report.status_table import nodes_report, pods_report, status_report

    write_report(
        [
            *status_report(result, inputs.inferred, everything=everything),
            *(nodes_report(result.nodes) if nodes else ()),
            *(() if listing is None else pods_report(listing)),
        ]
    )


def _shape(text: str) -> Resources:
    pairs = [part.partition("=") for part in text.split(",") if part.strip()]
    if not pairs or not all(name.strip() and sign for name, sign, _ in pairs):
        raise InputError(f"--idle-at-least: {text[:60]!r} is not a shape; write it like cpu=1,memory=2Gi")
    try:
        return Resources.from_quantities({name.strip(): amount for name, _, amount in pairs})
    except ValueError as error:
        raise InputError(f"--idle-at-least: {error}") from error
