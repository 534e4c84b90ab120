"""What holds a node whatever room there is elsewhere: its own keys, its pods, and their disruption budgets."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from poolctl.model import keys
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.selectors import SelectorIndex
from poolctl.model.times import format_time, parse_duration
from poolctl.model.workloads import DisruptionBudget
from poolctl.planner.groups import Group, Obstacle
from poolctl.planner.scene import Scene

Spending = Counter[DisruptionBudget]

_SYSTEM = "kube-system"


def must_move(pod: Pod) -> bool:
    return not (pod.stays_with_node or pod.deleting)


class Budgets:
    """One ledger for the whole cycle. What is spent comes back when the trial is reverted."""

    def __init__(self, scene: Scene) -> None:
        self._trial = scene.trial
        by_namespace: dict[str, list[DisruptionBudget]] = {}
        for budget in sorted(scene.state.budgets, key=lambda each: each.name):
            by_namespace.setdefault(budget.namespace, []).append(budget)
        self._indexes = {
            namespace: SelectorIndex((each.selector, each) for each in budgets if each.selector is not None)
            for namespace, budgets in by_namespace.items()
        }
        self._known: dict[object, list[DisruptionBudget]] = {}
        self._spent: Spending = Counter()

    def selecting(self, pod: Pod) -> list[DisruptionBudget]:
        if pod.namespace not in self._indexes:
            return []
        key = (pod.namespace, pod.labels)
        if key not in self._known:
            self._known[key] = self._indexes[pod.namespace].matching(pod.labels)
        return self._known[key]

    def cost_of(self, pods: list[Pod]) -> Spending | Obstacle:
        """What evicting them would spend, by the Eviction API's own rules."""
        spending: Spending = Counter()
        for pod in pods if self._indexes else ():
            if pod.phase == "Pending" or not (budgets := self.selecting(pod)):
                continue
            if len(budgets) > 1:
                names = " and ".join(each.name for each in budgets)
                return Obstacle("DisruptionBudget", f"{pod.key} cannot be evicted: the budgets {names} all select it")
            budget = budgets[0]
            if pod.ready or not (budget.always_evict_unready or budget.current_healthy >= budget.desired_healthy > 0):
                spending[budget] += 1
        return spending

    def refusal(self, spending: Spending) -> Obstacle | None:
        for budget, count in sorted(spending.items(), key=lambda item: (item[0].namespace, item[0].name)):
            name, spent = f"{budget.namespace}/{budget.name}", self._spent[budget]
            if budget.stale:
                return Obstacle("DisruptionBudget", f"the status of {name} is out of date")
            if spent + count > budget.allowed:
                message = f"{name} allows {budget.allowed} disruption{'' if budget.allowed == 1 else 's'}"
                if budget.allowed > 0:
                    message += f"; this node needs {count}" + (f" and other nodes take {spent}" if spent else "")
                return Obstacle("DisruptionBudget", message)
        return None

    def spend(self, spending: Spending) -> None:
        if spending:
            self._spent.update(spending)
            self._trial.on_revert(lambda: self._spent.subtract(spending))


def node_blocker(scene: Scene, group: Group, name: str, node: Node | None) -> Obstacle | None:
    """`node` is None for a machine that never registered."""
    if scene.state.stale:
        return Obstacle("StaleState", f"nothing is removed while the state is in doubt: {scene.state.stale}")
    if obstacle := group.cannot_shrink(node.zone if node else "", scene.memory, scene.outages):
        return obstacle
    if node and (key := next(_node_opt_outs(node), None)):
        return Obstacle("NodeOptedOut", f"it has {key}")
    for each in scene.memory.drain_backoffs:
        if each.name == name and scene.now < each.until:
            return Obstacle(
                "DrainBackoff", f"its last drain failed ({each.message}); next try {format_time(each.until)}"
            )
    return None


def _node_opt_outs(node: Node) -> Iterator[str]:
    yield from (key for key in keys.UNREMOVABLE if key in node.labels or key in node.annotations)
    for key in (keys.SCALE_DOWN_DISABLED, keys.DO_NOT_DISRUPT):
        if "true" in (node.annotations.get(key, "").lower(), node.labels.get(key, "").lower()):
            yield f"{key}=true"


def pods_blocker(scene: Scene, group: Group, budgets: Budgets, pods: Iterable[Pod]) -> Obstacle | None:
    """What holds a node that runs these pods; the first by the pod's name."""
    unusual = [
        pod
        for pod in pods
        if pod.annotations or pod.claims or pod.owner is None or pod.spec.local_volumes or pod.namespace == _SYSTEM
    ]
    held = [(pod.key, obstacle) for pod in unusual if (obstacle := _pod_blocker(scene, group, budgets, pod))]
    return min(held)[1] if held else None


def _pod_blocker(scene: Scene, group: Group, budgets: Budgets, pod: Pod) -> Obstacle | None:
    if pod.claims and not pod.stays_with_node and has_volume_on_node(scene, pod):
        return Obstacle("LocalStorage", f"{pod.key} has a persistent volume that exists only on this node")
    if pod.deleting:
        return None
    safe = ""
    if pod.annotations:
        safe = pod.annotations.get(keys.SAFE_TO_EVICT, "").lower()
        if _asks_not_to_be_disrupted(scene, pod):
            return Obstacle(
                "PodOptedOut", f"{pod.key} has {keys.DO_NOT_DISRUPT}={pod.annotations[keys.DO_NOT_DISRUPT]}"
            )
    if pod.stays_with_node or safe == "true":
        return None
    if safe in ("false", "on-completion"):
        return Obstacle("PodOptedOut", f"{pod.key} has {keys.SAFE_TO_EVICT}={safe}")
    obstacle = _default_blocker(group, budgets, pod)
    return obstacle if obstacle and not scene.classes.of(pod).trough else None


def _default_blocker(group: Group, budgets: Budgets, pod: Pod) -> Obstacle | None:
    if pod.owner is None:
        return Obstacle("BarePod", f"{pod.key} has no controller that would recreate it")
    if pod.spec.local_volumes:
        listed = pod.annotations.get(keys.SAFE_TO_EVICT_LOCAL_VOLUMES, "").split(",")
        evictable = {*group.policy.evictable_local_volumes, *(name.strip() for name in listed)}
        if name := next((name for name in pod.spec.local_volumes if name not in evictable), None):
            return Obstacle("LocalStorage", f"{pod.key} would lose its local volume {name}")
    if pod.namespace == _SYSTEM and not budgets.selecting(pod):
        return Obstacle("SystemPod", f"{pod.key} is a system pod with no disruption budget")
    return None


def _asks_not_to_be_disrupted(scene: Scene, pod: Pod) -> bool:
    value = pod.annotations.get(keys.DO_NOT_DISRUPT, "").lower()
    with suppress(ValueError):
        return not scene.has_passed(pod.created + parse_duration(value))
    return value == "true"


def has_volume_on_node(scene: Scene, pod: Pod) -> bool:
    return any(
        mount.reach and all(any(each.key == keys.HOSTNAME for each in term.requirements) for term in mount.reach)
        for mount in scene.classes.of(pod).mounts
    )
