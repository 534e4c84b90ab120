"""Rules that are simple alone, where they meet."""

import pytest

from poolctl.model import keys
from poolctl.testing import (
    a_budget,
    a_claim,
    a_daemon_set,
    a_pod,
    a_spread,
    a_taint,
    a_term,
    a_volume,
    node_affinity,
    queued_pods,
    with_capacity_group,
)
from tests.planner.plans import (
    MINUTE,
    NOW,
    a_config,
    a_group,
    a_reservation,
    added,
    kept,
    member,
    placed,
    planned,
    removed,
    unplaced,
)

GPU = "nvidia.com/gpu"
DB, WEB = {"app": "db"}, {"app": "web"}
PINNED = {"labels": {keys.UNREMOVABLE[0]: ""}}
UNREADY = {"ready": False, "ready_changed": NOW - 2 * MINUTE}
BOOTING = {"ready": False, "created": NOW - MINUTE}
BOTH = a_group("small"), a_group("large")
ONE_SLOT = [a_reservation(count=1, cpu=4)]
IN_DRIVERS_ZONE = {"matchExpressions": [{"key": "topology.ebs.csi.aws.com/zone", "operator": "In", "values": ["b"]}]}
HEADROOM = {"resources": {"cpu": 4}, "min": 1, "max": 1}


def zonal(**fields_of_a):
    return a_group("a", "small", "a", **fields_of_a), a_group("b", "small", "b")


def row(name, objects, config, adds=None, removes=()):
    return pytest.param(objects, config, adds or {}, list(removes), id=name)


@pytest.mark.parametrize(
    ("objects", "config", "adds", "removes"),
    [
        row("a-dead-node-meets-no-minimum", [member("n"), member("u", **UNREADY)], a_config(minSize=1)),
        row("nor-a-booting-one", [member("n"), member("u", **BOOTING)], a_config(a_group("small", minSize=1))),
        row(
            "nor-an-ordered-one",
            [member("n")],
            a_config(a_group("small", minSize=1, provider={"type": "simulated", "targetSize": 2})),
        ),
        row("a-slot-stays-on-a-ready-node", [member("b", **BOOTING), member("n")], a_config(reservations=ONE_SLOT)),
        row("a-dead-nodes-pods-need-room", [member("n"), member("u", **UNREADY), a_pod(cpu=3, node="u")], a_config()),
        row(
            "a-daemon-that-ends-satisfies-no-affinity",
            [
                member("base", **PINNED),
                member("n", zone="b"),
                member("other", zone="b", **PINNED),
                a_pod("db", node="n", labels=DB, owner="DaemonSet/db"),
                a_pod(cpu=1, node="n", near=[a_term(DB, keys.ZONE)]),
            ],
            a_config(),
        ),
        row(
            "a-member-that-ends-gives-its-slot-back",
            [member("n"), with_capacity_group(a_pod(cpu=4, memory="1Gi", node="n", deleting=True), "team")],
            a_config(reservations=ONE_SLOT),
        ),
        row(
            "the-dear-node-gives-way-to-an-idle-cheap-one",
            [member("s"), member("l", "large"), a_pod(cpu=1, node="l")],
            a_config(*BOTH),
            removes=["l"],
        ),
        row(
            "a-cordoned-node-goes-first",
            [member("a"), member("z", unschedulable=True)],
            a_config(maxConcurrentDrains=1),
            removes=["z"],
        ),
        row(
            "a-slot-steps-aside",
            [
                member("a", **PINNED),
                member("b", zone="b", **PINNED),
                member("n"),
                a_pod(cpu=1, node="n", nodeSelector={keys.ZONE: "a"}),
            ],
            a_config(reservations=ONE_SLOT),
            removes=["n"],
        ),
        row(
            "a-balanced-reservation-skips-a-zone-that-it-cannot-use",
            [],
            a_config(*zonal(taints=[a_taint("x")]), reservations=[a_reservation(count=4, zoneBalance=True)]),
            {"b": 2},
        ),
        row(
            "marked-nodes-share-a-successor",
            [each for n in "xy" for each in (member(n, labels={keys.REMOVABLE[0]: ""}), a_pod(n, cpu=1, node=n))],
            a_config(),
            {"small": 1},
            ["x", "y"],
        ),
        row(
            "no-replacement-only-to-repack",
            [
                *(member(n) for n in "xyz"),
                *(a_pod(f"{n}-2", cpu=2, node=n) for n in "xyz"),
                *(a_pod(f"{n}-1", cpu=1, node=n) for n in "xy"),
            ],
            a_config(scaleDown="replace"),
        ),
        row(
            "one-taint-on-one-node-is-not-the-groups",
            [
                member("n", taints=[a_taint("team"), a_taint("repair")], **PINNED),
                a_pod(cpu=1, tolerations=[{"key": "team", "operator": "Exists"}]),
            ],
            a_config(taints=[a_taint("team")]),
            {"small": 1},
        ),
        row(
            "the-old-instance-type-key",
            [a_pod(affinity=node_affinity(keys.INSTANCE_TYPES[1], "In", "large"))],
            a_config(*BOTH),
            {"large": 1},
        ),
        row(
            "a-volume-says-how-its-driver-names-zones",
            [
                a_pod(claims=["c"]),
                a_claim("c", volume="v"),
                a_volume("v", claim="default/c", nodeAffinity={"required": {"nodeSelectorTerms": [IN_DRIVERS_ZONE]}}),
            ],
            a_config(*zonal()),
            {"b": 1},
        ),
        row(
            "a-learnt-device-is-waited-for",
            [
                member("old", allocatable={GPU: 1}),
                a_pod("busy", node="old", requests={GPU: 1}),
                member("young", created=NOW - MINUTE),
                a_pod(requests={GPU: 1}),
            ],
            a_config(),
        ),
        row(
            "a-new-node-is-about-to-get-its-labels",
            [member("n", created=NOW - MINUTE), a_pod(cpu=1, nodeSelector={"team": "shop"})],
            a_config(labels={"team": "shop"}),
        ),
        row(
            "a-group-that-grows-for-slots-keeps-its-nodes",
            [member("x"), member("y"), *queued_pods(2, cpu=1)],
            a_config(headroom=HEADROOM),
            {"small": 1},
        ),
        row("a-daemon-rules-out-a-small-machine", [a_daemon_set(cpu=5), a_pod(cpu=1)], a_config(*BOTH), {"large": 1}),
        row(
            "a-daemon-runs-where-the-architecture-is-unstated",
            [a_daemon_set(cpu=1, affinity=node_affinity(keys.ARCH, "In", "amd64", "arm64")), a_pod(cpu=4)],
            a_config(*BOTH),
            {"large": 1},
        ),
        row(
            "a-node-too-small-for-the-waiting-pod-makes-way",
            [member("n", cpu=2), a_pod(cpu=3)],
            a_config(a_group("small", maxSize=1)),
            removes=["n"],
        ),
        row(
            "a-trough-class-that-the-input-lacks-can-be-preempted",
            [member("n"), a_pod("batch", cpu=4, node="n", priorityClassName="best-effort-evictable"), a_pod(cpu=1)],
            a_config(),
        ),
        row(
            "a-nomination-stands-on-a-full-node",
            [member("n"), a_pod("busy", cpu=4, node="n"), a_pod(cpu=1, nominated="n")],
            a_config(),
        ),
        row(
            "but-not-on-one-too-small",
            [member("n", **PINNED), a_pod(cpu=5, nominated="n")],
            a_config(*BOTH),
            {"large": 1},
        ),
    ],
)
def test_plan(objects, config, adds, removes):
    plan = planned(objects, config)
    assert (added(plan), sorted(removed(plan))) == (adds, removes)


@pytest.mark.parametrize("status", [{}, {"phase": "Running"}])
def test_a_pod_that_is_written_without_its_status_is_still_under_its_budget(status):
    pod = a_pod(cpu=1, node="n", labels=WEB) | {"status": status}
    budget = a_budget("web", WEB) | {"status": {"disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1}}
    assert kept(planned([member("base", **PINNED), member("n"), pod, budget]))["n"] == "DisruptionBudget"


def test_a_young_pod_takes_idle_headroom_and_buys_nothing():
    plan = planned([member("n"), a_pod(cpu=2, created=NOW)], a_config(headroom=HEADROOM))
    assert (placed(plan), added(plan), plan.warnings) == ({"pod": "n"}, {}, [])


def test_a_buffer_may_be_known_by_its_name():
    config = a_config(a_group("large"), reservations=[a_reservation(count=1), a_reservation("mainbuffer", 1)])
    pods = [with_capacity_group(pod, "team") for pod in queued_pods(2, cpu=2, memory="1Gi", node="n")]
    spare, team = planned([member("n", "large"), *pods], config).capacity_groups
    assert (spare.buffer, spare.idle_slots, team.in_buffer["cpu"]) == (True, 0, "2")


def test_a_node_that_cannot_give_way_spoils_no_replacement():
    small = {keys.INSTANCE_TYPE: "small"}
    objects = [*map(member, "xyz"), a_pod("picky", cpu=2.5, node="x", nodeSelector=small)]
    objects += [a_pod(n, cpu=3, node=n) for n in "yz"]
    plan = planned(objects, a_config(a_group("small"), a_group("lean")))
    assert (added(plan), sorted(removed(plan)), list(kept(plan))) == ({"lean": 1}, ["y", "z"], ["x"])


PAIRS = [
    each
    for n in range(40)
    for each in (
        a_pod(f"db-{n}", cpu=1, labels={"db": f"{n}"}),
        a_pod(f"web-{n}", cpu=1, near=[a_term({"db": f"{n}"})]),
    )
]


@pytest.mark.parametrize(
    ("pods", "groups"),
    [
        pytest.param(PAIRS, [a_group("small")], id="pairs-that-share-a-host"),
        pytest.param(
            queued_pods(70, cpu=1, labels=WEB, near=[a_term(WEB, keys.ZONE)]), zonal(maxSize=5), id="one-zone-holds-all"
        ),
        pytest.param(
            queued_pods(70, cpu=1, labels=WEB, spread=[a_spread(WEB)]),
            zonal(maxSize=1),
            id="a-small-zone-is-not-opened",
        ),
    ],
)
def test_many_pods_with_topology_rules_are_all_placed(pods, groups):
    assert unplaced(planned(pods, a_config(*groups))) == {}
