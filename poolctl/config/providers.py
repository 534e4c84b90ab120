"""The `provider` block of a node group."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, PlainValidator, SerializeAsAny, model_validator

from poolctl.config.values import Count, Duration, PositiveDuration, Section, Text, near_match, quoted

ENTRY_POINTS = "poolctl.providers"


class ProviderSection(Section):
    @property
    def target(self) -> tuple[str, ...] | None:
        """What it resizes. Two node groups with the same target overlap."""
        return None


class SimulatedProvider(ProviderSection):
    type: Literal["simulated"]
    target_size: Count | None = None
    boot_time: Duration = 0.0
    stock: Count | None = None


class AwsProvider(ProviderSection):
    type: Literal["aws"]
    auto_scaling_group: Text
    region: Text | None = None  # unset: as boto3 finds it
    timeout: PositiveDuration = 10.0

    @property
    def target(self) -> tuple[str, ...]:
        return self.type, self.region or "", self.auto_scaling_group


def _object_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", text):
        raise ValueError(f"{quoted(text)} is not a Kubernetes name; use lower-case letters, digits, '-' or '.'")
    return text


ObjectName = Annotated[Text, AfterValidator(_object_name)]


class ClusterApiProvider(ProviderSection):
    type: Literal["clusterapi"]
    kind: Literal["MachineDeployment", "MachineSet", "MachinePool"] = "MachineDeployment"
    namespace: ObjectName
    name: ObjectName
    # The management cluster. With neither, it is the cluster that the nodes join.
    kubeconfig: Text | None = None
    context: Text | None = None

    @property
    def target(self) -> tuple[str, ...]:
        return self.type, self.kubeconfig or "", self.context or "", self.kind, self.namespace, self.name


def _host_and_port(text: str) -> str:
    match = re.fullmatch(r"(?:\[[^\s/\]]+\]|[^\s/:\[\]]+):([0-9]{1,5})", text)
    if not match or not 0 < int(match[1]) < 2**16:
        raise ValueError(f"{quoted(text)} is not an address; write HOST:PORT, like provider.kube-system.svc:8086")
    return text


Address = Annotated[Text, AfterValidator(_host_and_port)]


class GrpcTls(Section):
    """Paths of PEM files, under the names that Cluster Autoscaler's cloud config uses."""

    cacert: Text
    cert: Text | None = None
    key: Text | None = None

    @model_validator(mode="after")
    def _cert_and_key_go_together(self) -> Self:
        if (self.cert is None) != (self.key is None):
            raise ValueError("mutual TLS needs both cert and key")
        return self


class ExternalGrpcProvider(ProviderSection):
    type: Literal["externalgrpc"]
    address: Address
    id: Text
    tls: GrpcTls | None = None
    timeout: PositiveDuration = 5.0

    @property
    def target(self) -> tuple[str, ...]:
        return self.type, self.address, self.id


def _installed(name: str) -> str:
    from importlib.metadata import entry_points

    installed = entry_points(group=ENTRY_POINTS).names
    if name not in installed:
        raise ValueError(f"unknown provider {quoted(name)}{near_match(name, {*BUILT_IN, *installed})}")
    return name


class PluginProvider(ProviderSection):
    """A provider from another package, which checks its own options."""

    model_config = ConfigDict(extra="allow")

    type: Annotated[Text, AfterValidator(_installed)]

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


Provider = SimulatedProvider | AwsProvider | ClusterApiProvider | ExternalGrpcProvider | PluginProvider
BUILT_IN: dict[str, type[Provider]] = {
    "simulated": SimulatedProvider,
    "aws": AwsProvider,
    "clusterapi": ClusterApiProvider,
    "externalgrpc": ExternalGrpcProvider,
}


def section_for(block: Mapping[str, Any]) -> type[Provider]:
    return BUILT_IN.get(str(block.get("type")), PluginProvider)


def _provider(block: object) -> object:
    if isinstance(block, ProviderSection):
        return block
    if not isinstance(block, Mapping):
        raise ValueError("must be a mapping, like {type: simulated}")
    return section_for(block).model_validate(block, by_name=False)


ProviderEntry = Annotated[Provider, PlainValidator(_provider), SerializeAsAny()]
