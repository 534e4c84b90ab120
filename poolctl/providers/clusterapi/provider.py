"""Resizing Cluster API's groups.

A removal is two writes: mark the Machine, then lower the size. Nothing is remembered between them, because the
objects show how far it got. While a marked Machine lives, the size has been lowered for it exactly when the group
has more Machines than it wants.
"""

import contextlib
import functools
from collections.abc import Hashable, Sequence

from poolctl.config.providers import ClusterApiProvider
from poolctl.config.schema import NodeGroup
from poolctl.kube.client import KubeClient
from poolctl.model.groups import GroupStatus
from poolctl.model.node import Node
from poolctl.providers.base import (
    NotNow,
    Provider,
    ProviderContext,
    ProviderError,
    needs_growth,
    require_above_minimum,
    require_steady,
    require_within_maximum,
    settings_of,
    size_after_cancel,
)
from poolctl.providers.batches import read_each
from poolctl.providers.clusterapi.groups import MachineGroup
from poolctl.providers.clusterapi.management import Management
from poolctl.providers.clusterapi.objects import DELETE_MARK, OUR_MARK, CapiMachine
from poolctl.providers.discovery import Described
from poolctl.providers.kube_calls import KubeCalls, retry_conflicts
from poolctl.providers.recent import TEMPLATE_LIFETIME, Recent
from poolctl.providers.registration import Registered


class ClusterApi(Provider):
    writes_absolute_size = True

    def __init__(self, groups: Sequence[NodeGroup], context: ProviderContext) -> None:
        super().__init__(groups, context)
        settings = {group.name: settings_of(group, ClusterApiProvider) for group in groups}
        self._keys: dict[str, tuple[str, str]] = {name: (each.kind, each.name) for name, each in settings.items()}
        self._place = settings[groups[0].name]
        self._templates: Recent[Described] = Recent(TEMPLATE_LIFETIME)

    @classmethod
    def endpoint(cls, group: NodeGroup) -> Hashable:
        settings = settings_of(group, ClusterApiProvider)
        return settings.kubeconfig, settings.context, settings.namespace

    @functools.cached_property
    def _management(self) -> Management:
        client = self.context.client
        if self._place.kubeconfig or self._place.context:
            client = KubeClient.connect(self._place.kubeconfig, self._place.context)
        return Management(KubeCalls(client, self.context.before_write))

    def read(self) -> list[GroupStatus]:
        found = self._management.groups(self._place.namespace, self._keys.values())
        return read_each(self.groups, lambda group: self._status(group, _usable(found[self._keys[group]])))

    def grow(self, group: str, seen: int, target: int) -> None:
        def attempt() -> None:
            found = self._read(group)
            if needs_growth(found.size, seen, target):
                require_within_maximum(target, found.max_size)
                self._management.resize(found, target)

        retry_conflicts(attempt)

    def cancel(self, group: str, seen: int, target: int) -> int:
        found = retry_conflicts(lambda: self._drop_uncreated(group, seen, target))
        size = found.size
        registered = Registered(self.context) if found.failed else ()
        for machine in () if found.no_removal else found.failed:
            if size > max(target, found.min_size or 0) and machine.id not in registered:
                self.remove(group, machine.id, None)
                size -= 1
        return size

    def check_removal(self, group: str, provider_id: str, node: Node | None, leaving: int) -> None:
        found = self._read(group)
        if not (machine := _find(found, provider_id)):
            raise ProviderError(f"{provider_id or 'a node with no providerID'} is no Machine of {found}")
        if not found.is_going(machine):
            _require_removable(found, machine, leaving)

    def remove(self, group: str, provider_id: str, node: Node | None) -> None:
        newly_marked: list[CapiMachine] = []
        try:
            retry_conflicts(lambda: self._mark_and_lower(group, provider_id, node, newly_marked))
        except ProviderError:
            # The size is known to be unchanged, so the node may be given pods again. After an unknown outcome
            # the mark has to stay, or Cluster API would pick another Machine.
            for machine in newly_marked[:1]:
                with contextlib.suppress(ProviderError):
                    self._management.mark(machine, False)
            raise

    def _mark_and_lower(self, group: str, provider_id: str, node: Node | None, newly_marked: list[CapiMachine]) -> None:
        found = self._read(group)
        machine = _find(found, provider_id)
        if machine is None or found.is_going(machine):
            return
        if machine.id != provider_id:
            raise NotNow(f"Machine {machine.metadata.name} has come up since it was read")
        if node is None:
            if machine.status.node_ref:
                # Most likely the group belongs to another workload cluster.
                raise ProviderError(
                    f"Machine {machine.metadata.name} has the Node {machine.status.node_ref.name}, "
                    "which poolctl did not find or drain"
                )
            Registered(self.context).require_absent(provider_id)
        _require_removable(found, machine, 0)
        if machine.mark is None:
            newly_marked.append(machine)
            self._management.mark(machine, True)
        # These go only now, so that an earlier resize that lands late still finds a marked Machine.
        for other in _leftover_marks(found, machine):
            self._management.mark(other, False)
        self._management.resize(found, found.size - 1)

    def _drop_uncreated(self, group: str, seen: int, target: int) -> MachineGroup:
        """Give up the capacity that has no Machine yet, and return the group as that leaves it."""
        found = self._read(group)
        existing = max(len(found.alive), len(found.scalable.spec.provider_ids))
        size = size_after_cancel(found.size, seen, target, max(existing, found.min_size or 0))
        if size == found.size:
            return found
        require_steady(found.rolling)
        self._management.resize(found, size)
        found.size = size
        return found

    def _read(self, group: str) -> MachineGroup:
        key = self._keys[group]
        return _usable(self._management.groups(self._place.namespace, [key])[key])

    def _status(self, group: str, found: MachineGroup) -> GroupStatus:
        inputs = group, repr(found.scalable.spec.template), repr(found.scalable.metadata.annotations)
        return found.status(group, self._templates.fetch(inputs, lambda: self._management.template(found)))


def _usable(found: MachineGroup | ProviderError) -> MachineGroup:
    if isinstance(found, ProviderError):
        raise found
    return found


def _find(group: MachineGroup, provider_id: str) -> CapiMachine | None:
    if provider_id in group.bare_ids:
        raise ProviderError(group.no_removal)
    return group.machine(provider_id)


def _leftover_marks(group: MachineGroup, machine: CapiMachine) -> list[CapiMachine]:
    """Other Machines that are marked although the size was never lowered for them, as after a crash."""
    return [each for each in group.marked if each is not machine] if group.surplus == 0 else []


def _require_removable(group: MachineGroup, machine: CapiMachine, leaving: int) -> None:
    """Lowering the size by one must cost this Machine and no other."""
    if group.no_removal:
        raise ProviderError(group.no_removal)
    require_steady(group.rolling)
    require_above_minimum(group.size, group.min_size or 0, leaving)
    leftovers = _leftover_marks(group, machine)
    for other in leftovers:
        if other.mark != OUR_MARK:
            raise ProviderError(
                f"someone else gave Machine {other.metadata.name} the annotation {DELETE_MARK}, so it could go instead"
            )
    if group.surplus != sum(each is not machine for each in group.marked) - len(leftovers):
        raise NotNow(f"{group} is still changing from {len(group.alive)} Machines to {group.size}")
