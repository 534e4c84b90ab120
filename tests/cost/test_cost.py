"""`poolctl cost`."""

import csv
import io
import re

import pytest

from poolctl.config.load import parse_config
from poolctl.cost import analysis
from poolctl.cost.settling import Effort
from poolctl.model import keys
from poolctl.testing import a_budget, a_daemon_set, a_node, a_pod, a_volume, queued_pods
from tests.cli.running import run
from tests.cost.clouds import SCRATCH, aks, eks, gke
from tests.planner.plans import NOW, a_config, a_group, a_reservation, member, state_of

PATIENT = {"scaleDownAfter": "10m", "maxConcurrentDrains": 1}


def cost_of(objects, config=None, by="namespace"):
    return analysis.cost_of(state_of(objects), parse_config(config or a_config(settings=PATIENT)), NOW, by)


def shares(cost):
    return {each.name: pytest.approx(each.per_hour, abs=1e-6) for each in cost.shares}


def savings(cost):
    return [(each.kind, *each.reasons, each.per_hour) for each in cost.savings]


def spread_out(count, **options):
    """Nodes with one pod each, four of which fit a node."""
    pods = [a_pod(f"pod-{n}", **{"cpu": 1, "labels": {"app": "web"}, **options}, node=f"n{n}") for n in range(count)]
    return [*(member(f"n{n}") for n in range(count)), *pods]


def rate(cores, gib):
    return cores * 0.0376 + gib * 0.00376


@pytest.mark.parametrize(
    ("cluster", "total"),
    [
        (eks, 6 * rate(7.91, 30620 / 1024) + 2 * 0.4 * rate(3.92, 6780 / 1024) + rate(1, 1)),
        (gke, 6 * rate(7.91, 28370 / 1024) + 2 * 0.4 * rate(3.92, 12990 / 1024) + rate(3.92, 12070 / 1024) + 0.82),
        (aks, 6 * rate(7.82, 27650 / 1024) + 2 * 0.4 * rate(3.86, 12580 / 1024)),
    ],
)
def test_a_dump_with_no_config_gives_a_total_shares_and_a_saving(on, cluster, total):
    poolctl = on(None, cluster())
    cost = poolctl("cost", "-o", "json").json
    assert (cost["kind"], cost["estimated"], cost["totalPerHour"]) == ("Cost", True, pytest.approx(total, abs=1e-5))
    assert sum(each["perHour"] for each in cost["shares"]) + cost["idlePerHour"] == pytest.approx(total, abs=1e-5)
    assert {"shop", "search", "batch", "(daemons)"} <= {each["name"] for each in cost["shares"]}
    assert 0 < cost["lowerBoundPerHour"] <= cost["settledPerHour"] < 0.75 * total
    assert sorted(len(each["nodes"]) for each in cost["savings"] if each["kind"] == "Remove") == [1, 3]
    assert any("search/cache" in each["workloads"] and "LocalStorage" in each["reasons"] for each in cost["savings"])
    words = poolctl("cost").words
    assert re.search(r"poolctl would save an estimated \$[0-9]+ a month", words)
    assert "nodes are estimated" in words
    assert not re.search(r"\$0\.00\b", words)


def test_the_example_in_opencosts_terms():
    """Cores weigh 4 x 0.031611, memory 16 x 0.004237 and GPUs 2 x 0.95, scaled to the node's price."""
    node = member("n", allocatable={"nvidia.com/gpu": 2})
    pod = a_pod(namespace="ml", cpu=1, memory="8Gi", requests={"nvidia.com/gpu": 1}, node="n")
    cost = cost_of([node, pod])
    assert shares(cost) == {"ml": 0.2 * (0.031611 + 8 * 0.004237 + 0.95) / (4 * 0.031611 + 16 * 0.004237 + 1.9)}


def test_daemons_reservations_and_nodes_in_no_group_are_apart():
    objects = [
        member("n"),
        a_node(
            "control-plane", machine_type="large", cpu=16, memory="64Gi", taints=[{"key": "a", "effect": "NoSchedule"}]
        ),
        a_daemon_set(cpu=1, memory="4Gi"),
        a_pod("agent-n", owner="DaemonSet/agent", cpu=1, memory="4Gi", node="n"),
        a_pod("web", cpu=1, memory="4Gi", node="n"),
        a_pod("done", cpu=1, memory="4Gi", node="n", phase="Succeeded"),
    ]
    config = a_config(reservations=[a_reservation(count=1, resources={"cpu": 1, "memory": "4Gi"})])
    cost = cost_of(objects, config, "pool")
    assert shares(cost) == {"main": 0.05, "(daemons)": 0.05, "(unused reservation team)": 0.05}
    assert (cost.total_per_hour, cost.idle_per_hour, cost.settled_per_hour) == (0.9, 0.75, 0.9)
    assert cost.lower_bound_per_hour >= 0.7 - 1e-6


def test_pods_that_ask_for_more_than_their_node_has_pay_only_its_price():
    cost = cost_of([member("n"), *queued_pods(3, cpu=4, memory="16Gi", node="n")])
    assert (shares(cost), cost.idle_per_hour) == ({"default": 0.2}, 0)
    assert cost.lower_bound_per_hour <= cost.settled_per_hour


@pytest.mark.parametrize(
    ("by", "names"),
    [
        ("workload", {"shop/web", "search/cache", "batch/worker", "kube-system/konnectivity-agent"}),
        ("Pools", {"user", "spot"}),
        ("label:team", {"retail", "discovery", "(no label team)"}),
    ],
)
def test_by(on, by, names):
    found = on(None, aks())("cost", "--by", by, "-o", "json").json["shares"]
    assert {each["name"] for each in found} == names | {"(daemons)"}


@pytest.mark.parametrize(
    "arguments", [("--by", "label"), ("--by", "team"), ("--discount", "0.12"), ("--discount", "100%")]
)
def test_bad_options_are_named(arguments):
    result = run("cost", "--demo", *arguments)
    assert (result.code, result.err.startswith(f"error: {arguments[0]}")) == (2, True)


def test_it_settles_through_cool_downs_drain_limits_and_budgets():
    cost = cost_of([*spread_out(16), a_budget("web", {"app": "web"}, allowed=1)])
    assert (cost.total_per_hour, cost.settled_per_hour, cost.at_rest) == (3.2, 0.8, True)
    assert (savings(cost)[0], cost.lower_bound_per_hour) == (("Remove", 2.4), pytest.approx(0.8, abs=1e-5))


def test_replacements_and_growth_are_told_apart():
    waiting = a_pod("big", cpu=16, created=NOW)
    objects = [member("n", "large", created=NOW - 60), a_pod(cpu=3, node="n")]
    config = a_config(a_group("small"), a_group("large"), settings=PATIENT)
    assert savings(cost_of(objects, config)) == [("Replace", 0.5)]
    cost = cost_of([*objects, waiting], config)
    assert (cost.settled_per_hour, cost.growth_per_hour, cost.saved_per_hour) == (0.9, 0.7, 0.5)


@pytest.mark.parametrize(
    ("reason", "objects", "pool"),
    [
        ("LocalStorage", spread_out(3, volumes=SCRATCH), {}),
        ("LocalStorage", [*spread_out(3), *(a_volume(f"v{n}", node=f"n{n}", claim=f"a/c{n}") for n in range(3))], {}),
        ("SystemPod", spread_out(3, namespace="kube-system"), {}),
        ("BarePod", spread_out(3, owner=None), {}),
        ("PodOptedOut", spread_out(3, annotations={keys.DO_NOT_DISRUPT: "true"}), {}),
        ("ToleratesDrain", spread_out(3, tolerations=[{"operator": "Exists"}]), {}),
        ("DisruptionBudget", [*spread_out(3), a_budget("web", {"app": "web"}, allowed=0)], {}),
        ("NodeOptedOut", [*spread_out(1), *(member(n, labels={keys.UNREMOVABLE[0]: "true"}) for n in "abc")], {}),
        ("MinSize", spread_out(3), {"minSize": 3}),
        ("Headroom", [*spread_out(1), member("a"), member("b")], {"headroom": {"resources": {"cpu": 4}, "min": 2}}),
        ("Reservation", [*spread_out(1), member("a"), member("b")], {"reservations": [a_reservation(cpu=4)]}),
        ("ScaleDownOff", spread_out(3), {"scaleDown": "never"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_hold_costs(reason, objects, pool):
    cost = cost_of(objects, a_config(settings=PATIENT, **pool))
    assert (cost.settled_per_hour, savings(cost)[0]) == (0.6, ("Hold", reason, 0.4))


def test_a_type_that_offers_less_than_the_config_says_is_not_bought_once_its_nodes_are_gone():
    objects = [member("n", memory="15Gi"), a_pod(memory="15500Mi", created=NOW)]
    assert cost_of(objects, a_config(a_group("small"), a_group("large"))).settled_per_hour == 0.7


def test_a_hold_on_full_nodes_costs_nothing():
    assert savings(cost_of(spread_out(3, cpu=3, volumes=SCRATCH))) == []


def test_holds_that_cover_for_each_other_are_priced_together():
    cost = cost_of(spread_out(3, volumes=SCRATCH, namespace="kube-system"))
    assert savings(cost) == [("Hold", "LocalStorage", "SystemPod", 0.4)]


def test_another_machine_type_is_planned_with_the_daemons_and_rules_of_the_pods():
    """Eight pods of 3.5 cores: two to a lean node, unless a daemon leaves room for only one."""
    objects = spread_out(8, cpu="3500m")
    config = a_config(settings=PATIENT)
    del config["machineTypes"][1]
    (saving,) = cost_of(objects, config).savings
    assert (saving.machine_type, saving.per_hour, saving.at_most) == ("lean", 0.4, False)
    assert cost_of([*objects, a_daemon_set(cpu="1100m")], config).savings == []
    assert cost_of(spread_out(8, cpu="3500m", nodeSelector={keys.INSTANCE_TYPE: "small"}), config).savings == []


def test_when_the_work_runs_out_it_says_so(monkeypatch):
    monkeypatch.setattr(analysis, "Effort", lambda left=1: Effort(left))
    unfinished = cost_of(spread_out(8))
    assert (unfinished.at_rest, unfinished.settled_per_hour) == (False, 1.4)
    (saving,) = cost_of(spread_out(3, volumes=SCRATCH, cpu=1, memory="4Gi"), a_config()).savings[:1]
    assert (saving.at_most, saving.per_hour) == (True, 0.45)


@pytest.mark.parametrize("objects", [[], [a_node(cpu=0, memory=0), a_pod(node="node")]], ids=["empty", "sizeless"])
def test_nothing_known_is_not_shown_as_free(on, objects, tmp_path):
    poolctl = on(None, [*objects, a_pod("waiting")])
    for command in ("cost", "plan", "status"):
        assert not re.search(r"\$0(\.00)?(?![.0-9])", poolctl(command).words)
    assert poolctl("cost", "--html", tmp_path / "cost.html").code == 0


def test_status_and_explain_mark_their_estimates(on):
    poolctl = on(None, [member("n")])
    assert "Cost: an estimated $0.2106/h" in poolctl("status").words
    assert "an estimated $0.2106/h" in poolctl("explain", "node", "n").words
    assert poolctl("status", "-o", "json").json["costPerHour"] is None


def test_csv_adds_up_and_keeps_formulas_as_text(on):
    teams = ["=1+1", "+x", "-x", "@x", " =x", "\t=x", "a;=x", 'a,"b']
    pods = [a_pod(f"p{n}", cpu="100m", labels={"team": team}, node="n") for n, team in enumerate(teams)]
    out = on(a_config(), [member("n"), *pods])("cost", "--by", "label:team", "-o", "csv").out
    bill = [row for row in csv.DictReader(io.StringIO(out)) if row["section"] == "bill"]
    assert {row["name"] for row in bill} == {"'=1+1", "'+x", "'-x", "'@x", "' =x", "\\t=x", "a;'=x", 'a,"b', "(idle)"}
    assert sum(float(row["usd_per_hour"]) for row in bill) == pytest.approx(0.2, abs=1e-5)


def test_the_summary_says_why_the_settled_bill_is_above_todays():
    cost, words = run("cost", "--demo", "-o", "json").json, run("cost", "--demo").words
    assert cost["settledPerHour"] > cost["totalPerHour"]
    assert f"Growth: ${cost['growthPerHour'] * 730:,.0f} of that is for new nodes that waiting pods" in words
