"""Node groups that exist only as a tag on the instances that poolctl has launched for them."""

import math
import time
import uuid
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

from msgspec.structs import replace

from poolctl.config.providers import Ec2Provider
from poolctl.config.schema import NodeGroup, Pool
from poolctl.model import keys
from poolctl.model.catalogue import Catalogue, Shortage
from poolctl.model.groups import GroupStatus
from poolctl.model.node import Node
from poolctl.model.offerings import ANY_OFFERING, OfferingKey
from poolctl.providers.aws.api import Aws
from poolctl.providers.base import (
    MOST_FALLBACKS,
    Launch,
    Launched,
    NotNow,
    Provider,
    ProviderContext,
    ProviderError,
    needs_growth,
    require_unchanged,
    settings_of,
)
from poolctl.providers.batches import PARALLEL_CALLS
from poolctl.providers.ec2.catalogue import (
    InstanceType,
    allowed_offerings,
    catalogue_of,
    name_filter,
    read_instance_types,
)
from poolctl.providers.ec2.fleets import Fleets, Source
from poolctl.providers.ec2.instances import Instance, Instances
from poolctl.providers.ec2.leftovers import Leftovers
from poolctl.providers.ec2.refreshed import Refreshed
from poolctl.providers.ec2.setup import Setup, Setups
from poolctl.providers.ec2.shortages import Shortages
from poolctl.providers.recent import Unanswered
from poolctl.providers.registration import Registered

_TYPES_LIFETIME = 6 * 3600.0
_SETUP_LIFETIME = 60.0  # it has the subnets' free addresses
# Only a process's first cycle waits for those two, and for less than the time that a provider has to answer.
_FIRST_WAIT = 8.0
_SWEEP_EVERY = 300.0
# Why an instance ends that EC2 had said it launched.
_FAILED_START = (
    "Server.InsufficientInstanceCapacity",
    "Server.InternalError",
    "Client.InternalError",
    "Client.Invalid",
    "Client.VolumeLimitExceeded",
)

# A reload of the config makes new providers, which should not have to list 1,400 types again.
_instance_types: dict[Hashable, Refreshed[dict[str, InstanceType]]] = {}


class _Group:
    def __init__(self, pool: Pool, spec: NodeGroup) -> None:
        assert spec.choose
        self.pool, self.spec, self.choose = pool, spec, spec.choose
        self.setup: Refreshed[Setup] = Refreshed(_SETUP_LIFETIME)
        self._catalogue = Catalogue(complete=True)
        self._made_from: object = None
        self.has_offerings = False

    def catalogue(self, types: dict[str, InstanceType] | None) -> Catalogue:
        if types is not None and (setup := self.setup.value):
            zones = {each.zone: each.zone_id for each in setup.subnets}
            if self._made_from != (inputs := (types, setup.image, zones)):
                self._catalogue, self._made_from = catalogue_of(types, self.choose, setup.image, zones), inputs
                self.has_offerings = any(self.offerings(ANY_OFFERING))
        return self._catalogue

    def offerings(self, wanted: OfferingKey) -> Iterator[OfferingKey]:
        shared = self.setup.value.node.labels if self.setup.value else {}
        labels = {keys.OS: "linux", **shared, **self.pool.labels, **self.spec.labels}
        for each in allowed_offerings(self._catalogue, self.choose, labels):
            if all(part in ("", value) for part, value in zip(wanted, each, strict=True)):
                yield each


class Ec2Fleets(Provider):
    repeats_launches = True

    def __init__(self, groups: Sequence[NodeGroup], context: ProviderContext) -> None:
        super().__init__(groups, context)
        settings = settings_of(groups[0], Ec2Provider)
        self._aws = Aws(settings.region, settings.timeout)
        self._groups = {g.name: _Group(pool, g) for pool, g in context.config.node_groups if g.name in self.groups}
        self._globs = name_filter([glob for each in self._groups.values() for glob in each.choose.machine_types])
        self._instances, self._setups = Instances(self._aws, settings.cluster, context), Setups(self._aws)
        self._shortages, self._unanswered = Shortages(), Unanswered()
        self._fleets = Fleets(self._aws, self._instances, self._shortages, context.before_write)
        self._leftovers = Leftovers(self._aws, self._instances, context)
        self._first_deadline: float | None = None
        self._next_sweep = math.inf  # until the first read

    @classmethod
    def endpoint(cls, group: NodeGroup) -> Hashable:
        settings = settings_of(group, Ec2Provider)
        return settings.region, settings.timeout, settings.cluster

    def prepare(self, timeout: float) -> None:
        self._first_deadline = time.monotonic() + timeout
        self._refresh()

    def read(self) -> list[GroupStatus]:
        types, instances = self._refresh(), self._instances.read()
        self._next_sweep = 0.0 if self._next_sweep == math.inf else self._next_sweep
        return [self._status(group, types, instances) for group in self._groups.values()]

    def grow(self, group: str, seen: int, target: int) -> None:
        if needs_growth(self._size(group), seen, target) and not self.launch(group, seen, ANY_OFFERING, target - seen):
            raise ProviderError("EC2 launched nothing")

    def launch(self, group: str, seen: int, offering: OfferingKey, count: int) -> list[str]:
        with self._unanswered.sending(group):
            [result] = self.launch_all(group, seen, [Launch(uuid.uuid4().hex, (offering,), count)])
        if result.error and not result.machines:
            raise result.error
        return list(result.machines)

    def launch_all(self, group: str, seen: int | None, launches: Sequence[Launch]) -> Iterator[Launched]:
        # A smaller size is a spot machine lost or a listing that lags, and neither makes these machines less needed.
        if seen is not None and (size := self._size(group)) > seen:
            require_unchanged(size, seen)
        types, own = self._refresh().value, self._groups[group]
        if not (setup := own.setup.value) or types is None:
            raise NotNow(own.setup.error or "its launch template and machine types have not been read yet")
        own.catalogue(types)
        launch = partial(self._fleets.launch, Source(group, setup, types, self._tags(own)), again=seen is None)
        with ThreadPoolExecutor(PARALLEL_CALLS, "ec2-launch") as threads:
            answers = [threads.submit(launch, each) for each in [_named(own, each) for each in launches]]
        return iter([answer.result() for answer in answers])

    def cancel(self, group: str, seen: int, target: int) -> int:
        """An instant fleet leaves nothing unfilled."""
        return self._size(group)

    def check_removal(self, group: str, provider_id: str, node: Node | None, leaving: int) -> None:
        if not self._instances.find(group, provider_id):
            raise ProviderError(f"{provider_id or 'a node with no providerID'} was not launched for {group} by poolctl")

    def remove(self, group: str, provider_id: str, node: Node | None) -> None:
        if (instance := self._instances.find(group, provider_id)) and instance.alive:
            if not node:
                Registered(self.context).require_absent(provider_id)
            self._instances.terminate(instance)

    def catch_up(self) -> float:
        if time.time() >= self._next_sweep:
            self._next_sweep = time.time() + _SWEEP_EVERY
            self._leftovers.end_instances()
            setups = {name: each.setup.value for name, each in self._groups.items() if each.setup.value}
            for name in self._leftovers.unused_templates(setups):
                self._fleets.delete_template(name)
        return math.inf

    def close(self) -> None:
        self._aws.close()

    def _size(self, group: str) -> int:
        return sum(each.alive for each in self._instances.own(group))

    def _tags(self, group: _Group) -> dict[str, str]:
        return settings_of(group.spec, Ec2Provider).tags | self._instances.tags(group.spec.name)

    def _refresh(self) -> Refreshed[dict[str, InstanceType]]:
        self._first_deadline = self._first_deadline or time.monotonic() + _FIRST_WAIT
        types = _instance_types.setdefault((self._aws.endpoint("ec2"), self._globs), Refreshed(_TYPES_LIFETIME))
        types.refresh(lambda: read_instance_types(self._aws, self._globs))
        for each in self._groups.values():
            each.setup.refresh(partial(self._setups.read, each.pool, each.spec, self._tags(each)))
        types.await_first(self._first_deadline)
        for each in self._groups.values():
            each.setup.await_first(self._first_deadline)
        return types

    def _status(
        self, group: _Group, types: Refreshed[dict[str, InstanceType]], instances: Sequence[Instance]
    ) -> GroupStatus:
        name, setup, owner = group.spec.name, group.setup.value, self._instances.owner
        own = [each for each in instances if (each.owner, each.group) == (owner, name)]
        fault = group.setup.error or types.error
        if fault and not own and (not setup or types.value is None):
            return GroupStatus(name, error=fault)
        revision = setup.revision if setup else ""
        status = GroupStatus(
            name,
            target_size=sum(each.alive for each in own),
            machines=tuple(each.machine(revision) for each in own),
            revision=revision,
            template=setup.node if setup else None,
            launch_by=("machineType", "zone", "capacityType"),
            catalogue=group.catalogue(types.value),
        )
        if not setup or types.value is None:
            shortages = [Shortage(fault or "its machine types are still being read from EC2", "setup")]
        elif not group.has_offerings:
            zones = ", ".join(sorted({each.zone for each in setup.subnets}))
            what = f"its image is for {setup.image.architecture}, and its subnets are in {zones}"
            shortages = [Shortage(f"EC2 offers nothing that its `choose` allows: {what}", "setup")]
        else:
            shortages = [*self._shortages.of(setup.subnets), *_failed_starts(own)]
        warnings = [fault, *(each.message for each in shortages), *self._strays(name, instances)]
        return replace(status, shortages=tuple(shortages), warnings=tuple(filter(None, dict.fromkeys(warnings))))

    def _strays(self, group: str, instances: Sequence[Instance]) -> Iterator[str]:
        cluster = self._instances.owner.partition("/")[0]
        others = Counter(each.owner for each in instances if each.alive and each.group == group)
        for owner, count in sorted(others.items()):
            if owner != self._instances.owner and owner.startswith(f"{cluster}/"):
                yield f"{count} instances with its name belong to the poolctl in namespace {owner.partition('/')[2]}"
        for name, count in sorted(Counter(each.group for each in self._leftovers.without_group(instances)).items()):
            yield f"{count} instances are of {name}, which the config no longer has; their nodes are left alone"


def _named(group: _Group, launch: Launch) -> Launch:
    """What a launch leaves open is filled in with the smallest machines, since a provider knows no prices."""
    if all(map(all, launch.offerings)):
        return launch
    if not (offerings := tuple(islice(group.offerings(launch.offerings[0]), MOST_FALLBACKS))):
        raise ProviderError(f"EC2 does not offer {launch.offerings[0]} that its `choose` allows")
    return launch._replace(offerings=offerings)


def _failed_starts(own: Sequence[Instance]) -> Iterator[Shortage]:
    """A shortage for each offering whose instances EC2 ended as they started, as for a volume key that is refused.

    Without one, they would be launched again in every cycle.
    """
    failed = {each.offering: each.cause for each in own if not each.alive and each.cause.startswith(_FAILED_START)}
    for offering, cause in failed.items():
        if cause.startswith("Client."):
            yield Shortage(f"EC2 ended an instance as it started ({cause}); check the template's volumes", "setup")
        else:
            yield Shortage(f"EC2 ended {offering} as it started ({cause})", "stock", *offering)
