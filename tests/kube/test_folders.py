"""Folders, support bundles and `kubectl cluster-info dump`."""

import json
from random import Random

import pytest
import yaml

from poolctl.kube import folders, source
from poolctl.kube.decode import cluster_from_objects
from poolctl.kube.dump import read_dumps
from poolctl.model.errors import InputError
from poolctl.testing import a_node, a_pod
from tests.cli.running import dump, run

GROUP = {"eks.amazonaws.com/nodegroup": "main"}
NODES = [a_node(name, labels=GROUP, created="2026-01-01T00:00:00Z") for name in ("n1", "n2")]
PODS = [a_pod("web", namespace="no-errors", node="n1"), a_pod("dns", namespace="kube-system", node="n1")]
BUDGET = {
    "apiVersion": "policy/v1",
    "kind": "PodDisruptionBudget",
    "metadata": {"name": "web", "namespace": "no-errors"},
    "spec": {"maxUnavailable": 1, "selector": {}},
}


def kindless(objects):
    return [{key: value for key, value in each.items() if key not in ("kind", "apiVersion")} for each in objects]


def typed(kind, objects):
    return {"kind": f"{kind}List", "apiVersion": "v1", "metadata": {}, "items": kindless(objects)}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def contents(state):
    return set(state.nodes), set(state.pods), set(state.budgets), state.stale


def kept(plan):
    return {each["name"]: each["reason"] for each in plan["keptNodes"]}


def whole(*objects):
    return contents(cluster_from_objects(objects))


def test_a_folder_is_its_json_and_yaml_files(tmp_path):
    files = {
        "nodes.JSON": dump(*NODES),
        "a/b/pods.yml": yaml.safe_dump_all(PODS),
        "README.md": "# prod",
        "._nodes.json": "\0\5",
        ".git/x.json": "{",
        "values.yaml": "replicas: 3",
        "owners.json": ["a", "b"],
        "empty.yaml": "# nothing",
    }
    (write(tmp_path, files) / "loop").symlink_to(tmp_path)
    assert contents(read_dumps([tmp_path])) == whole(*NODES, *PODS)
    result = run("plan", "--from", tmp_path)
    assert result.code == 0
    assert "empty.yaml, owners.json, values.yaml" in result.err


@pytest.mark.parametrize(
    "damaged",
    [dump(*PODS)[:-9], json.dumps(kindless(PODS)), json.dumps([PODS[0], "text"]), dump(a_pod(memory="1GB"))],
    ids=["cut-off", "no-kind", "half", "quantity"],
)
def test_a_damaged_file_in_a_folder_is_never_skipped(tmp_path, damaged):
    with pytest.raises(InputError, match=r"pods\.json"):
        read_dumps([write(tmp_path, {"nodes.json": dump(*NODES), "pods.json": damaged})])


def test_a_folder_with_no_objects_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no \.json or \.yaml file"):
        read_dumps([write(tmp_path, {"notes.txt": "hello"})])


@pytest.mark.parametrize("limit", ["MAX_FOLDER_DEPTH", "MAX_FOLDER_ENTRIES"])
def test_folders_have_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(folders, limit, 2)
    with pytest.raises(InputError, match="the limit of 2"):
        read_dumps([write(tmp_path, {"a/b/c/nodes.json": dump(*NODES)})])


def bundle(folder, form=typed, **more):
    resources = {
        "nodes.json": form("Node", NODES),
        "pods/no-errors.json": form("Pod", PODS[:1]),
        "pods/kube-system.json": form("Pod", PODS[1:]),
        "pods/default.json": form("Pod", []),
        "pods/logs/no-errors/web/app.json": "{ a log",
        "pods-errors.json": "null",
        "pod-disruption-budgets/no-errors.json": form("PodDisruptionBudget", [BUDGET]),
        "groups.json": [{"name": "apps", "versions": []}],
        "resources.json": [{"kind": "APIResourceList", "groupVersion": "v1", "resources": [{"kind": "Pod"}]}],
        "auth-cani-list/default.json": {"kind": "SelfSubjectRulesReview"},
        "image-pull-secrets/default/registry.json": {"example.com": "user"},
        "ingress-errors.json": {"default": "forbidden"},
        "custom-resources/custom-resources-errors.json": {"crdList": "forbidden"},
        "custom-resources/nodes.longhorn.io/a.json": [NODES[0] | {"apiVersion": "longhorn.io/v1beta2"}],
        **{f"{name}-errors.json": errors for name, errors in more.items()},
    }
    rest = {"version.yaml": "kind: SupportBundle", "cluster-info/cluster_version.json": {}, "app/logs.json": "{ a"}
    write(folder / "bundle" / "cluster-resources", resources)
    return write(folder / "bundle", rest)


@pytest.mark.parametrize("form", [typed, lambda _, objects: kindless(objects)], ids=["lists", "older-arrays"])
@pytest.mark.parametrize("start", ["..", ".", "cluster-resources"])
def test_a_support_bundle_is_read_from_any_of_its_tops(tmp_path, form, start):
    assert contents(read_dumps([bundle(tmp_path, form) / start])) == whole(*NODES, *PODS, BUDGET)


def test_a_bundle_that_could_not_list_pods_removes_nothing(tmp_path):
    assert kept(run("plan", "--from", bundle(tmp_path), "-o", "json").json)["n2"] == "Cooldown"
    plan = run("plan", "--from", bundle(tmp_path, pods={"shop": "forbidden"}), "-o", "json").json
    assert kept(plan)["n2"] == "StaleState"
    assert any("pods-errors.json" in each for each in plan["warnings"])


def test_nodes_with_no_pods_are_not_removed(tmp_path):
    plan = run("plan", "--from", "-", "-o", "json", stdin=dump(*NODES)).json
    assert kept(plan) == {"n1": "StaleState", "n2": "StaleState"}
    assert any("nodes but no pods" in each for each in plan["warnings"])
    snapshot = run("snapshot", "--from", "-", stdin=dump(*NODES)).out
    assert run("plan", "--from", "-", "-o", "json", stdin=snapshot).json["keptNodes"] == plan["keptNodes"]


def cluster_info(random, as_text):
    """With logs that look like objects, like other logs' marks, or like nothing."""
    lines = [json.dumps(a_pod("logged")), "==== END logs for container b of pod a/b ====", "{ [", "---", "\0\x1b", "é"]
    parts = [as_text(typed("Node", NODES))]
    for pod in PODS:
        parts += as_text(typed("ReplicationController", [])), as_text(typed("Pod", [pod]))
        for container in ("init", "app"):
            mark = f"logs for container {container} of pod a/{pod['metadata']['name']} ====\n"
            parts += f"==== START {mark}", "\n".join(random.choices(lines, k=random.randint(0, 30))), f"==== END {mark}"
    return "".join(parts) + random.choice(["", "Cluster info dumped to standard output\n"])


@pytest.mark.parametrize("seed", range(24))
def test_logs_between_lists_are_left_out(tmp_path, monkeypatch, seed):
    random = Random(seed)
    monkeypatch.setattr(source, "CHUNK", random.choice([7, 100, 999, 2**19]))
    as_text = random.choice([lambda each: json.dumps(each, indent=4) + "\n", lambda each: f"---\n{yaml.dump(each)}"])
    text = cluster_info(random, as_text).replace("\n", random.choice(["\n", "\r\n"]))
    (tmp_path / "dump").write_bytes(text.encode(random.choice(["utf-8", "utf-16"])))
    assert contents(read_dumps([tmp_path / "dump"])) == whole(*NODES, *PODS)


def test_a_dump_that_ends_in_a_log_is_cut_off():
    text = cluster_info(Random(0), lambda each: json.dumps(each) + "\n")
    result = run("plan", "--from", "-", stdin=text[: text.index("==== END logs for container init")])
    assert (result.code, "is cut off" in result.err) == (2, True)


def test_kubectls_own_cluster_info_dumps(control_plane, tmp_path):
    # The nodes have no address, so the API server answers each request for a log with an error.
    control_plane.api.create(*NODES, a_pod("web", node="n1"), PODS[1])
    listed = control_plane.kubectl("get", "pods,nodes", "-A", "-o", "json")
    expected = run("plan", "--from", "-", "-o", "json", "--now", "2030-01-01T00:00:00Z", stdin=listed).json
    assert kept(expected)["n2"] == "Cooldown"
    for form in ("json", "yaml"):
        command = ("cluster-info", "dump", "-A", "-o", form)
        printed = control_plane.kubectl(*command)
        assert "==== START logs" in printed
        control_plane.kubectl(*command, f"--output-directory={tmp_path / form}")
        for path in ("-", tmp_path / form):
            result = run("plan", "--from", path, "-o", "json", "--now", "2030-01-01T00:00:00Z", stdin=printed)
            assert result.json == expected
            assert "leaves out disruption budgets and volumes" in result.err
            assert "only some namespaces" not in result.err
    assert "only some namespaces" in run("plan", "--from", "-", stdin=control_plane.kubectl("cluster-info", "dump")).err
