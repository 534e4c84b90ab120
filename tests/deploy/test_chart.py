"""What the chart and the plain manifests say. test_install.py gives them to an API server."""

import re
import tomllib
from importlib.metadata import version

import pytest
import yaml

from poolctl.actuator import store
from poolctl.config.load import load_config
from poolctl.kube.kinds import KINDS
from poolctl.model import keys
from poolctl.providers.simulated.orders import CONFIG_MAP
from tests.deploy.chart import CHART, DEPLOY, PLAIN, ROOT, HelmError, helm, only, plain_manifests, render

CLUSTER_API = "--set-file=config=config/cluster-api.yaml"
SIMULATED = "--set-file=config=config/minimal.yaml"


def rights(manifests):
    return {
        (role["metadata"].get("namespace", ""), group, resource, verb)
        for role in manifests
        if role["kind"] in ("Role", "ClusterRole")
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def pod_spec(manifests):
    return only("Deployment", manifests)["spec"]["template"]["spec"]


def config_with(*providers):
    groups = [{"name": f"group-{number}", "provider": each} for number, each in enumerate(providers)]
    return {"pools": [{"name": "main", "nodeGroups": groups}]}


def mounted_config(manifests, folder):
    path = folder / "mounted.yaml"
    path.write_text(only("ConfigMap", manifests)["data"]["config.yaml"])
    return load_config(path)


def test_helm_finds_no_fault():
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART)


def test_the_plain_manifests_are_the_charts():
    assert PLAIN.read_text() == plain_manifests(), "run: python -m tests.deploy.chart"


def test_every_version_is_the_packages():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    (image,) = yaml.safe_load((DEPLOY / "kustomization.yaml").read_text())["images"]
    assert {chart["version"], chart["appVersion"], image["newTag"]} == {version("poolctl")}


def test_the_image_has_every_extra_and_every_file_that_it_copies():
    dockerfile = (ROOT / "Dockerfile").read_text()
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"].keys() - {"dev"}
    assert set(re.search(r"'\.\[(.*)\]'", dockerfile)[1].split(",")) == extras
    copied = {name for line in re.findall(r"^COPY (?!--from)(.*) \S+$", dockerfile, re.M) for name in line.split()}
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / name).exists() for name in copied)


def test_the_defaults_survive_the_loss_of_a_node():
    manifests = render()
    spec = pod_spec(manifests)
    (container,) = spec["containers"]
    assert only("Deployment", manifests)["spec"]["replicas"] == 2
    assert only("PodDisruptionBudget", manifests)["spec"]["maxUnavailable"] == 1
    assert spec["priorityClassName"] == only("PriorityClass", manifests)["metadata"]["name"]
    assert container["resources"]["requests"].keys() == {"cpu", "memory"}
    assert container["livenessProbe"]["httpGet"]["path"] == "/healthz"
    assert container["readinessProbe"]["httpGet"]["path"] == "/readyz"


def test_other_tolerations_never_replace_that_of_the_hold():
    tolerations = pod_spec(render(tolerations=[{"key": "system", "operator": "Exists"}]))["tolerations"]
    assert [each["key"] for each in tolerations] == [keys.HOLD, "system"]


def test_no_role_has_a_wildcard_or_secrets():
    granted = rights(render(CLUSTER_API, allowSimulated=True))
    assert [each for each in granted if "*" in "".join(each) or each[2] == "secrets"] == []


def test_a_shadow_can_only_read():
    manifests = render(CLUSTER_API, dryRun=True, allowSimulated=True)
    assert {verb for *_, verb in rights(manifests)} == {"get", "list", "watch"}
    assert "--dry-run" in pod_spec(manifests)["containers"][0]["args"]
    assert only("Deployment", manifests)["spec"]["replicas"] == 1


def test_the_roles_watch_exactly_the_kinds_that_poolctl_reads():
    granted = rights(render(successorFirst=True))
    watched = {(group, resource) for _, group, resource, verb in granted if verb == "watch"}
    assert watched == {(kind.group, kind.plural) for kind in KINDS}


def test_the_rights_for_lone_replicas_come_only_with_their_value():
    added = {each[2:] for each in set(rights(render(successorFirst=True))) - set(rights(render()))}
    assert added == {("pods", "get"), ("pods", "patch"), *(("deployments", verb) for verb in ("get", "list", "watch"))}
    with pytest.raises(HelmError, match="set successorFirst=true"):
        render(config={"settings": {"successorFirst": True}, "pools": []})


def test_the_rights_for_gangs_reservations_and_buffers_go_with_their_values():
    def dropped(**values):
        return {each[2] for each in rights(render()) - rights(render(**values))}

    assert dropped(podGroups=False) == {"podgroups"}
    assert dropped(provisioningRequests=False) == {"provisioningrequests", "provisioningrequests/status"}
    assert dropped(teamReservations=False) == {"capacitygroups", "capacitygroups/status"}
    assert dropped(capacityBuffers=False) == {"capacitybuffers"}
    assert "podtemplates" in dropped(capacityBuffers=False, provisioningRequests=False)


def test_the_role_names_poolctls_own_objects_and_not_its_config():
    named = {rule["resources"][0]: set(rule["resourceNames"]) for rule in only("Role", render())["rules"][:2]}
    assert named == {"configmaps": {store.STATE, store.PAUSES, CONFIG_MAP}, "leases": {store.LEASE}}


def test_only_the_simulated_provider_may_create_nodes():
    devices = {("", "resource.k8s.io", "resourceslices", verb) for verb in ("create", "delete")}
    assert rights(render(SIMULATED, allowSimulated=True)) - rights(render()) == {("", "", "nodes", "create"), *devices}


def test_cluster_api_rights_follow_the_config():
    config = config_with(
        {"type": "clusterapi", "namespace": "here", "name": "a"},
        {"type": "clusterapi", "namespace": "here", "name": "b"},
        {"type": "clusterapi", "namespace": "elsewhere", "name": "c", "kubeconfig": "/etc/poolctl-secrets/capi/value"},
        {"type": "aws", "autoScalingGroup": "d"},
    )
    granted = rights(render(config=config, clusterApi={"namespaces": ["listed"]}))
    assert {namespace for namespace, group, *_ in granted if group.endswith("cluster.x-k8s.io")} == {"here", "listed"}


@pytest.mark.parametrize(
    ("entry", "namespaces"),
    [
        pytest.param({"type": "clusterapi", "namespace": "here"}, {"here"}, id="one-namespace"),
        pytest.param({"type": "clusterapi"}, {""}, id="everywhere"),
        pytest.param({"type": "clusterapi", "kubeconfig": "/etc/poolctl-secrets/capi/value"}, set(), id="elsewhere"),
        pytest.param({"type": "aws", "tags": {"a": ""}}, set(), id="aws"),
    ],
)
def test_cluster_api_rights_follow_discovery(entry, namespaces, tmp_path):
    manifests = render(config={"discovery": [entry]}, teamReservations=False)
    assert {place for place, group, *_ in rights(manifests) if group.endswith("cluster.x-k8s.io")} == namespaces
    roles = sorted((each["kind"], each["metadata"]["name"]) for each in manifests if each["kind"].endswith("Role"))
    assert roles == sorted(
        (each["roleRef"]["kind"], each["roleRef"]["name"]) for each in manifests if "roleRef" in each
    )
    assert len(mounted_config(manifests, tmp_path).discovery) == 1


def test_credentials_and_tls_files_reach_the_container():
    role = {"eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/poolctl"}
    region, source = {"name": "AWS_REGION", "value": "eu-west-1"}, {"secretRef": {"name": "aws"}}
    manifests = render(serviceAccount={"annotations": role}, env=[region], envFrom=[source], secretMounts=["grpc.tls"])
    spec = pod_spec(manifests)
    (container,) = spec["containers"]
    assert only("ServiceAccount", manifests)["metadata"]["annotations"] == role
    assert (container["env"][-1], container["envFrom"]) == (region, [source])
    (volume,) = (each for each in spec["volumes"] if each.get("secret", {}).get("secretName") == "grpc.tls")
    mount = {"name": volume["name"], "mountPath": "/etc/poolctl-secrets/grpc.tls", "readOnly": True}
    assert mount in container["volumeMounts"]


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        pytest.param({}, f"poolctl:{version('poolctl')}", id="the-charts-version"),
        pytest.param({"repository": "example.com/poolctl", "tag": "v2"}, "example.com/poolctl:v2", id="a-tag"),
        pytest.param({"tag": 20260102}, "poolctl:20260102", id="a-tag-of-digits"),
        pytest.param({"tag": "v2", "digest": "sha256:" + "0" * 64}, "poolctl@sha256:" + "0" * 64, id="a-digest-wins"),
    ],
)
def test_the_image(image, expected):
    assert pod_spec(render(image=image))["containers"][0]["image"] == expected


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: text, id="clean"),
        pytest.param(lambda text: "\ufeff" + text.replace("\n", "\r\n"), id="from-windows"),
        pytest.param(lambda text: f"\n---\n{text}# {{{{ .Release.Name }}}}", id="a-marker-and-braces"),
    ],
)
def test_a_config_file_arrives_as_it_was_written(tmp_path, save):
    source, saved = ROOT / "config" / "aws.yaml", tmp_path / "pools.yaml"
    saved.write_bytes(save(source.read_text()).encode())
    manifests = render(f"--set-file=config={saved}")
    assert only("ConfigMap", manifests)["data"]["config.yaml"].encode() == saved.read_bytes()
    assert mounted_config(manifests, tmp_path) == load_config(source)


def test_a_config_may_be_written_among_the_values(tmp_path):
    source = ROOT / "config" / "aws.yaml"
    assert mounted_config(render(config=yaml.safe_load(source.read_text())), tmp_path) == load_config(source)


def test_with_no_config_no_node_is_managed(tmp_path):
    assert mounted_config(render(), tmp_path) == load_config(DEPLOY / "config.yaml")
    assert load_config(DEPLOY / "config.yaml").node_groups == []


def test_a_changed_config_restarts_no_pod():
    assert only("Deployment", render(CLUSTER_API)) == only("Deployment", render())


def test_a_blank_list_or_map_is_an_empty_one():
    assert render(podLabels=None, podAnnotations=None, env=None, clusterApi={"namespaces": None}) == render()


def test_a_network_policy_with_no_source_admits_only_its_own_replicas():
    policy = only("NetworkPolicy", render(networkPolicy={"enabled": True}))["spec"]
    assert [rule["from"] for rule in policy["ingress"]] == [[{"podSelector": policy["podSelector"]}]]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        pytest.param(["--set=dryrun=true"], "dryrun", id="a-misspelt-shadow-would-write"),
        pytest.param(["--set-string=dryRun=false"], "dryRun", id="text-for-a-switch"),
        pytest.param(["--set=replicas=null"], "replicas", id="a-blank-number"),
        pytest.param([SIMULATED], "allowSimulated=true", id="simulated-nodes"),
        pytest.param(["--set=config=pools.yaml"], "--set-file config=FILE", id="a-path-for-the-config"),
        pytest.param(["--set=config.pool.name=main"], "no list of pools", id="no-pools"),
        pytest.param([CLUSTER_API, "--set=existingConfigMap=mine"], "set only one", id="two-configs"),
        pytest.param(["--set=clusterApi.infrastructureResources={*}"], "infrastructureResources", id="a-wildcard"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(flags, cause):
    with pytest.raises(HelmError, match=re.escape(cause)):
        render(*flags)
