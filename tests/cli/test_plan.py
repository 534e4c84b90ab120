import os
import re
import subprocess
import sys
from random import Random

import pytest
import yaml

from poolctl.testing import a_node, a_pod, queued_pods
from tests.cli.running import dump, run, run_process
from tests.cli.samples import a_config, a_group, a_member, a_pool, mixed_cluster, mixed_config


def test_the_json_has_the_published_keys(on):
    plan = on(a_config(), [a_member("n1"), *queued_pods(2, cpu=3), a_pod("big", cpu=96)])("plan", "-o", "json").json
    assert (plan["apiVersion"], plan["kind"], plan["removeNodes"]) == ("poolctl.io/v1", "Plan", [])
    assert plan["nodeGroups"][0].items() >= {"name": "a", "pool": "main", "current": 1, "target": 2}.items()
    assert plan["newNodes"][0].items() >= {"name": "new-a-1", "nodeGroup": "a"}.items()
    assert {each["node"] for each in plan["placements"]} == {"n1", "new-a-1"}
    assert plan["unplaced"][0].items() >= {"pod": "default/big", "reason": "InsufficientResource"}.items()
    assert plan["keptNodes"][0].keys() >= {"name", "reason", "message"}
    assert plan["cost"].items() >= {"currentPerHour": 0.2, "targetPerHour": 0.4, "addedPerHour": 0.2}.items()


def test_yaml_holds_what_json_does():
    assert yaml.safe_load(run("plan", "--demo", "-o", "YAML").out) == run("plan", "--demo", "-o", "json").json


def test_the_table_sums_up_by_workload(on):
    pods = queued_pods(200, "web-5d9c", cpu=1, labels={"pod-template-hash": "5d9c"})
    result = on(a_config(), pods)("plan", "--dry-run")
    assert "+ 50 in a (z1) for default/web (200 pods)" in result.words
    assert "$0.00/h -> $10.00/h" in result.words
    assert len(result.out.splitlines()) < 25


def test_long_sections_are_cut_short_unless_all_is_asked_for(on):
    poolctl = on(a_config(), [a_pod(f"p{n}", cpu=50 + n, owner=f"Job/{n:02}-job") for n in range(30)])
    assert "and 25 more workloads" in poolctl("plan").words
    assert all(f"default/{n:02}-job" in poolctl("plan", "--all").out for n in (0, 29))


def test_the_table_says_how_to_ask_about_a_stuck_pod():
    command = re.search(r"`poolctl (explain pod \S+)`", run("plan", "--demo").words)[1]
    assert "cannot be placed" in run(*command.split(), "--demo").words


def test_a_sum_may_pass_the_limit_of_one_amount(on, tmp_path):
    poolctl = on(a_config(), [a_member("n1"), *(a_pod(name, node="n1", memory="1Ei") for name in "ab")])
    assert "2Ei of 16Gi memory" in poolctl("explain", "node", "n1").words
    assert "2Ei" in poolctl("status", "--nodes").words
    assert poolctl("plan", "--html", tmp_path / "plan.html").code == 0


def test_without_a_config_it_grows_the_groups_that_it_sees_and_marks_its_estimate(on):
    node = a_node("n1", machine_type="m5.xlarge", zone="z1", labels={"eks.amazonaws.com/nodegroup": "web"})
    poolctl = on(None, [node, *queued_pods(3, cpu=3)])
    plan = poolctl("plan", "-o", "json").json
    assert ([each["nodeGroup"] for each in plan["newNodes"]], plan["cost"]["addedPerHour"]) == (["web", "web"], None)
    assert "inferred from the nodes' EKS labels" in poolctl("plan").words
    assert "Cost: an estimated $0.2106/h -> $0.6317/h" in poolctl("plan").words


@pytest.mark.parametrize("command", [("plan",), ("status",), ("explain", "node", "n1")])
def test_groups_that_claim_one_node_are_an_error(on, command):
    groups = [a_group("a", nodeSelector={"x": "1"}), a_group("b", nodeSelector={"y": "1"})]
    result = on(a_config(a_pool("main", *groups)), [a_node("n1", labels={"x": "1", "y": "1"})])(*command)
    assert (result.code, result.out) == (2, "")
    assert re.search(r"pools.yaml: the node groups . and . overlap: both claim the node n1", result.err)


@pytest.mark.parametrize(
    "command",
    [("plan",), ("plan", "-o", "json"), ("plan", "-o", "yaml"), ("status", "--pods", "details"), ("snapshot",)],
)
def test_names_cannot_drive_the_terminal(on, command):
    name = "[bold]x[/]\x1b[2J\x9b\u202e"
    result = on(a_config(), [a_pod(name, cpu=96, owner=None, labels={"a": name})])(*command)
    assert "[bold]x[/]" in result.out
    assert result.out.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "arguments",
    [
        ("--demo", "-o", "json", "plan"),
        ("plan", "--demo", "-ojson"),
        ("plan", "--demo", "-o=json", "--dry-run"),
        ("--output=json", "plan", "--demo"),
    ],
)
def test_options_stand_where_kubectl_allows_them(arguments):
    assert run(*arguments).json["kind"] == "Plan"


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (("plan", "--demo", "--from", "x"), 2, "give only one"),
        (("plan", "--demo", "--now", "tomorrow"), 2, "--now: 'tomorrow' is not a time"),
        (("plan", "--demo", "--config", "absent.yaml"), 2, "absent.yaml"),
        (("plan", "--from", "absent.json"), 2, "absent.json: cannot read the dump"),
        (("plan", "--from", "-"), 2, "standard input: the dump is empty"),
        (("plan", "--kubeconfig", "absent"), 2, "absent does not exist"),
        (("plan", "--demo", "-o", "xml"), 2, "xml"),
        (("pln",), 2, "plan"),
        (("--demo",), 2, "name a command"),
        (("validate",), 2, "name one config"),
        (("plan",), 1, "found no cluster"),
    ],
)
def test_bad_usage(arguments, code, message):
    result = run(*arguments)
    assert (result.code, result.out) == (code, "")
    assert message in result.err


@pytest.mark.parametrize("now", ["2026-01-02T01:00:00+01:00", "2026-01-02 00:00:00", "2026-01-02", "2026-01-02t00:00z"])
def test_spellings_of_a_time(now):
    assert run("status", "--demo", "--now", now, "-o", "json").json["time"] == "2026-01-02T00:00:00Z"


@pytest.mark.parametrize("command", ["plan --demo", "init --demo", "simulate --demo --for 1m", "validate CONFIG"])
def test_an_alias_that_names_the_cluster_suits_commands_that_need_none(command, tmp_path):
    (tmp_path / "pools.yaml").write_text(yaml.safe_dump(a_config()))
    words = [tmp_path / "pools.yaml" if word == "CONFIG" else word for word in command.split()]
    assert run("--kubeconfig", "absent", "--context", "prod", "--namespace", "ops", *words).code == 0


def test_validate_counts_what_it_found_or_names_the_mistake(tmp_path):
    path = tmp_path / "pools.yaml"
    path.write_text(yaml.safe_dump(a_config()))
    assert "is valid: 1 pool, 1 node group, 3 machine types" in run("validate", path).words
    assert run("validate", "--config", path, "-o", "json").json["valid"] is True
    path.write_text(yaml.safe_dump(a_config(a_pool("main", a_group(machine="smal")))))
    result = run("validate", path)
    assert result.code == 2
    assert "pools[main].nodeGroups[a].machineType: unknown machine type 'smal'; did you mean 'small'?" in result.err


def test_validate_warns_of_memory_with_no_unit(tmp_path):
    reserved = {"name": "checkout", "pool": "main", "count": 1, "resources": {"cpu": 2, "memory": 4}}
    (tmp_path / "pools.yaml").write_text(yaml.safe_dump(a_config(capacityGroups=[reserved])))
    assert "warning: capacityGroups[checkout] has 4 bytes of memory" in run("validate", tmp_path / "pools.yaml").words


def test_the_bytes_depend_on_neither_process_nor_order_and_logs_stay_apart(tmp_path):
    (tmp_path / "pools.yaml").write_text(yaml.safe_dump(mixed_config()))
    objects, results = mixed_cluster(Random(0)), []
    for seed, zone in (("1", "UTC"), ("2", "Asia/Tokyo")):
        Random(seed).shuffle(objects)
        arguments = ("plan", "--config", tmp_path / "pools.yaml", "--from", "-", "--now", "2026-01-02", "-v", "-ojson")
        environment = os.environ | {"PYTHONHASHSEED": seed, "TZ": zone}
        results.append(run_process(*arguments, input=dump(*objects), env=environment))
    assert results[0].json["newNodes"]
    assert results[0].out == results[1].out
    assert "event=planned" in results[0].err


def test_a_pipe_gets_whole_sentences_and_no_colour():
    out = run_process("plan", "--demo", env={key: value for key, value in os.environ.items() if key != "COLUMNS"}).out
    assert re.search(r"^ +new nodes cost .* could cost less than \$[0-9.]+/h$", out, re.MULTILINE)
    assert "\x1b" not in out


def test_a_closed_pipe_is_no_traceback():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as closed:
        assert run_process("plan", "--demo", stdout=closed).err == ""


def test_a_dump_is_planned_without_importing_any_sdk():
    program = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from poolctl.cli import main; main()"
    command = [sys.executable, "-c", program, "plan", "--from", "-", "-o", "json"]
    done = subprocess.run(command, input=dump(a_node()), capture_output=True, text=True, check=True)
    assert not {"kubernetes", "boto3", "grpc", "jinja2", "apscheduler"} & set(done.stdout.splitlines()[-1].split())


def test_version_and_completion():
    assert re.fullmatch(r"poolctl \d+\.\d+\S*\n", run("--version").out)
    asked = {"_POOLCTL_COMPLETE": "complete_bash", "COMP_WORDS": "poolctl explain no", "COMP_CWORD": "2"}
    assert run_process(env=os.environ | asked).out.split() == ["node"]
