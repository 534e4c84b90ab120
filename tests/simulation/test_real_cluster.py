"""`simulate --from`: dumps, snapshots and recordings. A second of a small node costs a tenth of a cent."""

import json
from pathlib import Path
from random import Random

import pytest

from poolctl.config.load import parse_config
from poolctl.kube.decode import cluster_from_objects
from poolctl.kube.kinds import BY_NAME, NODE, POD
from poolctl.kube.recording import read_recording
from poolctl.model import keys
from poolctl.model.groups import GroupStatus, Machine
from poolctl.model.prices import Prices
from poolctl.model.times import format_time
from poolctl.simulation.real.origin import Origin, RealCluster
from poolctl.simulation.replay import Conditions, Replay
from poolctl.simulation.workload import Workload
from poolctl.testing import (
    a_budget,
    a_claim,
    a_daemon_set,
    a_node,
    a_pod,
    a_priority_class,
    a_storage_class,
    a_taint,
    a_volume,
)
from tests.cli.running import dump, run
from tests.cost import clouds
from tests.simulation.recordings import LONG_AGO, START, Script, a_small_node
from tests.simulation.replays import a_config, a_group, a_row, as_csv

HOUR = 3600


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pools.json").write_text(json.dumps(a_config()))


def written(name, text):
    with open(name, "w") as file:
        file.write(text)
    return name


def from_dump(objects, *flags, config="pools.json"):
    flags += ("--config", config) if config else ()
    given = written("dump.json", dump(*objects))
    return run("simulate", "--from", given, "--now", format_time(START), *flags, "-o", "json").json


def both(script, folder, seconds=HOUR, *flags):
    result = run(
        "simulate", "--from", script.save(folder, seconds), "--config", "pools.json", *flags, "-o", "json"
    ).json
    return result["recorded"], result["runs"][0]


def finished(script, folder, seconds=HOUR, config=None):
    real = RealCluster(read_recording(str(script.save(folder, seconds))))
    origin = Origin(real, parse_config(config or a_config()), Prices())
    replay = Replay(Workload("test", (), START, (), seconds), origin.config, Conditions(), origin)
    return replay, replay.run("test")


def running(name, node, **options):
    return a_pod(name, node=node, created=LONG_AGO, **{"cpu": 1, "memory": "1Gi", **options})


def two_half_empty_nodes(**options):
    return [a_small_node("n1"), a_small_node("n2"), running("a", "n1", **options), running("b", "n2", **options)]


@pytest.mark.parametrize("cloud", [clouds.eks, clouds.gke, clouds.aks])
def test_a_clouds_dump_needs_no_config_and_its_estimate_is_marked(cloud):
    given = written("dump.json", dump(*cloud()))
    result = run("simulate", "--from", given, "--for", "3h", "-o", "json").json
    (replay,), first = result["runs"], result["costAtStart"]
    assert (first["estimated"], replay["cost"]["estimated"]) == (True, True)
    assert 0 < replay["timeline"]["costPerHour"][-1] < replay["cost"]["perHour"] < first["perHour"]
    assert (replay["neverRan"], replay["warnings"], result["recorded"]) == ([], [], None)
    assert "costs an estimated $" in run("simulate", "--from", given, "--for", "1s").words


def test_a_bill_that_stays_the_same_shows_no_change():
    node = a_node("n", cpu=4, memory="16Gi", machine_type="m5.xlarge", created=LONG_AGO)
    words = run("simulate", "--from", written("dump.json", dump(node, running("a", "n"))), "--for", "1h").words
    assert "costs an estimated $0.2106/h; under poolctl it ends at an estimated $0.2106/h." in words


def test_a_node_of_no_known_size_is_not_shown_as_free():
    given = written("dump.json", dump({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}}, a_pod(node="n")))
    words = run("simulate", "--from", given, "--html", "page.html").words
    assert "The cost is unknown" in words
    assert "$0" not in words + Path("page.html").read_text()


def test_a_snapshot_and_standard_input_replay_as_their_dump_does():
    text = dump(*clouds.eks())
    flags = ("--now", "2026-01-05T00:00:00Z", "--for", "1h", "-o", "json")
    snapshot = written("snapshot.yaml", run("snapshot", "--from", "-", "-o", "yaml", stdin=text).out)
    assert (
        run("simulate", "--from", snapshot, *flags).json["runs"]
        == (run("simulate", "--from", "-", *flags, stdin=text).json["runs"])
    )


def test_with_discovery_the_nodes_labels_stand_in():
    document = a_config() | {"pools": [], "discovery": [{"type": "aws", "tags": {"team": ""}}]}
    result = from_dump(clouds.eks(), "--for", "1h", config=written("discovery.json", json.dumps(document)))
    assert {"general", "spot"} <= {each["name"] for each in result["runs"][0]["nodeGroups"]}
    assert result["runs"][0]["nodes"]["removed"]


def test_running_pods_have_not_waited_and_first_nodes_were_not_bought():
    (replay,) = from_dump(two_half_empty_nodes(), "--for", "1h")["runs"]
    assert (replay["waits"]["count"], replay["nodes"]["bought"], replay["evictions"]["drained"]) == (0, 0, 1)
    assert replay["cost"]["total"] == pytest.approx(3.6 + 0.6, abs=0.03)
    assert not replay["cost"]["estimated"]


def test_a_node_in_no_group_is_paid_for_is_room_and_stays():
    outsider = a_node("pet", cpu=4, memory="16Gi", machine_type="small", created=LONG_AGO)
    (replay,) = from_dump([outsider, a_small_node("n1"), running("a", "n1")], "--for", "1h")["runs"]
    costs = {each["name"]: each["cost"] for each in replay["nodeGroups"]}
    assert costs == {"small": pytest.approx(0.6, abs=0.03), "(no group)": 3.6}


@pytest.mark.parametrize(
    ("status", "removed"),
    [
        pytest.param({"allowed": 1}, 1, id="open"),
        pytest.param({"allowed": 0}, 0, id="closed"),
        pytest.param({}, 0, id="never-computed"),
    ],
)
def test_a_budget_allows_what_it_really_allowed(status, removed):
    objects = [*two_half_empty_nodes(labels={"app": "web"}), a_budget("web", {"app": "web"}, **status)]
    assert sum(from_dump(objects)["runs"][0]["nodes"]["removed"].values()) == removed


def test_volumes_keep_pods_in_their_zones():
    objects = [a_small_node("n1", "a"), a_small_node("n2", "b")]
    for name, node, zone in (("a", "n1", "a"), ("b", "n2", "b")):
        objects += [a_claim(name, volume=name), a_volume(name, zone=zone, claim=f"default/{name}")]
        objects.append(running(name, node, claims=[name], owner="StatefulSet/db"))
    assert from_dump(objects, config=None)["runs"][0]["nodes"]["removed"] == {}


@pytest.mark.parametrize(
    "share",
    [
        pytest.param(
            [a_daemon_set(cpu="1500m"), running("agent-x", "n1", cpu="1500m", owner="DaemonSet/agent")], id="daemon"
        ),
        pytest.param(
            [a_daemon_set(cpu="100m"), running("agent-x", "n1", cpu="1500m", owner="DaemonSet/agent")], id="webhook"
        ),
        pytest.param(
            [running("proxy-n1", "n1", cpu="1500m", owner="Node/n1", annotations={keys.MIRROR: "x"})], id="static"
        ),
    ],
)
def test_new_nodes_are_like_the_live_ones_with_their_daemons(share):
    arrivals = written("more.csv", as_csv([a_row(60, cpu=2, count=4, end="2h")]))
    (replay,) = from_dump([a_small_node("n1"), *share], arrivals, config=None)["runs"]
    assert (replay["nodes"]["most"], replay["pods"]["ran"], replay["warnings"]) == (4, 4, [])


def test_a_group_that_has_emptied_can_grow_again_with_no_config():
    arrivals = written("more.csv", as_csv([a_row("2h", duration="10m")]))
    (replay,) = from_dump(
        [a_small_node("small-1"), running("done", "small-1", phase="Succeeded")], arrivals, config=None
    )["runs"]
    assert (replay["nodes"]["removed"], replay["nodes"]["bought"], replay["pods"]["ran"]) == ({"Empty": 2}, 1, 1)


def test_priority_classes_decide_who_is_preempted():
    objects = [a_small_node("n1"), a_priority_class("high", 1000), running("low", "n1", cpu=4)]
    objects.append(a_pod("urgent", cpu=4, priorityClassName="high", owner="ReplicaSet/urgent", created=LONG_AGO))
    (replay,) = from_dump(objects, "--for", "1h")["runs"]
    assert (replay["evictions"]["preempted"], replay["waits"]["max"], replay["nodes"]["bought"]) == (1, 10, 1)


def test_a_booting_node_boots_and_another_autoscalers_drain_is_forgotten():
    booting = a_small_node("new", created=START - 20, taints=[a_taint(keys.NOT_READY)], ready=False)
    doomed = a_small_node("old", taints=[a_taint("ToBeDeletedByClusterAutoscaler")])
    objects = [
        booting,
        doomed,
        running("a", "old", cpu=3),
        *(a_pod(f"p{n}", cpu=1, created=LONG_AGO) for n in range(5)),
    ]
    (replay,) = from_dump(objects, "--boot-time", "60s", "--for", "1h")["runs"]
    assert (replay["nodes"]["bought"], replay["waits"]["max"], replay["pods"]["neverRan"]) == (0, 40, 0)


def test_two_configs_are_compared_beside_the_recording(tmp_path):
    script = Script(*two_half_empty_nodes())
    never = written("never.json", json.dumps(a_config(settings={"scaleDown": "never"})))
    flags = ("--from", script.save(tmp_path, HOUR), "--config", "pools.json", "--config", never)
    words = run("simulate", *flags, "--html", "page.html", columns=200).words
    for shown in (words, (tmp_path / "page.html").read_text()):
        assert "The cluster cost $7.20; poolctl with pools.json would have paid $4.2" in shown
        assert "poolctl with never.json would have paid $7.20." in shown
    assert "recorded pools.json never.json" in words


@pytest.mark.parametrize("owner", ["ReplicaSet/web", "StatefulSet/web", "Job/web", "Rollout/web"])
@pytest.mark.parametrize("mark", ["EvictionByEvictionAPI", ""])
def test_an_evicted_pods_successor_is_no_new_arrival(tmp_path, owner, mark):
    script = Script(a_small_node("n1"), a_small_node("n2")).pod(0, "web-0", "n1", owner=owner)
    script.drain(100, "n1", 120).stop(101, "web-0", mark)
    script.pod(107, "web-0" if "Stateful" in owner else "web-1", "n2", 110, owner=owner)
    recorded, replay = both(script, tmp_path)
    assert (recorded["pods"]["arrived"], recorded["evictions"]["drained"], recorded["restartWaits"]["max"]) == (1, 1, 3)
    assert (replay["pods"]["arrived"], replay["evictions"]["drained"], replay["waits"]["count"]) == (1, 0, 0)
    assert replay["timeline"]["requested"]["cpu"] == [1.0] * 240
    assert recorded["cost"]["total"] == pytest.approx(3.6 + 0.12)


def test_a_job_keeps_its_running_time_however_long_it_waited(tmp_path):
    script = Script(a_small_node("n1"), a_small_node("n2")).pod(100, "j-1", "n1", 400, owner="Job/j")
    script.drain(500, "n1", 520).evict(500, "j-1").pod(515, "j-2", "n2", 600, owner="Job/j").finish(800, "j-2")
    recorded, replay = both(script, tmp_path, 2400)
    assert [sum(each["timeline"]["requested"]["cpu"]) * 10 for each in (recorded, replay)] == pytest.approx([300, 300])
    assert (recorded["waits"]["max"], replay["waits"]["max"]) == (300, 0)
    assert replay["timeline"]["requested"]["cpu"][9:41] == [0, *[1] * 30, 0]


def test_rollouts_and_scaling_happen_when_they_did(tmp_path):
    script = Script(a_small_node("n1")).pod(0, "old", "n1", owner="ReplicaSet/web-1")
    script.pod(100, "new-1", "n1", owner="ReplicaSet/web-2", cpu="1500m").stop(200, "old")
    script.pod(300, "new-2", "n1", owner="ReplicaSet/web-2", cpu="1500m").stop(400, "new-1")
    recorded, replay = both(script, tmp_path, 2400)
    wanted = [1.0] * 10 + [2.5] * 10 + [1.5] * 10 + [3.0] * 10 + [1.5] * 200
    assert recorded["timeline"]["requested"]["cpu"] == replay["timeline"]["requested"]["cpu"] == wanted
    assert recorded["evictions"] == replay["evictions"] == {"drained": 0, "preempted": 0}


def test_an_evicted_pod_that_was_not_replaced_is_over(tmp_path):
    script = Script(a_small_node("n1")).pod(0, "a", "n1").evict(100, "a").pod(1000, "b", "n1")
    recorded, replay = both(script, tmp_path, 2400)
    assert (recorded["pods"]["arrived"], replay["timeline"]["requested"]["cpu"][10:100]) == (2, [0] * 90)


def test_a_pod_is_resized_in_place(tmp_path):
    (larger,) = cluster_from_objects([a_pod(cpu=3)]).pods
    script = Script(a_small_node("n1")).pod(0, "a", "n1").edit(1200, POD, "default/a", spec=larger.spec)
    for each in both(script, tmp_path, 2400):
        assert each["timeline"]["requested"]["cpu"] == [1] * 120 + [3] * 120


def test_boot_times_come_from_the_recording_and_both_sides_pay_from_the_order(tmp_path):
    # The pod waits 10 s to be no longer young and, on average, half a cycle of 10 s.
    script = Script().pod(105, "a", "n1", 420).add(420, a_small_node("n1"))
    recorded, replay = both(script, tmp_path)
    assert recorded["waits"]["max"] == replay["waits"]["max"] == 315
    assert recorded["cost"]["total"] == replay["cost"]["total"] == pytest.approx(3.6 - 0.12)
    assert both(script, tmp_path, HOUR, "--boot-time", "30s")[1]["waits"]["max"] == 45


def test_a_providers_listing_gives_a_nodes_group_and_the_time_of_its_order(tmp_path):
    script = Script(a_small_node("n1", group=None, providerID="i-1")).pod(0, "a", "n1", cpu=4)
    script.add(400, a_small_node("n2", group=None, providerID="i-2")).pod(5, "b", "n2", 400)
    first, both_machines = (Machine("i-1"),), (Machine("i-1"), Machine("i-2", created=START + 200))
    content = script.content(HOUR, [GroupStatus("small", 1, first)], [GroupStatus("small", 2, both_machines)])
    (tmp_path / "listed.jsonl").write_bytes(content)
    result = run("simulate", "--from", "listed.jsonl", "--config", "pools.json", "-o", "json").json
    assert [(each["name"], each["cost"]) for each in result["recorded"]["nodeGroups"]] == [("small", 7.0)]
    assert result["runs"][0]["waits"]["max"] == 15 + 200


def test_a_pod_that_was_seen_late_arrives_when_it_was_created(tmp_path):
    script = Script(a_small_node("n1")).pod(1000, "a", "n1")
    content = script.content(2400).replace(b'{"at":1000,', b'{"at":1500,')
    content = content.replace(b'"listed"}\n', b'"listed"}\n{"at":900,"mark":"behind"}\n', 1)
    (tmp_path / "late.jsonl").write_bytes(content.replace(b'{"at":2400', b'{"at":1500,"mark":"current"}\n{"at":2400'))
    result = run("simulate", "--from", "late.jsonl", "--config", "pools.json", "-o", "json").json
    assert "lost sight of the cluster for 10m" in result["notes"][0]
    assert result["runs"][0]["timeline"]["waiting"].index(1) == 100


def test_a_group_that_appears_later_is_inferred_too(tmp_path):
    gpu = a_node("g1", cpu=8, allocatable={"nvidia.com/gpu": 1}, labels={"eks.amazonaws.com/nodegroup": "gpu"})
    script = Script(a_small_node("n1")).pod(100, "train", "g1", 200, requests={"nvidia.com/gpu": 1}).add(200, gpu)
    (replay,) = run("simulate", "--from", script.save(tmp_path, HOUR), "-o", "json").json["runs"]
    assert ({each["name"]: each["bought"] for each in replay["nodeGroups"]}, replay["neverRan"]) == (
        {"gpu": 1, "small": 0},
        [],
    )


def test_a_node_in_no_group_comes_and_goes_as_recorded(tmp_path):
    script = Script().add(600, a_node("pet", machine_type="small")).delete(1800, NODE, "pet")
    assert [each["cost"]["total"] for each in both(script, tmp_path)] == [1.2, 1.2]


def test_a_new_volume_is_made_where_its_pod_lands_in_the_replay(tmp_path):
    claim = BY_NAME["PersistentVolumeClaim"]
    script = Script(a_small_node("n1", "a"), a_storage_class("disk")).add(100, a_claim("data", storage_class="disk"))
    script.pod(100, "db-0", "n2", 200, claims=["data"], owner="StatefulSet/db").add(190, a_small_node("n2", "b"))
    script.add(195, a_volume("pv", zone="b", claim="default/data", storage_class="disk"))
    script.edit(196, claim, "default/data", volume_name="pv", phase="Bound")
    replay, result = finished(script, tmp_path, config=a_config(a_group(zone=["a", "b"])))
    (volume,) = replay.cluster.declared.volumes
    assert (str(volume.node_affinity[0]), result.nodes.bought) == (f"{keys.ZONE}=a", 0)


def test_a_pod_with_an_ephemeral_volume_can_be_moved(tmp_path):
    volumes = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}]
    script = Script(a_small_node("n1"), a_storage_class("disk")).pod(0, "keep", "n1", cpu=4, owner="ReplicaSet/keep")
    script.add(100, a_claim("a-tmp", storage_class="disk")).pod(100, "a", volumes=volumes).stop(1000, "keep")
    script.pod(1006, "stay", "n1", owner=None, nodeSelector={keys.HOSTNAME: "n1"})
    replay, result = finished(script, tmp_path)
    assert (result.evictions.drained, len(replay.cluster.running), len(replay.cluster.declared.volumes)) == (1, 2, 1)


def test_daemon_sets_and_budgets_change_when_they_did(tmp_path):
    script = Script(*two_half_empty_nodes(labels={"app": "web"}), a_budget("web", {"app": "web"}, allowed=0))
    script.add(100, a_daemon_set(cpu="500m")).delete(1800, BY_NAME["PodDisruptionBudget"], "default/web")
    replay, _ = finished(script, tmp_path)
    assert [each.ended - START for each in replay.cloud.bought if each.ended] == [pytest.approx(1800, abs=30)]
    assert sum(pod.is_daemon for pod in replay.cluster.pods.values()) == 1


@pytest.mark.parametrize("seed", range(4))
def test_with_room_to_spare_a_replay_runs_the_recorded_demand(tmp_path, seed):
    random, script = Random(seed), Script(a_node("n1", cpu=64, memory="256Gi"), a_node("n2", cpu=64, memory="256Gi"))
    for number in range(30):
        at, owner = random.randrange(1, 1000), f"{random.choice(['ReplicaSet', 'Job'])}/w{number % 3}"
        name = f"p{number}"
        script.pod(at, name, "n1", owner=owner)
        while random.random() < 0.4:
            at += random.randrange(1, 100)
            script.evict(at, name).pod(at, name := name + "x", "n2", owner=owner)
        (script.finish if owner.startswith("Job") else script.stop)(at + random.randrange(1, 500), name)
    recorded, replay = both(script, tmp_path, 2400)
    assert recorded["pods"] == replay["pods"] == {"arrived": 30, "ran": 30, "neverRan": 0, "unfinished": 0}
    assert recorded["timeline"]["requested"]["cpu"] == pytest.approx(replay["timeline"]["requested"]["cpu"])


@pytest.mark.parametrize(("seconds", "is_said"), [(600, True), (HOUR, False)])
def test_a_recording_that_is_too_short_to_show_savings_says_so(tmp_path, seconds, is_said):
    words = run("simulate", "--from", Script(a_small_node("n1")).save(tmp_path, seconds)).words
    assert ("short beside scaleDownAfter, 10m" in words) == is_said


def test_a_recording_that_was_cut_off_says_so(tmp_path):
    content = Script(*two_half_empty_nodes()).pod(100, "c", "n1").pod(200, "d", "n1").content(HOUR)
    for end, said in ((content.rindex(b"default/d"), "cut off after 3m20s"), (content.index(b"default/b"), "a part")):
        (tmp_path / "cut.jsonl").write_bytes(content[:end])
        assert said in run("simulate", "--from", "cut.jsonl").words


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("simulate --from recording.jsonl --for 2h", "holds only 1h"),
        ("simulate --from recording.jsonl --now 2026-01-01T00:00:00Z", "--now does not apply"),
        ("simulate --from recording.jsonl --from other.json", "give it by itself"),
        ("simulate --from recording.jsonl --html recording.jsonl", "is also an input"),
        ("simulate --from recording.jsonl --demo", "give only one"),
        ("simulate --from recording.jsonl dated.csv", "outside the recording"),
        ("plan --from recording.jsonl", "is a recording"),
    ],
)
def test_misuse_is_explained(tmp_path, arguments, message):
    Script(a_small_node("n1")).save(tmp_path, HOUR)
    written("dated.csv", as_csv([a_row("2020-03-04T00:00:00Z")]))
    result = run(*arguments.split())
    assert (result.code, result.out) == (2, "")
    assert message in result.err
