"""What must hold in any replay, on seeded random workloads."""

from random import Random

import pytest

from poolctl.model.resources import Resources
from poolctl.simulation.cloud import BootTime
from tests.simulation.replays import a_config, a_group, a_replay, a_row

QUICK = {"interval": "20s", "scaleDownAfter": "2m", "provisionTimeout": "4m"}


def a_random_replay(seed, **conditions):
    random = Random(seed)
    extras = [
        {},
        {},
        {"priority": 5},
        {"priorityClass": "best-effort-evictable"},
        {"apart": "host"},
        {"spread": "zone"},
    ]
    rows = [
        a_row(
            start=random.randrange(900),
            cpu=random.choice((0.5, 1, 2, 3, 7)),
            count=random.randint(1, 3),
            duration=random.randrange(20, 700),
            **random.choice(extras),
        )
        for _ in range(10)
    ]
    steered = seed % 2 == 1
    config = a_config(
        *(a_group(f"{size}-{zone}", zone=zone, steered=steered) for size in ("small", "large") for zone in "ab"),
        settings=QUICK,
    )
    return a_replay(rows, config, boot_time=BootTime(20, 90), seed=seed, **{"length": 2400, **conditions})


@pytest.mark.parametrize("seed", range(4))
def test_skipping_cycles_changes_nothing(seed):
    skipping, thorough = (a_random_replay(seed, skipping=each).run("test") for each in (True, False))
    assert skipping.plans < thorough.plans
    assert skipping.timeline.nodes == pytest.approx(thorough.timeline.nodes, abs=0.002)
    apart = {"plans", "timeline"}
    assert skipping.model_dump(exclude=apart) == thorough.model_dump(exclude=apart)


@pytest.mark.parametrize("seed", range(4, 10))
def test_nodes_are_never_overfilled_and_all_work_is_done_and_paid_for(seed):
    def check(replay):
        for name, pods in replay.cluster.residents.items():
            assert replay.cluster.nodes[name].allocatable.covers(
                Resources.total(p.spec.requests for p in pods.values())
            )
            apart = [pod.labels["app"] for pod in pods.values() if pod.spec.anti_affinity]
            assert len(apart) == len(set(apart))

    replay = a_random_replay(seed, length=7200)
    run = replay.run("test", check)
    left = [each.arrival.pod for each in replay.cluster.waiting.values()]
    assert all(pod.spec.priority_class for pod in left)
    assert not replay.cloud.machines
    assert sum(run.timeline.cost_per_hour) * run.timeline.step / 3600 == pytest.approx(run.cost.total, abs=0.01)
    assert sum(each.cost for each in run.node_groups) == pytest.approx(run.cost.total, abs=0.001)

    def work(replica):
        return (
            replica.arrival.pod.spec.requests["cpu"]
            / 1000
            * (replica.arrival.duration - replica.left * bool(replica.key))
        )

    done = sum(run.timeline.requested["cpu"]) * run.timeline.step
    assert done == pytest.approx(sum(map(work, replay.cluster.replicas)), abs=4)
