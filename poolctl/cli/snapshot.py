"""`poolctl snapshot`."""

from poolctl.cli import options
from poolctl.cli.options import Format
from poolctl.cli.output import write_data

EXAMPLES = options.examples(
    ("Keep what the controller sees now", "poolctl snapshot --config pools.yaml > snapshot.json"),
    ("Plan it later, as of that moment", "poolctl plan --config pools.yaml --from snapshot.json"),
    ("Make a kubectl dump safe to share", "poolctl snapshot --from dump.json -o yaml > snapshot.yaml"),
)


@options.with_source
def snapshot(source: options.Source, output: options.Output = Format.JSON) -> None:
    """Write the cluster as one dump that is safe to share.

    It keeps only what the planner reads: names, labels and images, but no environment, arguments or secrets. With
    --config it also has the providers' state and the controller's memory. It is JSON unless -o is yaml.
    """
    from poolctl.cli.inputs import read_source
    from poolctl.kube.snapshot import snapshot_document

    state, _, now = read_source(source)
    write_data(snapshot_document(state, now), output)
