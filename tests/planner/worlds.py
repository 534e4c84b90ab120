"""Seeded random clusters, and an audit of their plans that shares no code with the planner."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from random import Random
from typing import NamedTuple

from poolctl.model import keys
from poolctl.testing import a_budget, a_daemon_set, a_pod, a_spread, a_term
from tests.planner.plans import LONG_AGO, MACHINES, NOW, a_config, a_group, member, planned

ZONES = "abc"
DAEMON_CPU = 200


class Group(NamedTuple):
    machine: str
    zone: str
    min_size: int
    max_size: int

    @property
    def name(self):
        return f"{self.machine}-{self.zone}"


class Service(NamedTuple):
    name: str
    cpu: int  # millicores
    memory: int  # MiB
    rule: str = "plain"
    zone: str = ""
    budget: int | None = None


@dataclass(frozen=True)
class World:
    groups: list[Group]
    daemon_cpu: int
    slot: tuple[int, int]  # the shape of both the reservation and the headroom
    reserved: int
    headroom: int
    pool: dict
    settings: dict
    nodes: dict[str, Group] = field(default_factory=dict)
    pods: dict[str, tuple[Service, str]] = field(default_factory=dict)  # with its node, or ""

    def config(self):
        shape = {"cpu": f"{self.slot[0]}m", "memory": f"{self.slot[1]}Mi"}
        groups = [a_group(g.name, g.machine, g.zone, minSize=g.min_size, maxSize=g.max_size) for g in self.groups]
        reservations = [{"name": "team", "pool": "main", "count": self.reserved, "resources": shape}]
        headroom = {"headroom": {"resources": shape, "min": self.headroom}} if self.headroom else {}
        return a_config(
            *groups, settings=self.settings, reservations=reservations * bool(self.reserved), **self.pool, **headroom
        )

    def objects(self):
        found = [
            member(name, g.machine, zone=g.zone, group=g.name, created=NOW if name.startswith("bought") else LONG_AGO)
            for name, g in self.nodes.items()
        ]
        found += [_manifest(name, *pod) for name, pod in self.pods.items()]
        budgeted = {service for service, _ in self.pods.values() if service.budget is not None}
        found += [a_budget(each.name, {"app": each.name}, allowed=each.budget) for each in sorted(budgeted)]
        if self.daemon_cpu:
            cpu = f"{self.daemon_cpu}m"
            found.append(a_daemon_set(cpu=cpu))
            found += [a_pod(f"agent-{node}", cpu=cpu, owner="DaemonSet/agent", node=node) for node in self.nodes]
        return found

    def plan(self, now=NOW):
        return planned(self.objects(), self.config(), now)

    def after(self, plan):
        """With the plan carried out, and its new nodes renamed so that the next plan's cannot clash with them."""
        groups, gone = {g.name: g for g in self.groups}, {each.name for each in plan.remove_nodes}
        names = {each.name: f"bought-{len(self.nodes)}-{each.name}" for each in plan.new_nodes}
        nodes = {name: group for name, group in self.nodes.items() if name not in gone}
        nodes |= {names[each.name]: groups[each.node_group] for each in plan.new_nodes}
        moves = {each.pod.partition("/")[2]: names.get(each.node, each.node) for each in plan.placements}
        pods = {
            name: (service, moves.get(name, "" if node in gone else node))
            for name, (service, node) in self.pods.items()
            if name not in {each.partition("/")[2] for each in plan.displaced}
        }
        return replace(self, nodes=nodes, pods=pods)

    def left(self, *, trough=True):
        """Millicores, MiB and pod slots on each node."""
        left = {}
        for name, group in self.nodes.items():
            cpu, memory, _ = MACHINES[group.machine]
            left[name] = [cpu * 1000 - self.daemon_cpu, memory * 1024, 30 - bool(self.daemon_cpu)]
        for service, node in self.pods.values():
            if node and (trough or service.rule != "trough"):
                left[node] = [a - b for a, b in zip(left[node], (service.cpu, service.memory, 1), strict=True)]
        return left

    def slots_short(self):
        """Members have the reservation's shape, so each one that runs uses exactly one slot."""
        members = sum(service.rule == "member" and bool(node) for service, node in self.pods.values())
        cpu, memory = self.slot
        free = sum(max(0, min(c // cpu, m // memory, n)) for c, m, n in self.left(trough=False).values())
        return max(0, max(0, self.reserved - members) + self.headroom - free)


def _manifest(name, service, node):
    app = {"app": service.name}
    options = {
        "apart": {"apart": [a_term(app)]},
        "spread": {"spread": [a_spread(app)]},
        "together": {"near": [a_term(app, keys.ZONE)]},
        "zonal": {"nodeSelector": {keys.ZONE: service.zone}},
        "port": {"host_ports": [80]},
        "trough": {"priority": -100},
        "member": {"annotations": {keys.CAPACITY_GROUP[0]: "team"}},
        "pinned": {"annotations": {keys.SAFE_TO_EVICT: "false"}},
    }.get(service.rule, {})
    size = {"cpu": f"{service.cpu}m", "memory": f"{service.memory}Mi"}
    owner = f"ReplicaSet/{service.name}"
    return a_pod(name, labels=app, owner=owner, node=node or None, created=LONG_AGO, **size, **options)


def a_world(seed):
    random = Random(seed)
    places = [(machine, zone) for machine in MACHINES for zone in ZONES[: random.randint(1, 3)]]
    groups = [
        Group(*place, random.choice((0, 0, 0, 0, 1)), random.choice((2, 5, 50, 50)))
        for place in random.sample(places, random.randint(1, min(5, len(places))))
    ]
    pool = {"minSize": random.choice((0, 0, 0, 2)), "maxSize": random.choice((8, 100, 100))}
    settings = {
        "scaleDown": random.choice(("empty", "underused", "replace", "replace")),
        "maxConcurrentDrains": random.choice((1, 3, "100%", "100%")),
    }
    if random.random() < 0.15:
        settings["limits"] = {"costPerHour": random.choice((3, 6))}
    slot = random.choice(((1000, 1024), (2000, 4096), (3000, 2048)))
    counts = random.choice((0, 0, 2, 5)), random.choice((0, 0, 1, 3))
    world = World(groups, random.choice((0, DAEMON_CPU)), slot, *counts, pool, settings)
    for number in range(random.choice((0, 2, 5, 9))):
        world.nodes[f"node-{number}"] = random.choice(groups)
    waiting = random.choice((0, 0, 0.3, 1))
    for number in range(random.randint(1, 8)):
        _deploy(world, _a_service(f"svc-{number}", world, random), random, waiting)
    return world


def _a_service(name, world, random):
    rules = ("plain",) * 4 + ("apart", "spread", "together", "zonal", "port", "trough", "member", "pinned")
    rule, cpu = random.choice(rules), random.choice((250, 500, 1000, 1500, 2000, 3000, 6000))
    size = world.slot if rule == "member" else (cpu, cpu * random.choice((1, 2, 4)))
    return Service(name, *size, rule, random.choice(world.groups).zone, random.choice((None, None, None, 0, 1, 3)))


def _deploy(world, service, random, waiting):
    for replica in range(random.randint(1, 7)):
        name, homes = f"{service.name}-{replica}", []
        for node in world.nodes:
            trial = replace(world, pods={**world.pods, name: (service, node)})
            if not any(_overfilled(trial)) and not any(_broken_rules(trial, {service})):
                homes.append(node)
        if random.random() < waiting:
            world.pods[name] = service, ""
        elif homes:
            world.pods[name] = service, random.choice(homes)


def faults(world, plan):
    """All that is wrong with a plan."""
    after = world.after(plan)
    moved = {world.pods[each.pod.partition("/")[2]][0] for each in plan.placements}
    fresh = {each for each in moved if not any(service == each and node for service, node in world.pods.values())}
    # Replicas on nodes that exist are bound before a zone gains its first node, and may be out of balance after.
    zones = [{group.zone for group in each.nodes.values()} for each in (world, after)]
    comparable = not plan.remove_nodes and (not world.nodes or zones[0] == zones[1])
    ruled = {each for each in moved if each.rule != "spread" or (each in fresh and comparable)}
    return [
        *_unaccounted(world, plan),
        *_overfilled(after),
        *_broken_rules(after, ruled),
        *_unsafe_removals(world, plan, after),
        *_broken_sizes(world, plan, after),
        *_broken_slots(world, plan, after),
    ]


def _unaccounted(world, plan):
    listed = [each.pod.partition("/")[2] for each in (*plan.placements, *plan.unplaced)]
    yield from (
        f"{name} is not listed once" for name, (_, node) in world.pods.items() if not node and listed.count(name) != 1
    )
    if sorted(each.name for each in (*plan.remove_nodes, *plan.kept_nodes)) != sorted(world.nodes):
        yield "not every node is either removed or kept"
    cost = plan.cost
    if abs(cost.target_per_hour - _price(world.after(plan))) > 1e-6:
        yield "the cost does not add up"


def _price(world):
    return sum(MACHINES[group.machine][2] for group in world.nodes.values())


def _overfilled(world):
    return (f"{node} is overfilled" for node, left in world.left().items() if min(left) < 0)


def _broken_rules(world, services):
    hosts = defaultdict(list)
    for service, node in world.pods.values():
        if node:
            hosts[service].append(node)
    ports = [node for service, nodes in hosts.items() if service.rule == "port" for node in nodes]
    if len(set(ports)) < len(ports):
        yield "two pods share a host port"
    for service in services & hosts.keys():
        zones = Counter(world.nodes[node].zone for node in hosts[service])
        kept = {
            "apart": len(set(hosts[service])) == len(hosts[service]),
            "spread": max(zones.values()) - min(zones[group.zone] for group in world.nodes.values()) <= 1,
            "together": len(zones) == 1,
            "zonal": set(zones) == {service.zone},
        }
        if not kept.get(service.rule, True):
            yield f"{service.name} breaks its rule, {service.rule}"


def _unsafe_removals(world, plan, after):
    gone = {each.name for each in plan.remove_nodes}
    evicted = {name: service for name, (service, node) in world.pods.items() if node in gone}
    for name, service in evicted.items():
        if service.rule == "pinned":
            yield f"{name} is evicted against its wish"
        elif service.rule != "trough" and not after.pods[name][1]:
            yield f"{name} is stranded"
    drained = {(service, node) for service, node in world.pods.values() if node in gone}
    for service, count in Counter(service for service, _ in drained).items():
        if service.budget is not None and count > service.budget:
            yield f"the budget of {service.name} is overspent"
    if isinstance(limit := world.settings["maxConcurrentDrains"], int) and len(gone) > limit:
        yield "too many nodes drain at once"
    if any(world.pods[pod.partition("/")[2]][0].rule != "trough" for pod in plan.displaced):
        yield "a pod that is no trough pod is displaced"


def _broken_sizes(world, plan, after):
    bounds = [(group.name, [group], group.min_size, group.max_size) for group in world.groups]
    for name, groups, least, most in [
        *bounds,
        ("the pool", world.groups, world.pool["minSize"], world.pool["maxSize"]),
    ]:
        before, then = (sum(group in groups for group in each.nodes.values()) for each in (world, after))
        bought = sum(each.node_group in {group.name for group in groups} for each in plan.new_nodes)
        if bought and before + bought > most:
            yield f"{name} grows past its maxSize"
        if then < least and (then < before or not any("minSize" in each for each in plan.warnings)):
            yield f"{name} is below its minSize"
    limit = world.settings.get("limits", {}).get("costPerHour", float("inf"))
    if plan.new_nodes and _price(world) + plan.cost.added_per_hour > limit + 1e-6:
        yield "the cost limit is passed"


def _broken_slots(world, plan, after):
    reported = any("cannot be met" in each for each in plan.warnings)
    if after.slots_short() and not reported:
        yield "idle slots are missing, and the plan does not say so"
    if all(node for _, node in world.pods.values()) and after.slots_short() > world.slots_short():
        yield "a removal costs an idle slot"
