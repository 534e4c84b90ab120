"""What each hold costs: lift it on a copy of the settled cluster, settle again, and compare the bills."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from poolctl.config.schema import Config
from poolctl.cost.result import Saving
from poolctl.cost.settling import Effort, Settled, overridden, settle
from poolctl.cost.shares import split, workload_of
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.evictions import DRAIN_TAINT, must_move
from poolctl.model.frozen import Labels
from poolctl.model.groups import ControllerState
from poolctl.model.pod import Owner, Pod
from poolctl.planner.scale_down.local_volumes import may_be_local

Lifted = tuple[ClusterState, Config]
_POD_OPT_OUTS = (keys.SAFE_TO_EVICT, keys.DO_NOT_DISRUPT)
_NODE_OPT_OUTS = (*keys.UNREMOVABLE, keys.SCALE_DOWN_DISABLED, keys.DO_NOT_DISRUPT)
_NOTHING = 1e-6
_ROUNDS = 3  # that a trial usually takes


@dataclass(frozen=True)
class Hold:
    reasons: tuple[str, ...]  # as a plan gives them for a node that it keeps
    noun: str
    step: str
    lift: Callable[[ClusterState, Config], Lifted]
    by_pod: Callable[[Pod, ClusterState], bool] = lambda pod, state: False
    occurs: Callable[[ClusterState], bool] = lambda state: True  # where a reason stands for several holds


def _setting(**values: object) -> Callable[[ClusterState, Config], Lifted]:
    return lambda state, config: (state, overridden(config, **values))


def _pods(change: Callable[[Pod], Pod]) -> Callable[[ClusterState, Config], Lifted]:
    return lambda state, config: (replace(state, pods=[change(pod) for pod in state.pods]), config)


def _without(labels: Labels, unwanted: Collection[str]) -> Labels:
    return Labels((key, value) for key, value in labels.items() if key not in unwanted)


def _opts_out(pod: Pod) -> bool:
    safe = pod.annotations.get(keys.SAFE_TO_EVICT, "true")
    return safe.lower() != "true" or keys.DO_NOT_DISRUPT in pod.annotations


def _opted_in(pod: Pod) -> Pod:
    return replace(pod, annotations=_without(pod.annotations, _POD_OPT_OUTS)) if _opts_out(pod) else pod


def _owned(pod: Pod) -> Pod:
    return pod if pod.owner else replace(pod, owner=Owner("ReplicaSet", pod.name))


def _drainable(pod: Pod) -> Pod:
    """The pod without the tolerations that would let it back onto a draining node."""
    tolerations = tuple(each for each in pod.spec.tolerations if not DRAIN_TAINT.tolerated_by((each,)))
    same = pod.stays_with_node or tolerations == pod.spec.tolerations
    return pod if same else replace(pod, spec=replace(pod.spec, tolerations=tolerations))


def _nodes_opted_in(state: ClusterState, config: Config) -> Lifted:
    nodes = [
        replace(
            node, labels=_without(node.labels, _NODE_OPT_OUTS), annotations=_without(node.annotations, _NODE_OPT_OUTS)
        )
        for node in state.nodes
    ]
    return replace(state, nodes=nodes), config


def _volumes_shared(state: ClusterState, config: Config) -> Lifted:
    volumes = [
        replace(each, node_affinity=None, host_path=False) if may_be_local(each) else each for each in state.volumes
    ]
    return replace(state, volumes=volumes), config


def _budgets_open(state: ClusterState, config: Config) -> Lifted:
    return replace(state, budgets=[replace(each, allowed=max(each.allowed, 1)) for each in state.budgets]), config


def _under_shut_budget(pod: Pod, state: ClusterState) -> bool:
    shut = (each for each in state.budgets if each.allowed <= 0 and each.namespace == pod.namespace)
    return any(each.selector is not None and each.selector.matches(pod.labels) for each in shut)


def _no_minimums(state: ClusterState, config: Config) -> Lifted:
    pools = tuple(
        pool.model_copy(update={"node_groups": tuple(g.model_copy(update={"min_size": 0}) for g in pool.node_groups)})
        for pool in config.pools
    )
    groups = [replace(each, min_size=None) for each in state.groups]
    return replace(state, groups=groups), overridden(config.model_copy(update={"pools": pools}), min_size=0)


HOLDS = (
    Hold(
        ("LocalStorage",),
        "scratch volumes (emptyDir or hostPath)",
        "If their contents may be lost, set evictableLocalVolumes: ['*'].",
        _setting(evictable_local_volumes=("*",)),
        lambda pod, _: bool(pod.spec.local_volumes),
        lambda state: any(pod.spec.local_volumes and must_move(pod) for pod in state.pods),
    ),
    Hold(
        ("LocalStorage",),
        "persistent volumes on nodes' own disks",
        "Delete the claims that are not needed, and move the others to network storage.",
        _volumes_shared,
        occurs=lambda state: any(map(may_be_local, state.volumes)),
    ),
    Hold(
        ("SystemPod",),
        "system pods with no disruption budget",
        "Give them budgets, or set evictSystemPods: true.",
        _setting(evict_system_pods=True),
        lambda pod, _: pod.namespace == "kube-system",
    ),
    Hold(
        ("PodOptedOut",),
        "pods that ask not to be evicted",
        "Remove their safe-to-evict or do-not-disrupt annotations.",
        _pods(_opted_in),
        lambda pod, _: _opts_out(pod),
    ),
    Hold(
        ("BarePod",),
        "pods with no controller",
        f"Give them one, or annotate them {keys.SAFE_TO_EVICT}=true.",
        _pods(_owned),
        lambda pod, _: pod.owner is None,
    ),
    Hold(
        ("ToleratesDrain",),
        "pods that tolerate every taint",
        "Have them tolerate only the taints that they need.",
        _pods(_drainable),
        lambda pod, _: DRAIN_TAINT.tolerated_by(pod.spec.tolerations),
    ),
    Hold(
        ("DisruptionBudget",),
        "budgets that allow no disruption",
        "Add a replica, or allow one to be unavailable.",
        _budgets_open,
        _under_shut_budget,
    ),
    Hold(
        ("NodeOptedOut",), "marks on nodes", "Remove their unremovable or scale-down-disabled marks.", _nodes_opted_in
    ),
    Hold(
        ("EvictionPrice",),
        "evictions that would save little",
        "Lower evictionPrice, and more pods are moved.",
        _setting(eviction_price=0.0),
    ),
    Hold(("MinSize",), "minimum sizes", "Lower minSize.", _no_minimums),
    Hold(
        ("Headroom",),
        "headroom slots",
        "Lower the pool's headroom.",
        lambda state, config: (replace(state, capacity_buffers=()), overridden(config, headroom=None)),
    ),
    Hold(
        ("Reservation",),
        "unused reservations",
        "Lower the capacity groups' counts.",
        lambda state, config: (replace(state, team_reservations=()), config.model_copy(update={"capacity_groups": ()})),
    ),
    Hold(("ZoneBalance",), "balanced zones", "Set zoneBalance: false.", _setting(zone_balance=False)),
    Hold(
        ("ScaleDownOff", "NotEmpty", "ScalingDisabled"),
        "pools that may not shrink",
        "Set scaleDown: replace and autoScalingEnabled: true.",
        _setting(scale_down="replace", auto_scaling_enabled=True),
    ),
    Hold(
        ("Paused",),
        "pauses",
        "Run `poolctl resume`.",
        lambda state, config: (replace(state, memory=ControllerState()), config),
    ),
)


def hold_savings(settled: Settled, now: float, effort: Effort) -> Iterator[Saving]:
    """Each hold alone, and then all together, if a node with several makes that worth more than their sum."""
    held, alone = _held_nodes(settled), 0.0
    for hold, nodes in held.items():
        if not effort.allows(settled.state, _ROUNDS):
            yield from _from_idle_room(settled, hold, nodes)
        elif saving := _saving(settled, _lifted(settled, [hold], now, effort), [hold]):
            alone += saving.per_hour
            yield saving
    lifted, after = list[Hold](), settled
    # A plan names one hold for each node, so lifting it may bring another to light.
    while (more := [each for each in _held_nodes(after) if each not in lifted]) and effort.allows(after.state, _ROUNDS):
        lifted += more
        after = _lifted(after, more, now, effort)
    if len(lifted) > 1 and (saving := _saving(settled, after, lifted)) and saving.per_hour > alone + _NOTHING:
        yield saving


def _held_nodes(settled: Settled) -> dict[Hold, list[str]]:
    """The holds on the dearest nodes first."""
    kept = [each for each in settled.last.kept_nodes if each.name in settled.bill]
    named = ((hold, [each.name for each in kept if each.reason in hold.reasons]) for hold in HOLDS)
    held = {hold: nodes for hold, nodes in named if nodes and hold.occurs(settled.state)}
    return dict(sorted(held.items(), key=lambda pair: -sum(settled.bill[name].price.per_hour for name in pair[1])))


def _lifted(settled: Settled, holds: Sequence[Hold], now: float, effort: Effort) -> Settled:
    state, config = settled.state, settled.config
    for hold in holds:
        state, config = hold.lift(state, config)
    return settle(state, config, now, effort)


def _saving(before: Settled, after: Settled, holds: Sequence[Hold]) -> Saving | None:
    saved = before.per_hour - after.per_hour
    freed = before.bill.keys() - after.bill.keys() | (after.replaced & before.bill.keys())
    return _described(before, holds, sorted(freed), saved) if saved > _NOTHING else None


def _from_idle_room(settled: Settled, hold: Hold, nodes: list[str]) -> Iterator[Saving]:
    """For a cluster too large to settle again: freeing nodes saves no more than their pools pay beyond their pods."""
    pools = {settled.bill[name].pool for name in nodes}
    idle = split(settled.state, {name: each for name, each in settled.bill.items() if each.pool in pools}, "pool", ())
    saved = min(sum(idle.idle.values()), sum(settled.bill[name].price.per_hour for name in nodes))
    if saved > _NOTHING:
        yield _described(settled, [hold], nodes, saved).model_copy(update={"at_most": True})


def _described(settled: Settled, holds: Sequence[Hold], nodes: list[str], saved: float) -> Saving:
    state, names = settled.state, set(nodes)
    pods = (pod for pod in state.pods if pod.node_name in names and must_move(pod) and not pod.finished)
    nouns = [each.noun for each in holds]
    who = nouns[0] if len(nouns) == 1 else f"together, {', '.join(nouns[:-1])} and {nouns[-1]}"
    return Saving(
        kind="Hold",
        per_hour=round(saved, 6),
        what=f"{who[0].upper()}{who[1:]} keep {len(nodes):,} node{'' if len(nodes) == 1 else 's'}",
        step=" ".join(each.step for each in holds),
        reasons=list(dict.fromkeys(each.reasons[0] for each in holds)),
        nodes=nodes,
        workloads=sorted({workload_of(pod) for pod in pods if any(each.by_pod(pod, state) for each in holds)}),
    )
