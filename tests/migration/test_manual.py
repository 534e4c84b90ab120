"""docs/migration.md, command by command, on a stock EKS cluster.

helm, kubectl and poolctl are the real ones, and `aws` is boto3 against moto. No container runs, so after each
`helm upgrade` the test runs poolctl with the installed config, arguments and rights.
"""

import re
import shlex
from collections import Counter
from pathlib import Path

import pytest
import yaml

from poolctl.model import keys
from poolctl.testing import a_budget, a_daemon_set, a_deployment, a_node, a_taint
from tests.cli.running import run
from tests.deploy.chart import helm
from tests.migration.clusters import an_autoscaler
from tests.providers.stand_ins.eks import TAGS, ZONES, asg
from tests.support.installed import NAMESPACE, Replica
from tests.support.processes import wait_for

MANUAL = (Path(__file__).parents[2] / "docs/migration.md").read_text()
STEPS = dict(re.findall(r"^## (\d)\. (.*?)(?=^## )", MANUAL, re.MULTILINE | re.DOTALL))
FLAGS = (
    *("--v=4", "--stderrthreshold=info", "--cloud-provider=aws", "--expander=least-waste"),
    f"--node-group-auto-discovery=asg:tag={','.join(TAGS)}",
    *("--balance-similar-node-groups", "--skip-nodes-with-local-storage=false", "--skip-nodes-with-system-pods=false"),
    *("--scan-interval=500ms", "--new-pod-scale-up-delay=0s", "--scale-down-unneeded-time=1s"),
    "--max-drain-parallelism=3",
)
TAINTS = {"general": [], "batch": [a_taint("batch", "yes")]}


def add_ons():
    system = {"namespace": "kube-system"}
    daemon = {"tolerations": [{"operator": "Exists"}], "priorityClassName": "system-node-critical", **system}
    host = [{"name": "host", "hostPath": {"path": "/var/run"}}]
    scratch = [{"name": "tmp", "emptyDir": {}}]
    apart = {"labelSelector": {"matchLabels": {"app": "coredns"}}, "topologyKey": keys.HOSTNAME}
    preferably = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]}
    return [
        *(a_daemon_set(name, cpu="50m", volumes=host, **daemon) for name in ("aws-node", "kube-proxy", "ebs-csi-node")),
        a_deployment("coredns", 2, cpu="100m", affinity={"podAntiAffinity": preferably}, **system),
        a_deployment("ebs-csi-controller", 2, cpu="60m", volumes=scratch, **system),
        a_deployment("metrics-server", 1, cpu="100m", volumes=scratch, **system),
        an_autoscaler(*FLAGS),
        *(a_budget(name, {"app": name}, maxUnavailable=1, **system) for name in ("coredns", "ebs-csi-controller")),
    ]


class User:
    """Types the manual's commands, and stands in for the kubelets that would start poolctl and register nodes."""

    def __init__(self, plane, eks, folder):
        self.plane, self.eks, self.folder = plane, eks, folder
        self.replica, self.logs, self._flags = None, [], None

    def follow(self, step):
        return self.type("".join(re.findall(r"```sh\n(.*?)```", STEPS[step], re.DOTALL)))

    def type(self, script):
        script, results = script.replace("\\\n", ""), []
        for line in re.sub(r"[-\w]+\.yaml", lambda match: str(self.folder / match[0]), script).splitlines():
            if "$ASG" in line:
                one_pool = (self.folder / "one-pool.yaml").read_text()
                line = line.replace("$ASG", re.search(r"autoScalingGroup: ([-\w]+)", one_pool)[1])
            program, *words = shlex.split(line)
            results.append(getattr(self, f"_{program}")(words))
        return results

    def _poolctl(self, words):
        words, target = (words[:-2], words[-1]) if ">" in words else (words, None)
        result = run(*words, "--kubeconfig", self.plane.kubeconfig, columns=200)
        assert result.code == 0, result.err
        if target:
            Path(target).write_text(result.out)
        return result

    def _kubectl(self, words):
        self.plane.kubectl(*words)

    def _aws(self, words):
        service, operation, _, fields = words
        tag = {key: yaml.safe_load(value) if key.startswith("Prop") else value for key, value in _pairs(fields)}
        # moto, unlike AWS, wants the value of a tag that is deleted.
        getattr(getattr(self.eks, service), operation.replace("-", "_"))(Tags=[{"Value": "true", **tag}])

    def _helm(self, words):
        if words[0] == "uninstall":
            self.stop()
        helm(*words, kubeconfig=self.plane.kubeconfig)
        if deployment := self.plane.api.get("Deployment", "poolctl", NAMESPACE):
            (staged := self.folder / "staged").write_text(
                self.plane.api.get("ConfigMap", "poolctl", NAMESPACE)["data"]["config.yaml"]
            )
            mounted = staged.replace(self.folder / "mounted")
            flags = {"--dry-run"} & set(deployment["spec"]["template"]["spec"]["containers"][0]["args"])
            if flags != self._flags:
                self.stop()
                kubeconfig = self.plane.service_account_kubeconfig("poolctl", NAMESPACE)
                self.replica = Replica(f"replica-{len(self.logs)}", self.folder, mounted, kubeconfig, *flags)
                self._flags = flags
                self.logs.append(self.replica.log)

    def stop(self):
        if self.replica and self.replica.is_running:
            self.replica.terminate()

    def register_nodes(self):
        """moto puts every instance in one zone, so each Node is labelled with its group's emptiest."""
        nodes = self.plane.api.list("Node")
        known = {node["spec"]["providerID"] for node in nodes}
        for group, taints in TAINTS.items():
            own = {
                "eks.amazonaws.com/nodegroup": group,
                "eks.amazonaws.com/capacityType": "ON_DEMAND",
                keys.REGION: "us-east-1",
            }
            labels = (node["metadata"]["labels"] for node in nodes)
            zones = Counter(each[keys.ZONE] for each in labels if own.items() <= each.items())
            for machine in sorted(set(self.eks.machines(asg(group))) - known):
                zones[zone := min(ZONES, key=zones.__getitem__)] += 1
                shape = {"cpu": "7910m", "memory": "29317Mi", "pods": 58, "machine_type": "m6i.2xlarge", "zone": zone}
                name = machine.rpartition("/")[2]
                self.plane.api.create(a_node(name, labels=own, taints=taints, providerID=machine, **shape))

    def wait_until(self, sizes):
        """The groups have these sizes, and every pod runs."""

        def settled():
            self.register_nodes()
            pods = self.plane.api.list("Pod")
            wanted = sum(each["spec"]["replicas"] for each in self.plane.api.list("Deployment"))
            replicas = [pod for pod in pods if pod["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet"]
            running = len(replicas) == wanted and all(pod["status"]["phase"] == "Running" for pod in replicas)
            return running and self.sizes() == sizes and len(self.plane.api.list("Node")) == sum(sizes.values())

        wait_for(settled, f"the sizes {sizes}")

    def sizes(self):
        return {group: self.eks.size(asg(group)) for group in TAINTS}


def _pairs(text):
    return (each.split("=") for each in text.split(","))


@pytest.fixture
def user(control_plane, eks, tmp_path):
    eks.add_managed("general", 3, minimum=2, maximum=30)
    eks.add_managed("batch", nodegroup={"taints": [{"key": "batch", "value": "yes", "effect": "NO_SCHEDULE"}]})
    user = User(control_plane, eks, tmp_path)
    user.register_nodes()
    control_plane.api.create(*add_ons())
    control_plane.start_scheduler()
    control_plane.start_controller_manager()
    control_plane.start_kubelet()
    yield user
    user.stop()
    for log in user.logs:
        print(*[line for line in log.read_text().splitlines() if "cycle finished" not in line][-40:], sep="\n")


def test_the_manual_takes_a_stock_eks_cluster_to_poolctl_and_back_with_no_edit(user):
    api = user.plane.api
    user.wait_until({"general": 3, "batch": 0})
    written, plan = user.follow("1")
    assert written.err.count("AZRebalance") == plan.out.count("AZRebalance") == 1

    user.follow("2")
    api.create(
        a_deployment("job", 2, cpu=5, tolerates=["batch"], nodeSelector={"eks.amazonaws.com/nodegroup": "batch"})
    )
    wait_for(lambda: user.replica.logged(event="would grow a group", group="batch", detail="from 0 to 2"))
    assert user.sizes() == {"general": 3, "batch": 0}

    user.follow("3")
    user.wait_until({"general": 3, "batch": 2})

    scratch = [{"name": "tmp", "emptyDir": {}}]
    api.create(a_deployment("web", 4, cpu=5, volumes=scratch), a_budget("web", {"app": "web"}, maxUnavailable=1))
    user.follow("4")
    user.wait_until({"general": 4, "batch": 2})
    for name, replicas in (("web", 1), ("job", 0)):
        api.patch("Deployment", name, {"spec": {"replicas": replicas}})
    user.wait_until({"general": 2, "batch": 0})
    assert user.replica.logged(level="error") == []

    user.follow("5")
    assert api.get("Deployment", "cluster-autoscaler", "kube-system")["spec"]["replicas"] == 1
    assert [node for node in api.list("Node") if node["spec"].get("taints")] == []
