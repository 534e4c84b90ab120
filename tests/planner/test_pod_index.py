"""An index that is kept from cycle to cycle must change no plan."""

from itertools import product
from random import Random

import pytest
from msgspec.structs import replace

from poolctl.config.load import parse_config
from poolctl.model import keys
from poolctl.model.frozen import Labels
from poolctl.model.resources import Resources
from poolctl.planner import planning
from poolctl.planner.planning import plan, recheck
from poolctl.snapshot.pod_index import PodIndex
from poolctl.testing import a_pod
from tests.planner.plans import NOW, a_config, a_group, member, state_of
from tests.planner.worlds import a_world
from tests.seeded.runs import run_seed


def changed(pods, first, nodes, random):
    """Some pods end, come back, or are changed as a watch could show. The others stay the same objects."""
    changes = [
        lambda pod: None,
        lambda pod: replace(pod),
        lambda pod: replace(pod, node_name=random.choice([*nodes, "", "gone"])),
        lambda pod: replace(pod, phase=random.choice(["Succeeded", "Running"])),
        lambda pod: replace(pod, deleting=not pod.deleting),
        lambda pod: replace(pod, spec=random.choice(first).spec),
        lambda pod: replace(pod, labels=random.choice(first).labels),
        lambda pod: replace(pod, owner=random.choice([None, random.choice(first).owner])),
        lambda pod: replace(pod, annotations=Labels({keys.SAFE_TO_EVICT: random.choice(["true", "false"])})),
        lambda pod: replace(pod, resized=Resources(cpu=random.randrange(2000))),
    ]
    share, names = random.choice([0.05, 0.3, 1]), {pod.key for pod in pods}
    after = [random.choice(changes)(pod) if random.random() < share else pod for pod in pods]
    return [*filter(None, after), *(pod for pod in first if pod.key not in names and random.random() < 0.5)]


def a_busy_pool(seed):
    """Enough pods for their evictions to have a price."""
    random, nodes = Random(seed), [f"node-{number}" for number in range(14)]
    sizes = {f"ReplicaSet/app-{n}": (f"{random.randrange(50, 300, 50)}m", random.choice([0, 1000])) for n in range(8)}
    pods = [
        a_pod(f"pod-{number}", cpu=cpu, memory="64Mi", priority=priority, owner=owner, node=random.choice(nodes))
        for number, (owner, (cpu, priority)) in enumerate(random.choices(list(sizes.items()), k=140))
    ]
    return [*map(member, nodes), *pods], a_config(a_group("small"), a_group("large"))


def a_small_world(seed):
    world = a_world(seed)
    return world.objects(), world.config()


@pytest.mark.parametrize(("make", "seed"), [*product([a_small_world], range(25)), *product([a_busy_pool], range(3))])
def test_a_kept_index_gives_the_same_plans_as_planning_afresh(make, seed):
    (objects, settings), random, index = make(seed), Random(seed), PodIndex()
    state, config = state_of(objects), parse_config(settings)
    first, every_node, nodes = list(state.pods), state.nodes, sorted(node.name for node in state.nodes)
    for _ in range(4):
        kept, fresh = plan(state, config, NOW, bound=False, index=index), plan(state, config, NOW, bound=False)
        assert (kept, kept.notes) == (fresh, fresh.notes)
        assert recheck(state, config, NOW, nodes[:2], index) == recheck(state, config, NOW, nodes[:2])
        present = [node for node in every_node if random.random() < 0.9]
        state = replace(state, pods=changed(state.pods, first, nodes, random), nodes=present)


@pytest.mark.parametrize("seed", range(8))
def test_the_actuators_plans_are_those_of_planning_afresh(seed, monkeypatch):
    """Through purchases, drains and faults, with plans and rechecks taking turns on one index."""
    same = []

    def compared(state, config, now, *, index=None, **options):
        kept = plan(state, config, now, index=index, **options)
        if index:
            fresh = plan(state, config, now, **options)
            same.append((kept, kept.notes) == (fresh, fresh.notes))
        return kept

    monkeypatch.setattr(planning, "plan", compared)
    run_seed(seed)
    assert same
    assert all(same)
