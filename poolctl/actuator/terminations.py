"""Ending machines by name. The calls run in the background, so that a slow provider never delays growth."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

import structlog

from poolctl.actuator.interfaces import Environment
from poolctl.actuator.journal import Action, Journal
from poolctl.actuator.ledger import Ending, back_off
from poolctl.actuator.observation import Observation
from poolctl.kube.errors import ApiError
from poolctl.model.node import Node
from poolctl.providers.base import SETTLE_TIME, NotNow, OutcomeUnknown, ProviderError
from poolctl.providers.provider_set import ProviderSet

# An accepted call whose machine still runs after this long is treated as lost.
FORGET_AFTER = 900.0
FIRST_WAIT = 60.0  # a judgement: how soon a refused call is repeated
_PROMPT_ANSWER = 0.5  # most calls answer by then, and are recorded in the same step

log = structlog.get_logger()


@dataclass(frozen=True)
class MachineToTerminate:
    name: str  # the node's, or else the provider id
    group: str
    provider_id: str
    node: Node | None
    # Asked just before the provider is, since calls queue. Raises NotNow to put the call off.
    confirm: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class _Call:
    machine: MachineToTerminate
    earlier: Ending | None
    answer: Future[None]


class Terminations:
    def __init__(self, env: Environment, journal: Journal) -> None:
        self._api, self._store, self._workers, self._journal = env.cluster, env.store, env.workers, journal
        self._calls: dict[str, _Call] = {}
        self._refused: set[str] = set()

    @property
    def busy(self) -> bool:
        return bool(self._calls)

    def is_busy_in(self, group: str) -> bool:
        return any(call.machine.group == group for call in self._calls.values())

    def is_under_way(self, name: str) -> bool:
        ending = self._store.ledger.endings.get(name)
        return name in self._calls or (ending is not None and ending.accepted)

    def may_still_land(self, name: str, observed: Observation) -> bool:
        """Whether an unanswered call could yet end, or has ended, this machine. If so it must keep its taint."""
        ending = self._store.ledger.endings.get(name)
        return ending is not None and (
            observed.now < ending.at + SETTLE_TIME
            or ending.group not in observed.statuses
            or observed.is_ended(ending.group, ending.provider_id)
        )

    def end(self, machines: Sequence[MachineToTerminate], providers: ProviderSet, now: float) -> None:
        """Record the intent, then call the providers."""
        ledger = self._store.ledger
        # A removal would change the size by which a purchase in doubt is judged.
        machines = [
            each for each in machines if each.group not in ledger.purchases and not self.is_under_way(each.name)
        ]
        if not machines:
            return
        earlier = dict(ledger.endings)
        for each in machines:
            ledger.launched.get(each.group, {}).pop(each.provider_id, None)
            ledger.endings[each.name] = Ending(each.group, each.provider_id, now, each.node.uid if each.node else "")
        self._store.save()
        for each in machines:
            # One at a time in each group, because a removal reads the size and then lowers it.
            answer = self._workers.submit(each.group, partial(_terminate, each, providers))
            self._calls[each.name] = _Call(each, earlier.get(each.name), answer)
        self._workers.wait([self._calls[each.name].answer for each in machines], _PROMPT_ANSWER)
        self.collect(now)

    def collect(self, now: float) -> None:
        """Record the answers that have come."""
        if answered := [name for name, call in self._calls.items() if call.answer.done()]:
            for name in answered:
                self._note_answer(self._calls.pop(name), now)
            self._store.save()

    def _note_answer(self, call: _Call, now: float) -> None:
        machine, ledger = call.machine, self._store.ledger
        ending = Ending(machine.group, machine.provider_id, now, machine.node.uid if machine.node else "")
        try:
            call.answer.result()
        except ProviderError as error:
            ledger.endings.pop(machine.name, None)
            if call.earlier:
                ledger.endings[machine.name] = call.earlier
            if isinstance(error, NotNow):
                log.info("a removal is put off", machine=machine.name, cause=str(error))
                return
            if not machine.node:
                back_off(ledger.drain_backoffs, machine.name, now, FIRST_WAIT, str(error))
            self._report_once(machine, f"could not end {machine.name}: {error}")
        except OutcomeUnknown as error:
            ledger.endings[machine.name] = ending
            self._report_once(machine, f"{machine.name} may or may not have been ended: {error}")
        else:
            ending.accepted = True
            ledger.endings[machine.name] = ending
            self._refused.discard(machine.name)
            self._journal.record(Action.REMOVED, machine.group, f"ended {machine.name}", machine.node)

    def _report_once(self, machine: MachineToTerminate, message: str) -> None:
        if machine.name not in self._refused:
            self._refused.add(machine.name)
            self._journal.record(Action.REMOVAL_FAILED, machine.group, message, machine.node)

    def forget(self, name: str) -> None:
        self._store.ledger.endings.pop(name, None)
        self._refused.discard(name)

    def tidy(self, observed: Observation) -> None:
        """Drop the records of machines that have gone, and delete the Nodes that those leave behind."""
        leftovers = []
        for name, ending in list(self._store.ledger.endings.items()):
            if name in self._calls or observed.state.stale:
                continue
            node = observed.nodes.get(name)
            node = node if node and node.uid == ending.node_uid else None
            status = observed.statuses.get(ending.group)
            gone = status is not None and status.machines is not None and ending.provider_id not in observed.machines
            overdue = observed.now > ending.at + FORGET_AFTER
            if node is None:
                if ending.node_uid or gone or overdue:
                    self.forget(name)
            elif gone:
                leftovers.append(node)
            elif status and observed.is_ended(ending.group, ending.provider_id):
                ending.accepted = True
            elif overdue:
                ending.accepted = False
        self._workers.write_each(self._api.delete_node, leftovers)


def _terminate(machine: MachineToTerminate, providers: ProviderSet) -> None:
    try:
        machine.confirm()
    except ApiError as error:
        raise NotNow(f"it could not be read once more: {error}") from error
    providers.remove(machine.group, machine.provider_id, machine.node)
