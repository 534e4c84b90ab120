"""The series that the controller really exports, and promtool to evaluate queries over series."""

import re
import subprocess
from collections import defaultdict
from functools import cache

import yaml
from msgspec.structs import replace

from poolctl.actuator.cycle import Cycle
from poolctl.actuator.observation import Observation
from poolctl.cli import demo
from poolctl.controller.metrics import Metrics
from poolctl.controller.status import Status
from poolctl.model.groups import ControllerState, Pause
from poolctl.planner.planning import plan
from tests.deploy.chart import ROOT
from tests.support.binaries import promtool


@cache
def exported():
    """The values of each label, by metric."""
    config, state = demo.config(), replace(demo.cluster(), memory=ControllerState(pauses=(Pause("pool", "gpu"),)))
    # With a rollout, so that its series exist.
    config = config.model_copy(update={"settings": config.settings.model_copy(update={"max_node_age": 60.0})})
    metrics = Metrics(Status(latest=Cycle(Observation(config, state, demo.NOW), plan(state, config, demo.NOW))))
    metrics.expect_groups(config)
    found = {}
    for family in metrics.registry.collect():
        for sample in family.samples:
            labels = found.setdefault(sample.name, defaultdict(set))
            for label, value in sample.labels.items():
                labels[label].add(value)
    # Only the reasons in this plan have a series, so take the others from the code that gives them.
    code = "".join(path.read_text() for path in (ROOT / "poolctl").glob("p[lr]*/**/*.py"))
    found["poolctl_waiting_pods"]["reason"].update(
        re.findall(r'Obstacle\(\s*"(\w+)"', code), re.findall(r"class (\w+)\(Reason", code)
    )
    return found


def labels_of(query):
    """Checks that a query reads only series that exist, and gives the labels that it groups by."""
    selectors, known = re.findall(r"(poolctl_\w+)(?:\{(.*?)\})?", query), exported()
    assert selectors
    for metric, matchers in selectors:
        assert metric in known
        for label, values in re.findall(r'(\w+)[=!~]+"([^$]*?)"(?:,|$)', matchers):
            assert set(values.split("|")) <= known[metric].get(label, set())
    # A scrape adds `namespace`, and renames a label that was called so.
    labels = {
        "exported_namespace" if each == "namespace" else each for metric, _ in selectors for each in known[metric]
    }
    grouped = {label for each in re.findall(r"\bby \((.*?)\)", query) for label in each.split(", ")}
    assert grouped <= {"namespace", *labels}
    return grouped


def run_promtool(*arguments):
    done = subprocess.run([promtool(), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def written(file, content):
    file.write_text(yaml.safe_dump(content))
    return file
