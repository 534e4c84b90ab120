"""Finding providers by entry point, and building them for a config."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import closing
from importlib.metadata import entry_points
from typing import TYPE_CHECKING

from poolctl.config.providers import ENTRY_POINTS
from poolctl.config.schema import Config, NodeGroup
from poolctl.model.errors import InputError, PoolctlError
from poolctl.model.groups import GroupStatus
from poolctl.model.node import Node
from poolctl.providers.base import Provider, ProviderContext, refuse_write
from poolctl.providers.provider_set import ProviderSet

if TYPE_CHECKING:
    from poolctl.kube.client import KubeClient

_EXTRAS = {"aws": "aws", "ec2": "aws", "externalgrpc": "grpc"}


def provider_class(kind: str) -> type[Provider]:
    installed = entry_points(group=ENTRY_POINTS)
    if kind not in installed.names:
        raise InputError(f"no provider of type {kind!r} is installed; there are: {', '.join(sorted(installed.names))}")
    try:
        loaded = installed[kind].load()
    except ImportError as error:
        if kind in _EXTRAS:
            raise PoolctlError(
                f"the {kind} provider needs the extra {_EXTRAS[kind]!r} ({error}); "
                f'run: pip install "poolctl[{_EXTRAS[kind]}]"'
            ) from error
        raise PoolctlError(f"the {kind} provider could not be loaded: {error}") from error
    if not (isinstance(loaded, type) and issubclass(loaded, Provider)):
        raise PoolctlError(f"the {kind} provider, {installed[kind].value}, is not a subclass of Provider")
    return loaded


def open_providers(
    config: Config,
    client: "KubeClient",
    namespace: str,
    before_write: Callable[[], None],
    watched_nodes: Callable[[], Sequence[Node]] = tuple,
) -> ProviderSet:
    """The providers of all node groups that have one. It does no I/O. Close the result when done."""
    context = ProviderContext(config, client, namespace, before_write, watched_nodes)
    groups = [(group.provider.type, group) for _, group in config.node_groups if group.provider]
    classes = {kind: provider_class(kind) for kind in sorted({kind for kind, _ in groups})}
    batches: dict[tuple[str, Hashable], list[NodeGroup]] = defaultdict(list)
    for kind, group in groups:
        batches[kind, classes[kind].endpoint(group)].append(group)
    return ProviderSet([classes[kind](batch, context) for (kind, _), batch in batches.items()])


def read_groups(config: Config, client: "KubeClient", namespace: str) -> list[GroupStatus]:
    """Every group's status, for commands that never write."""
    with closing(open_providers(config, client, namespace, refuse_write)) as providers:
        providers.prepare()
        return providers.read()
