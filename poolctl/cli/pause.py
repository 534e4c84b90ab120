"""`poolctl pause` and `poolctl resume`. They take no Lease, since they are meant for a running controller."""

from collections.abc import Callable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from poolctl.cli import options
from poolctl.cli.acting import UnusedAllowSimulated, connect, discovered_config, live_config, require_live
from poolctl.cli.options import Format
from poolctl.cli.output import write_data, write_lines
from poolctl.model.errors import InputError
from poolctl.report.text import listed

if TYPE_CHECKING:
    from poolctl.model.groups import Pause

PAUSE_EXAMPLES = options.examples(
    ("Stop all changes", "poolctl pause"),
    ("Keep growing in one zone, but remove nothing there", "poolctl pause --zone us-east-1a --only removals"),
)
RESUME_EXAMPLES = options.examples(
    ("Lift every pause", "poolctl resume"),
    ("Lift one", "poolctl resume --pool batch"),
)


class Change(StrEnum):
    REMOVALS = "removals"


Pools = Annotated[list[str] | None, typer.Option("--pool", metavar="NAME", help="Only this pool. Repeatable.")]
Groups = Annotated[list[str] | None, typer.Option("--group", metavar="NAME", help="Only this node group. Repeatable.")]
Zones = Annotated[list[str] | None, typer.Option("--zone", metavar="NAME", help="Only this zone. Repeatable.")]
Only = Annotated[Change | None, typer.Option("--only", help="Leave growth as it is.", show_default=False)]

_Scope = Literal["all", "pool", "group", "zone"]
_Place = tuple[_Scope, str]
_Pauses = tuple["Pause", ...]


@options.with_live_source
def pause(
    source: options.Source,
    pool: Pools = None,
    group: Groups = None,
    zone: Zones = None,
    only: Only = None,
    output: options.Output = Format.TABLE,
    allow_simulated: UnusedAllowSimulated = False,
) -> None:
    """Stop changes, everywhere or in a pool, node group or zone.

    The pause is stored in the cluster and lasts until `poolctl resume`. Drains under way are undone. With --config,
    names are checked against it.
    """
    from poolctl.model.groups import Pause

    places = _places(pool, group, zone) or [("all", "")]
    if source.config and (pool or group or zone):
        _check_names(source, places)
    elif source.config:
        live_config(source)
    new = tuple(Pause(scope, name, only_removals=only is not None) for scope, name in places)
    _change(source, output, lambda old: (*(each for each in old if (each.scope, each.name) not in places), *new))


@options.with_live_source
def resume(
    source: options.Source,
    pool: Pools = None,
    group: Groups = None,
    zone: Zones = None,
    only: Only = None,
    output: options.Output = Format.TABLE,
    allow_simulated: UnusedAllowSimulated = False,
) -> None:
    """Lift every pause, or that of a pool, node group or zone.

    With --only removals, a pause of all changes stays.
    """
    places = _places(pool, group, zone)

    def stays(each: "Pause") -> bool:
        return bool(places and (each.scope, each.name) not in places) or bool(only and not each.only_removals)

    _change(source, output, lambda old: tuple(filter(stays, old)))


def _places(pools: list[str] | None, groups: list[str] | None, zones: list[str] | None) -> list[_Place]:
    given: dict[_Scope, list[str] | None] = {"pool": pools, "group": groups, "zone": zones}
    places = list(dict.fromkeys((scope, name.strip()) for scope, names in given.items() for name in names or ()))
    if len({scope for scope, _ in places}) > 1:
        raise InputError("give only one of --pool, --group and --zone; for several, run the command once for each")
    for scope, name in places:
        if not 0 < len(name) <= 253 or "," in name or len(name.split()) > 1:
            raise InputError(f"--{scope}: {name[:60]!r} is not a name; repeat the option to give several")
    return places


def _check_names(source: options.Source, places: list[_Place]) -> None:
    config = discovered_config(source)
    if config is None:
        return
    groups = [group for _, group in config.node_groups]
    known = {"pool": {pool.name for pool in config.pools}, "group": {group.name for group in groups}}
    if all(group.zones for group in groups):
        known["zone"] = {zone for group in groups for zone in group.zones}
    for scope, name in places:
        if scope in known and name not in known[scope]:
            names = listed(sorted(known[scope]), 10)
            raise InputError(f"--{scope}: {source.config} has no {scope} {name}; it has {names}")


def _change(source: options.Source, output: Format, edit: Callable[[_Pauses], _Pauses]) -> None:
    import structlog

    from poolctl.actuator.api import KubeApi
    from poolctl.actuator.store import LEASE, PauseStore
    from poolctl.cli.logs import configure_logging

    configure_logging()
    require_live(source)
    client, namespace = connect(source)
    api = KubeApi(client)
    before = PauseStore(api, namespace).change(edit)
    after = edit(before)
    if output is Format.TABLE:
        lines = [f"Resumed {each}." for each in before if each not in after]
        lines += [f"{'Still paused:' if each in before else 'Paused'} {each}." for each in after]
        write_lines(lines or ["Nothing is paused."])
    else:
        pauses = [{"scope": each.scope, "name": each.name, "onlyRemovals": each.only_removals} for each in after]
        write_data({"apiVersion": "poolctl.io/v1", "kind": "Pauses", "namespace": namespace, "pauses": pauses}, output)
    if api.lacks("leases", namespace, LEASE):
        structlog.get_logger().warning(f"no poolctl has run in the namespace {namespace}; check --namespace")
