"""Evicting a workload's pods a few at a time, and checking that each gets a successor on another node.

The planner predicts that it will. Only the scheduler and the workload's controller know, and they may have rules that
poolctl does not. So the first pod of a workload goes alone, and no more go until its successor is bound. Successors
carry no mark of the pod that they replace: they are found by counting the workload's pods before and after.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from poolctl.actuator.interfaces import Environment
from poolctl.actuator.ledger import Move
from poolctl.actuator.observation import Observation
from poolctl.model import keys
from poolctl.model.evictions import in_eviction_order, workload_of
from poolctl.model.pod import Owner, Pod
from poolctl.model.selectors import NodeSelectorTerm
from poolctl.model.traits import budgets_of
from poolctl.planner.scale_down.causes import Waiver, cause_named
from poolctl.snapshot.classes import Priorities

# The scheduler retries a pod within 10 s of a change that could help it. Most controllers replace one sooner.
PATIENCE = 15.0
# After its first pod, a workload loses as many at once as a Deployment does in a rollout by default.
_ONE_IN = 4
# At about 200 bytes each, these take a tenth of the state ConfigMap.
_MOST_MOVES = 500


class Failure(NamedTuple):
    workload: str
    nodes: frozenset[str]  # those to give back
    message: str
    refused: bool  # by the scheduler, whose unknown rule may well apply to other workloads too


class Workloads:
    """The unfinished pods of some workloads, in one observation."""

    def __init__(self, observed: Observation, names: Collection[str]) -> None:
        self._observed, self._names = observed, names

    @cached_property
    def _pods(self) -> dict[str, list[Pod]]:
        by_owner: dict[tuple[str, Owner | None], list[Pod]] = defaultdict(list)
        for pod in self._observed.state.pods:
            if not pod.finished:
                by_owner[pod.namespace, pod.owner].append(pod)
        found: dict[str, list[Pod]] = defaultdict(list)
        for pods in by_owner.values():
            if (name := workload_of(pods[0])) in self._names:
                found[name] += pods
        return found

    def all(self, name: str) -> list[Pod]:
        return self._pods[name]

    def bound(self, name: str) -> list[Pod]:
        return [pod for pod in self._pods[name] if pod.node_name and not pod.deleting]

    def waiting(self, name: str) -> list[Pod]:
        """The newest last."""
        return sorted((pod for pod in self._pods[name] if pod.waiting), key=lambda pod: (pod.created, pod.name))


class Successors:
    """Waits for evicted pods to be replaced. A new process takes over the stored moves, with fresh timeouts."""

    def __init__(self, env: Environment) -> None:
        self._api, self._store = env.cluster, env.store
        self._proven: set[str] = set()  # workloads whose first pod has moved
        self._refused_since: dict[str, float] = {}
        self._missing_since: dict[str, float] = {}
        self.awaited: dict[str, str] = {}  # by node name: what it waits for

    @property
    def _moves(self) -> dict[str, Move]:
        return self._store.ledger.moves

    def holds(self, node: str) -> bool:
        return any(node in move.pods.values() for move in self._moves.values())

    def missing_for(self, node: str) -> list[str]:
        """The workloads that are a pod short because of this node's drain."""
        short = self._refused_since.keys() | self._missing_since.keys()
        return [name for name, move in self._moves.items() if name in short and node in move.pods.values()]

    def refused_for(self, node: str) -> list[str]:
        """The workloads evicted from this node whose successor the scheduler has turned down so far."""
        return [name for name in self.missing_for(node) if name in self._refused_since]

    def keep_only(self, nodes: Collection[str]) -> None:
        """Forget the evictions from all other nodes, whose drains are over."""
        for name, move in list(self._moves.items()):
            move.pods = {uid: node for uid, node in move.pods.items() if node in nodes}
            if not move.pods:
                self._close(name)
        if not nodes:
            self._proven.clear()

    def review(self, observed: Observation, tainted_since: Mapping[str, float]) -> tuple[set[str], list[Failure]]:
        """Close the moves that are over. Returns the workloads that have moved, and what went wrong."""
        workloads, moved, failures = Workloads(observed, set(self._moves)), set(), []
        self.awaited = {}
        for name, move in list(self._moves.items()):
            outcome = _came_back(name, move, workloads, tainted_since) or self._outcome(
                name, move, workloads, observed.now
            )
            if isinstance(outcome, str):
                self.awaited |= dict.fromkeys(move.pods.values(), outcome)
                continue
            self._close(name)
            if outcome:
                failures.append(outcome)
            else:
                moved.add(name)
        self._proven |= moved
        return moved, failures

    def _outcome(self, name: str, move: Move, workloads: Workloads, now: float) -> Failure | str | None:
        """None once the move is over, and a sentence while it is awaited."""
        evicted = [pod for pod in workloads.all(name) if pod.uid in move.pods]
        running = [pod for pod in evicted if not pod.deleting]
        bound, waiting = len(workloads.bound(name)), workloads.waiting(name)
        refused_since, missing_since = self._refused_since.pop(name, now), self._missing_since.pop(name, now)
        if bound < move.bound and len(waiting) > move.waiting:
            successor = waiting[-1]
            # Its predecessor may be what is in its way.
            blocked = evicted and (
                successor.spec.affinity or successor.spec.anti_affinity or successor.claims or successor.spec.disks
            )
            if blocked or successor.nominated_node or not successor.unschedulable:
                self._missing_since[name] = missing_since
                return f"{successor.key} has not been scheduled"
            if not move.expendable:
                self._refused_since[name] = refused_since
                message = f"the scheduler found no node for {successor.key}, the successor of an evicted pod"
                failed = now >= refused_since + PATIENCE
                return Failure(name, frozenset(move.pods.values()), message, refused=True) if failed else message
        elif bound < move.bound and not running:
            # Some controllers replace a pod only once it has ended.
            if evicted:
                return f"{evicted[0].key} has not ended"
            wanted = self._api.wanted_replicas(move.namespace, move.owner)
            message = f"{name} has not replaced an evicted pod"
            if now < missing_since + PATIENCE if wanted is None else wanted > bound + len(waiting):
                self._missing_since[name] = missing_since
                return message
            if wanted is None and not move.expendable:
                # It may want no successor, so the node need not stay. It may be broken, so its other pods must.
                return Failure(name, frozenset(), message, refused=False)
        return f"{running[0].key} has not been evicted" if running else None

    def _close(self, name: str) -> None:
        del self._moves[name]
        self._refused_since.pop(name, None)
        self._missing_since.pop(name, None)

    def next_evictions(self, pods: Sequence[Pod], observed: Observation) -> tuple[list[Pod], dict[str, Move]]:
        """Those of the pods whose turn it is, in order, and the moves to store before they are evicted."""
        if self._refused_since:
            return [], {}
        by_workload: dict[str, list[Pod]] = defaultdict(list)
        for pod in in_eviction_order(pods):
            # A pod on a dead node is down already, and its successor may need the machine that replaces this one.
            by_workload[workload_of(pod) if observed.nodes[pod.node_name].ready else ""].append(pod)
        chosen, moves = by_workload.pop("", []), dict[str, Move]()
        workloads = Workloads(observed, by_workload)
        for name, members in by_workload.items():
            budgets = budgets_of(members[0], observed.budgets.get(members[0].namespace, ()))
            allowed = min((each.allowed for each in budgets), default=len(members))
            members = [pod for pod in members if allowed > 0 or not pod.ready]
            if name in self._moves:
                chosen += [pod for pod in members if pod.uid in self._moves[name].pods]
            elif members and len(self._moves) + len(moves) < _MOST_MOVES:
                moves[name] = self._move(name, members, max(1, allowed), workloads, observed)
                chosen += members[: len(moves[name].pods)]
        return in_eviction_order(chosen), moves

    def _move(self, name: str, members: list[Pod], allowed: int, workloads: Workloads, observed: Observation) -> Move:
        first, bound = members[0], len(workloads.bound(name))
        assert first.owner
        is_trough = Priorities(observed.state, observed.config.settings).is_trough(first.spec)
        if is_trough:
            count = len(members)
        else:
            # A StatefulSet's pods are often a quorum.
            count = max(1, bound // _ONE_IN) if name in self._proven and first.owner.kind != "StatefulSet" else 1
        pods = members[: min(count, allowed)]
        return Move(
            at=observed.now,
            namespace=first.namespace,
            owner=first.owner,
            pods={pod.uid: pod.node_name for pod in pods},
            bound=bound,
            waiting=len(workloads.waiting(name)),
            newest=max(pod.created for pod in workloads.all(name)),
            expendable=is_trough or any(_loses_its_data(pod, observed) for pod in pods),
        )


def _came_back(name: str, move: Move, workloads: Workloads, tainted_since: Mapping[str, float]) -> Failure | None:
    """A pod that is newer than the eviction, on a node that was tainted before it, has ignored the taint."""
    for pod in workloads.bound(name):
        if pod.created > move.newest and tainted_since.get(pod.node_name, math.inf) <= move.at:
            message = f"{pod.key} came back to a draining node: it tolerates the drain's taint, or names its node"
            return Failure(name, frozenset({*move.pods.values(), pod.node_name}), message, refused=False)
    return None


def _loses_its_data(pod: Pod, observed: Observation) -> bool:
    """An operator has given up a volume that only its node reaches, so its successor can go nowhere."""
    reason = observed.nodes[pod.node_name].annotations.get(keys.DRAIN_REASON) if pod.claims else None
    if Waiver.LOCAL_DATA not in cause_named(reason).waives:
        return False
    others = [node for node in observed.state.nodes if node.name != pod.node_name]
    return any(
        not any(term.matches(node.name, node.labels) for node in others for term in terms)
        for terms in _volume_affinities(pod, observed)
    )


def _volume_affinities(pod: Pod, observed: Observation) -> Iterable[tuple[NodeSelectorTerm, ...]]:
    names = {
        each.volume_name
        for each in observed.state.claims
        if each.namespace == pod.namespace and each.name in pod.claims
    }
    return (each.node_affinity for each in observed.state.volumes if each.name in names and each.node_affinity)
