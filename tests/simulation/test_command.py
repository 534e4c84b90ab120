import json
import os

import pytest
import yaml

from poolctl.cli import simulate_runs
from tests.cli.running import run, run_process
from tests.pages.browser import chromium, figures, spills_sideways, visiting
from tests.simulation.replays import SMALL, a_config, a_row, as_csv

HOSTILE = "<script>alert(1)</script>[bold]\x1b[2J"
COMPARE = ("simulate", "pods.csv", "--config", "today.yaml", "--config", "quick.yaml", "--boot-time", "60s")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pods.csv").write_text(as_csv([a_row(cpu=2, duration=1000), a_row(cpu=99, name=HOSTILE)]))
    (tmp_path / "today.yaml").write_text(json.dumps(a_config()))
    (tmp_path / "quick.yaml").write_text(json.dumps(a_config(scaleDownAfter="1m")))
    (tmp_path / "vague.yaml").write_text(json.dumps(a_config(machines=[{**SMALL, "allocatable": {"cpu": 4}}])))
    return tmp_path


def test_two_configs_stand_side_by_side():
    result = run(*COMPARE)
    assert "today.yaml quick.yaml change Cost total $1.66 $1.12 -$0.54 (-32.5%)" in result.words
    assert "median 1m10s 1m10s" in result.words
    assert "1 pod never ran (InsufficientResource)" in result.words
    assert "[bold]\\x1b[2J" in result.words
    assert "Replayed 1h16m40s under quick.yaml in" in result.err


def test_json_and_yaml_say_the_same():
    data = run(*COMPARE, "-o", "json").json
    assert (data["kind"], data["start"], data["seconds"]) == ("Simulation", "2026-01-05T00:00:00Z", 4600)
    assert [(each["config"], each["cost"]["total"]) for each in data["runs"]] == [
        ("today.yaml", 1.662),
        ("quick.yaml", 1.122),
    ]
    assert yaml.safe_load(run(*COMPARE, "-o", "yaml").out) == data


def test_the_seed_alone_decides_the_result():
    command = ("simulate", "--demo", "--for", "3h", "-o", "json")
    first = run(*command).json
    assert run_process(*command, env=os.environ | {"PYTHONHASHSEED": "7"}).json == first
    assert run(*command, "--seed", 1).json["runs"] != first["runs"]


def test_progress_and_decisions_go_to_standard_error(monkeypatch):
    monkeypatch.setattr(simulate_runs, "_SPARING", 0.0)
    result = run(*COMPARE, "-v", "-o", "json")
    assert result.json["runs"]
    assert "Replaying today.yaml: 1m10s of 1h16m40s, 2 of 2 pods arrived, 1 node" in result.err
    ordered = next(line for line in result.err.splitlines() if "action=Ordered group=small" in line)
    assert "at=2026-01-05T00:00:10Z" in ordered


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "either a CSV file of arrivals or --demo"),
        ("pods.csv --demo", "either a CSV file of arrivals or --demo"),
        ("pods.csv", "needs --config"),
        ("--from pods.csv --config today.yaml", "poolctl simulate ARRIVALS.csv"),
        ("absent.csv --config today.yaml", "absent.csv: cannot read the arrivals"),
        ("--demo --config vague.yaml", "vague.yaml: machineTypes[small].allocatable: a replay needs its memory"),
        ("--demo" + " --config today.yaml" * 5, "at most 4"),
        ("--demo --boot-time 90", "--boot-time: '90' is not a duration"),
        ("--demo --for 0", "--for: must be at least 1s"),
        ("--demo --for 5000d", "--for: must be at most 1000d"),
        ("--demo --now today", "--now: 'today' is not a time"),
        ("pods.csv --config today.yaml --html pods.csv", "is also an input"),
    ],
)
def test_bad_usage_is_refused_before_any_replay(arguments, message):
    result = run("simulate", *arguments.split())
    assert (result.code, result.out) == (2, "")
    assert message in result.err
    assert "Replayed" not in result.err


def test_the_page_in_a_browser(folder):
    assert "$1.66" in run(*COMPARE, "--html", "page.html").words
    with chromium() as browser, visiting(browser, (folder / "page.html").as_uri(), width=420) as page:
        assert figures(page)["Cost"][0] == "$1.12"
        assert page.locator("figure h3").all_inner_texts() == [
            "Cost",
            "Waiting pods",
            "Nodes",
            "CPU, in cores",
            "Memory, in GiB",
        ]
        # $3.60 an hour, on a scale up to 4 that is 100 high.
        heights = page.locator("figure").first.locator("path").evaluate_all("all => all.map(p => p.getBBox().height)")
        assert heights == pytest.approx([100 * 3.6 / 4] * 2, abs=0.1)
        assert "<script>alert(1)</script>" in page.locator(".notice").first.inner_text()
        assert page.locator("script").count() == 0
        assert not spills_sideways(page)


def test_a_page_of_a_replay_that_bought_nothing(folder):
    assert run(*COMPARE, "--for", "5s", "--html", "page.html").code == 0
    assert "StillWaiting" in (folder / "page.html").read_text()
