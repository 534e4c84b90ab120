"""The alert rules, against the series that the controller really exports."""

import re
from collections import defaultdict

import pytest
import yaml
from msgspec.structs import replace

from poolctl.actuator.cycle import Cycle
from poolctl.actuator.observation import Observation
from poolctl.cli import demo
from poolctl.controller.metrics import Metrics
from poolctl.controller.status import Status
from poolctl.model.groups import ControllerState, Pause
from poolctl.planner.planning import plan
from tests.deploy.chart import CHART, ROOT, only, render

FILE = yaml.safe_load((CHART / "alerts.yaml").read_text())
RULES = [pytest.param(rule, id=rule["alert"]) for group in FILE["groups"] for rule in group["rules"]]


@pytest.fixture(scope="module")
def exported():
    """The values of each label, by metric."""
    config, state = demo.config(), replace(demo.cluster(), memory=ControllerState(pauses=(Pause("pool", "gpu"),)))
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


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_reads_only_series_that_exist(rule, exported):
    selectors = re.findall(r"(poolctl_\w+)(?:\{(.*?)\})?", rule["expr"])
    assert selectors
    for metric, matchers in selectors:
        assert metric in exported
        for label, values in re.findall(r'(\w+)[=!~]+"(.*?)"', matchers):
            assert set(values.split("|")) <= exported[metric].get(label, set())
    grouped = {label for each in re.findall(r"\bby \((.*?)\)", rule["expr"]) for label in each.split(", ")}
    assert grouped <= {"namespace"}.union(*(exported[metric] for metric, _ in selectors))
    assert set(re.findall(r"\$labels\.(\w+)", str(rule["annotations"]))) <= grouped


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_says_what_to_do_and_is_in_the_manual(rule):
    assert rule["annotations"].keys() == {"summary", "action"}
    assert f"| `{rule['alert']}` | {rule['labels']['severity']} |" in (ROOT / "docs" / "install.md").read_text()


def test_the_operator_gets_the_same_rules_and_finds_the_service():
    monitoring = {"enabled": True, "labels": {"release": "monitoring"}}
    manifests = render(prometheusRule=monitoring, serviceMonitor=monitoring)
    rules, monitor, service = (only(kind, manifests) for kind in ("PrometheusRule", "ServiceMonitor", "Service"))
    assert rules["spec"] == FILE
    assert rules["metadata"]["labels"]["release"] == monitor["metadata"]["labels"]["release"] == "monitoring"
    assert monitor["spec"]["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
