"""The manual's commands, against a real API server that enforces the restricted Pod Security profile."""

import re
import shlex
from contextlib import closing

import pytest
import urllib3
import yaml

from tests.cli.running import run_process
from tests.deploy.chart import CHART, DEPLOY, ROOT, HelmError, helm, render, template
from tests.pages.samples import a_config
from tests.providers.stand_ins.cluster_api import ManagementCluster
from tests.support.api import ApiError
from tests.support.installed import POOLCTL
from tests.support.processes import Process, free_port, wait_for

MANUAL = (ROOT / "docs" / "install.md").read_text()
RESTRICTED = yaml.safe_load((DEPLOY / "namespace.yaml").read_text())


def running_pods(plane, count):
    """The Deployment's pods exist only if admission lets them in."""

    def enough():
        pods = plane.api.list("Pod", "poolctl")
        return len(pods) == count and pods

    plane.start_controller_manager(("deployment", "replicaset"))
    return wait_for(enough, f"{count} pods of poolctl")


def may(plane, verb, resource, **attributes):
    resource, _, subresource = resource.partition("/")
    attributes |= {"verb": verb, "resource": resource, "subresource": subresource}
    review = {"spec": {"user": "system:serviceaccount:poolctl:poolctl", "resourceAttributes": attributes}}
    return plane.api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]


def test_the_plain_manifests_install(control_plane):
    control_plane.kubectl("apply", "--warnings-as-errors", "-k", DEPLOY)
    pod, _ = running_pods(control_plane, 2)
    assert pod["spec"]["priority"] == 10**9
    name = pod["spec"]["volumes"][0]["configMap"]["name"]
    assert control_plane.api.get("ConfigMap", name, "poolctl")["data"] == {
        "config.yaml": (DEPLOY / "config.yaml").read_text()
    }
    lax = {"containers": [{"name": "main", "image": "main"}]}
    with pytest.raises(ApiError, match="violates PodSecurity"):
        control_plane.api.request("POST", "/api/v1/namespaces/poolctl/pods", {"metadata": {"name": "lax"}, "spec": lax})


def test_the_containers_command_leads_and_passes_its_probes(control_plane, tmp_path):
    control_plane.kubectl("apply", "-k", DEPLOY)
    (container,) = control_plane.api.get("Deployment", "poolctl", "poolctl")["spec"]["template"]["spec"]["containers"]
    address = f"127.0.0.1:{free_port()}"
    command = shlex.join(container["args"]).replace("/etc/poolctl", str(DEPLOY)).replace("$(POD_NAMESPACE)", "poolctl")
    command = command.replace(f"0.0.0.0:{container['ports'][0]['containerPort']}", address)
    assert address in command
    kubeconfig = control_plane.service_account_kubeconfig("poolctl", "poolctl")
    poolctl = Process([*POOLCTL, *shlex.split(command), "--kubeconfig", kubeconfig], tmp_path / "poolctl.log")
    try:
        poolctl.wait_until(lambda: "cycle finished" in poolctl.log.read_text())
        for probe in ("livenessProbe", "readinessProbe"):
            assert urllib3.request("GET", f"http://{address}{container[probe]['httpGet']['path']}").status == 200
        assert control_plane.api.get("Lease", "poolctl", "poolctl")["spec"]["holderIdentity"]
        assert "forbidden" not in poolctl.log.read_text().lower()
    finally:
        poolctl.stop()


def test_the_manual_goes_from_shadow_to_writer_and_back_to_nothing(control_plane):
    plane, config = control_plane, ROOT / "config" / "aws.yaml"
    commands = re.findall(r"^helm (.*)", MANUAL.replace("\\\n", "").replace("pools.yaml", str(config)), re.M)
    shadow, act, reconfigure, uninstall = (shlex.split(each) for each in commands)
    plane.api.create(RESTRICTED)

    assert "poolctl is shadowing" in helm(*shadow, kubeconfig=plane.kubeconfig)
    wait_for(lambda: may(plane, "watch", "pods"), "the roles")
    assert not may(plane, "patch", "nodes")
    assert not may(plane, "create", "configmaps", namespace="poolctl")

    helm(*act, kubeconfig=plane.kubeconfig)
    helm(*reconfigure, kubeconfig=plane.kubeconfig)
    wait_for(lambda: may(plane, "create", "pods/eviction", namespace="shop"), "the right to evict")
    wait_for(
        lambda: may(plane, "update", "configmaps", namespace="poolctl", name="poolctl-state"), "the right to store"
    )
    assert not may(plane, "update", "configmaps", namespace="poolctl", name="poolctl")
    assert not may(plane, "delete", "pods", namespace="shop")
    (container,) = running_pods(plane, 2)[0]["spec"]["containers"]
    assert container["image"].startswith("registry.example.com/poolctl:")
    assert "--dry-run" not in container["args"]
    assert plane.api.get("ConfigMap", "poolctl", "poolctl")["data"]["config.yaml"] == config.read_text()

    with pytest.raises(HelmError, match="exists and cannot be imported"):
        helm("install", "second", CHART, "--namespace=poolctl", kubeconfig=plane.kubeconfig)

    helm(*uninstall, kubeconfig=plane.kubeconfig)
    assert plane.api.get("ClusterRole", "poolctl.poolctl") is None


def test_the_manuals_values_are_accepted(control_plane):
    values = {"networkPolicy": {"enabled": True, "from": [{"namespaceSelector": {}}]}, "listen": "::", "verbose": True}
    for example in re.findall(r"```yaml\n(.*?)```", MANUAL, re.S):
        values |= yaml.safe_load(example)
    manifests = [each for each in render(**values) if not each["apiVersion"].startswith("monitoring.coreos.com/")]
    control_plane.api.create(RESTRICTED, {**RESTRICTED, "metadata": {"name": "prod"}})
    control_plane.kubectl("apply", "--warnings-as-errors", "-f", "-", stdin=yaml.safe_dump_all(manifests))
    scale = {"group": "cluster.x-k8s.io", "verb": "patch", "resource": "machinedeployments/scale"}
    wait_for(lambda: may(control_plane, **scale, namespace="prod"), "Cluster API's role")
    assert not may(control_plane, **scale, namespace="default")


def test_the_manual_has_every_value():
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    assert [name for name in values if f"`{name}`" not in MANUAL] == []


def test_cluster_api_groups_can_be_read_and_grown_with_the_charts_rights(control_plane, tmp_path):
    api = control_plane.api
    with closing(ManagementCluster(control_plane, tmp_path)) as management:
        management.add_group("workers")
        provider = {"type": "clusterapi", "namespace": "default", "name": "workers"}
        config = tmp_path / "pools.yaml"
        config.write_text(yaml.safe_dump(a_config(group={"minSize": 2, "provider": provider})))
        api.create(RESTRICTED)
        control_plane.kubectl("apply", "-f", "-", stdin=template(f"--set-file=config={config}"))
        kubeconfig = control_plane.service_account_kubeconfig("poolctl", "poolctl")
        result = run_process("apply", "--config", config, "--kubeconfig", kubeconfig, "--namespace", "poolctl")
        assert (result.code, management.size("workers")) == (0, 2), result.err
