"""Draining nodes: taint, recheck, evict, then end the machine. A drain that cannot finish is undone.

The taint is the whole state of a drain, and its value is when the drain began. Each step is derived from what the
cluster shows, so another process can take over at any point.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import structlog

from poolctl.actuator.interfaces import Environment, EvictionRefused
from poolctl.actuator.journal import Action, Journal
from poolctl.actuator.ledger import back_off, is_backed_off
from poolctl.actuator.observation import Observation, find_taint, is_leaving
from poolctl.actuator.pauses import removal_pause
from poolctl.actuator.terminations import MachineToTerminate, Terminations
from poolctl.config.policy import pool_policy
from poolctl.kube.errors import ApiError
from poolctl.model import keys
from poolctl.model.groups import Pause
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.resources import CPU, MEMORY
from poolctl.model.taints import Taint
from poolctl.model.times import format_duration
from poolctl.planner import planning
from poolctl.planner.result import Plan, Removal
from poolctl.providers.base import NotNow, ProviderError
from poolctl.providers.provider_set import ProviderSet

TAINT = keys.SCALING_DOWN[0]
# Long enough for the scheduler to see the taint, and for what it had already placed to be bound.
SETTLE = 2.0
RETRY_AFTER = 3.0
FIRST_WAIT_AFTER_UNDO = 60.0
# Evictions share a thread with growth, so one round takes no longer than this.
_ROUND_BUDGET = 2.0
_CACHE_LAG = 10.0
_BROKEN = ("NeverReady", "Unready")

log = structlog.get_logger()


@dataclass
class _Progress:
    """What this process has done for a drain. Losing it only repeats a step."""

    not_before: float
    rechecked: bool = False
    evicted: set[str] = field(default_factory=set)
    obstacle: str = ""


class Drains:
    def __init__(self, env: Environment, terminations: Terminations, journal: Journal, owner: str) -> None:
        self._api, self._store, self._clock, self._workers = env.cluster, env.store, env.clock, env.workers
        self._terminations, self._journal = terminations, journal
        self._owner = owner  # the Lease's namespace, which tells this controller's drains from another's
        self._progress: dict[str, _Progress] = {}
        self._unseen: dict[str, tuple[bool, float]] = {}  # taints written or lifted that the cache has yet to show

    @property
    def active(self) -> bool:
        return bool(self._progress or self._unseen)

    def is_ahead_of(self, nodes: Sequence[Node]) -> bool:
        """Whether these nodes lack a change made here. Planning removals on them could pass the drain limit."""
        if self._unseen:
            leaving = {node.name: is_leaving(node) for node in nodes if node.name in self._unseen}
            self._unseen = {
                name: (tainted, until)
                for name, (tainted, until) in self._unseen.items()
                if leaving.get(name, tainted) != tainted and self._clock.monotonic() < until
            }
        return bool(self._unseen)

    def start(self, view: Observation, plan: Plan, providers: ProviderSet, pauses: Sequence[Pause]) -> None:
        ledger = self._store.ledger
        leaving = Counter(view.group_of.get(node.name) for node in self._draining(view))
        chosen: list[Removal] = []
        for removal in plan.remove_nodes:
            group, node = removal.node_group, view.nodes.get(removal.name)
            if (
                not (removal.waits_for or view.state.stale)
                and group in view.statuses
                # A call that landed after the size was read would make the group look larger than it is.
                and not self._terminations.is_busy_in(group)
                and not (node and is_leaving(node))
                and not self._terminations.is_under_way(removal.name)
                and not is_backed_off(ledger.drain_backoffs, removal.name, view.now)
                and not removal_pause(pauses, *view.groups[group], node.zone if node else "")
                and self._provider_allows(removal, node, leaving[group], providers, view.now)
            ):
                leaving[group] += 1
                chosen.append(removal)
        drains = [removal for removal in chosen if removal.name in view.nodes]
        self._workers.write_each(lambda removal: self._taint(view.nodes[removal.name], removal), drains)
        self._end_unregistered([each for each in chosen if each.reason == "NeverRegistered"], view, providers)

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

    def _taint(self, node: Node, removal: Removal) -> None:
        self._unseen[node.name] = (True, self._clock.monotonic() + _CACHE_LAG)
        marks = {keys.DRAIN_REASON: removal.reason, keys.DRAINED_BY: self._owner}
        try:
            tainted = self._api.edit_node(node, add=Taint(TAINT, str(int(self._clock.time()))), annotations=marks)
        except ApiError as error:
            if not error.outcome_unknown:
                del self._unseen[node.name]
            raise
        if tainted:
            message = f"draining it: {removal.message or removal.reason}"
            self._journal.record(Action.DRAIN_STARTED, removal.node_group, message, node)

    def _end_unregistered(self, removals: list[Removal], view: Observation, providers: ProviderSet) -> None:
        if not removals:
            return
        nodes = self._api.list_nodes()
        registered = {node.provider_id for node in nodes}
        # A Node gets its provider id a little after it registers, and until then could be any machine.
        recent = view.now - view.config.settings.provision_timeout
        if any(not node.provider_id and node.created > recent for node in nodes):
            log.info("unregistered machines are kept while a new Node has no providerID")
            return
        machines = [
            MachineToTerminate(each.name, each.node_group, each.name, None)
            for each in removals
            if each.name not in registered
        ]
        self._terminations.end(machines, providers, view.now)

    def adopt(self, view: Observation) -> list[Node]:
        """Follow every drain that the cluster shows, whoever began it."""
        nodes = self._draining(view)
        self._progress = {node.uid: self._progress.get(node.uid) or _Progress(view.now + SETTLE) for node in nodes}
        return nodes

    def _draining(self, view: Observation) -> list[Node]:
        endings = self._store.ledger.endings
        return [
            node
            for node in view.state.nodes
            if is_leaving(node)
            and node.annotations.get(keys.DRAINED_BY, self._owner if node.name in view.group_of else "") == self._owner
            and not (node.name in endings and endings[node.name].accepted)
        ]

    def unfinished(self, view: Observation) -> list[Node]:
        """The drains under way, with those that the cache has yet to show."""
        unseen = [view.nodes[name] for name, (tainted, _) in self._unseen.items() if tainted and name in view.nodes]
        return self._draining(view) + unseen

    def is_due(self, now: float) -> bool:
        return bool(self._unseen) or any(now >= progress.not_before for progress in self._progress.values())

    def advance(self, view: Observation, providers: ProviderSet, pauses: Sequence[Pause]) -> None:
        """Take each drain as far as it can go without waiting."""
        due = []
        for node in self.adopt(view):
            if view.now >= self._progress[node.uid].not_before:
                self._progress[node.uid].not_before = view.now + 1.0
                if not self._terminations.is_under_way(node.name) and node.name not in self._unseen:
                    due.append(node)
        pods: dict[str, list[Pod]] = defaultdict(list)
        names = {node.name for node in due}
        for pod in view.state.pods if due else ():
            if pod.node_name in names and _must_leave(pod, view.nodes[pod.node_name]):
                pods[pod.node_name].append(pod)
        going = [node for node in due if self._may_go_on(node, pods[node.name], view, pauses)]
        going = self._pass_recheck(going, pods, view)
        self._evict([pod for node in going for pod in self._to_evict(node, pods[node.name])], view)
        empty = [node for node in going if not pods[node.name]]
        for node in empty:
            self._progress[node.uid].not_before = view.now + RETRY_AFTER
        machines = [
            MachineToTerminate(n.name, view.group_of[n.name], n.provider_id, n)
            for n in empty
            if self._is_drained_now(n)
        ]
        self._terminations.end(machines, providers, view.now)

    def _may_go_on(self, node: Node, pods: list[Pod], view: Observation, pauses: Sequence[Pause]) -> bool:
        group, began = view.group_of.get(node.name), _began(node)
        if group is None:
            # A machine that has gone leaves its Node behind for a while, and that must take no pods.
            if node.ready and node.name not in self._store.ledger.endings and not view.state.stale:
                self.undo(node, view, "it is no longer in a node group")
            return False
        if group in view.statuses and view.is_ended(group, node.provider_id):
            return False
        if began is None:
            self._workers.write_each(
                lambda each: self._taint(each, Removal(name=each.name, node_group=group, reason="Removable")), [node]
            )
            return False
        if pause := removal_pause(pauses, *view.groups[group], node.zone):
            self.undo(node, view, f"an operator paused {pause}", penalize=False)
            return False
        timeout = pool_policy(view.config, view.groups[group][0], view.now).drain_timeout
        # An empty node gets one try at least, however short the timeout or long the controller was away.
        if view.now > began + SETTLE + timeout and self._progress[node.uid].rechecked:
            obstacle = self._progress[node.uid].obstacle or (
                f"{pods[0].key} has not ended" if pods else "its machine was not removed"
            )
            if self.undo(node, view, f"it did not finish within {format_duration(timeout)}: {obstacle}") or pods:
                return False
        if view.state.stale:
            # Nothing is evicted on a doubtful view, but the drain must still be able to time out.
            if view.now > began + SETTLE + timeout + _CACHE_LAG:
                self.undo(node, view, f"the state stayed in doubt: {view.state.stale}")
            return False
        if group not in view.statuses or view.statuses[group].rolling:
            self._progress[node.uid].rechecked = True
            self._progress[node.uid].obstacle = "its group is being rolled or cannot be read"
            return False
        return True

    def _pass_recheck(self, nodes: list[Node], pods: dict[str, list[Pod]], view: Observation) -> list[Node]:
        """Ask the planner again before the first step and before every eviction."""
        names = [
            node.name
            for node in nodes
            if node.name not in self._store.ledger.endings
            and (not self._progress[node.uid].rechecked or self._to_evict(node, pods[node.name]))
        ]
        staying = planning.recheck(view.state, view.config, view.now, names) if names else {}
        for node in nodes:
            progress = self._progress[node.uid]
            progress.rechecked = True
            if kept := staying.get(node.name):
                if kept.reason == "DisruptionBudget" and progress.evicted:
                    # The budget comes back as the pods evicted so far become ready elsewhere.
                    progress.obstacle, progress.not_before = kept.message, view.now + RETRY_AFTER
                else:
                    self.undo(node, view, f"it is needed after all: {kept.message}")
        return [node for node in nodes if node.name not in staying]

    def _to_evict(self, node: Node, pods: list[Pod]) -> list[Pod]:
        return [pod for pod in pods if not pod.deleting and pod.uid not in self._progress[node.uid].evicted]

    def _evict(self, pods: list[Pod], view: Observation) -> None:
        def evict(pod: Pod) -> None:
            node = view.nodes[pod.node_name]
            progress = self._progress[node.uid]
            try:
                self._api.evict(pod)
            except EvictionRefused as error:
                progress.obstacle = f"{pod.key} cannot be evicted: {error}"
                progress.not_before = view.now + RETRY_AFTER
            else:
                progress.evicted.add(pod.uid)
                self._journal.record(Action.EVICTED, view.group_of[node.name], f"evicted {pod.key}", node)
                self._journal.events.send(pod, "ScaleDown", f"evicted because node {node.name} is being removed")

        self._workers.write_each(evict, sorted(pods, key=eviction_order), width=2, budget=_ROUND_BUDGET)

    def _is_drained_now(self, node: Node) -> bool:
        """The cache may lag, so the API server has the last word before a machine is ended."""
        live = self._api.get_node(node)
        return live is not None and is_leaving(live) and not any(_must_leave(p, live) for p in self._api.pods_on(live))

    def undo(self, node: Node, view: Observation, cause: str, penalize: bool = True) -> bool:
        """Return the node to service, unless its machine may be ending. Returns whether it was."""
        if self._terminations.is_under_way(node.name) or self._terminations.may_still_land(node.name, view):
            return False
        self._terminations.forget(node.name)
        if penalize:
            back_off(self._store.ledger.drain_backoffs, node.name, view.now, FIRST_WAIT_AFTER_UNDO, cause)
        self._store.save()

        def untaint(each: Node) -> None:
            marks = dict.fromkeys((keys.DRAIN_REASON, keys.DRAINED_BY, keys.UNNEEDED_SINCE))
            self._api.edit_node(each, drop=(TAINT,), annotations=marks)
            self._unseen[each.name] = (False, self._clock.monotonic() + _CACHE_LAG)
            self._journal.record(Action.DRAIN_UNDONE, view.group_of.get(each.name, ""), f"keeping it: {cause}", each)

        return self._workers.write_each(untaint, [node])


def _began(node: Node) -> float | None:
    """None for a taint that was set by hand."""
    taint = find_taint(node, TAINT)
    return float(taint.value) if taint and taint.value.isdecimal() else None


def _must_leave(pod: Pod, node: Node) -> bool:
    # No kubelet will ever confirm that a pod on a dead node has ended.
    abandoned = pod.deleting and not node.ready and node.annotations.get(keys.DRAIN_REASON) in _BROKEN
    return not (pod.stays_with_node or pod.finished or abandoned)


def eviction_order(pod: Pod) -> tuple[int, int, int, str]:
    """Large pods have the fewest places to go, so they choose first. Devices are scarcer than CPU."""
    requests = pod.spec.requests
    devices = sum(amount for name, amount in requests.items() if "/" in name)
    return -devices, -requests[CPU], -requests[MEMORY], pod.key
