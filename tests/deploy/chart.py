"""Running helm on the chart. `python -m tests.deploy.chart` remakes the plain manifests from it."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import yaml

from tests.support.binaries import binary

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm" / "poolctl"
PLAIN = DEPLOY / "poolctl.yaml"


class HelmError(Exception):
    pass


def helm(*arguments, kubeconfig=os.devnull, stdin=None):
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(
            [binary("helm"), *map(str, arguments)],
            input=stdin,
            capture_output=True,
            text=True,
            cwd=ROOT,
            env={"HOME": home, "KUBECONFIG": str(kubeconfig)},
        )
    if done.returncode:
        raise HelmError(done.stdout + done.stderr)
    return done.stdout


def template(*flags, namespace="poolctl", **values):
    return helm("template", "poolctl", CHART, "-n", namespace, "-f", "-", *flags, stdin=json.dumps(values))


def render(*flags, **values):
    return [each for each in yaml.safe_load_all(template(*flags, **values)) if each]


def only(kind, manifests):
    (found,) = (each for each in manifests if each["kind"] == kind)
    return found


def plain_manifests():
    lines = template(existingConfigMap="poolctl").splitlines()
    body = "".join(f"{line}\n" for line in lines if line.strip() and not line.startswith("# Source:"))
    return f"# Made from the Helm chart by `python -m tests.deploy.chart`. Change it with kustomize patches.\n{body}"


if __name__ == "__main__":
    PLAIN.write_text(plain_manifests())
