"""Steering: nominate the planned pods to a held node until the nominations stand, then lift the hold.

The scheduler clears a nomination whenever it retries that pod and fails, so they are written again and again. It
still checks every filter: steering that fails costs money, never correctness.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from poolctl.actuator.interfaces import Environment
from poolctl.actuator.journal import Action, Journal
from poolctl.actuator.observation import Observation, is_held
from poolctl.model import keys
from poolctl.model.groups import Order
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.taints import first_untolerated
from poolctl.model.times import format_duration
from poolctl.planner.result import Plan
from poolctl.snapshot.node_states import Expected

# Counted from when the node became Ready, which the node itself records, so that a restart does not extend it.
HOLD_LIMIT = 120.0
# Judgements that keep steering from delaying growth: writes at once, seconds in a round, tries, and seconds of lag.
_WIDTH = 4
_ROUND_BUDGET = 2.0
_ATTEMPTS = 3
_WATCH_LAG = 2.0


class Steering:
    def __init__(self, env: Environment, journal: Journal) -> None:
        self._api, self._cache, self._workers, self._journal = env.cluster, env.watch, env.workers, journal
        self._group_of: dict[str, str] = {}  # the held nodes that are ours
        self._planned: dict[str, list[str]] = {}  # pod keys by held node, for nodes that were ordered for pods
        self._seen: set[str] = set()  # the held nodes, ours or not, that the last plan knew
        self._boot_limit = 0.0
        self._expected: Mapping[str, Expected] = {}

    @property
    def active(self) -> bool:
        return bool(self._group_of)

    def follow(self, observed: Observation, plan: Plan | None, orders: Sequence[Order]) -> None:
        """Take on the held nodes of this view. With no plan, they are released unsteered."""
        self._seen = {node.uid for node in observed.state.nodes if is_held(node)}
        self._group_of = {
            name: group for name, group in observed.group_of.items() if observed.nodes[name].uid in self._seen
        }
        self._boot_limit = observed.config.settings.provision_timeout
        self._expected = observed.expected if self._group_of else {}
        ordered = {order.node for order in orders if order.pattern and order.node in self._group_of}
        self._planned = defaultdict(list)
        for placement in plan.placements if plan and ordered else ():
            if placement.node in ordered and plan and placement.pod in plan.notes.fingerprints:
                self._planned[placement.node].append(placement.pod)

    def has_newcomers(self) -> bool:
        """Whether a held node has registered since the last plan."""
        return any(node.taints and is_held(node) and node.uid not in self._seen for node in self._cache.nodes())

    def advance(self, now: float) -> None:
        held = self._held()
        self._group_of = {node.name: self._group_of[node.name] for node in held}
        self._workers.write_each(lambda node: self._steer(node, now), held, _WIDTH, _ROUND_BUDGET)

    def release_all(self, cause: str) -> None:
        message = f"released it unsteered: {cause}"
        self._workers.write_each(lambda node: self._release(node, Action.HOLD_EXPIRED, message), self._held())

    def _held(self) -> list[Node]:
        """Oldest first, so that none starves."""
        nodes = (node for name in self._group_of if (node := self._cache.node(name)) and is_held(node))
        return sorted(nodes, key=lambda node: (node.created, node.name))

    def _steer(self, node: Node, now: float) -> None:
        pods = self._waiting_for(node)
        if not pods:
            self._release(node, Action.RELEASED, "released it: no waiting pod is planned for it")
        elif now >= self._deadline(node):
            message = f"released it unsteered: it was not ready for its pods within {format_duration(HOLD_LIMIT)}"
            self._release(node, Action.HOLD_EXPIRED, message)
        elif _is_usable(node, pods, self._expected[self._group_of[node.name]]) and self._nominations_stand(node):
            self._release(node, Action.RELEASED, f"released it to {len(pods)} nominated pods")

    def _nominations_stand(self, node: Node) -> bool:
        """The hold must be lifted straight after: a nomination that is cleared in between goes unnoticed."""
        for attempt in range(_ATTEMPTS + 1):
            cleared = [pod for pod in self._waiting_for(node) if pod.nominated_node != node.name]
            if not cleared or attempt == _ATTEMPTS:
                break
            written = list(filter(None, [self._api.nominate(pod, node.name) for pod in cleared]))
            if written and not self._cache.wait_until_seen(written[-1], _WATCH_LAG):
                return False
        return not cleared

    def _waiting_for(self, node: Node) -> list[Pod]:
        found = (self._cache.pod(*key.split("/")) for key in self._planned.get(node.name, ()))
        return [pod for pod in found if pod and pod.waiting]

    def _deadline(self, node: Node) -> float:
        latest = node.created + self._boot_limit
        return min(latest, max(node.created, node.ready_changed or 0.0) + HOLD_LIMIT) if node.ready else latest

    def _release(self, node: Node, action: Action, message: str) -> None:
        self._api.lift_taint(node, keys.HOLD)
        self._journal.record(action, self._group_of.pop(node.name), message, node)


def _is_usable(node: Node, pods: list[Pod], expected: Expected) -> bool:
    """Whether only the hold keeps these pods off. Until then, every retry would clear their nominations."""
    others = [taint for taint in node.taints if taint.key != keys.HOLD]
    if not node.ready or (expected.lacking_drivers(node) and any(pod.spec.resource_claims for pod in pods)):
        return False
    lacking = {name for pod in pods for name, amount in pod.spec.requests.items() if node.allocatable[name] < amount}
    return not any(first_untolerated(others, pod.spec.tolerations) for pod in pods) and all(
        expected.drivers and expected.drivers.stand_for(node, name) for name in lacking
    )
