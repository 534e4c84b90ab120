"""Work that is of no use in part: the PodGroups of gang schedulers, and Cluster Autoscaler's ProvisioningRequests."""

from msgspec import Struct

from poolctl.model.resources import NO_RESOURCES, Resources
from poolctl.model.times import Instant

# Classes of request.
CHECK_CAPACITY = "check-capacity.autoscaling.x-k8s.io"
ATOMIC_SCALE_UP = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"

# Types of condition.
ACCEPTED = "Accepted"
PROVISIONED = "Provisioned"
FAILED = "Failed"
BOOKING_EXPIRED = "BookingExpired"
CAPACITY_REVOKED = "CapacityRevoked"


class PodGroup(Struct, frozen=True):
    """Coscheduling's or Volcano's. Only Volcano's has the fields after `min_member`."""

    namespace: str
    name: str
    created: Instant = 0.0
    min_member: int = 0
    min_resources: Resources = NO_RESOURCES
    phase: str = ""
    queue: str = ""
    priority_class: str = ""


class Condition(Struct, frozen=True):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    since: Instant = 0.0


class PodSet(Struct, frozen=True):
    template: str  # the name of a PodTemplate in the request's namespace
    count: int


class ProvisioningRequest(Struct, frozen=True):
    namespace: str
    name: str
    uid: str = ""
    version: str = ""  # its resourceVersion, so that a status is never written over a newer one
    created: Instant = 0.0
    deleting: bool = False
    class_name: str = ""
    pod_sets: tuple[PodSet, ...] = ()
    no_retry: bool = False
    processor: str = ""  # the instance of Cluster Autoscaler that it is addressed to
    conditions: tuple[Condition, ...] = ()
    problem: str = ""  # why it could not be read

    @property
    def is_served(self) -> bool:
        """Whether it is for poolctl to answer."""
        ours = self.class_name == ATOMIC_SCALE_UP or (self.class_name == CHECK_CAPACITY and not self.processor)
        return ours and not self.deleting

    def holding(self, condition_type: str) -> Condition | None:
        """Its condition of that type, if that is True."""
        return next((each for each in self.conditions if (each.type, each.status) == (condition_type, "True")), None)


class GangAttempt(Struct, frozen=True, rename="camel", omit_defaults=True):
    """What the controller remembers of buying for one gang. It is stored before the first machine is ordered."""

    created: Instant  # of the gang's object, since a new one of the same name starts afresh
    began: Instant
    groups: tuple[str, ...] = ()  # those in which it bought
    classes: tuple[str, ...] = ()  # the fingerprints of its pods
    delivered: bool = False  # a node has come for it
    top_ups: int = 0  # purchases since then
    stalled: Instant | None = None  # when a group first fell short, or the gang no longer fitted
    ready: Instant | None = None  # when its room was there, if it had no pods by then
    ended: Instant | None = None  # when it was given up, and its nodes given back
    # These outlast one attempt.
    failures: int = 0
    avoided: tuple[str, ...] = ()  # groups in which nothing is bought for it before `retry`
    retry: Instant = 0.0
