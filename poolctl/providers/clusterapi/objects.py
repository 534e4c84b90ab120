"""Cluster API's objects, with the fields that poolctl reads in v1beta1 and v1beta2."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from poolctl.model.selectors import LabelSelector, Requirement
from poolctl.model.taints import Taint

GROUP = "cluster.x-k8s.io"
DELETE_MARK = f"{GROUP}/delete-machine"
OUR_MARK = "poolctl"


class _Wire(Struct, rename="camel"):
    pass


class Reference(_Wire):
    kind: str = ""
    name: str = ""
    api_version: str = ""  # in v1beta1
    api_group: str = ""  # in v1beta2


class Metadata(_Wire):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: Annotated[datetime, Meta(tz=True)] | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[Reference] = []


class Bootstrap(_Wire):
    config_ref: Reference = field(default_factory=Reference)


class MachineSpec(_Wire):
    provider_id: str = field(default="", name="providerID")
    version: str = ""
    failure_domain: str = ""
    infrastructure_ref: Reference = field(default_factory=Reference)
    bootstrap: Bootstrap = field(default_factory=Bootstrap)
    taints: list[Taint] = []


class MachineStatus(_Wire):
    phase: str = ""
    node_ref: Reference | None = None
    failure_message: str = ""
    deprecated: dict[str, dict[str, Any]] = {}


class CapiMachine(_Wire):
    metadata: Metadata
    spec: MachineSpec = field(default_factory=MachineSpec)
    status: MachineStatus = field(default_factory=MachineStatus)

    @property
    def provisional_id(self) -> str:
        return f"clusterapi://{self.metadata.namespace}/{self.metadata.name}"

    @property
    def id(self) -> str:
        return self.spec.provider_id or self.provisional_id

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def mark(self) -> str | None:
        return self.metadata.annotations.get(DELETE_MARK)

    @property
    def failure(self) -> str:
        """Why it will never get a node."""
        if self.status.node_ref:
            return ""
        message = self.status.failure_message or self.status.deprecated.get("v1beta1", {}).get("failureMessage")
        return str(message or ("it is in the phase Failed" if self.status.phase == "Failed" else ""))


class Selector(_Wire):
    match_labels: dict[str, str] = {}
    match_expressions: list[Requirement] = []

    def selects(self, labels: dict[str, str]) -> bool:
        selector = LabelSelector.of(self.match_labels, self.match_expressions)
        return bool(selector.requirements) and selector.matches(labels)


class Template(_Wire):
    metadata: Metadata = field(default_factory=Metadata)
    spec: MachineSpec = field(default_factory=MachineSpec)


class ScalableSpec(_Wire):
    cluster_name: str = ""
    replicas: int | None = None
    paused: bool = False
    selector: Selector = field(default_factory=Selector)
    template: Template = field(default_factory=Template)
    provider_ids: list[str] = field(default_factory=list, name="providerIDList")
    failure_domains: list[str] = []


class Condition(_Wire):
    type: str = ""
    status: str = ""


class NewerStatus(_Wire):
    conditions: list[Condition] = []


class ScalableStatus(_Wire):
    replicas: int = 0
    updated_replicas: int | None = None  # in v1beta1
    up_to_date_replicas: int | None = None  # in v1beta2
    conditions: list[Condition] = []
    newer: NewerStatus = field(default_factory=NewerStatus, name="v1beta2")  # where v1beta1 shows v1beta2's

    def holds(self, condition: str) -> bool:
        return Condition(condition, "True") in (*self.conditions, *self.newer.conditions)


class Scalable(_Wire):
    """A MachineDeployment, MachineSet or MachinePool."""

    metadata: Metadata
    spec: ScalableSpec = field(default_factory=ScalableSpec)
    status: ScalableStatus = field(default_factory=ScalableStatus)


class ClusterSpec(_Wire):
    paused: bool = False


class CapiCluster(_Wire):
    metadata: Metadata
    spec: ClusterSpec = field(default_factory=ClusterSpec)


class InfrastructureStatus(_Wire):
    capacity: dict[str, str | int | float] = {}
    node_info: dict[str, str] = {}


class InfrastructureTemplate(_Wire):
    status: InfrastructureStatus = field(default_factory=InfrastructureStatus)
