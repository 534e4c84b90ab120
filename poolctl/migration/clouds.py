"""Which node groups there are, from each provider or, failing that, from what Cluster Autoscaler says of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pydantic import ValidationError

from poolctl.config.providers import ExternalGrpcProvider
from poolctl.kube.client import KubeClient
from poolctl.migration.evidence import Evidence
from poolctl.migration.notes import Notes
from poolctl.migration.predecessor import Bounds, Predecessor
from poolctl.model import keys
from poolctl.model.errors import InputError, PoolctlError
from poolctl.model.groups import GroupStatus
from poolctl.model.node import Node
from poolctl.providers.clusterapi import discovery as cluster_api
from poolctl.providers.discovery import DiscoveredGroup
from poolctl.providers.loading import provider_class

Found = dict[str, DiscoveredGroup]  # by Cluster Autoscaler's name for each


@dataclass(frozen=True)
class Search:
    evidence: Evidence
    workers: Sequence[Node]  # the nodes that could be in a group
    predecessor: Predecessor
    ask_providers: bool
    notes: Notes
    # These two are filled by `groups`.
    discovery: list[dict[str, Any]] = field(default_factory=list)  # entries that select what Cluster Autoscaler's do
    bounds: Bounds = field(default_factory=dict)  # those that its flags set, rather than the cloud

    def groups(self) -> Found:
        flags = self.predecessor.flags
        hint = flags.peek("node-group-auto-discovery")
        implied = {"asg": "aws", "clusterapi": "clusterapi"}.get(hint.value.partition(":")[0]) if hint else None
        cloud = flags.last("cloud-provider", str) or implied
        if cloud is None:
            # Cluster API comes first, since it would undo changes made to its machines in the cloud.
            if not flags.peek("nodes") and (found := self._cluster_api(certain=False)):
                return found
            return self._aws() if self._aws_ids() else self._listed(lambda _: {})
        searches = {"aws": self._aws, "clusterapi": self._cluster_api, "externalgrpc": self._external_grpc}
        if cloud in searches:
            return searches[cloud]()
        self.notes.not_carried.append(
            f"--cloud-provider={cloud}: poolctl reaches this cloud only through a server of Cluster Autoscaler's "
            "external gRPC protocol, or through Cluster API. See docs/providers.md."
        )
        return self._listed(lambda _: {})

    def _aws_ids(self) -> set[str]:
        return {node.provider_id for node in self.workers if node.provider_id.startswith("aws://")}

    def _aws(self) -> Found:
        named = self.predecessor.named_groups()
        tag_sets = self.predecessor.flags.every("node-group-auto-discovery", _tag_set)
        environment, regions = self.predecessor.environment, {node.label(*keys.REGIONS) for node in self.workers}
        region = environment.get("AWS_REGION") or environment.get("AWS_DEFAULT_REGION")
        region = region or (regions.pop() if len(regions) == 1 else None)
        # Tags alone would also find the groups of the account's other clusters.
        holding = set() if named or tag_sets else self._aws_ids()
        self.bounds.update(named)
        self.discovery.extend({"type": "aws", "tags": tags, **_given(region=region)} for tags in tag_sets)

        def ask() -> list[DiscoveredGroup]:
            provider_class("aws")
            from poolctl.providers.aws.discovery import discover

            return discover(list(named), tag_sets, region, holding)

        answer = self._asked("AWS", ask, "with AWS credentials that may describe Auto Scaling groups")
        if answer is None:
            return self._listed(lambda name: {"type": "aws", "autoScalingGroup": name} | _given(region=region))
        if holding:
            self.notes.to_do.append("Only Auto Scaling groups that have nodes were found. Add any that are empty.")
        return {each.id: each for each in answer}

    def _cluster_api(self, certain: bool = True) -> Found:
        flags, client = self.predecessor.flags, self.evidence.client
        filters = flags.every("node-group-auto-discovery", _filter)
        wanted = filters or [cluster_api.Filter()]
        management = flags.flag("cloud-config")
        place = _given(kubeconfig=management and management.value)
        discover, answer = cluster_api.discover, None
        if management and management.typed:
            other = KubeClient.connect(management.value, read_only=True)
            answer = self._asked("The management cluster", partial(discover, other, wanted), "when it answers")
        elif client and not management:
            answer = self._asked("Cluster API", partial(discover, client, wanted), "with the right to list its objects")
        answer = answer or cluster_api.discover_among(self.evidence.objects, wanted)
        if management:
            self.notes.to_do.append(f"Mount the management cluster's kubeconfig for poolctl at {management.value}.")
        ours = answer if filters else self._of_this_cluster(answer)
        if certain:
            clusters = {each.cluster for each in ours}
            self.discovery.extend(_cluster_api_entry(each, clusters) | place for each in wanted)
        if not answer:
            if certain:
                self.notes.to_do.append(
                    "No Cluster API group with both size annotations was read. Name the management cluster with "
                    "`poolctl init -- --cloud-config=KUBECONFIG`, or add its MachineDeployments to the dump."
                )
            return self._listed(lambda name: _cluster_api_block(name, place)) if certain else {}
        return {each.id: replace(each, provider=each.provider | place) for each in ours}

    def _of_this_cluster(self, groups: Sequence[DiscoveredGroup]) -> list[DiscoveredGroup]:
        """A management cluster also holds the groups of other clusters."""
        ids = {node.provider_id for node in self.workers}
        running = [(g.cluster, m.provider_id) for g in groups for m in g.status.machines or () if m.state == "running"]
        clusters = {each.cluster for each in groups}
        ours = {cluster for cluster, machine in running if machine in ids}
        if len(clusters) == 1 and not (running and ids):
            ours = clusters
        if others := sorted(clusters - ours):
            self.notes.to_do.append(
                f"The groups of the Cluster API clusters {', '.join(others)} were left out, since no node here is "
                "known to be theirs. To take one, add `-- --node-group-auto-discovery=clusterapi:clusterName=NAME`."
            )
        return [each for each in groups if each.cluster in ours]

    def _external_grpc(self) -> Found:
        given = self.predecessor.cloud_config()
        if given is None:
            self.notes.to_do.append(
                "The provider server's address is in a cloud config that was not found. "
                "Give a copy with `poolctl init -- --cloud-config=FILE`."
            )
            return self._listed(lambda _: {})
        # Cluster Autoscaler uses TLS only when it has a certificate of its own.
        tls = {key: given.get(key) for key in ("cacert", "cert", "key")} if given.get("cert") else None
        connection = _given(address=given.get("address"), tls=tls, timeout=given.get("grpc_timeout"))
        _check_connection(connection)
        self.discovery.append({"type": "externalgrpc", **connection})
        if tls:
            self.notes.to_do.append("Mount the files under `tls` for poolctl, and correct their paths if they differ.")

        def ask() -> list[DiscoveredGroup]:
            provider_class("externalgrpc")
            from poolctl.providers.externalgrpc.discovery import discover

            return discover(connection)

        how = "with `-- --cloud-config=FILE` naming an address and TLS files that work from here"
        if (answer := self._asked("The provider server", ask, how)) is None:
            return self._listed(lambda name: {"type": "externalgrpc", **connection, "id": name})
        return {each.status.name: each for each in answer}

    def _asked(self, who: str, ask: Callable[[], list[DiscoveredGroup]], how: str) -> list[DiscoveredGroup] | None:
        if not self.ask_providers:
            self.notes.to_do.append(f"{who} was not asked about the node groups. Add --ask-providers to learn more.")
            return None
        try:
            return ask()
        except PoolctlError as error:
            self.notes.to_do.append(f"{who} could not be asked about the node groups: {error}. Run this again {how}.")
            return None

    def _listed(self, block: Callable[[str], dict[str, Any]]) -> Found:
        """The groups that Cluster Autoscaler names in its flags and its status."""
        reported = self.predecessor.reported_groups()
        if self.predecessor.flags.flag("node-group-auto-discovery") and not (reported or self.discovery):
            self.notes.to_do.append(
                "The groups that Cluster Autoscaler discovers are unknown. Its status ConfigMap lists them, but was "
                "not found. Name them with `poolctl init -- --nodes=MIN:MAX:NAME`."
            )
        self.bounds.update(self.predecessor.named_groups())
        return {
            name: DiscoveredGroup(block(name), GroupStatus(name, min_size=least, max_size=most))
            for name, (least, most) in (reported | self.bounds).items()
        }


def _given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}


def _check_connection(connection: dict[str, Any]) -> None:
    try:
        ExternalGrpcProvider.model_validate({"type": "externalgrpc", "id": "any", **connection})
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][-1]).replace("timeout", "grpc_timeout")
        raise InputError(f"--cloud-config: {key}: {problem['msg'].removeprefix('Value error, ')}") from error


def _cluster_api_entry(wanted: cluster_api.Filter, clusters: set[str]) -> dict[str, Any]:
    """Narrowed to the one cluster that was found, so that poolctl needs rights in one namespace only."""
    namespace, _, name = min(clusters).partition("/") if len(clusters) == 1 else ("", "", "")
    if wanted.namespace not in ("", namespace) or wanted.cluster_name not in ("", name):
        namespace, name = wanted.namespace, wanted.cluster_name
    return {"type": "clusterapi", **_given(namespace=namespace, clusterName=name, labels=dict(wanted.labels))}


def _tag_set(text: str) -> dict[str, str]:
    if not text.startswith("asg:tag=") or text == "asg:tag=":
        raise ValueError("must be asg:tag=KEY[=VALUE],...")
    entries = [each.partition("=") for each in text.removeprefix("asg:tag=").split(",")]
    if not all(key.strip() for key, _, _ in entries):
        raise ValueError("has an empty tag")
    return {key.strip(): value.strip() for key, _, value in entries}


def _filter(text: str) -> cluster_api.Filter:
    entries = [each.partition("=") for each in text.removeprefix("clusterapi:").split(",") if each]
    if not text.startswith("clusterapi:") or not all(equals for _, equals, _ in entries):
        raise ValueError("must be clusterapi:KEY=VALUE,...")
    labels = {key: value for key, _, value in entries}
    return cluster_api.Filter(labels.pop("namespace", ""), labels.pop("clusterName", ""), labels)


def _cluster_api_block(name: str, place: dict[str, Any]) -> dict[str, Any]:
    parts = name.split("/")
    if len(parts) != 3 or parts[0] not in cluster_api.KINDS:
        return {}
    return {"type": "clusterapi", **dict(zip(("kind", "namespace", "name"), parts, strict=True)), **place}
