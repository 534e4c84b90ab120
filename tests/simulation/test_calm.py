"""The eviction price and the soft taint, through the whole cycle."""

import json

import pytest

from poolctl.model.evictions import NEXT_TO_LEAVE_TAINT
from poolctl.testing import a_node, a_pod
from tests.cli.running import dump, run
from tests.simulation.replays import a_config, a_replay, a_row, as_csv

# A core falls free on each of four nodes, which makes room for the small pods of a fifth.
ROWS = [
    a_row(cpu=3, count=4, app="base"),
    a_row(cpu=1, count=4, app="early", end=900),
    a_row(start=300, cpu="250m", count=12, app="small"),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pods.csv").write_text(as_csv(ROWS))
    (tmp_path / "config.yaml").write_text(json.dumps(a_config()))


def test_simulate_shows_thrift_beside_calm():
    flags = ("--for", "40m", "--eviction-price", "0", "--eviction-price", "100", "-o", "json")
    thrift, calm = run("simulate", "pods.csv", "--config", "config.yaml", *flags).json["runs"]
    assert (thrift["config"], calm["config"]) == ("evictionPrice 0", "evictionPrice 100")
    assert thrift["evictions"]["drained"] > calm["evictions"]["drained"] == 0
    assert thrift["cost"]["total"] < calm["cost"]["total"]


def test_prices_can_be_compared_on_a_dump_with_no_config(tmp_path):
    labels = {"eks.amazonaws.com/nodegroup": "web"}
    nodes = [a_node(name, machine_type="m5.xlarge", zone="a", labels=labels) for name in "ab"]
    pods = [a_pod(f"web-{name}", cpu=1, node=name) for name in "ab"]
    (tmp_path / "dump.json").write_text(dump(*nodes, *pods))
    flags = ("--for", "1h", "--eviction-price", "1", "--eviction-price", "100", "-o", "json")
    assert [each["evictions"]["drained"] for each in run("simulate", "--from", "dump.json", *flags).json["runs"]] == [
        1,
        0,
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--eviction-price -1", "-1 is not between 0 and 100"),
        ("--eviction-price nan", "nan is not between 0 and 100"),
        ("--eviction-price 1 --config config.yaml", "give --config only once"),
        (" ".join(f"--eviction-price {n}" for n in range(5)), "at most 4"),
    ],
)
def test_bad_prices(flags, message):
    result = run("simulate", "pods.csv", "--config", "config.yaml", *flags.split())
    assert (result.code != 0, message in result.err) == (True, True)


def test_a_new_pod_fills_a_gap_before_it_goes_to_the_node_that_will_leave():
    rows = [a_row(count=100, app="base"), a_row(count=12, app="brief", end=500), a_row(600, count=3, name="late")]
    replay, marked = a_replay(rows, a_config(settings={"scaleDownAfter": "1h"}), length=620), {}
    nodes, residents = replay.cluster.nodes, replay.cluster.residents

    def note():
        marked.update({name: len(residents[name]) for name in nodes if NEXT_TO_LEAVE_TAINT in nodes[name].taints})

    replay.clock.at(replay.clock.now + 599, note)
    replay.run("test")
    assert len(replay.cluster.running) == 103
    assert min(marked.values()) < 4
    assert marked == {name: len(residents[name]) for name in marked}
