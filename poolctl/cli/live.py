"""A live cluster as the controller sees it, with its providers and stored memory, read through a read-only client."""

from collections.abc import Callable

from msgspec.structs import replace

from poolctl.actuator.store import find_namespace, read_memory
from poolctl.cli.options import Source
from poolctl.config.resolving import with_discovered
from poolctl.config.schema import Config
from poolctl.kube.client import KubeClient
from poolctl.kube.live import read_cluster
from poolctl.model.cluster import ClusterState
from poolctl.providers.discoverer import discover_once
from poolctl.providers.loading import read_groups


def read_live(source: Source, config: Config | None, now: float | None, say: Callable[[str], None]) -> ClusterState:
    client = KubeClient.connect(source.kubeconfig, source.context, read_only=True)
    if config is None:
        return read_cluster(client)
    state = read_cluster(client, config.opt_ins)
    say("Reading the controller's state")
    namespace = find_namespace(client, source.namespace)
    memory = read_memory(client, namespace, now)
    say("Reading the providers")
    findings = discover_once(config, client, state.nodes)
    groups = read_groups(with_discovered(config, findings), client, namespace)
    return replace(state, memory=memory, groups=groups, discovered=findings if config.discovery else None)
