"""From a seed to a small, messy cluster and its workload. To add a kind of workload, add it to WORKLOADS."""

from functools import partial

from msgspec.structs import replace

from poolctl.model import keys
from poolctl.model.frozen import Labels
from poolctl.model.pod import AffinityTerm, Owner, Pod, PodSpec, SpreadConstraint
from poolctl.model.resources import Resources
from poolctl.model.selectors import LabelSelector, NodeSelectorTerm, Requirement
from poolctl.model.storage import Claim, Volume
from poolctl.model.taints import Toleration
from poolctl.model.workloads import DaemonSet
from poolctl.simulation.budgets import Budget
from poolctl.simulation.workload import Arrival
from tests.seeded.offerings import offerings_of
from tests.seeded.world import STORM

DRIVER_NODE = "topology.disks.example.com/node"
DRAIN_TIMEOUT = 30
EVERYTHING = (Toleration(operator="Exists"),)
_LAYOUTS = (
    [("small", ["a"])],
    [("small", ["a", "b"])],
    [("small", ["a", "b", "c"])],
    [("small", ["a"]), ("small", ["b"])],
    [("small", ["a", "b"]), ("large", ["a"])],
)


def a_config(random):
    steered = random.random() < 0.25
    groups = [
        {"name": f"{size}-{''.join(zones)}", "machineType": size, "zone": zones, "maxSize": 30, "steered": steered}
        for size, zones in random.choice(_LAYOUTS)
    ]
    pool = {"name": "main", "nodeGroups": groups, "labels": {"disk": "ssd"}, "minSize": random.choice((0, 0, 0, 2))}
    slot = {"cpu": random.choice((1, 2)), "memory": "1Gi"}
    if random.random() < 0.15:
        pool["headroom"] = {"resources": slot, "min": 1}
    reserved = {"name": "pay", "pool": "main", "count": 2, "resources": slot}
    config = {
        "apiVersion": "poolctl.io/v1",
        "kind": "AutoscalerConfig",
        "settings": {
            "interval": "30s",
            "youngPodThreshold": random.choice(("0s", "0s", "10s")),
            "provisionTimeout": "2m",
            "unreadyAfter": "2m",
            "scaleDown": random.choice(("underused", "replace")),
            "scaleDownAfter": random.choice(("30s", "90s", "3m")),
            "drainTimeout": f"{DRAIN_TIMEOUT}s",
            "maxConcurrentDrains": random.choice((1, 3)),
        },
        "machineTypes": [
            {"name": "small", "allocatable": {"cpu": 4, "memory": "16Gi"}, "pricePerHour": 1},
            {"name": "large", "allocatable": {"cpu": 8, "memory": "32Gi"}, "pricePerHour": 1.8},
        ],
        "pools": [pool],
        "capacityGroups": [reserved] * (random.random() < 0.15),
    }
    # Drawn last, so that the other seeds stay as they were.
    if random.random() < 0.2:
        _let_it_choose(random, config)
    return config


def _let_it_choose(random, config):
    groups = config["pools"][0]["nodeGroups"]
    choose = {"zones": groups[0]["zone"], "capacityTypes": random.choice((["on-demand"], ["on-demand", "spot"]))}
    groups[0] = {"name": "any", "choose": choose, "maxSize": 30, "steered": groups[0]["steered"]}
    config["machineTypes"] += [
        {"name": "tiny", "allocatable": {"cpu": 2, "memory": "8Gi"}, "pricePerHour": 0.55},
        {"name": "small-dear", "allocatable": {"cpu": 4, "memory": "16Gi"}, "pricePerHour": 1.3},
    ]
    if random.random() < 0.3:
        config["prepaid"] = [{"family": "small", "cpu": 8}]


def a_template(app, cpu, kind="ReplicaSet", annotations=(), **spec):
    requests = Resources({"cpu": int(cpu * 1000), "memory": 2**30})
    return Pod(
        "default",
        app,
        PodSpec(requests=requests, scored_requests=requests, qos="Burstable", **{"priority": 0, **spec}),
        labels=Labels({"app": app}),
        annotations=Labels(annotations),
        owner=Owner(kind, app, app),
    )


def populate(world):
    """The nodes that are there at the start, and everything that will run."""
    random, cloud, cluster = world.random("cluster"), world.cloud, world.cluster
    cloud.quirks.append(lambda _, node: replace(node, labels=Labels({**node.labels, DRIVER_NODE: node.name})))
    if random.random() < 0.6:
        agent = a_template("agent", 0.25, "DaemonSet", tolerations=EVERYTHING)
        cluster.declare(replace(cluster.declared, daemon_sets=[DaemonSet("default", "agent", agent)]))
    yesterday = world.clock.now - 86400
    for _ in range(random.randint(2, 4)):
        group = random.choice(list(cloud.groups.values()))
        large_enough = [each for each in offerings_of(world, group) if each.machine_type != "tiny"]
        machine = cloud.start(group.name, world.random(f"offering {len(cloud.machines)}").choice(large_enough))
        cloud.boot(machine)
        cluster.put_node(replace(machine.node, taints=(), created=yesterday, ready_changed=yesterday + 60))
    for number, workload in enumerate([service, *random.sample(WORKLOADS, random.randint(0, 2))]):
        workload(world, world.random(f"workload {number}"), f"{workload.__name__.replace('_', '-')}{number}")
    world.scheduler.settle()


def deploy(world, template, count=1, **options):
    world.disturb(f"{count} of {template.name} are deployed, with {template.spec.requests['cpu']}m each")
    return world.cluster.admit(Arrival(template, world.clock.now, count, **options))


def some_time(world, random, event):
    world.clock.after(random.randrange(1, STORM - 120), event)


def service(world, random, app):
    """A Deployment, perhaps with placement rules, a budget and a long grace period, that scales or rolls out."""
    peers = LabelSelector.of({"app": app})
    rules = random.choice(
        (
            *[{}] * 3,
            {"spread": (SpreadConstraint(peers, keys.ZONE),)},
            {"anti_affinity": (AffinityTerm(peers, keys.HOSTNAME),)},
        )
    )
    member = {keys.CAPACITY_GROUP[0]: "pay"} if world.config.capacity_groups and random.random() < 0.5 else {}
    template = a_template(app, random.choice((0.5, 1, 1, 2)), annotations=member, **rules)
    times = {"ready_time": random.choice((0, 0, 8)), "stop_time": random.choice((2, 2, 2, 10, DRAIN_TIMEOUT + 15))}
    replicas = deploy(world, template, random.randint(2, 4), **times)
    limit = random.choice(({}, {"max_unavailable": 1}, {"max_unavailable": 1}, {"min_available": 2}))
    if limit:
        world.cluster.budgets.append(Budget("default", app, peers, **limit))

    def scale_up():
        replicas.extend(deploy(world, template, random.randint(1, 4), **times))

    def scale_down():
        world.disturb(f"{app} is scaled down")
        world.cluster.withdraw(replicas[2:] or replicas[1:], gracefully=True)

    def roll():
        """One new pod at a time, and an old one goes once that is Ready."""
        newer = replace(template, owner=Owner("ReplicaSet", f"{app}-v2", f"{app}-v2"))
        world.disturb(f"{app} is rolled out")

        def go_on(old, new):
            if new and not world.cluster.pods[new.key].ready and world.stormy:
                world.clock.after(10, partial(go_on, old, new))
                return
            if new:
                world.cluster.withdraw([old.pop()], gracefully=True)
            if old:
                world.clock.after(10, partial(go_on, old, *deploy(world, newer, **times)))

        go_on(list(replicas), None)

    if change := random.choice((None, scale_up, scale_up, scale_down, roll)):
        some_time(world, random, change)


def tolerant(world, random, app):
    deploy(world, a_template(app, 0.5, tolerations=EVERYTHING), random.randint(1, 2))


def names_its_node(world, random, app):
    deploy(world, replace(a_template(app, 0.5), node_name=random.choice(list(world.cluster.nodes))))


def opted_out(world, random, app):
    deploy(world, a_template(app, 0.5, annotations={keys.SAFE_TO_EVICT: "false"}))


def trough(world, random, app):
    deploy(world, a_template(app, 1, priority=-100, priority_class="best-effort-evictable"), 2)


def batch(world, random, app):
    template = a_template(app, random.choice((2, 3)), "Job")
    some_time(world, random, lambda: deploy(world, template, random.randint(1, 3), duration=random.randint(20, 200)))


def with_volume(world, template, key, value):
    name, declared = template.name, world.cluster.declared
    reach = (NodeSelectorTerm((Requirement(key, "In", (value,)),)),)
    shared = {"access_modes": ("ReadWriteOnce",), "phase": "Bound"}
    volume = Volume(name, node_affinity=reach, claim=f"default/{name}", claim_uid=name, **shared)
    claim = Claim("default", name, name, volume_name=name, bind_completed=True, **shared)
    world.cluster.declare(replace(declared, volumes=[*declared.volumes, volume], claims=[*declared.claims, claim]))
    world.note(f"the volume {name} is bound, and reached from {key}={value}")
    return replace(template, claims=(name,))


def _with_local_volume(world, random, template):
    key = random.choice((keys.HOSTNAME, DRIVER_NODE))
    return with_volume(world, template, key, random.choice(list(world.cluster.nodes)))


def local_database(world, random, app):
    deploy(world, _with_local_volume(world, random, a_template(app, 1, "StatefulSet")))


def local_cron_job(world, random, app):
    """Between its runs, only the volume is on the node."""
    run = partial(deploy, world, _with_local_volume(world, random, a_template(app, 0.5, "Job")), duration=20)
    run()
    some_time(world, random, run)


def zonal_database(world, random, app):
    zone = random.choice([zone for group in world.cloud.groups.values() for zone in (group.choose or group).zones])
    template = with_volume(world, a_template(app, 2, "StatefulSet"), keys.ZONE, zone)
    world.clock.after(random.choice((0, 200)), partial(deploy, world, template))


WORKLOADS = (
    service,
    tolerant,
    names_its_node,
    opted_out,
    trough,
    batch,
    local_database,
    local_cron_job,
    zonal_database,
)
