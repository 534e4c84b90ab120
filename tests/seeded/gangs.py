"""Gangs among the other workloads and faults: PodGroups, and a queue that asks for room before it creates pods."""

from functools import partial

from msgspec.structs import replace

from poolctl.model import keys
from poolctl.model.frozen import Labels
from poolctl.model.gangs import ATOMIC_SCALE_UP, CHECK_CAPACITY, PodGroup, PodSet, ProvisioningRequest
from poolctl.model.resources import Resources
from poolctl.model.workloads import PodTemplate
from poolctl.snapshot.gang_members import members_by_gang
from tests.seeded.invariants import _is_optional, holds_at, new_node_for
from tests.seeded.scenario import a_template, deploy, some_time

_KEYS = (keys.POD_GROUP, keys.VOLCANO_GROUP, keys.CONSUMES_REQUEST[0])


def declare(world, field, value):
    """Add an object, or replace the one of its name."""
    declared = world.cluster.declared
    others = [each for each in getattr(declared, field) if each.name != value.name]
    world.cluster.declare(replace(declared, **{field: [*others, value]}))


def pod_group(world, name, size, cpu, **options):
    world.gangs[name] = size
    declare(world, "pod_groups", PodGroup("default", name, world.clock.now, size))
    template = replace(a_template(name, cpu, "Job"), labels=Labels({"app": name, keys.POD_GROUP: name}))
    deploy(world, template, size - 1, **options)
    world.clock.after(20, partial(deploy, world, template, **options))


def volcano_job(world, name, size, cpu, **options):
    """Volcano creates its pods once the cluster has that much room in all."""
    world.gangs[name] = size
    template = a_template(name, cpu, "Job", annotations={keys.VOLCANO_GROUP: name})
    least = Resources(template.spec.requests * size)
    group = PodGroup("default", name, world.clock.now, size, least, "Pending", "default")
    declare(world, "volcano_groups", group)
    world.disturb(f"the Volcano job {name} asks for {least}")

    def enqueue():
        room = sum(node.allocatable["cpu"] for node in world.cluster.nodes.values() if node.ready)
        if room - world.cluster.requested["cpu"] < least["cpu"]:
            world.clock.after(20, enqueue)
        else:
            declare(world, "volcano_groups", replace(group, phase="Inqueue"))
            deploy(world, template, size, **options)

    enqueue()


def request_named(world, name):
    return next(each for each in world.cluster.declared.provisioning_requests if each.name == name)


def request(world, name, size, cpu, class_name=ATOMIC_SCALE_UP, delay=10, **options):
    """Its pods come `delay` seconds after the queue has seen it provisioned, or never."""
    world.gangs[name] = size
    template = a_template(name, cpu, "Job")
    declare(world, "pod_templates", PodTemplate("default", name, replace(template, owner=None)))
    made = ProvisioningRequest("default", name, name, "1", world.clock.now, False, class_name, (PodSet(name, size),))
    declare(world, "provisioning_requests", made)
    world.disturb(f"{name} requests room for {size} pods of {cpu} cpu, as {class_name}")

    def admit():
        if not request_named(world, name).holding("Provisioned"):
            world.clock.after(20, admit)
        elif delay is not None:
            consumer = replace(template, annotations=Labels({keys.CONSUMES_REQUEST[0]: name}))
            world.clock.after(delay, partial(deploy, world, consumer, size, **options))

    admit()


def inject(world):
    random = world.random("gangs")
    for number in range(random.randint(1, 2)):
        asking = partial(request, delay=random.choice((0, 10, 60, None)))
        start = random.choice(
            (pod_group, pod_group, volcano_job, asking, asking, partial(asking, class_name=CHECK_CAPACITY))
        )
        size, cpu, duration = random.randint(2, 5), random.choice((1, 2, 2.5)), random.choice((None, None, 100))
        some_time(world, random, partial(start, world, f"gang{number}", size, cpu, duration=duration))
    if random.random() < 0.5:
        group = random.choice(list(world.cloud.groups))
        world.cloud.stock[group] = world.cloud.size(group) + random.randint(1, 3)
        world.note(f"{group} has stock for {world.cloud.stock[group]} machines")
        world.at_calm(partial(world.cloud.stock.pop, group, None))


@holds_at("eviction")
def no_member_is_evicted_to_save_money(world, pod):
    if pod.setting(*_KEYS) and _is_optional(world.cluster.nodes[pod.node_name]):
        return f"{pod.key}, of a gang, is evicted from {pod.node_name}"
    return None


@holds_at("answer")
def a_promise_is_true_and_stands(world, before, after):
    if before.holding("Provisioned"):
        return None if after.holding("Provisioned") == before.holding("Provisioned") else f"{after.name} is taken back"
    if not after.holding("Provisioned") or world.watch.lagging:
        return None
    (wanted,) = after.pod_sets
    cpu = next(each for each in world.cluster.declared.pod_templates if each.name == after.name).pod.spec.requests[
        "cpu"
    ]
    room = 0
    for name, node in world.cluster.nodes.items():
        # This cycle's own writes to a node may have started a daemon there.
        seen = (pod for pod in world.cluster.residents[name].values() if pod.created < world.clock.now)
        taken = (pod.spec for pod in seen if pod.spec.priority >= 0)
        room += node.ready * max(0, (node.allocatable["cpu"] - sum(each.requests["cpu"] for each in taken)) // cpu)
    return f"{after.name} is Provisioned with room for {room} of {wanted.count}" if room < wanted.count else None


@holds_at("end")
def every_gang_is_served(world):
    """Stock is back by then. The room of a check is not promised, nor are pods whose gang has lost members."""
    state = world.cluster.state()
    requests = {each.name: each for each in state.provisioning_requests}
    for name, members in members_by_gang(state).items():
        is_check = name.name in requests and requests[name.name].class_name == CHECK_CAPACITY
        whole = len(members.waiting) + len(members.bound) >= world.gangs[name.name]
        promised = not is_check and (whole or name.name in requests)
        if members.waiting and promised and new_node_for(world, members.waiting[0]):
            return f"{members.waiting[0].key} still waits"
    for each in requests.values():
        if (each.class_name == ATOMIC_SCALE_UP or each.holding("Provisioned")) and not each.holding("BookingExpired"):
            return f"{each.name} is left with {each.conditions}"
    return next((f"{each.name} is still Pending" for each in state.volcano_groups if each.phase == "Pending"), None)
