"""`poolctl init`."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from poolctl.cli import options
from poolctl.cli.logs import configure_logging, progress
from poolctl.cli.options import Format
from poolctl.cli.output import write
from poolctl.model.errors import InputError, PoolctlError
from poolctl.report.text import printable

if TYPE_CHECKING:
    from poolctl.migration.drafting import Draft
    from poolctl.migration.evidence import Evidence
    from poolctl.migration.notes import Notes

EXAMPLES = options.examples(
    ("From your cluster and its Cluster Autoscaler", "poolctl init > pools.yaml"),
    ("From a dump", "kubectl get nodes,deployments,configmaps -A -o json | poolctl init --from - > pools.yaml"),
    ("From Karpenter", "poolctl init --launch-templates templates > pools.yaml"),
    ("With flags of your own", "poolctl init -- --cloud-provider=aws --nodes=0:20:web > pools.yaml"),
)


def init(
    flags: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[-- FLAGS...]",
            help="Cluster Autoscaler's flags, added to those found in the cluster.",
            show_default=False,
        ),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option("--config", metavar="FILE", help="Create this file instead of printing.", show_default=False),
    ] = None,
    autoscaler: Annotated[
        str | None,
        typer.Option(metavar="NS/NAME", help="Which Cluster Autoscaler to read, or `none`.", show_default=False),
    ] = None,
    ask_providers: Annotated[
        bool | None,
        typer.Option(
            "--ask-providers/--no-ask-providers",
            help="Read the node groups from their provider. Default: for a live cluster, but not for a dump.",
            show_default=False,
        ),
    ] = None,
    groups: Annotated[
        list[str] | None,
        typer.Option(
            "--group",
            metavar="NAME",
            help="List only this node group, and leave none to discovery. Repeatable, and takes globs.",
            show_default=False,
        ),
    ] = None,
    launch_templates: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Write a launch template here for each group made from Karpenter's NodePools.",
            show_default=False,
        ),
    ] = None,
    dumps: options.Dumps = None,
    demo: options.Demo = False,
    output: options.Output = Format.YAML,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    verbose: options.Verbose = False,
    namespace: options.UnusedNamespace = "",
    now: Annotated[str, typer.Option("--now", hidden=True)] = "",
) -> None:
    """Write a config from an existing cluster.

    It reads the nodes, Cluster Autoscaler's flags, and its tags and annotations on node groups, and Karpenter's
    NodePools and EC2NodeClasses. It changes nothing. What it could not learn or carry over is listed at the top
    of the config and on standard error.
    """
    import json

    from poolctl.migration.drafting import draft_config
    from poolctl.migration.notes import Notes
    from poolctl.migration.writing import note_lines, plain, to_yaml

    configure_logging(logging.DEBUG if verbose else logging.WARNING)
    if config and config.exists():
        raise InputError(f"{config}: exists already, and init never overwrites a file")
    notes = Notes()
    with progress("Reading the cluster") as say:
        evidence = _read(options.Source(dumps=dumps, demo=demo, kubeconfig=kubeconfig, context=context), notes)
        say("Looking for node groups")
        ask = evidence.client is not None if ask_providers is None else ask_providers
        draft = draft_config(
            evidence, notes, autoscaler=autoscaler, typed_flags=flags or (), ask_providers=ask, only=groups or ()
        )
    _write_launch_templates(draft, launch_templates, notes)
    as_json = output is Format.JSON
    text = (
        json.dumps(plain(draft.document), indent=2) + "\n" if as_json else to_yaml(draft.document, draft.origin, notes)
    )
    if config:
        _create(config, text)
    else:
        write(text)
    # At a terminal the notes have just been shown, as comments.
    if config or as_json or not sys.stdout.isatty():
        check = f"Next: poolctl plan --config {config or 'FILE'}"
        typer.echo("\n".join((printable(draft.origin), *note_lines(notes, 100), "", printable(check))), err=True)


def _read(source: options.Source, notes: "Notes") -> "Evidence":
    from poolctl.kube.client import KubeClient
    from poolctl.migration.evidence import Evidence, from_cluster, from_dumps

    if source.demo:
        from poolctl.cli import demo

        return Evidence(demo.cluster())
    if source.dumps:
        return from_dumps(source.dumps)
    return from_cluster(KubeClient.connect(source.kubeconfig, source.context, read_only=True), notes)


def _write_launch_templates(draft: "Draft", folder: Path | None, notes: "Notes") -> None:
    import json

    if not (names := [each["LaunchTemplateName"] for each in draft.launch_templates]):
        if folder:
            notes.to_do.append("No launch template was written, since no NodePool of Karpenter's was carried over.")
        return
    how = "`poolctl init --launch-templates FOLDER` writes them from the EC2NodeClasses."
    if folder:
        how = f"For each file in {folder}, run `aws ec2 create-launch-template --cli-input-json file://FILE`."
        paths = [folder / f"{name}.json" for name in names]
        texts = [json.dumps(each, indent=2) + "\n" for each in draft.launch_templates]
        for path, text in zip(paths, texts, strict=True):
            if not path.exists():
                _create(path, text, "launch template", with_folder=True)
            elif not path.is_file() or path.read_bytes() != text.encode():
                notes.to_do.append(f"{path} exists already and differs from what init would write. It was left alone.")
    notes.to_do.insert(0, f"Create the launch templates {', '.join(names)}. {how}")


def _create(path: Path, text: str, what: str = "config", *, with_folder: bool = False) -> None:
    try:
        if with_folder:
            path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise PoolctlError(f"{path}: cannot write the {what}: {error.strerror}") from error
