"""Which of a plan's removals may start now. `drains.py` sees those with a Node through."""

from collections import Counter
from collections.abc import Container, Sequence

import structlog

from poolctl.actuator.drain_backoffs import FIRST_WAIT_AFTER_UNDO
from poolctl.actuator.interfaces import Environment
from poolctl.actuator.journal import Action, Journal
from poolctl.actuator.ledger import back_off, is_backed_off
from poolctl.actuator.observation import Observation, is_leaving
from poolctl.actuator.pauses import removal_pause
from poolctl.actuator.terminations import MachineToTerminate, Terminations
from poolctl.model.groups import Pause
from poolctl.model.node import Node
from poolctl.planner.result import Plan, Removal
from poolctl.planner.scale_down.causes import NEVER_REGISTERED
from poolctl.providers.base import NotNow, ProviderError
from poolctl.providers.provider_set import ProviderSet
from poolctl.snapshot.notices import INTERRUPTED

log = structlog.get_logger()


class Removals:
    def __init__(self, env: Environment, terminations: Terminations, journal: Journal) -> None:
        self._api, self._store, self._terminations, self._journal = env.cluster, env.store, terminations, journal

    def startable(
        self,
        plan: Plan,
        observed: Observation,
        providers: ProviderSet,
        pauses: Sequence[Pause],
        draining: Sequence[Node],
        unseen: Container[str],
    ) -> list[Removal]:
        """`unseen` names the nodes whose taint has changed since the cache last showed them."""
        ledger = self._store.ledger
        leaving = Counter(observed.group_of.get(node.name) for node in draining)
        chosen: list[Removal] = []
        for removal in plan.remove_nodes:
            group, node = removal.node_group, observed.nodes.get(removal.name)
            if node and removal.reason == INTERRUPTED:
                paused = removal_pause(pauses, *observed.groups[group], node.zone)
                chosen += [removal] * (not (paused or is_leaving(node) or node.name in unseen))
            elif (
                not (removal.waits_for or observed.state.stale)
                and group in observed.statuses
                # A call that landed after the size was read would make the group look larger than it is.
                and not self._terminations.is_busy_in(group)
                and not (node and is_leaving(node))
                and not self._terminations.is_under_way(removal.name)
                and not is_backed_off(ledger.drain_backoffs, removal.name, observed.now)
                and not removal_pause(pauses, *observed.groups[group], node.zone if node else "")
                and self._provider_allows(removal, node, leaving[group], providers, observed.now)
            ):
                leaving[group] += 1
                chosen.append(removal)
        return chosen

    def _provider_allows(
        self, removal: Removal, node: Node | None, leaving: int, providers: ProviderSet, now: float
    ) -> bool:
        try:
            providers.check_removal(removal.node_group, node.provider_id if node else removal.name, node, leaving)
        except NotNow as error:
            log.info("a removal is put off", machine=removal.name, cause=str(error))
            return False
        except ProviderError as error:
            message = f"its provider will not remove {removal.name}: {error}"
            back_off(self._store.ledger.drain_backoffs, removal.name, now, FIRST_WAIT_AFTER_UNDO, message)
            self._journal.record(Action.REMOVAL_FAILED, removal.node_group, message, node)
            return False
        return True

    def end_unregistered(self, chosen: list[Removal], observed: Observation, providers: ProviderSet) -> None:
        """A machine with no Node has nothing to drain."""
        removals = [each for each in chosen if each.reason == NEVER_REGISTERED.reason]
        if not removals:
            return
        nodes = self._api.list_nodes()
        registered = {node.provider_id for node in nodes}
        # A Node gets its provider id a little after it registers, and until then could be any machine.
        recent = observed.now - observed.config.settings.provision_timeout
        if any(not node.provider_id and node.created > recent for node in nodes):
            log.info("unregistered machines are kept while a new Node has no providerID")
            return
        machines = [
            MachineToTerminate(each.name, each.node_group, each.name, None)
            for each in removals
            if each.name not in registered
        ]
        self._terminations.end(machines, providers, observed.now)
