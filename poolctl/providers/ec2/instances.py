"""Which instances are poolctl's own, and which of them exist, although EC2's listings lag behind its writes."""

import threading
import time
from dataclasses import dataclass, replace
from functools import cached_property

from poolctl.kube.client import api_path
from poolctl.kube.errors import ApiError
from poolctl.model import keys
from poolctl.model.groups import Machine
from poolctl.model.offerings import OfferingKey
from poolctl.providers.aws.api import Aws, Record, error_code
from poolctl.providers.base import LISTING_LAG, NotNow, ProviderContext, ProviderError
from poolctl.providers.ec2.refreshed import Refreshed

CLUSTER_TAG = "poolctl.io/cluster"
OWNER_TAG = "poolctl.io/owner"
GROUP_TAG = keys.NODE_GROUP
TOKEN_TAG = "poolctl.io/launch"
REVISION_TAG = "poolctl.io/template"
_SYSTEM = "metadata.name=kube-system"
# Tags get copied, as by the console's "Launch more like this". One of these shows who really has the instance.
_OTHER_OWNERS = ("aws:autoscaling:groupName", "karpenter.sh/nodeclaim", "karpenter.sh/nodepool")
# botocore takes some milliseconds to parse each instance. More than this many are listed off the cycle's path.
_FEW = 300
_RELIST_AFTER = 45.0
# What was written since a listing is remembered for only LISTING_LAG, and not at all if another replica wrote it.
_OLDEST = LISTING_LAG / 2


@dataclass(frozen=True)
class Instance:
    id: str
    group: str
    offering: OfferingKey
    launched: float
    token: str = ""
    owner: str = ""
    state: str = "pending"
    cause: str = ""  # EC2's code for why it ended
    revision: str = ""  # see Setup

    @property
    def provider_id(self) -> str:
        return f"aws:///{self.offering.zone}/{self.id}"

    @property
    def alive(self) -> bool:
        return self.state not in ("shutting-down", "terminated")

    def machine(self, revision: str) -> Machine:
        """`revision` is its group's."""
        drifted = revision and self.revision and revision != self.revision
        return Machine(
            self.provider_id,
            "deleting" if not self.alive else "creating" if self.state == "pending" else "running",
            self.launched,
            *self.offering,
            drift=f"it was launched from {self.revision}, and its group now has {revision}" if drifted else "",
        )


class Instances:
    """poolctl's instances of one cluster in one region."""

    def __init__(self, aws: Aws, cluster: str, context: ProviderContext) -> None:
        self._aws, self._cluster, self._context = aws, cluster, context
        self._listed: Refreshed[list[Instance]] = Refreshed(_RELIST_AFTER)
        self._lock = threading.Lock()
        # By id, with when it was written: what a listing may not show yet.
        self._written: dict[str, tuple[float, Instance]] = {}

    @cached_property
    def owner(self) -> str:
        """Two clusters may share a name, or a config. They do not share this, nor do two poolctls in one cluster."""
        try:
            # poolctl may list namespaces, but not get one.
            found = self._context.client.list(api_path("v1", "namespaces"), query={"fieldSelector": _SYSTEM})
        except ApiError as error:
            raise NotNow(f"cannot tell which cluster this is: {error}") from error
        if not found:
            raise ProviderError("the cluster has no namespace kube-system, whose uid tells its instances from others")
        return f"{found[0]['metadata']['uid']}/{self._context.namespace}"

    def tags(self, group: str) -> dict[str, str]:
        own = {CLUSTER_TAG: self._cluster, OWNER_TAG: self.owner, GROUP_TAG: group}
        return own | {f"kubernetes.io/cluster/{self._cluster}": "owned"}

    def read(self) -> list[Instance]:
        """Other owners' too. One that has ended stays for as long as its launch could pass for one not yet listed."""
        if len(self._listed.value or ()) <= _FEW or self._listed.age > _OLDEST:
            self._listed.put(self._list())
        self._listed.refresh(self._list)
        if self._listed.error:
            raise ProviderError(self._listed.error)
        return self._corrected(self._listed.value or [])

    def own(self, group: str) -> list[Instance]:
        return [each for each in self.read() if (each.owner, each.group) == (self.owner, group)]

    def launched_by(self, token: str) -> list[Instance]:
        listed = {each.id: each for each in self._list(**{f"tag:{TOKEN_TAG}": token})}
        with self._lock:
            known = {each.id: each for _, each in self._written.values()} | listed
        return [each for each in known.values() if (each.owner, each.token) == (self.owner, token)]

    def find(self, group: str, provider_id: str) -> Instance | None:
        """Read afresh. None unless it is this group's own."""
        wanted = provider_id.rpartition("/")[2]
        found = self._corrected(self._list(**{"instance-id": wanted})) if wanted else []
        return next((each for each in found if (each.id, each.owner, each.group) == (wanted, self.owner, group)), None)

    def note(self, instance: Instance) -> None:
        with self._lock:
            known = self._written.get(instance.id)
            if not known or known[1].alive:
                self._written[instance.id] = time.time(), instance

    def terminate(self, instance: Instance) -> None:
        try:
            self._aws.write(self._context.before_write, "terminate_instances", service="ec2", InstanceIds=[instance.id])
        except ProviderError as error:
            if error_code(error) == "InvalidInstanceID.NotFound":
                raise NotNow(f"EC2 does not know the instance {instance.id} yet") from error
            raise
        self.note(replace(instance, state="shutting-down"))

    def _corrected(self, listed: list[Instance]) -> list[Instance]:
        since = time.time() - LISTING_LAG
        with self._lock:
            self._written = {key: entry for key, entry in self._written.items() if entry[0] > since}
            written = {key: instance for key, (_, instance) in self._written.items()}
        ended = {key for key, instance in written.items() if not instance.alive}
        found = written | {each.id: each for each in listed if each.id not in ended or not each.alive}
        return [
            each
            for _, each in sorted(found.items())
            if each.state != "terminated" or (each.launched > since and each.id not in ended)
        ]

    def _list(self, **filters: str) -> list[Instance]:
        filters[f"tag:{CLUSTER_TAG}"] = self._cluster
        request = {
            "Filters": [{"Name": name, "Values": [value]} for name, value in filters.items()],
            "MaxResults": 1000,
        }
        reservations = self._aws.pages("ec2", "describe_instances", "Reservations", required=True, **request)
        found = (_instance(record, self._cluster) for each in reservations for record in each.get("Instances", ()))
        return list(filter(None, found))


def tags_of(record: Record) -> dict[str, str]:
    return {each["Key"]: each.get("Value", "") for each in record.get("Tags", ())}


def tag_list(tags: dict[str, str]) -> list[Record]:
    return [{"Key": key, "Value": value} for key, value in sorted(tags.items())]


def _instance(record: Record, cluster: str) -> Instance | None:
    tags = tags_of(record)
    if tags.get(CLUSTER_TAG) != cluster or any(key in tags for key in _OTHER_OWNERS):
        return None
    capacity_type = "spot" if record.get("InstanceLifecycle") == "spot" else "on-demand"
    return Instance(
        record["InstanceId"],
        tags.get(GROUP_TAG, ""),
        OfferingKey(record["InstanceType"], record["Placement"]["AvailabilityZone"], capacity_type),
        record["LaunchTime"].timestamp(),
        tags.get(TOKEN_TAG, ""),
        tags.get(OWNER_TAG, ""),
        record["State"]["Name"],
        record.get("StateReason", {}).get("Code", ""),
        tags.get(REVISION_TAG, ""),
    )
