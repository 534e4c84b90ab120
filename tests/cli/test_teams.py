"""What each command says of a team's reservation. A second of a small node costs a tenth of a cent."""

import json
from pathlib import Path

import pytest

from poolctl.kube.kinds import CAPACITY_GROUP
from poolctl.model.times import format_time
from poolctl.testing import a_pod, with_capacity_group
from tests.cli.running import dump, run
from tests.simulation.recordings import START, Script, a_small_node
from tests.simulation.replays import a_config
from tests.support.reservations import a_capacity_group

PAY = a_capacity_group(podSelector={"matchLabels": {"app": "pay"}})
OBJECTS = [
    PAY,
    a_capacity_group("greedy", count=500),
    a_small_node("n1"),
    a_pod("pay-1", namespace="shop", labels={"app": "pay"}, cpu=2, node="n1"),
    *(with_capacity_group(a_pod(name, namespace="shop", cpu=0, node="n1"), name) for name in ("pya", "greedy")),
]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pools.json").write_text(json.dumps(a_config(teamReservations={"maxPerNamespace": {"cpu": 16}})))
    Path("dump.json").write_text(dump(*OBJECTS))


def command(*arguments, source="dump.json"):
    return run(*arguments, "--from", source, "--config", "pools.json", "--now", format_time(START))


def test_status_names_what_is_refused_and_the_pods_that_ask_in_vain():
    status = command("status", "-o", "json").json
    assert [(each["name"], each["used"]) for each in status["capacityGroups"]] == [("shop/pay", {"cpu": "2"})]
    assert [(each["name"], each["reason"]) for each in status["refusedCapacityGroups"]] == [
        ("shop/greedy", "OverCeiling")
    ]
    assert [each["pods"] for each in status["unknownCapacityGroups"]] == [["shop/greedy"], ["shop/pya"]]
    assert "The capacity group pya is named by shop/pya, but it is not in the config" in command("status").words


def test_explain_and_cost_name_it():
    assert command("explain", "pod", "shop/pay-1", "-o", "json").json["capacityGroup"] == "shop/pay"
    assert "(unused reservation shop/pay)" in [each["name"] for each in command("cost", "-o", "json").json["shares"]]


def test_a_snapshot_plans_alike():
    Path("snapshot.json").write_text(command("snapshot").out)
    assert command("plan", "-o", "json", source="snapshot.json").out == command("plan", "-o", "json").out


def test_a_replay_follows_a_reservation_from_its_schedule_to_its_deletion(tmp_path):
    scheduled = a_capacity_group(count=0, schedules=[{"start": "10 * * * *", "duration": "50m", "count": 4}])
    script = Script(a_small_node("n1")).pod(0, "web", "n1", cpu=4).add(60, scheduled)
    recording = script.delete(1200, CAPACITY_GROUP, "shop/pay").save(tmp_path, 3600)
    replayed = run("simulate", "--from", recording, "--config", "pools.json", "-o", "json").json["runs"][-1]
    (reservation,) = replayed["reservations"]
    assert (reservation["name"], reservation["count"], reservation["mostMissing"]) == ("shop/pay", 4, 4)
    assert 0 < reservation["unmetSeconds"] < 300
    # One node for the hour, and two from the tenth minute until a cool-down after the twentieth.
    assert replayed["cost"]["total"] == pytest.approx(3.6 + 2 * 1.2, abs=0.15)
