"""Options that several commands share. Each is the type of a parameter."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from poolctl.model.errors import InputError

SHARED_FLAGS = ("--demo", "--dry-run", "--all", "-v", "--verbose")
SHARED_VALUES = (
    "--config",
    "--from",
    "--now",
    "-o",
    "--output",
    "--kubeconfig",
    "--context",
    "--namespace",
    "--prices",
    "--discount",
)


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
        metavar="PATH",
        help="Read a dump, manifests or a folder instead of a live cluster. Repeatable; - is standard input.",
        show_default=False,
    ),
]
PriceFile = Annotated[
    Path | None,
    typer.Option("--prices", metavar="FILE", help="A CSV table of prices: name, usd_per_hour.", show_default=False),
]
Discount = Annotated[
    str | None,
    typer.Option("--discount", metavar="PERCENT", help="Take this off on-demand prices, like 12%.", show_default=False),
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

# For commands that have no use for them, so that an alias such as `poolctl --context prod` suits every command.
UnusedKubeconfig = Annotated[str, typer.Option("--kubeconfig", hidden=True)]
UnusedContext = Annotated[str, typer.Option("--context", hidden=True)]
UnusedNamespace = Annotated[str, typer.Option("--namespace", hidden=True)]


@dataclass(frozen=True)
class Source:
    """The options that say what a command reads."""

    config: ConfigFile = None
    dumps: Dumps = None
    demo: Demo = False
    now: Now = None
    kubeconfig: Kubeconfig = None
    context: Context = None
    namespace: Namespace = None
    verbose: Verbose = False
    prices: PriceFile = None
    discount: Discount = None

    def __post_init__(self) -> None:
        if self.demo and self.dumps:
            raise InputError("--demo and --from each name the cluster to read; give only one")


# Commands that write still parse these, in order to say why they refuse them.
_NOT_LIVE = {
    "dumps": Annotated[list[str] | None, typer.Option("--from", hidden=True)],
    "demo": Annotated[bool, typer.Option("--demo", hidden=True)],
    "now": Annotated[str | None, typer.Option("--now", hidden=True)],
}


def with_live_source(command: Callable[..., None]) -> Callable[..., None]:
    """As `with_source`, for a command that writes. Its help leaves out the options that it refuses."""
    return with_source(command, _NOT_LIVE)


def with_source(command: Callable[..., None], types: Mapping[str, Any] = {}) -> Callable[..., None]:
    """Give a command the options of `Source`. It receives them together, as its parameter `source`."""
    shared = {
        name: each.replace(annotation=types.get(name, each.annotation))
        for name, each in inspect.signature(Source).parameters.items()
    }
    own = [each for each in inspect.signature(command).parameters.values() if each.name != "source"]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]

    @wraps(command)
    def run(**given: Any) -> None:
        command(source=Source(**{name: given.pop(name) for name in shared}), **given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def examples(*entries: tuple[str, str]) -> str:
    """A help page's epilog, from what each example does and its command line."""
    return "Examples:\n\n" + "\n\n".join(f"\b\n  # {purpose}\n  {command}" for purpose, command in entries)
