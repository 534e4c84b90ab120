"""Draining nodes: taint, recheck, evict, await the successors, then end the machine. One that cannot finish is undone.

The taint says that a node is draining, and its value is when that began. Each step is derived from what the cluster
and the ledger show, so another process can take over at any point. `interruptions.py` paces the drains that have a
deadline, and `lone_replicas.py` the pods whose successors start first.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from poolctl.actuator import interruptions
from poolctl.actuator.drain_backoffs import FIRST_WAIT_AFTER_UNDO, spare_workload
from poolctl.actuator.interfaces import Environment, EvictionRefused
from poolctl.actuator.journal import Action, Journal
from poolctl.actuator.last_checks import confirm_empty, confirm_unchanged, fresh_state, must_leave
from poolctl.actuator.ledger import Move, back_off
from poolctl.actuator.lone_replicas import Handovers, former_workload
from poolctl.actuator.observation import Observation, is_leaving
from poolctl.actuator.pauses import removal_pause
from poolctl.actuator.removals import Removals
from poolctl.actuator.successors import Failure, Successors
from poolctl.actuator.terminations import MachineToTerminate, Terminations
from poolctl.config.policy import pool_policy
from poolctl.kube.errors import ApiError
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.evictions import all_workloads_in, drain_began, is_released, workload_of
from poolctl.model.groups import Pause
from poolctl.model.node import Node
from poolctl.model.notices import Notice
from poolctl.model.pod import Pod
from poolctl.model.taints import Taint
from poolctl.model.times import format_duration
from poolctl.planner import planning
from poolctl.planner.result import Plan, Removal
from poolctl.planner.scale_down.causes import MARKED
from poolctl.providers.provider_set import ProviderSet
from poolctl.snapshot.lone_replicas import LoneReplicas
from poolctl.snapshot.notices import INTERRUPTED, is_drained_for_notice
from poolctl.snapshot.pod_index import PodIndex

TAINT = keys.SCALING_DOWN[0]
# Long enough for the scheduler to see the taint, and for what it had already placed to be bound.
SETTLE = 2.0
RETRY_AFTER = 3.0  # a judgement: how soon a budget that opens is noticed, against calls that are refused
# Evictions share a thread with growth, so one round takes no longer than this.
_ROUND_BUDGET = 2.0
_CACHE_LAG = 10.0  # how long the watch may take to show a write; a judgement, far above the usual
_STEP = 1.0
# A drain that only waits is rechecked this often: within the default youngPodThreshold, so that a pod which needs the
# node gets it back before another is bought.
_RECHECK_EVERY = 5.0
_FIRST_WAIT_FOR_POOL = 120.0


@dataclass
class _Progress:
    """What this process has done for a drain. Losing it only repeats a step, and restarts the timeout."""

    not_before: float
    advanced: float  # when it last made progress
    rechecked: float = -math.inf
    evicted: set[str] = field(default_factory=set)
    released: set[str] = field(default_factory=set)
    obstacle: str = ""


class Drains:
    def __init__(
        self, env: Environment, terminations: Terminations, journal: Journal, owner: str, index: PodIndex
    ) -> None:
        self._index = index
        self._api, self._store, self._clock, self._workers = env.cluster, env.store, env.clock, env.workers
        self._terminations, self._journal = terminations, journal
        self._owner = owner  # the Lease's namespace, which tells this controller's drains from another's
        self._removals = Removals(env, terminations, journal)
        self._successors = Successors(env)
        self._handovers = Handovers(env)
        self._plan: Plan | None = None  # the latest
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

    def start(self, observed: Observation, plan: Plan, providers: ProviderSet, pauses: Sequence[Pause]) -> None:
        self._plan = plan
        self._handovers.tidy(observed)
        chosen = self._removals.startable(plan, observed, providers, pauses, self._draining(observed), self._unseen)
        drains = [removal for removal in chosen if removal.name in observed.nodes]
        self._workers.write_each(lambda removal: self._taint(observed.nodes[removal.name], removal), drains)
        self._removals.end_unregistered(chosen, observed, providers)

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

    def adopt(self, observed: Observation) -> list[Node]:
        """Follow every drain that the cluster shows, whoever began it."""
        nodes = self._draining(observed)
        settled = observed.now + SETTLE
        self._progress = {node.uid: self._progress.get(node.uid) or _Progress(settled, settled) for node in nodes}
        if not observed.state.stale:
            self._successors.keep_only({node.name for node in nodes if not is_drained_for_notice(node)})
        return nodes

    def _draining(self, observed: Observation) -> list[Node]:
        endings = self._store.ledger.endings
        return [
            node
            for node in observed.state.nodes
            if is_leaving(node)
            and node.annotations.get(keys.DRAINED_BY, self._owner if node.name in observed.group_of else "")
            == self._owner
            and not (node.name in endings and endings[node.name].accepted)
        ]

    def unfinished(self, observed: Observation) -> list[Node]:
        """The drains under way, with those that the cache has yet to show."""
        unseen = [
            observed.nodes[name] for name, (tainted, _) in self._unseen.items() if tainted and name in observed.nodes
        ]
        return self._draining(observed) + unseen

    def is_due(self, now: float) -> bool:
        return bool(self._unseen) or any(now >= progress.not_before for progress in self._progress.values())

    def advance(self, observed: Observation, providers: ProviderSet, pauses: Sequence[Pause]) -> None:
        """Take each drain as far as it can go without waiting. They step together, as they share room and budgets."""
        nodes, pods = self.adopt(observed), defaultdict[str, list[Pod]](list)
        names = {node.name for node in nodes}
        for pod in observed.state.pods if nodes else ():
            if pod.node_name in names and not pod.finished:
                pods[pod.node_name].append(pod)
        leaving = {node.name: [pod for pod in pods[node.name] if must_leave(pod, node)] for node in nodes}
        notices = {node.name: notice for node in nodes if (notice := interruptions.urgent_notice(node, observed))}
        if notices:
            self._advance_interrupted(
                [node for node in nodes if node.name in notices], notices, leaving, observed, providers, pauses
            )
            nodes = [node for node in nodes if node.name not in notices]
        replaced, failures = self._handovers.review([pod for node in nodes for pod in leaving[node.name]], observed)
        if (
            nodes
            and not observed.state.stale
            and (failures := failures + self._review_successors(nodes, leaving, observed))
        ):
            for failure in failures:
                self._give_back(failure, [node for node in nodes if node.name in failure.nodes], observed)
            # This view lacks the new back-offs.
            return
        due = []
        for node in nodes:
            progress = self._progress[node.uid]
            # One that has settled joins the others' step.
            if observed.now + (_STEP if progress.rechecked > -math.inf else 0) >= progress.not_before:
                progress.not_before = observed.now + _STEP
                if not self._terminations.is_under_way(node.name) and node.name not in self._unseen:
                    due.append(node)
        going = [node for node in due if self._may_go_on(node, leaving[node.name], observed, pauses)]
        empty = [node for node in going if not leaving[node.name] and not self._successors.holds(node.name)]
        evictions, moves = self._next_evictions(going, leaving, replaced, observed)
        oldest = min((self._progress[node.uid].rechecked for node in going), default=math.inf)
        if empty or evictions or observed.now >= oldest + _RECHECK_EVERY:
            passed = self._pass_recheck(going, fresh_state(self._api, observed) if empty else observed.state, observed)
            if len(passed) < len(going):
                evictions, moves = self._next_evictions(passed, leaving, replaced, observed)
            self._evict(evictions, moves, observed, releasing=_lone_replicas(evictions, observed))
            ending = [node for node in empty if node in passed]
            self._end(ending, lambda node: confirm_unchanged(self._api, node, pods[node.name]), observed, providers)
        self._store.save()

    def _advance_interrupted(
        self,
        nodes: list[Node],
        notices: dict[str, Notice],
        leaving: dict[str, list[Pod]],
        observed: Observation,
        providers: ProviderSet,
        pauses: Sequence[Pause],
    ) -> None:
        """One step of the drains that have a deadline. They are not rechecked, since their pods cannot stay."""
        self._workers.write_each(
            lambda node: self._api.mark_node(node, annotations={keys.DRAIN_REASON: INTERRUPTED}),
            [node for node in nodes if not is_drained_for_notice(node)],
        )
        going = []
        for node in nodes:
            progress = self._progress[node.uid]
            if observed.now >= progress.not_before:
                progress.not_before = observed.now + _STEP
                if not self._terminations.is_under_way(node.name) and interruptions.may_act(node, observed, pauses):
                    going.append(node)
        pods = [pod for node in going for pod in leaving[node.name] if not interruptions.came_back(pod, node)]
        untouched = self._untouched(pods, observed)
        movable = interruptions.with_room(self._plan, observed) - {pod.key for pod in untouched if is_released(pod)}
        due = interruptions.due_evictions(untouched, notices, movable, observed)
        # A release costs the pod nothing, so it does not wait for room.
        lone = _lone_replicas([pod for pod in untouched if observed.nodes[pod.node_name].ready], observed)
        lone = [pod for pod in lone if not interruptions.is_last_call(pod, notices[pod.node_name], observed.now)]
        replaced, _ = self._handovers.review(untouched, observed, patient=True)
        self._evict(list({pod.uid: pod for pod in (*lone, *replaced, *due)}.values()), {}, observed, releasing=lone)
        occupied = {pod.node_name for pod in pods}
        over = [
            node for node in going if interruptions.may_end(node, notices[node.name], node.name in occupied, observed)
        ]
        if unsure := [node.name for node in over if not notices[node.name].meaning.final]:
            # Such a machine may come back, so its data still holds it.
            held = planning.recheck(fresh_state(self._api, observed), observed.config, observed.now, unsure)
            over = [node for node in over if node.name not in held]
            for name in held:
                self._progress[observed.nodes[name].uid].not_before = observed.now + _RECHECK_EVERY
        self._end(
            over,
            lambda node: confirm_empty(self._api, node, notices[node.name], self._clock.time()),
            observed,
            providers,
        )

    def _review_successors(
        self, nodes: list[Node], leaving: dict[str, list[Pod]], observed: Observation
    ) -> list[Failure]:
        moving = {node.name for node in nodes if self._successors.holds(node.name)}
        tainted_since = {node.name: began + SETTLE for node in nodes if (began := drain_began(node)) is not None}
        moved, failures = self._successors.review(observed, tainted_since)
        # A pod within its grace period also keeps its workload's pods on other nodes waiting for their turn.
        ending = (pod for pods in leaving.values() for pod in pods if pod.grace_ends and observed.now < pod.grace_ends)
        advancing = moved | {workload_of(pod) or pod.uid for pod in ending}
        for node in nodes:
            pods, progress = leaving[node.name], self._progress[node.uid]
            if (node.name in moving and not self._successors.holds(node.name)) or (
                advancing and any((workload_of(pod) or pod.uid) in advancing for pod in pods)
            ):
                progress.advanced, progress.obstacle = max(progress.advanced, observed.now), ""
        return failures

    def _give_back(self, failure: Failure, nodes: list[Node], observed: Observation) -> None:
        """Undo the drains whose evictions went wrong. The back-offs stop others with such pods at their recheck."""
        backoffs = self._store.ledger.eviction_backoffs
        spare_workload(self._store.ledger, failure.workload, failure.message, observed.now)
        for node in nodes:
            if failure.refused and node.name in observed.group_of:
                pool = observed.groups[observed.group_of[node.name]][0].name
                back_off(backoffs, all_workloads_in(pool), observed.now, _FIRST_WAIT_FOR_POOL, failure.message)
            # This holds the node even if its taint cannot be lifted now.
            back_off(self._store.ledger.drain_backoffs, node.name, observed.now, FIRST_WAIT_AFTER_UNDO, failure.message)
        for progress in self._progress.values():
            progress.rechecked = min(progress.rechecked, observed.now - _RECHECK_EVERY)
        for node in nodes:
            self.undo(node, observed, failure.message)

    def _may_go_on(self, node: Node, pods: list[Pod], observed: Observation, pauses: Sequence[Pause]) -> bool:
        group, progress = observed.group_of.get(node.name), self._progress[node.uid]
        if group is None:
            # A machine that has gone leaves its Node behind for a while, and that must take no pods.
            if node.ready and node.name not in self._store.ledger.endings and not observed.state.stale:
                self.undo(node, observed, "it is no longer in a node group")
            return False
        if group in observed.statuses and observed.is_ended(group, node.provider_id):
            return False
        if is_drained_for_notice(node):
            self.undo(node, observed, "it has outlived its notice, and could not be removed", penalize=False)
            return False
        if drain_began(node) is None:
            self._workers.write_each(
                lambda each: self._taint(each, Removal(name=each.name, node_group=group, reason=MARKED.reason)), [node]
            )
            return False
        if pause := removal_pause(pauses, *observed.groups[group], node.zone):
            self.undo(node, observed, f"an operator paused {pause}", penalize=False)
            return False
        timeout = pool_policy(observed.config, observed.groups[group][0], observed.now).drain_timeout
        stalled_for = observed.now - progress.advanced
        if observed.state.stale:
            # Nothing is evicted on a doubtful view, but the drain must still be able to time out.
            if stalled_for > timeout + _CACHE_LAG:
                self.undo(node, observed, f"the state stayed in doubt: {observed.state.stale}")
            return False
        # It gets one try at least, however short the timeout.
        if (
            stalled_for > timeout
            and progress.rechecked > -math.inf
            and (self._time_out(node, pods, timeout, observed) or pods)
        ):
            return False
        if group not in observed.statuses or observed.statuses[group].rolling:
            progress.rechecked, progress.obstacle = observed.now, "its group is being rolled or cannot be read"
            return False
        return True

    def _time_out(self, node: Node, pods: list[Pod], timeout: float, observed: Observation) -> bool:
        obstacle = (
            next((f"{pod.key} has not ended" for pod in pods if pod.deleting), "")
            or self._progress[node.uid].obstacle
            or self._successors.awaited.get(node.name)
            or next((f"the successor of {pod.key} is not Ready" for pod in pods if is_released(pod)), "")
            or (f"{pods[0].key} could not be evicted" if pods else "its machine was not removed")
        )
        cause = f"it made no progress for {format_duration(timeout)}: {obstacle}"
        for workload in (*self._successors.missing_for(node.name), *map(former_workload, filter(is_released, pods))):
            spare_workload(self._store.ledger, workload, cause, observed.now)
        return self.undo(node, observed, cause)

    def _next_evictions(
        self, nodes: list[Node], leaving: dict[str, list[Pod]], replaced: list[Pod], observed: Observation
    ) -> tuple[list[Pod], dict[str, Move]]:
        pods = self._untouched([pod for node in nodes for pod in leaving[node.name]], observed)
        handed_over = {
            pod.uid: pod for pod in (*_lone_replicas(pods, observed), *(each for each in replaced if each in pods))
        }
        others = [pod for pod in pods if not (pod.uid in handed_over or is_released(pod))]
        evictions, moves = self._successors.next_evictions(others, observed)
        return [*evictions, *handed_over.values()], moves

    def _untouched(self, pods: list[Pod], observed: Observation) -> list[Pod]:
        """Without those that have been evicted or released since the watch last showed them."""
        steps = ((pod, self._progress[observed.nodes[pod.node_name].uid]) for pod in pods)
        return [
            pod
            for pod, done in steps
            if not (pod.deleting or pod.uid in done.evicted) and (is_released(pod) or pod.uid not in done.released)
        ]

    def _pass_recheck(self, nodes: list[Node], state: ClusterState, observed: Observation) -> list[Node]:
        """Ask the planner again, as before every eviction and before a machine is ended."""
        staying = planning.recheck(state, observed.config, observed.now, [node.name for node in nodes], self._index)
        for node in nodes:
            progress = self._progress[node.uid]
            progress.rechecked = observed.now
            if not (kept := staying.get(node.name)):
                continue
            if kept.reason == "DisruptionBudget" and (progress.evicted or self._has_evicted_before(node, observed)):
                # The budget comes back as the pods evicted so far become ready elsewhere.
                progress.obstacle = kept.message
            else:
                self.undo(node, observed, f"it is needed after all: {kept.message}")
        return [node for node in nodes if node.name not in staying]

    def _has_evicted_before(self, node: Node, observed: Observation) -> bool:
        """Whether an earlier process, or a drain beside this one, may be what has spent the budget."""
        counted = self._store.ledger.eviction_counts
        return any(workload_of(pod) in counted for pod in observed.state.pods if pod.node_name == node.name)

    def _evict(self, pods: list[Pod], moves: dict[str, Move], observed: Observation, releasing: list[Pod]) -> None:
        """Those of the pods that are in `releasing` only get a successor for now."""

        def evict(pod: Pod) -> None:
            node = observed.nodes[pod.node_name]
            progress = self._progress[node.uid]
            try:
                self._api.evict(pod)
            except EvictionRefused as error:
                progress.obstacle = f"{pod.key} cannot be evicted: {error}"
                progress.not_before = observed.now + RETRY_AFTER
            else:
                progress.evicted.add(pod.uid)
                progress.advanced, progress.obstacle = observed.now, ""
                self._journal.record(Action.EVICTED, observed.group_of[node.name], f"evicted {pod.key}", node)
                self._journal.events.send(pod, "ScaleDown", f"evicted because node {node.name} is being removed")

        for workload, move in moves.items():
            self._store.ledger.moves[workload] = move
            self._store.ledger.count_evictions(workload, move)
        self._store.save()
        for pod in releasing:
            self._release(pod, observed)
        self._workers.write_each(evict, [pod for pod in pods if pod not in releasing], width=2, budget=_ROUND_BUDGET)

    def _release(self, pod: Pod, observed: Observation) -> None:
        def release(node: Node) -> None:
            progress = self._progress[node.uid]
            try:
                self._handovers.release(pod, observed)
            except EvictionRefused as error:
                # The recheck then undoes the drain. One with a deadline evicts the pod at its last call.
                cause = f"the successor of {pod.key} cannot be started first: {error}"
                spare_workload(self._store.ledger, workload_of(pod), cause, observed.now)
                progress.obstacle, progress.not_before = cause, observed.now + RETRY_AFTER
            else:
                progress.released.add(pod.uid)
                progress.advanced, progress.obstacle = observed.now, ""
                message = f"its successor is started first, because node {node.name} is being removed"
                self._journal.events.send(pod, "SuccessorFirst", message)

        self._workers.write_each(release, [observed.nodes[pod.node_name]])

    def _end(
        self, nodes: list[Node], confirm: Callable[[Node], None], observed: Observation, providers: ProviderSet
    ) -> None:
        for node in nodes:
            self._progress[node.uid].not_before = observed.now + RETRY_AFTER
        machines = [
            MachineToTerminate(
                node.name,
                observed.group_of[node.name],
                node.provider_id,
                node,
                partial(confirm, node),
            )
            for node in nodes
        ]
        self._terminations.end(machines, providers, observed.now)

    def undo(self, node: Node, observed: Observation, cause: str, penalize: bool = True) -> bool:
        """Return the node to service, unless its machine may be ending or is interrupted. Returns whether it was."""
        if interruptions.urgent_notice(node, observed):
            return False
        if self._terminations.is_under_way(node.name) or self._terminations.may_still_land(node.name, observed):
            return False
        self._terminations.forget(node.name)
        # Their successors will no longer be watched, and the next drain must not take a second replica.
        for workload in self._successors.refused_for(node.name):
            spare_workload(
                self._store.ledger,
                workload,
                "the scheduler found no node for the successor of an evicted pod",
                observed.now,
            )
        if penalize:
            back_off(self._store.ledger.drain_backoffs, node.name, observed.now, FIRST_WAIT_AFTER_UNDO, cause)
        self._store.save()

        def untaint(each: Node) -> None:
            marks = dict.fromkeys((keys.DRAIN_REASON, keys.DRAINED_BY, keys.UNNEEDED_SINCE))
            self._api.edit_node(each, drop=(TAINT,), annotations=marks)
            self._handovers.put_back(pod for pod in observed.state.pods if pod.node_name == each.name)
            self._unseen[each.name] = (False, self._clock.monotonic() + _CACHE_LAG)
            self._journal.record(
                Action.DRAIN_UNDONE, observed.group_of.get(each.name, ""), f"keeping it: {cause}", each
            )

        return self._workers.write_each(untaint, [node])


def _lone_replicas(pods: list[Pod], observed: Observation) -> list[Pod]:
    replicas = LoneReplicas(observed.state, observed.config.settings)
    return [pod for pod in pods if not is_released(pod) and replicas.deployment_of(pod)]
