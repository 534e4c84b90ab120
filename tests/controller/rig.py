"""A cluster with poolctl installed. poolctl reaches it through a proxy, which audits every write."""

import json
import subprocess
import time

from poolctl.kube.kinds import KINDS
from poolctl.model import keys
from poolctl.testing import a_deployment, a_node, a_pod
from tests.support.installed import NAMESPACE, POOLCTL, Replica, grant_chart_rights
from tests.support.processes import wait_for
from tests.support.proxy import Proxy

LEAVING = keys.SCALING_DOWN[0]
CREATE_NODE = r"^POST /api/v1/nodes "
DELETE_NODE = r"^DELETE /api/v1/nodes/"
TAINT = rf'^PATCH /api/v1/nodes/.*"key":"{LEAVING}"'
EVICT = r"^POST \S+/eviction "
# How the simulated provider grows a group or cancels an order.
PROVIDER_WRITE = r'^(POST|PUT) \S+/configmaps.*"name":"poolctl-simulated"'

# The chart grants these only with their features, and poolctl finds out by asking.
_LIST_OPTIONAL = rf"^GET \S+/({'|'.join(each.plural for each in KINDS if each.custom or each.malformed)})\?limit="


def a_group(name="small", machine="small", zone="a", steered=False, **provider):
    return {
        "name": name,
        "machineType": machine,
        "zone": zone,
        "steered": steered,
        "provider": {"type": "simulated", **provider},
    }


def a_config(*groups, capacity_groups=(), pool=None, **settings):
    quick = {"interval": "500ms", "youngPodThreshold": "0s", "scaleDownAfter": "1s", "maxConcurrentDrains": "100%"}
    return {
        "apiVersion": "poolctl.io/v1",
        "kind": "AutoscalerConfig",
        "settings": quick | settings,
        "machineTypes": [
            {"name": "small", "allocatable": {"cpu": 4, "memory": "16Gi"}, "pricePerHour": 0.2},
            {"name": "dear", "allocatable": {"cpu": 4, "memory": "16Gi"}, "pricePerHour": 0.5},
        ],
        "pools": [{"name": "main", "nodeGroups": list(groups) or [a_group()], **(pool or {})}],
        "capacityGroups": list(capacity_groups),
    }


class Rig:
    def __init__(self, plane, folder):
        self.plane, self.api, self.folder = plane, plane.api, folder
        self.config = folder / "config.json"
        self.replicas, self.faults = {}, []
        self.proxy = None
        self.configure()

    def install(self, mode="allowSimulated"):
        if not self.proxy:
            kubeconfig = json.loads(grant_chart_rights(self.plane, mode).read_text())
            self.proxy = Proxy(self.plane, kubeconfig["users"][0]["user"]["token"])
            self.proxy.before.append(self._audit)
        return self.proxy

    def start_cluster(self):
        self.install()
        self.plane.start_scheduler()
        self.plane.start_controller_manager()
        self.plane.start_kubelet()

    def configure(self, *groups, **settings):
        self.write_config(json.dumps(a_config(*groups, **settings)))

    def write_config(self, text):
        (self.folder / "next").write_text(text)
        (self.folder / "next").replace(self.config)

    def run(self, *flags):
        name = f"replica-{len(self.replicas)}"
        flags = flags if "--dry-run" in flags else ("--allow-simulated", *flags)
        self.replicas[name] = Replica(name, self.folder, self.config, self.install().kubeconfig(name), *flags)
        return self.replicas[name]

    def command(self, *arguments):
        """Run poolctl to its end, and return the finished process."""
        options = ["--config", self.config, "--kubeconfig", self.install().kubeconfig("cli"), "--namespace", NAMESPACE]
        return subprocess.run([*POOLCTL, *arguments, *options], capture_output=True, text=True, timeout=300)

    def succeed(self, *arguments):
        done = self.command(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def apply(self):
        return json.loads(self.succeed("apply", "--allow-simulated", "-o", "json"))

    def add_nodes(self, *names, group="small", machine="small", zone="a", **options):
        shared = {"pool": "main", "group": group, "machine_type": machine, "zone": zone, **options}
        self.api.create(*(a_node(name, providerID=f"test://{name}", **shared) for name in names))

    def deploy(self, name, replicas, **options):
        """Returns once every pod exists."""
        self.api.create(a_deployment(name, replicas, **options))
        wait_for(lambda: len(self.pods(name)) == replicas, f"the pods of {name}")

    def scale(self, name, replicas):
        self.api.patch("Deployment", name, {"spec": {"replicas": replicas}})

    def add_waiting(self, count, name="pod", **options):
        """Pods of no real controller, for tests that run no garbage collector."""
        self.api.create(*(a_pod(f"{name}-{n}", **{"cpu": 3, **options}) for n in range(count)))

    def pods(self, app=None):
        return self.api.list("Pod", labelSelector=f"app={app}" if app else "")

    def running(self, app=None):
        """Daemons are not counted."""
        pods = filter(_must_leave, self.pods(app))
        return sum(pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"] for pod in pods)

    def nodes(self, group=None):
        found = self.api.list("Node", labelSelector=f"{keys.NODE_GROUP}={group}" if group else "")
        return {node["metadata"]["name"]: node for node in found}

    def tainted(self):
        return sorted(name for name, node in self.nodes().items() if _taints(node) & {LEAVING, keys.HOLD})

    def bought(self):
        return len(self.proxy.sent(CREATE_NODE))

    def events(self, reason):
        return self.api.list("Event", fieldSelector=f"reason={reason}")

    def stored(self, name="poolctl-state", key="state.json"):
        found = self.api.get("ConfigMap", name, NAMESPACE)
        return json.loads(found["data"][key]) if found else {}

    def leader(self):
        def find():
            lease = self.api.get("Lease", "poolctl", NAMESPACE)
            holder = lease and lease["spec"].get("holderIdentity")
            living = (each for each in list(self.replicas.values()) if each.is_running)
            return next((each for each in living if each.logged(event="took the Lease", identity=holder)), None)

        return wait_for(find, "a leader")

    def wait_for_cycles(self, count):
        """Of whichever replica leads, since a test may kill one meanwhile."""

        def finished():
            return sum(len(each.logged(event="cycle finished")) for each in list(self.replicas.values()))

        target = finished() + count
        wait_for(lambda: finished() >= target, f"{count} cycles")

    def settle(self, nodes, running, bought, timeout=180):
        """Wait for this many nodes and running pods, and see that it then rests with no taint left."""

        def state():
            return {"nodes": len(self.nodes()), "running": self.running(), "tainted": self.tainted()}

        wanted = {"nodes": nodes, "running": running, "tainted": []}
        deadline = time.monotonic() + timeout
        while self.bought() <= bought and time.monotonic() < deadline:
            if state() == wanted:
                self.wait_for_cycles(4)
                # While pods are preempted or replaced, their count can pass through the one that it ends at.
                if self.running() == running:
                    break
            time.sleep(0.3)
        assert (state(), self.bought()) == (wanted, bought)

    def _audit(self, request):
        if request.matches(DELETE_NODE) and (node := self.api.get("Node", name := request.path.rpartition("/")[2])):
            pods = self.api.list("Pod", fieldSelector=f"spec.nodeName={name}")
            ready = all(each["status"] == "True" for each in node["status"]["conditions"])
            left = [pod for pod in pods if _must_leave(pod) and (ready or "deletionTimestamp" not in pod["metadata"])]
            if left or LEAVING not in _taints(node):
                self.faults.append(f"{name} was deleted undrained")

    def close(self):
        for replica in self.replicas.values():
            replica.stop()
            lines = [line for line in replica.log.read_text().splitlines() if "cycle finished" not in line]
            print(f"--- {replica.name}", *lines[-40:], sep="\n")
        if self.proxy:
            self.proxy.close()

    def check(self):
        """What must hold in every test."""
        assert self.faults == []
        refused = (each for each in (self.proxy.requests if self.proxy else ()) if each.status == 403)
        assert [each for each in refused if not each.matches(_LIST_OPTIONAL)] == []
        assert [name for name, replica in self.replicas.items() if "Traceback" in replica.log.read_text()] == []


def _taints(node):
    return {taint["key"] for taint in node["spec"].get("taints", ())}


def _must_leave(pod):
    return all(owner["kind"] != "DaemonSet" for owner in pod["metadata"].get("ownerReferences", ()))
