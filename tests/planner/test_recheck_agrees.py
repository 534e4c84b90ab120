"""On an unchanged cluster, the recheck lets a drain go on that the plan began. Otherwise it is begun without end."""

from random import Random

from poolctl.config.load import parse_config
from poolctl.model import keys
from poolctl.planner.planning import recheck
from poolctl.testing import a_pod, a_taint, a_term
from tests.planner.plans import NOW, a_config, member, planned, removed, state_of


def some_pods(random, names):
    for name in names:
        yield a_pod(f"own-{name}", cpu=random.choice((0.5, 1, 2.5, 3)), node=name, owner=f"ReplicaSet/{name}")
        if random.random() < 0.6:
            labels = {"app": "apart"}
            yield a_pod(f"x-{name}", cpu=0.5, node=name, labels=labels, apart=[a_term(labels)], owner="ReplicaSet/x")
        if random.random() < 0.4:
            yield a_pod(f"web-{name}", cpu=0.5, node=name, owner="ReplicaSet/web")


def test_the_recheck_agrees_with_the_plan():
    config, names, drains, undone = a_config(settings={"maxConcurrentDrains": 1}), "abcd", 0, []
    for seed in range(150, 250):
        pods = list(some_pods(Random(seed), names))
        for name in removed(planned([*map(member, names), *pods], config)):
            nodes = [member(each, taints=[a_taint(keys.SCALING_DOWN[0])] * (each == name)) for each in names]
            drains += 1
            undone += [seed] * bool(recheck(state_of([*nodes, *pods]), parse_config(config), NOW, [name]))
    assert (drains > 30, undone) == (True, [])
