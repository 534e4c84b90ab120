"""Resizing the groups of a provider server. Its writes are relative, so a repeat would count twice."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from poolctl.config.providers import ExternalGrpcProvider
from poolctl.config.schema import NodeGroup
from poolctl.model.groups import GroupStatus, Machine
from poolctl.model.node import Node
from poolctl.providers.base import (
    NotNow,
    OutcomeUnknown,
    Provider,
    ProviderContext,
    ProviderError,
    needs_growth,
    require_above_minimum,
    require_within_maximum,
    settings_of,
    size_after_cancel,
)
from poolctl.providers.batches import read_each
from poolctl.providers.discovery import Described
from poolctl.providers.externalgrpc.connection import CallFailed, Connection
from poolctl.providers.externalgrpc.groups import Bounds, ServerGroup, read_bounds, read_group, read_template
from poolctl.providers.externalgrpc.terminating import Terminating
from poolctl.providers.externalgrpc.wire import named_node
from poolctl.providers.kube_calls import KubeCalls
from poolctl.providers.recent import TEMPLATE_LIFETIME, Raised, Recent, Unanswered
from poolctl.providers.registration import Registered

# Some servers list a deleted instance as running until it has gone.
_DELETION_TIME = 300.0


class ExternalGrpc(Provider):
    def __init__(self, groups: Sequence[NodeGroup], context: ProviderContext) -> None:
        super().__init__(groups, context)
        self._server = Connection(settings_of(groups[0], ExternalGrpcProvider))
        self._ids = {group.name: settings_of(group, ExternalGrpcProvider).id for group in groups}
        self._templates: Recent[Described] = Recent(TEMPLATE_LIFETIME)
        self._deleted: Recent[bool] = Recent(_DELETION_TIME)
        self._raised = Raised()
        self._unanswered = Unanswered()
        self._terminating = Terminating(self._nodes)

    @classmethod
    def endpoint(cls, group: NodeGroup) -> Hashable:
        settings = settings_of(group, ExternalGrpcProvider)
        return settings.address, settings.tls, settings.timeout

    def read(self) -> list[GroupStatus]:
        bounds = read_bounds(self._server)
        return read_each(self.groups, lambda group: self._status(group, bounds))

    def grow(self, group: str, seen: int, target: int) -> None:
        found = self._read(group)
        if needs_growth(found.size, seen, target):
            require_within_maximum(target, found.max_size)
            self._terminating.remember(found)
            # The key has the size, so growth from a size that shows the earlier call's effect need not wait.
            with self._unanswered.sending((group, "grow", found.size)):
                self._write(found, "NodeGroupIncreaseSize", delta=target - found.size)
            self._raised.note(found.id, found.size, target)

    def cancel(self, group: str, seen: int, target: int) -> int:
        found = self._read(group)
        registered = Registered(self.context) if found.failed else ()
        failed = [each for each in found.failed if each not in registered]
        floor = max(found.alive + len(found.failed) - len(failed), found.min_size)
        size = size_after_cancel(found.size, seen, target, floor)
        with self._unanswered.sending((group, "cancel", found.size)):
            # Servers count failed instances as existing, and refuse to lower the size below them.
            if failed := failed[: found.size - size]:
                self._write(found, "NodeGroupDeleteNodes", nodes=[named_node(each, None) for each in failed])
                found = self._read(group)
                size = max(size, found.alive + len(found.failed))
            if size < found.size:
                self._write(found, "NodeGroupDecreaseTargetSize", delta=size - found.size)
        return min(size, found.size)

    def check_removal(self, group: str, provider_id: str, node: Node | None, leaving: int) -> None:
        found = self._read(group)
        if not (machine := found.machine(provider_id)):
            raise ProviderError(f"{provider_id or 'a node with no providerID'} is not in node group {found.id}")
        if machine.state != "deleting":
            _require_removable(found, leaving)

    def remove(self, group: str, provider_id: str, node: Node | None) -> None:
        found = self._read(group)
        machine = found.machine(provider_id)
        if provider_id not in found.failed and (machine is None or machine.state == "deleting"):
            return
        _require_removable(found, 0)
        if node is None:
            Registered(self.context).require_absent(provider_id)
        with self._unanswered.sending(provider_id):
            self._write(found, "NodeGroupDeleteNodes", nodes=[named_node(provider_id, node)])
        self._deleted.put(provider_id, True)

    def close(self) -> None:
        self._server.close()

    def _nodes(self) -> Sequence[Node]:
        return self.context.watched_nodes() or KubeCalls(self.context.client, self.context.before_write).nodes()

    def _status(self, group: str, bounds: Bounds) -> GroupStatus:
        found = self._terminating.marked(self._read(group, bounds))
        return found.status(group, self._templates.fetch(group, lambda: read_template(self._server, found.id)))

    def _read(self, group: str, bounds: Bounds | None = None) -> ServerGroup:
        found = read_group(self._server, self._ids[group], read_bounds(self._server) if bounds is None else bounds)
        machines = tuple(
            Machine(each.provider_id, "deleting") if self._deleted.get(each.provider_id) else each
            for each in found.machines
        )
        return replace(found, size=self._raised.size(found.id, found.size), machines=machines)

    def _write(self, found: ServerGroup, call: str, **fields: Any) -> None:
        self.context.before_write()
        if call != "NodeGroupIncreaseSize":
            self._raised.forget(found.id)
        try:
            self._server.call(call, id=found.id, **fields)
        except CallFailed as error:
            # Even a refusal may come after part of the call was carried out.
            if error.refused and self._still_has_size(found):
                raise
            raise OutcomeUnknown(str(error)) from error

    def _still_has_size(self, found: ServerGroup) -> bool:
        try:
            return read_group(self._server, found.id, read_bounds(self._server)).size == found.size
        except ProviderError:
            return False


def _require_removable(found: ServerGroup, leaving: int) -> None:
    if found.alive > found.size:
        # Perhaps this very machine was deleted just before a crash.
        raise NotNow(f"node group {found.id} is still shrinking from {found.alive} instances to {found.size}")
    require_above_minimum(found.size, found.min_size, leaving)
