"""The `poolctl` program: its commands, and how errors become exit statuses."""

import copy
import gc
import sys
from collections.abc import Sequence
from itertools import islice, takewhile
from typing import Annotated

import typer
from typer.core import TyperGroup

from poolctl.cli import (
    apply,
    cleanup,
    cost,
    explain,
    init,
    pause,
    plan,
    prices,
    record,
    run,
    simulate,
    snapshot,
    status,
    validate,
)
from poolctl.cli.options import SHARED_FLAGS, SHARED_VALUES, examples
from poolctl.model.errors import InputError, PoolctlError
from poolctl.report.text import printable


class _Commands(TyperGroup):
    def list_commands(self, ctx: object) -> list[str]:
        """typer would list `explain` last, since it has commands of its own."""
        return sorted(self.commands, key=lambda name: name not in ("plan", "explain"))


app = typer.Typer(
    name="poolctl",
    cls=_Commands,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

app.command(epilog=plan.EXAMPLES)(plan.plan)
app.command(epilog=status.EXAMPLES)(status.status)
app.add_typer(explain.app)
app.command(epilog=cost.EXAMPLES)(cost.cost)
app.command(epilog=prices.EXAMPLES)(prices.prices)
app.command(epilog=snapshot.EXAMPLES)(snapshot.snapshot)
app.command(epilog=apply.EXAMPLES)(apply.apply)
app.command(epilog=run.EXAMPLES)(run.run)
app.command(epilog=pause.PAUSE_EXAMPLES)(pause.pause)
app.command(epilog=pause.RESUME_EXAMPLES)(pause.resume)
app.command(epilog=cleanup.EXAMPLES)(cleanup.cleanup)
app.command(epilog=record.EXAMPLES)(record.record)
app.command(epilog=simulate.EXAMPLES)(simulate.simulate)
app.command(epilog=init.EXAMPLES)(init.init)
app.command(epilog=validate.EXAMPLES)(validate.validate)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"poolctl {version('poolctl')}")
        raise typer.Exit


@app.callback(
    epilog=examples(
        ("Plan the built-in example", "poolctl plan --dry-run --demo"),
        ("Plan your cluster, with no config", "poolctl plan --dry-run"),
        ("Plan a dump", "kubectl get pods,nodes,ds,jobs,pdb,pvc,pv,sc -A -o json | poolctl plan --from -"),
    )
)
def _poolctl(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """A Kubernetes node autoscaler and capacity controller.

    Exit status: 0 done, 1 could not do it, 2 bad usage or input.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command. Always ends by raising SystemExit."""
    try:
        words = _command_first(list(sys.argv[1:] if arguments is None else arguments))
        _refuse_second_config(words)
        _only(words[0] if words else "")(words, prog_name="poolctl")
    except PoolctlError as error:
        for line in error.lines:
            typer.echo(f"error: {printable(line)}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        if arguments is None:
            gc.freeze()  # the process is ending, and the system frees its memory far sooner than Python would


def _only(name: str) -> typer.Typer:
    """The program with just that command, if it has one. To prepare all their options takes about 40 ms."""
    commands = [each for each in app.registered_commands if each.callback and each.callback.__name__ == name]
    if not commands:
        return app
    smaller = copy.copy(app)
    smaller.registered_commands, smaller.registered_groups = commands, []
    return smaller


def _refuse_second_config(words: list[str]) -> None:
    """The last would win without a word, where a user may expect the two to be merged. `simulate` compares them."""
    given = sum(word.partition("=")[0] == "--config" for word in takewhile("--".__ne__, words))
    if given > 1 and words[0] != "simulate":
        raise InputError(f"--config is given {given} times, but `poolctl {words[0]}` takes one; configs are not merged")


def _command_first(arguments: list[str]) -> list[str]:
    """As with kubectl, shared options may also stand before the command, or between its words."""
    words: list[str] = []
    options: list[str] = []
    rest = iter(arguments)
    for word in rest:
        if not word.startswith("-"):
            words.append(word)
        elif word in SHARED_VALUES:
            options += word, *islice(rest, 1)
        elif word in SHARED_FLAGS or word.partition("=")[0] in SHARED_VALUES or word.startswith("-o"):
            options.append("-o" + word[3:] if word.startswith("-o=") else word)
        else:
            return [*words, *options, word, *rest]
    if options and not words:
        raise InputError("name a command, as in `poolctl plan --demo`; `poolctl --help` lists them")
    return [*words, *options]
