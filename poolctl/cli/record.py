"""`poolctl record`."""

from pathlib import Path
from typing import Annotated

import typer

from poolctl.cli import options

EXAMPLES = options.examples(
    ("Record until Ctrl-C", "poolctl record cluster.jsonl"),
    ("Record a week, compressed", "poolctl record week.jsonl.gz --for 7d"),
    ("See what poolctl would have paid", "poolctl simulate --from week.jsonl.gz"),
)


def record(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A new file; compressed if its name ends in .gz.")],
    length: Annotated[
        str | None, typer.Option("--for", metavar="TIME", help="Stop after this long, like 24h. Default: when stopped.")
    ] = None,
    config: options.ConfigFile = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = None,
    verbose: options.Verbose = False,
) -> None:
    """Write a live cluster and its later changes, to replay.

    It only reads, and keeps what a snapshot keeps: names, labels and images, but no environment, arguments or secrets.
    With --config it also notes which machines the providers list. Ctrl-C or SIGTERM stops it.
    """
    from poolctl.cli.record_session import record_to

    source = options.Source(config=config, kubeconfig=kubeconfig, context=context, namespace=namespace, verbose=verbose)
    record_to(file, length, source)
