"""`poolctl cost` beside the controller, with the real scheduler."""

import json
from contextlib import closing

import pytest

from poolctl.actuator.cycle import Cycle
from poolctl.actuator.observation import Observation
from poolctl.config.load import parse_config
from poolctl.controller import cost_metrics
from poolctl.model import keys
from poolctl.planner.planning import plan
from poolctl.testing import a_budget, a_daemon_set, a_node, a_pod
from tests.controller.rig import a_group
from tests.planner import plans
from tests.prices.services import Services, meter
from tests.support.processes import wait_for

PRICES = {"small": 0.2, "dear": 0.5}


def test_the_controller_comes_to_rest_at_the_settled_bill(rig):
    rig.start_cluster()
    rig.configure(a_group(), a_group("dear", "dear"), provisionTimeout="5s", maxConcurrentDrains=3)
    rig.add_nodes(*(f"small-{n}" for n in range(4)))
    rig.add_nodes(*(f"dear-{n}" for n in range(4)), group="dear", machine="dear")
    rig.api.create(a_daemon_set(cpu="100m"), a_budget("web", {"app": "web"}, maxUnavailable=1))
    rig.deploy("web", 8, cpu="900m")
    rig.deploy("api", 8, cpu="900m")
    rig.deploy(
        "cache", 1, cpu="900m", volumes=[{"name": "data", "emptyDir": {}}], nodeSelector={keys.HOSTNAME: "dear-0"}
    )
    wait_for(lambda: rig.running() == 17, "the pods")
    wait_for(lambda: rig.api.get("PodDisruptionBudget", "web", "default")["status"]["disruptionsAllowed"], "the budget")
    cost = json.loads(rig.succeed("cost", "-o", "json"))
    assert (cost["totalPerHour"], cost["settledPerHour"]) == (2.8, 1.3)

    def bill():
        return sum(PRICES[node["metadata"]["labels"][keys.INSTANCE_TYPE]] for node in rig.nodes().values())

    def at_rest():
        return bill() == pytest.approx(cost["settledPerHour"], rel=0.03) and rig.running() == 17 and not rig.tainted()

    replica = rig.run()
    wait_for(at_rest, "the settled bill", timeout=240)
    replica.wait_for_cycles(8)
    assert at_rest()
    apart = [replica.metric("poolctl_overhead_cost_per_hour", kind=kind) for kind in ("idle", "daemons")]
    pods = replica.metric("poolctl_namespace_cost_per_hour", namespace="default")
    assert pods + sum(apart) == pytest.approx(bill())


def test_a_running_controller_fetches_the_prices_of_real_machines(rig, monkeypatch):
    with closing(Services()) as services:
        services.meters = [meter("other", 0.33)]
        for name, value in services.environment(rig.folder / "cache").items():
            monkeypatch.setenv(name, value)
        rig.api.create(a_node("vm", machine_type="other", zone="westeurope-1", providerID="azure:///vm"))
        replica = rig.run("--dry-run")
        wait_for(lambda: replica.logged(event="fetched prices"), "the prices")
        replica.wait_for_cycles(3)
        assert replica.metric("poolctl_overhead_cost_per_hour", kind="idle") == 0.33
        assert replica.metric("poolctl_estimated_cost_per_hour") == 0
        assert replica.metric("poolctl_prices_timestamp_seconds", source="azure") > 0
        assert len(services.calls) == 1


def test_namespaces_beyond_the_limit_share_one_series():
    pods = [a_pod(namespace=f"team-{n}", cpu=f"{n + 1}m", node="n") for n in range(130)]
    state, config = plans.state_of([plans.member("n", "large", pods=200), *pods]), parse_config(plans.a_config())
    observed = Observation(config, state, plans.NOW)
    figures = cost_metrics.CostMeter().figures(Cycle(observed, plan(state, config, plans.NOW)))
    assert set(figures.by_namespace) == {f"team-{n}" for n in range(30, 130)} | {"(other)"}
    assert sum(figures.by_namespace.values()) + sum(figures.apart.values()) == pytest.approx(0.7)
