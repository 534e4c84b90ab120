"""`poolctl explain pod` and `poolctl explain node`."""

from typing import Annotated

import typer

from poolctl.cli import options
from poolctl.cli.options import Format
from poolctl.cli.output import plain, write_data, write_report

_POD_EXAMPLE = ("Why a pod is stuck", "poolctl explain pod data/warehouse-0 --demo")
_NODE_EXAMPLE = ("What holds a node", "poolctl explain node batch-a-1 --demo")

app = typer.Typer(
    name="explain",
    help="Say why a pod waits or a node stays, and what would help.",
    epilog=options.examples(_POD_EXAMPLE, _NODE_EXAMPLE),
    no_args_is_help=True,
)


@app.command(
    epilog=options.examples(_POD_EXAMPLE, ("In your cluster", "poolctl explain pod shop/web-1 --config pools.yaml"))
)
@options.with_source
def pod(
    source: options.Source,
    name: Annotated[
        str, typer.Argument(metavar="NAMESPACE/NAME", help="The name alone will do, if only one pod has it.")
    ],
    # What kubectl users type. The long form, --namespace, is the controller's.
    namespace_of_pod: Annotated[str, typer.Option("-n", hidden=True)] = "",
    output: options.Output = Format.TABLE,
    everything: options.Everything = False,
) -> None:
    """Say where a pod goes, or what rules out each node and node group.

    For a pod that cannot be placed, it also gives the smallest change that would help. It never writes.
    """
    from poolctl.cli.inputs import read_inputs
    from poolctl.cli.logs import progress
    from poolctl.cli.names import find_pod
    from poolctl.explain.pods import explain_pod

    inputs = read_inputs(source)
    found = find_pod(inputs.state.pods, f"{namespace_of_pod}/{name}" if namespace_of_pod and "/" not in name else name)
    with progress("Planning"):
        result = explain_pod(inputs.state, inputs.config, inputs.now, found)
    if output is Format.TABLE:
        from poolctl.report.explanations import pod_report
        from poolctl.report.warnings import inferred_report

        write_report([*pod_report(result, everything=everything), *inferred_report(inputs.inferred)])
    else:
        write_data(plain(result) | inputs.notes, output)


@app.command(
    epilog=options.examples(_NODE_EXAMPLE, ("Why a node is bought", "poolctl explain node new-gpu-a-1 --demo"))
)
@options.with_source
def node(
    source: options.Source,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A node, or a new one as the plan names it.")],
    output: options.Output = Format.TABLE,
    everything: options.Everything = False,
) -> None:
    """Say why a node stays or leaves, and what it costs.

    It lists every pod, key, budget or reservation that holds the node. It never writes.
    """
    from poolctl.cli.inputs import read_inputs
    from poolctl.cli.logs import progress
    from poolctl.cli.names import find_node
    from poolctl.explain.nodes import NodeExplainer

    inputs = read_inputs(source)
    with progress("Planning"):
        explainer = NodeExplainer(inputs.state, inputs.config, inputs.now)
        result = explainer.explain(find_node(explainer.names(), name))
    if output is Format.TABLE:
        from poolctl.report.explanations import node_report
        from poolctl.report.warnings import inferred_report

        write_report([*node_report(result, everything=everything), *inferred_report(inputs.inferred)])
    else:
        write_data(plain(result) | inputs.notes, output)
