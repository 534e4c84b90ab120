"""`poolctl plan`."""

from typing import Annotated

import typer

from poolctl.cli import options
from poolctl.cli.html_file import Html, check_page_path, write_page
from poolctl.cli.options import Format
from poolctl.cli.output import write_data, write_report

EXAMPLES = options.examples(
    ("The built-in example", "poolctl plan --dry-run --demo"),
    ("Your cluster, with pools inferred from its nodes", "poolctl plan --dry-run --context prod"),
    ("A dump, with your config, for a script", "poolctl plan --config pools.yaml --from dump.json -o json"),
)


@options.with_source
def plan(
    source: options.Source,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Optional: plan never writes.")] = False,
    output: options.Output = Format.TABLE,
    everything: options.Everything = False,
    html: Html = None,
) -> None:
    """Show what one cycle would do, and why.

    It never writes. Without --config, pools, node groups and machine types are inferred from the nodes' labels.
    """
    from poolctl.cli.inputs import make_plan, read_inputs

    if html:
        check_page_path(html, source.config, source.kubeconfig, source.prices, *source.dumps or ())
    inputs = read_inputs(source)
    result = make_plan(inputs)
    if html:
        from poolctl.report.pages.plan_page import plan_page

        write_page(html, plan_page(result, inputs.state, inputs.config, inputs.now, inputs.inferred))
    if output is Format.TABLE:
        from poolctl.report.plan_table import plan_report

        write_report(plan_report(result, inputs.state, inputs.inferred, everything=everything))
    else:
        write_data(result.model_dump(mode="json") | inputs.notes, output)
