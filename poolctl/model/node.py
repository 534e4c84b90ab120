"""A node, reduced to what the planner reads. The same type stands for real, ordered and imagined nodes."""

from msgspec import Struct

from poolctl.model import keys
from poolctl.model.devices import DeviceSet
from poolctl.model.frozen import NO_LABELS, FrozenMap, Labels
from poolctl.model.notices import Notice
from poolctl.model.resources import NO_RESOURCES, Resources
from poolctl.model.taints import Taint
from poolctl.model.times import Instant

NO_VOLUME_LIMITS: FrozenMap[int] = FrozenMap()


class Node(Struct, frozen=True, gc=False):
    name: str
    allocatable: Resources = NO_RESOURCES
    labels: Labels = NO_LABELS
    annotations: Labels = NO_LABELS  # only keys.NODE_ANNOTATION_PREFIXES
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    uid: str = ""
    provider_id: str = ""
    created: Instant = 0.0
    deleting: bool = False
    ready: bool = True
    ready_changed: Instant | None = None  # when the Ready condition last changed; None if there is no such time
    pressures: tuple[str, ...] = ()  # MemoryPressure, DiskPressure and PIDPressure, where true
    # Attach limits by CSI driver, for a node that does not exist yet. A real node's are in its CSINode.
    volume_limits: FrozenMap[int] = NO_VOLUME_LIMITS
    # When the cloud picks a new node's zone or type: each node that it could become. `labels` has what they share.
    alternatives: tuple["Node", ...] = ()
    features: tuple[str, ...] = ()  # status.declaredFeatures
    # The largest volume that its own disks will hold, by storage class, until its driver reports that.
    storage: FrozenMap[int] = FrozenMap()
    faults: tuple[tuple[str, Instant], ...] = ()  # the conditions of model/faults.py that report one, and since when
    notice: Notice | None = None  # what its conditions announce; snapshot/notices.py adds the other sources
    devices: tuple[DeviceSet, ...] = ()  # what its drivers will publish. A real node's are in its ResourceSlices

    def label(self, *aliases: str) -> str | None:
        for key in aliases:
            if key in self.labels:
                return self.labels[key]
        return None

    @property
    def zone(self) -> str:
        return self.labels.get(keys.ZONE) or self.label(*keys.ZONES) or ""

    @property
    def machine_type(self) -> str:
        return self.labels.get(keys.INSTANCE_TYPE) or self.label(*keys.INSTANCE_TYPES) or ""
