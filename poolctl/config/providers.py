"""The `provider` block of a node group."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, PlainValidator, SerializeAsAny, model_validator

from poolctl.config.values import (
    AnyText,
    Count,
    Duration,
    OneOrMore,
    PositiveDuration,
    Section,
    Text,
    near_match,
    quoted,
)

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
    image: Text | None = None  # any word; a node that was launched with another has drifted


class AwsProvider(ProviderSection):
    type: Literal["aws"]
    auto_scaling_group: Text
    region: Text | None = None  # unset: as boto3 finds it
    timeout: PositiveDuration = 10.0

    @property
    def target(self) -> tuple[str, ...]:
        return self.type, self.region or "", self.auto_scaling_group


def _matching(pattern: str, what: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{quoted(text)} is not {what}")
        return text

    return AfterValidator(check)


# Karpenter ends the instances that have its tags and that it does not know.
_RESERVED_TAGS = ("aws:", "poolctl.io/", "kubernetes.io/cluster/", "karpenter.sh/", "karpenter.k8s.aws/")
# EC2 allows 50 on a resource, and poolctl adds its own.
_MAX_TAGS = 40


def is_reserved_tag(key: str) -> bool:
    return key.lower().startswith(_RESERVED_TAGS)


def _own_tags(tags: dict[str, str]) -> dict[str, str]:
    if len(tags) > _MAX_TAGS:
        raise ValueError(f"has more tags than the limit of {_MAX_TAGS}")
    for key, value in tags.items():
        if is_reserved_tag(key):
            raise ValueError(f"the tag {quoted(key)} says who owns an instance, so it cannot be set here")
        if len(key) > 128 or len(value) > 256:
            raise ValueError(f"the tag {quoted(key)} is too long; EC2 allows 128 characters, and 256 in a value")
    return tags


class Ec2Provider(ProviderSection):
    type: Literal["ec2"]
    cluster: Annotated[Text, _matching(r"[0-9A-Za-z][-A-Za-z0-9_.]{0,99}", "a cluster's name")]
    launch_template: Annotated[Text, _matching(r"[-A-Za-z0-9_()./]{3,128}", "a launch template's name or id")]
    launch_template_version: Annotated[
        Text, _matching(r"\$Default|\$Latest|[1-9][0-9]{0,9}", "a version; write a number, $Default or $Latest")
    ] = "$Default"
    subnets: OneOrMore[Annotated[Text, _matching("subnet-[0-9a-f]{8,17}", "a subnet's id, like subnet-0a1b2c3d")]] = ()
    subnet_tags: dict[Text, AnyText] = Field(default_factory=dict)  # "" or "*" is any value
    image_family: Literal["AL2023", "Bottlerocket", "Custom"] | None = None  # unset: by the user data, or the image
    tags: Annotated[dict[Text, AnyText], AfterValidator(_own_tags)] = Field(default_factory=dict)
    region: Text | None = None
    timeout: PositiveDuration = 30.0  # a large fleet takes EC2 many seconds

    @property
    def names_template_by_id(self) -> bool:
        return bool(re.fullmatch("lt-[0-9a-f]{8,17}", self.launch_template))

    @model_validator(mode="after")
    def _names_subnets_one_way(self) -> Self:
        if bool(self.subnets) == bool(self.subnet_tags):
            raise ValueError("needs either subnets or subnetTags" + (", not both" if self.subnets else ""))
        return self


def writes_user_data(provider: object) -> bool:
    return isinstance(provider, Ec2Provider) and provider.image_family != "Custom"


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


Provider = SimulatedProvider | AwsProvider | Ec2Provider | ClusterApiProvider | ExternalGrpcProvider | PluginProvider
BUILT_IN: dict[str, type[Provider]] = {
    "simulated": SimulatedProvider,
    "aws": AwsProvider,
    "ec2": Ec2Provider,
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
