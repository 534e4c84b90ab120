"""The Grafana dashboard's queries, and how the chart ships it."""

import json
import re

import pytest

from tests.deploy.chart import CHART, render
from tests.deploy.prometheus import labels_of, run_promtool, written

DASHBOARD = json.loads((CHART / "grafana-dashboard.json").read_text())
TARGETS = [(panel["title"], target) for panel in DASHBOARD["panels"] for target in panel["targets"]]


@pytest.mark.parametrize("target", [pytest.param(target, id=title) for title, target in TARGETS])
def test_a_query_reads_only_series_that_exist(target):
    assert set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])) <= labels_of(target["expr"])


def test_promtool_accepts_the_queries(tmp_path):
    rules = [{"record": f"query{number}", "expr": target["expr"]} for number, (_, target) in enumerate(TARGETS)]
    run_promtool("check", "rules", written(tmp_path / "rules.yaml", {"groups": [{"name": "all", "rules": rules}]}))


def test_the_chart_offers_it_to_grafanas_sidecar_only_when_asked():
    def offered(**values):
        return [each for each in render(**values) if "grafana_dashboard" in each["metadata"].get("labels", {})]

    assert offered() == []
    (config_map,) = offered(grafanaDashboard={"enabled": True})
    assert json.loads(config_map["data"]["poolctl.json"]) == DASHBOARD
