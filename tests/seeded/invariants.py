"""What must hold, whatever the seed. They read the fake cluster itself, and never the controller's view of it.

To add one, write a function under `@holds_at(moment)` that returns a sentence if it is broken. The moments are:
`removal` (a call to end a node's machine is sent), `eviction` (one was accepted), `purchase`, `answer` (a
ProvisioningRequest's status has changed), `step` and `end`.
"""

from collections import defaultdict

from msgspec.structs import replace

from poolctl.actuator.store import DEFAULT_NAMESPACE, LedgerStore
from poolctl.model import keys
from poolctl.model.resources import Resources
from poolctl.planner.state.configured import chosen_node, configured_node
from poolctl.predicates.registry import Registry
from poolctl.predicates.scheduler import Scheduler
from poolctl.simulation.reservations import missing_slots
from tests.seeded.offerings import offerings_of

BY_MOMENT = defaultdict(list)
# A watch may stall for 20 seconds unnoticed.
NOTICE = 25
_OPTIONAL = ("Empty", "Underused", "Replaced")


def holds_at(moment):
    def register(function):
        BY_MOMENT[moment].append(function)
        return function

    return register


def _is_optional(node):
    """Its removal only saves money."""
    return node.annotations.get(keys.DRAIN_REASON) in _OPTIONAL and keys.REMOVABLE[0] not in node.labels and node.ready


def _is_doomed(world, node):
    return node.name in world.notices and world.notices[node.name].final


@holds_at("removal")
def no_machine_ends_with_a_pod(world, node):
    notice = world.notices.get(node.name)
    for pod in world.cluster.residents[node.name].values():
        came_back = notice and pod.created >= notice.deadline - 120 and (pod.spec.tolerations or "names" in pod.name)
        if came_back or (_is_doomed(world, node) and world.clock.now >= notice.deadline - 1):
            continue
        # A dead node runs nothing, and never confirms that a pod has ended.
        if not pod.stays_with_node and (node.ready or (pod.phase == "Running" and not pod.deleting)):
            return f"{pod.key} is on {node.name}"
    return None


@holds_at("removal")
def no_machine_ends_with_a_hold(world, node):
    if keys.UNREMOVABLE[0] in node.labels and node.name not in world.notices:
        return f"{node.name} has the keep label"
    if world.pauses.read():
        return f"removals are paused, and {node.name} is ended"
    if world.loop.config.settings.scale_down == "never" and _is_optional(node):
        return f"scaleDown is never, and {node.name} is ended"
    return None


def _only_on(world, node):
    """The names of the volumes that are tied to this very node."""
    return [
        volume.name
        for volume in world.cluster.declared.volumes
        if any(each.values == (node.name,) for term in volume.node_affinity for each in term.expressions)
    ]


@holds_at("removal")
def no_machine_ends_with_a_volume(world, node):
    if keys.REMOVABLE[0] not in node.labels and not _is_doomed(world, node) and (volumes := _only_on(world, node)):
        return f"{node.name} has the only copy of {volumes[0]}"
    return None


@holds_at("removal")
def no_machine_ends_while_a_pod_needs_it(world, node):
    cluster = world.cluster
    coming = any(name not in cluster.nodes or _is_booting(cluster.nodes[name]) for name in world.cloud.machines)
    if not _is_optional(node) or node.unschedulable or coming or world.scheduler.own_rule:
        return None
    nodes = [replace(each, taints=()) if each is node else each for each in cluster.nodes.values()]
    state = replace(cluster.state(), nodes=nodes)
    others_leave = any(keys.DRAIN_REASON in each.annotations for each in nodes if each.name != node.name)
    for pod in () if others_leave else _waiting(world):
        if not pod.nominated_node and _fitting(world, state, pod) == [node.name]:
            return f"{pod.key} waits, and would fit only on {node.name}"
    return None


def _stranded(world):
    """The evictions from working nodes that have left their workload a pod short."""
    return [
        each
        for each in world.evictions
        if not each.settled
        and each.pod.ready
        and each.pod.node_name not in world.notices
        and each.pod.spec.priority >= 0
        and each.replica.key in world.cluster.waiting
        and len(world.running(each.pod.owner)) < each.siblings
    ]


@holds_at("removal")
def no_machine_ends_before_its_pods_run_again(world, node):
    for each in _stranded(world) if node.ready and node.name not in world.notices else ():
        given_up = set(each.pod.claims) & set(_only_on(world, node))
        if each.pod.node_name == node.name and not (each.offered_back or given_up):
            return f"the successor of {each.pod.key}, evicted from {node.name}, still waits"
    return None


@holds_at("eviction")
def draining_stops_once_a_pod_is_stranded(world, pod):
    for each in _stranded(world) if _is_optional(world.cluster.nodes[pod.node_name]) else ():
        related = each.pod.owner == pod.owner or (each.pod.node_name == pod.node_name and not each.offered_back)
        if related and world.clock.now > each.replica.since + NOTICE:
            return f"{pod.key} is evicted while the successor of {each.pod.key} still waits"
    return None


@holds_at("eviction")
def no_budget_is_overspent(world, pod):
    """Counted here afresh, so that it checks the fake Eviction API too."""
    cluster = world.cluster
    for budget in cluster.budgets if pod.ready else ():
        if budget.selector.matches(pod.labels):
            wanted = sum(
                bool(each.key) and budget.selector.matches(each.arrival.pod.labels) for each in cluster.replicas
            )
            least = budget.min_available if budget.max_unavailable is None else wanted - budget.max_unavailable
            healthy = sum(each.ready and budget.selector.matches(each.labels) for each in cluster.pods.values())
            if healthy < least:
                return f"{budget.name} has {healthy} healthy pods and needs {least}"
    return None


@holds_at("eviction")
def no_pod_that_opted_out_is_evicted(world, pod):
    opted_out = pod.annotations.get(keys.SAFE_TO_EVICT) == "false"
    return f"{pod.key} is evicted" if opted_out and pod.node_name not in world.notices else None


@holds_at("eviction")
def evictions_are_bounded(world, pod):
    """The controller allows three an hour for each replica, and a drain that has begun may add one."""
    recent = [each for each in world.evictions if each.pod.owner == pod.owner and each.at > world.clock.now - 3600]
    replicas = max((each.siblings for each in recent), default=1)
    if len(recent) >= 4 * replicas + 1:
        return f"{pod.owner.name}, with {replicas} replicas, has its eviction number {len(recent) + 1} within an hour"
    again = [each for each in recent if each.pod.node_name == pod.node_name and each.at > world.clock.now - NOTICE]
    if len(again) > replicas + 1:
        return f"{pod.owner.name} is evicted from {pod.node_name} again and again"
    return None


@holds_at("purchase")
def purchases_are_bounded(world):
    """One change may take a round for each zone and a few that prove futile, but then the waits grow long."""
    since = max(world.last_disturbance, world.clock.now - 600)
    rounds = sum(at >= since and count > 0 for at, count in world.purchases)
    return f"{rounds} purchases in ten minutes, with no new cause" if rounds > 7 else None


@holds_at("step")
def the_cluster_stays_small(world):
    """Each replica and slot could need a node of its own, and each of those two that miss its zone."""
    lasting = sum(each.arrival.end is None for each in world.cluster.replicas) + sum(world.gangs.values())
    machines = len(world.cloud.machines)
    return f"{machines} machines for {lasting} pods" if machines > 3 * (lasting + 4) else None


@holds_at("end")
def the_cluster_comes_to_rest(world):
    if not world.at_rest:
        return "the controller has not been quiet for an hour"
    for node in world.cluster.nodes.values():
        # A node that is due, but held, keeps its soft taint.
        if taints := [
            each.key for each in node.taints if each.key.startswith("poolctl.io/") and each.blocks_scheduling
        ]:
            return f"{node.name} is left with the taint {taints[0]}"
    ledger = LedgerStore(world.config_maps, DEFAULT_NAMESPACE).ledger
    for name in ("orders", "purchases", "endings", "replacing"):
        if getattr(ledger, name):
            return f"the stored state is left with {name}: {getattr(ledger, name)}"
    return None


@holds_at("end")
def no_failed_machine_is_left(world):
    for name, machine in world.cloud.machines.items():
        node = world.cluster.nodes.get(name)
        if node is None:
            return f"{name} never registered"
        pods = [pod for pod in world.cluster.residents[name].values() if not pod.stays_with_node]
        if not machine.node.ready and not pods and keys.UNREMOVABLE[0] not in node.labels:
            return f"{name} was never Ready"
    return None


@holds_at("end")
def every_pod_that_can_run_does(world):
    for pod in _waiting(world):
        if node := new_node_for(world, pod):
            return f"{pod.key} waits, and would fit a new node of {node.labels[keys.NODE_GROUP]} in {node.zone}"
    return None


def new_node_for(world, pod):
    state = world.cluster.state()
    for node, daemons in _buyable(world):
        if node.name in _fitting(world, replace(state, nodes=[*state.nodes, node], pods=[*state.pods, *daemons]), pod):
            return node
    return None


@holds_at("end")
def reservations_are_met(world):
    missing = missing_slots(world.cluster, world.config, world.clock.now)
    return f"slots are missing: {missing}" if any(missing.values()) else None


def a_retry_fell_due(world):
    """A back-off of an hour or more has run out at the very end, so a last turn would have work of its own."""
    ledger = LedgerStore(world.config_maps, DEFAULT_NAMESPACE).ledger
    waits = (*ledger.eviction_backoffs.values(), *ledger.drain_backoffs.values())
    return any(each.failures >= 3 and 0 <= world.clock.now - each.until <= 30 for each in waits)


def _is_booting(node):
    return any(each.key == keys.HOLD or each.key.endswith("not-ready") for each in node.taints)


def _waiting(world):
    """Trough pods are promised nothing, and a gang's pods nothing one by one."""
    pods = (world.cluster.pods[key] for key in world.cluster.waiting)
    return [pod for pod in pods if pod.spec.priority >= 0 and pod.owner.name not in world.gangs]


def _buyable(world):
    """Each node that the cloud could deliver, with its daemons. The config is right again by the end."""
    for pool, group in world.config.node_groups:
        nodes = [
            configured_node(world.config, pool, group.model_copy(update={"zones": (z,)}), "new") for z in group.zones
        ]
        in_stock = (each for each in offerings_of(world, group) if group.choose and each not in world.cloud.sold_out)
        nodes += (chosen_node(world.config, pool, group, "new", each) for each in in_stock)
        for node in nodes if world.cloud.size(group.name) < group.max_size else ():
            daemons = [replace(each.pod, node_name="new") for each in world.cluster.declared.daemon_sets]
            yield replace(node, allocatable=Resources({**node.allocatable, "pods": 110})), daemons


def _fitting(world, state, pod):
    scheduler = Scheduler(state, world.config.settings, Registry.default().build(world.config.settings.predicates))
    return [scheduler.trial.nodes[row].name for row in scheduler.passing(pod)]
