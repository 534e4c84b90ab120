"""The reservations and headroom that are asked for by objects in the cluster, and not by the config."""

from msgspec import Struct

from poolctl.model.frozen import NO_LABELS, Labels
from poolctl.model.resources import NO_RESOURCES, Resources
from poolctl.model.times import Instant

TEAM_RESERVATIONS = "teamReservations"  # the setting under which CapacityGroup resources must be readable


class ReservationStatus(Struct, frozen=True):
    """What poolctl tells a team. Counts are slots."""

    observed_generation: int = 0
    controller: str = ""  # the namespace of the instance of poolctl that wrote it
    accepted: str = ""  # the spec that is in force, which is an earlier one after an edit has been refused
    ready: bool = False
    reason: str = ""
    message: str = ""
    since: Instant = 0.0  # when `ready` last changed
    reserved: int = 0
    used: int = 0
    lent: int = 0
    missing: int = 0
    used_resources: Labels = NO_LABELS  # quantities
    idle_cost_per_hour: float | None = None


class TeamReservation(Struct, frozen=True):
    """A CapacityGroup resource."""

    namespace: str
    name: str
    uid: str = ""
    created: Instant = 0.0
    revision: int = 0  # its resourceVersion until it is accepted, which orders those made within one second
    generation: int = 0
    deleting: bool = False
    spec: str = ""  # JSON, which config/team_spec.py reads
    problem: str = ""  # why it has no spec
    status: ReservationStatus = ReservationStatus()

    @property
    def key(self) -> str:
        """Also its name as a capacity group."""
        return f"{self.namespace}/{self.name}"


class CapacityBuffer(Struct, frozen=True):
    """Cluster Autoscaler's way of asking for headroom."""

    namespace: str
    name: str
    template: str = ""  # a PodTemplate in its namespace
    workload_kind: str = ""  # with `workload`, what its scalableRef names
    workload: str = ""
    replicas: int | None = None
    percentage: int | None = None
    limits: Resources = NO_RESOURCES
    active: bool = True  # False for another provisioning strategy, and once it is being deleted
    problem: str = ""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"
