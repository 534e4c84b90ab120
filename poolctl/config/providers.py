"""The `provider` block of a node group."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, PlainValidator, SerializeAsAny

from poolctl.config.values import Count, Duration, Section, Text, near_match, quoted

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

    @property
    def target(self) -> tuple[str, ...]:
        return self.type, self.auto_scaling_group


class ClusterApiProvider(ProviderSection):
    type: Literal["clusterapi"]
    kind: Literal["MachineDeployment", "MachineSet", "MachinePool"] = "MachineDeployment"
    namespace: Text
    name: Text

    @property
    def target(self) -> tuple[str, ...]:
        return self.type, self.kind, self.namespace, self.name


class ExternalGrpcProvider(ProviderSection):
    type: Literal["externalgrpc"]
    address: Text
    id: Text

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
