"""`poolctl cost`."""

from enum import StrEnum
from typing import Annotated

import typer

from poolctl.cli import options
from poolctl.cli.html_file import Html, check_page_path, write_page
from poolctl.cli.options import Format
from poolctl.cli.output import write, write_data, write_report

EXAMPLES = options.examples(
    ("The built-in example", "poolctl cost --demo"),
    ("Each team's bill, for a spreadsheet", "poolctl cost --context prod --by label:team -o csv > cost.csv"),
    ("A dump with your own prices, as a page", "poolctl cost --from dump.json --prices prices.csv --html cost.html"),
)


class CostFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"
    CSV = "csv"


@options.with_source
def cost(
    source: options.Source,
    by: Annotated[str, typer.Option(metavar="WHAT", help="namespace, workload, pool or label:KEY.")] = "namespace",
    output: Annotated[
        CostFormat, typer.Option("-o", "--output", case_sensitive=False, help="The form of the result.")
    ] = CostFormat.TABLE,
    everything: options.Everything = False,
    html: Html = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", hidden=True)] = False,
) -> None:
    """Show who costs what, what is idle, and what could be saved.

    It never writes, and fetches no prices: `poolctl prices` does. A price that is not known is estimated, and marked.
    """
    from poolctl.cli.inputs import read_inputs
    from poolctl.cli.logs import progress
    from poolctl.cost.analysis import cost_of
    from poolctl.cost.shares import checked_by
    from poolctl.report.cost_table import cost_csv, cost_report

    by = checked_by(by)
    if html:
        check_page_path(html, source.config, source.kubeconfig, source.prices, *source.dumps or ())
    inputs = read_inputs(source)
    with progress("Pricing the nodes") as say:
        result = cost_of(inputs.state, inputs.config, inputs.now, by, say)
    if html:
        from poolctl.report.pages.cost_page import cost_page

        write_page(html, cost_page(result, inputs.now, inputs.inferred))
    if output is CostFormat.TABLE:
        write_report(cost_report(result, inputs.inferred, everything=everything))
    elif output is CostFormat.CSV:
        write(cost_csv(result))
    else:
        write_data(result.model_dump(mode="json") | inputs.notes, Format(output))
