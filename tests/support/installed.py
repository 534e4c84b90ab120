"""poolctl as the chart installs it: processes that hold the chart's rights and no others."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import urllib3
import yaml
from prometheus_client.parser import text_string_to_metric_families

from poolctl.testing import a_namespace
from tests.support.binaries import binary
from tests.support.processes import Process, wait_for

NAMESPACE = "poolctl"
POOLCTL = (sys.executable, "-c", "from poolctl.cli import main; main()")
_CHART = Path(__file__).parents[2] / "deploy" / "helm" / "poolctl"
_RIGHTS = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding")


@cache
def _rights(mode):
    command = [binary("helm"), "template", "poolctl", _CHART, "--namespace", NAMESPACE, "--set", f"{mode}=true"]
    rendered = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return [each for each in yaml.safe_load_all(rendered) if each and each["kind"] in _RIGHTS]


def grant_chart_rights(plane, mode="allowSimulated"):
    """Returns the kubeconfig of the chart's service account. `mode` is the chart's value to switch on."""
    rights = [{**each, "metadata": {"namespace": NAMESPACE, **each["metadata"]}} for each in _rights(mode)]
    plane.api.create(a_namespace(NAMESPACE), *rights)
    return plane.service_account_kubeconfig("poolctl", NAMESPACE)


class Replica(Process):
    """One `poolctl run`."""

    def __init__(self, name, folder, config, kubeconfig, *flags):
        self.name, self.config, self.kubeconfig = name, config, kubeconfig
        options = ["--config", config, "--kubeconfig", kubeconfig, "--namespace", NAMESPACE, "--listen", "127.0.0.1:0"]
        log = folder / f"{name}.log"
        log.unlink(missing_ok=True)
        super().__init__([*POOLCTL, "run", *options, *flags], log)

    def logged(self, **fields):
        """The entries with these fields. Every line must be JSON."""
        entries = map(json.loads, self.log.read_text().split("\n")[:-1])
        return [entry for entry in entries if fields.items() <= entry.items()]

    def get(self, path):
        self.wait_until(lambda: self.logged(event="started"))
        port = self.logged(event="started")[0]["port"]
        return urllib3.request("GET", f"http://127.0.0.1:{port}{path}", timeout=60, retries=False)

    def metric(self, name, **labels):
        """The sum of the samples with these labels."""
        families = text_string_to_metric_families(self.get("/metrics").data.decode())
        samples = (sample for family in families for sample in family.samples)
        return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())

    def wait_for_cycles(self, count):
        target = len(self.logged(event="cycle finished")) + count
        wait_for(lambda: len(self.logged(event="cycle finished")) >= target, f"{count} cycles of {self.name}")
