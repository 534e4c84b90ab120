"""`poolctl init` against a live cluster and each provider."""

from poolctl.providers.aws.templates import TAG_PREFIX
from poolctl.testing import a_node
from tests.cli.running import run
from tests.migration.clusters import Written, a_config_map, an_autoscaler, pod_of
from tests.providers.stand_ins.grpc_server import encode, encode_node

ENABLED = "k8s.io/cluster-autoscaler/enabled"


def init(plane, *options, kubeconfig=None):
    return Written(run("init", "--kubeconfig", kubeconfig or plane.kubeconfig, *options))


def join(plane, machines):
    plane.api.create(*(a_node(each.rpartition("/")[2], providerID=each) for each in machines))


def test_auto_scaling_groups_are_found_by_tag_and_planned_with(control_plane, moto, tmp_path):
    tags = {ENABLED: "true", f"{TAG_PREFIX}taint/gpu": "yes:NoSchedule", f"{TAG_PREFIX}label/not valid": "x"}
    moto.add_group("web", 2, minimum=1, Tags=[{"Key": ENABLED, "Value": "true"}])
    moto.add_group("gpu", instance_type="g4dn.xlarge", Tags=[{"Key": k, "Value": v} for k, v in tags.items()])
    moto.add_group("database", 1)
    join(control_plane, moto.machines("web")[:1])
    control_plane.api.create(an_autoscaler("--cloud-provider=aws", f"--node-group-auto-discovery=asg:tag={ENABLED}"))
    written = init(control_plane)
    assert (written.discovery, written.pools) == ([{"type": "aws", "tags": {ENABLED: ""}}], {})
    assert [each.name for each in written.config.machine_types] == ["g4dn.xlarge", "m6i.2xlarge"]
    assert "web: a running machine has no node in this cluster" in written.notes
    listed = init(control_plane, "--group", "gpu")
    assert listed.pools["gpu"]["taints"] == [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]
    assert listed.groups["gpu"].keys() == {"name", "machineType", "zone", "labels", "provider"}
    (path := tmp_path / "pools.yaml").write_text(written.text)
    plan = run("plan", "--kubeconfig", control_plane.kubeconfig, "--config", path, "-o", "json").json
    assert {each["name"]: each["current"] for each in plan["nodeGroups"]} == {"gpu": 0, "web": 2}


def test_with_no_autoscaler_only_the_groups_of_this_clusters_workers_are_taken(control_plane, moto):
    for name in ("web", "masters", "another-cluster"):
        moto.add_group(name, 1, Tags=[{"Key": ENABLED, "Value": "true"}])
    join(control_plane, moto.machines("web"))
    role = {"node-role.kubernetes.io/control-plane": ""}
    control_plane.api.create(a_node("master", labels=role, providerID=moto.machines("masters")[0]))
    assert list(init(control_plane).groups) == ["web"]


def test_bad_credentials_still_give_the_named_groups(control_plane, fake_aws, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "wrong")
    control_plane.api.create(pod_of(an_autoscaler("--cloud-provider=aws", "--nodes=1:5:web"), "static"))
    written = init(control_plane)
    assert (written.groups["web"]["maxSize"], "refused the credentials" in written.notes) == (5, True)


def test_a_management_clusters_other_clusters_are_left_out(control_plane, management):
    for name, machines in (("web", 1), ("empty", 0), ("foreign", 1)):
        management.add_group(name, machines)
    management.api.patch("MachineDeployment", "foreign", {"spec": {"clusterName": "another"}})
    join(control_plane, management.machines("web"))
    written = init(control_plane)
    assert (sorted(written.groups), "default/another were left out" in written.notes) == (["empty", "web"], True)
    elsewhere = init(control_plane, "--", f"--cloud-config={management.kubeconfig}")
    assert elsewhere.groups["web"]["provider"] == management.block("web")


def test_a_provider_server_is_found_through_the_mounted_cloud_config(control_plane, grpc_mutual_tls):
    template = encode((2, encode_node({"team": "shop"}, [], {"cpu": "4"}, {})))
    block = grpc_mutual_tls.add_group("zone/web", maximum=7, template=template)
    grpc_mutual_tls.add_group("slices", options=encode((6, 1)))
    grpc_mutual_tls.price = 0.25
    entries = {"address": block["address"], "grpc_timeout": "30s", **block["tls"]}
    control_plane.api.create(
        a_config_map("cloud", file="".join(f"{key}: {value}\n" for key, value in entries.items())),
        an_autoscaler(
            "--cloud-provider=externalgrpc",
            "--cloud-config=/config/cloud.yaml",
            volumeMounts=[{"name": "config", "mountPath": "/config"}],
            volumes=[
                {"name": "config", "configMap": {"name": "cloud", "items": [{"key": "file", "path": "cloud.yaml"}]}}
            ],
        ),
    )
    written = init(control_plane)
    assert [entry | {"id": "zone/web"} for entry in written.discovery] == [block | {"timeout": "30s"}]
    expected = {"name": "web", "pricePerHour": 0.25, "provider": block | {"timeout": "30s"}}
    assert list(init(control_plane, "--group", "*").groups.values()) == [expected]
    assert ("Prices are unknown" in written.notes, "slices: it scales all at once" in written.notes) == (False, True)
