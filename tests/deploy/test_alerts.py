"""The alert rules, against the series that the controller really exports, and as Prometheus evaluates them."""

import re

import pytest
import yaml

from tests.deploy.chart import CHART, ROOT, only, render
from tests.deploy.prometheus import labels_of, run_promtool, written

FILE = yaml.safe_load((CHART / "alerts.yaml").read_text())
RULES = [pytest.param(rule, id=rule["alert"]) for group in FILE["groups"] for rule in group["rules"]]

# A series is written as for promtool, a sample to a minute, or as one number that holds throughout.
MINUTES = 13 * 60
RISING = f"0+6x{MINUTES}"
HEALTHY = {
    "leader": 1,
    "dry_run": 0,
    "config_valid": 1,
    "state_stale": 0,
    "discovery_errors": 0,
    "cycles_total result=ok": RISING,
    "cycle_duration_seconds_sum": RISING,
    "cycle_duration_seconds_count": RISING,
    "degraded part=state": 0,
    "group_error group=a": 0,
    "group_backoff group=a": 0,
    "group_size group=a kind=target": 3,
    "group_size group=a kind=max": 5,
    "waiting_pods reason=Young": 4,
    "actions_total action=Ordered group=a": RISING,
    "actions_total action=DrainUndone group=a": 7,
    "reservation_slots capacity_group=pay kind=missing": 0,
    "rollout_stopped pool=main": 0,
    "overdue_nodes pool=main": 0,
}
SHADOW = {"leader": 0, "dry_run": 1}
AT_MAX = {"group_size group=a kind=target": 5, "waiting_pods reason=MaxSize": 2}
# What differs from HEALTHY, the minute at which to look, and the alerts that then fire.
SCENARIOS = {
    "healthy": ({}, 90, ""),
    "gone": (dict.fromkeys(HEALTHY, "stale"), 6, "Down"),
    "another-release-gone": ({"leader namespace=other": "1x10 stale"}, 20, "Down"),
    "another-release-restarting": ({"leader namespace=other": "1x10 stale _x2 1x20"}, 20, ""),
    "no-leader": ({"leader": 0}, 4, "NoLeader"),
    "a-standby": ({"leader pod=standby": 0, "dry_run pod=standby": 0}, 30, ""),
    "cycles-failing": ({"cycles_total result=ok": 9}, 16, "CyclesFailing"),
    "cycles-slow": ({"cycle_duration_seconds_sum": "0+200x30"}, 20, "CyclesSlow"),
    "config-refused": ({"config_valid": 0}, 3, "ConfigRefused"),
    "stale": ({"state_stale": 1}, 11, "StateStale"),
    "stale-for-a-moment": ({"state_stale": 1}, 9, ""),
    "discovery": ({"discovery_errors": 1}, 11, "DiscoveryFailing"),
    "credentials": ({"degraded part=credentials": 1}, 3, "CannotLogIn"),
    "queue": ({"degraded part=interruption_queue": 1}, 3, "MissingNotices"),
    "store": ({"degraded part=state": 1}, 2, "CannotStore"),
    "repaired": ({"degraded part=state_repaired": 1}, 2, "StateRepaired"),
    "unreadable": ({"group_error group=a": 1}, 11, "GroupUnreadable"),
    "backing-off-with-new-tries": ({"group_backoff group=a": "1x9 0x1 " * 5}, 50, "GroupCannotGrow"),
    "backed-off-once": ({"group_backoff group=a": "0x60 1x5 0x60"}, 100, ""),
    "at-max": (AT_MAX, 11, "GroupAtMaxSize"),
    "at-max-and-nobody-waits": ({"group_size group=a kind=target": 5}, 30, ""),
    "unplaced": (AT_MAX, 16, "GroupAtMaxSize PodsUnplaced"),
    "a-shadow-is-not-to-blame": (SHADOW | AT_MAX | {"group_backoff group=a": 1, "overdue_nodes pool=main": 1}, 90, ""),
    "not-followed": ({"actions_total action=ClassBackoff group=a": "0x5 1x20"}, 10, "PlansNotFollowed"),
    "removals-failing": ({"actions_total action=DrainUndone group=a": "0+1x20"}, 10, "RemovalsFailing"),
    "reservation": ({"reservation_slots capacity_group=pay kind=missing": 2}, 16, "ReservationUnmet"),
    "rollout": ({"rollout_stopped pool=main": 1}, 1, "RolloutStopped"),
    "overdue": ({"overdue_nodes pool=main": 2}, 61, "NodesOverdue"),
    "paused": ({"paused scope=pool name=main": 1}, 12 * 60 + 1, "Paused"),
}


def a_series(words, values):
    metric, *pairs = words.split()
    labels = {"namespace": "poolctl"} | dict(each.split("=") for each in pairs)
    matchers = ",".join(f'{label}="{value}"' for label, value in labels.items())
    values = values.strip() if isinstance(values, str) else f"{values}x{MINUTES}"
    return {"series": f"poolctl_{metric}{{{matchers}}}", "values": values}


def test_promtool_accepts_the_rules():
    run_promtool("check", "rules", "--lint-fatal", CHART / "alerts.yaml")


@pytest.mark.parametrize(("changes", "minute", "firing"), SCENARIOS.values(), ids=SCENARIOS)
def test_exactly_these_alerts_fire(changes, minute, firing, tmp_path):
    expected = [{"labels": f'{{alertname="Poolctl{name}"}}', "value": 1} for name in firing.split()]
    query = {"expr": 'group by (alertname) (ALERTS{alertstate="firing"})', "eval_time": f"{minute}m"}
    test = {
        "interval": "1m",
        "input_series": [a_series(*each) for each in (HEALTHY | changes).items()],
        "promql_expr_test": [query | {"exp_samples": expected}],
    }
    suite = {"rule_files": [str(CHART / "alerts.yaml")], "tests": [test]}
    run_promtool("test", "rules", written(tmp_path / "test.yaml", suite))


def test_every_alert_is_seen_to_fire():
    seen = {f"Poolctl{name}" for _, _, firing in SCENARIOS.values() for name in firing.split()}
    assert seen == {each.id for each in RULES}


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_reads_only_series_that_exist(rule):
    assert set(re.findall(r"\$labels\.(\w+)", str(rule["annotations"]))) <= labels_of(rule["expr"])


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
