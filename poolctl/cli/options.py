"""Options that several commands share. Each is the type of a parameter."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

SHARED_FLAGS = ("--demo", "-v", "--verbose")
SHARED_VALUES = ("--config", "--from", "--now", "-o", "--output", "--kubeconfig", "--context", "--namespace")


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The autoscaler's config.", show_default=False)
]
Dumps = Annotated[
    list[str] | None,
    typer.Option(
        "--from",
        metavar="FILE",
        help="Read a kubectl dump or manifests instead of a live cluster. Repeatable; - is standard input.",
        show_default=False,
    ),
]
Demo = Annotated[bool, typer.Option("--demo", help="Use the built-in example cluster.")]
Now = Annotated[
    str | None,
    typer.Option("--now", metavar="TIME", help="Fix the clock, like 2026-01-02T15:04:05Z.", show_default=False),
]
Output = Annotated[Format, typer.Option("-o", "--output", case_sensitive=False, help="The form of the result.")]
Kubeconfig = Annotated[
    str | None,
    typer.Option(
        "--kubeconfig",
        metavar="FILE",
        help="Default: $KUBECONFIG, then ~/.kube/config, then the pod's service account.",
        show_default=False,
    ),
]
Context = Annotated[
    str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig context to use.", show_default=False)
]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        metavar="NAME",
        help="The namespace of the controller's Lease and state. Default: the one that has them, else kube-system.",
        show_default=False,
    ),
]
Everything = Annotated[bool, typer.Option("--all", help="List every row and name that a table would cut short.")]
Verbose = Annotated[bool, typer.Option("-v", "--verbose", help="Log each step to standard error.")]


def examples(*entries: tuple[str, str]) -> str:
    """A help page's epilog, from what each example does and its command line."""
    return "Examples:\n\n" + "\n\n".join(f"\b\n  # {purpose}\n  {command}" for purpose, command in entries)
