"""The entries of `discovery`: where to look for node groups that the config does not name."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, PlainValidator, SerializeAsAny

from poolctl.config.providers import BUILT_IN, Address, GrpcTls, ObjectName, Provider
from poolctl.config.values import (
    AnyText,
    Integer,
    LabelKey,
    LabelMap,
    Name,
    OneOrMore,
    PositiveDuration,
    Section,
    Text,
    near_match,
    quoted,
)
from poolctl.model.frozen import Labels


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{quoted(text)} is not a regular expression: {error}") from None
    return text


class DiscoverySection(Section):
    """The keys that every type has say what becomes of the groups. The others say which groups, and how to ask."""

    connection_keys: ClassVar[tuple[str, ...]] = ()  # those that each group's provider block gets

    type: str
    pool: Name | None = None
    balance_similar_groups: bool = False
    startup_taints: tuple[LabelKey, ...] = ()
    priorities: dict[Integer, OneOrMore[Annotated[Text, AfterValidator(_pattern)]]] = Field(default_factory=dict)

    @property
    def search(self) -> str:
        """Equal for entries that find the same groups."""
        return self.model_dump_json(exclude=DiscoverySection.model_fields.keys() - {"type"})

    @property
    def connection(self) -> dict[str, Any]:
        """With the config file's keys."""
        return self.model_dump(mode="json", include=set(self.connection_keys), exclude_unset=True, exclude_none=True)

    def provider_for(self, group_id: str) -> Provider:
        block = {"type": self.type, **self.connection, **self._identity(group_id)}
        return BUILT_IN[self.type].model_validate(block)

    def priority_of(self, group_id: str) -> int:
        matching = (rank for rank, patterns in self.priorities.items() if any(re.search(p, group_id) for p in patterns))
        return max(matching, default=0)

    def _identity(self, group_id: str) -> dict[str, str]:
        raise NotImplementedError


def _some_tag(tags: dict[str, str]) -> dict[str, str]:
    if not tags:
        raise ValueError("must name a tag, or every Auto Scaling group of the account would be taken")
    return tags


class AwsDiscovery(DiscoverySection):
    connection_keys = ("region", "timeout")

    type: Literal["aws"]
    tags: Annotated[dict[Text, AnyText], AfterValidator(_some_tag)]  # an empty value matches any
    region: Text | None = None
    timeout: PositiveDuration = 10.0

    def _identity(self, group_id: str) -> dict[str, str]:
        return {"autoScalingGroup": group_id}


class ClusterApiDiscovery(DiscoverySection):
    connection_keys = ("kubeconfig", "context")

    type: Literal["clusterapi"]
    namespace: ObjectName | None = None
    cluster_name: Text | None = None
    labels: LabelMap = Field(default_factory=Labels)
    kubeconfig: Text | None = None
    context: Text | None = None

    def _identity(self, group_id: str) -> dict[str, str]:
        return dict(zip(("kind", "namespace", "name"), group_id.split("/"), strict=False))


class ExternalGrpcDiscovery(DiscoverySection):
    connection_keys = ("address", "tls", "timeout")

    type: Literal["externalgrpc"]
    address: Address
    tls: GrpcTls | None = None
    timeout: PositiveDuration = 5.0

    def _identity(self, group_id: str) -> dict[str, str]:
        return {"id": group_id}


Discovery = AwsDiscovery | ClusterApiDiscovery | ExternalGrpcDiscovery
SECTIONS: dict[str, type[Discovery]] = {
    "aws": AwsDiscovery,
    "clusterapi": ClusterApiDiscovery,
    "externalgrpc": ExternalGrpcDiscovery,
}


def _entry(block: object) -> object:
    if isinstance(block, DiscoverySection):
        return block
    if not isinstance(block, Mapping) or block.get("type") is None:
        raise ValueError(f"must be a mapping with a type: {', '.join(SECTIONS)}")
    if (kind := str(block["type"])) not in SECTIONS:
        raise ValueError(f"groups of type {quoted(kind)} cannot be discovered{near_match(kind, SECTIONS)}")
    return SECTIONS[kind].model_validate(block, by_name=False)


DiscoveryEntry = Annotated[Discovery, PlainValidator(_entry), SerializeAsAny()]
