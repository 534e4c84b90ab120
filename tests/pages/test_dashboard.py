"""The dashboard, read in a browser."""

import json
import time
from contextlib import closing

import pytest
from prometheus_client import CollectorRegistry

from poolctl.actuator.cycle import Cycle
from poolctl.actuator.journal import Action, Decision
from poolctl.actuator.observation import Observation
from poolctl.cli import demo
from poolctl.controller.lease import Holder
from poolctl.controller.server import Server
from poolctl.controller.status import STUCK_AFTER, Status
from poolctl.planner.planning import plan
from poolctl.report.pages.dashboard import Dashboard
from poolctl.testing import a_node, a_pod, queued_pods
from tests.pages.browser import figures, rows
from tests.pages.samples import MARKUP, a_config
from tests.support.installed import Replica, grant_chart_rights
from tests.support.processes import wait_for


@pytest.fixture
def serve(visit):
    status = Status(synced=True)
    with closing(Server(("127.0.0.1", 0), status, CollectorRegistry(), Dashboard().page)) as server:

        def showing(*decisions, **fields):
            vars(status).update(fields)
            for each in decisions:
                status.note(each)
            return visit(f"http://127.0.0.1:{server.server_address[1]}/")

        yield showing


@pytest.fixture(scope="module")
def cycle():
    config, state = demo.config(), demo.cluster()
    return Cycle(Observation(config, state, demo.NOW), plan(state, config, demo.NOW, bound=False))


def test_a_shadow_serves_the_live_cluster(control_plane, tmp_path, visit):
    config = tmp_path / "pools.yaml"
    settings = {"interval": "1s", "youngPodThreshold": "0s"}
    group = {"pricePerHour": 0.5, "provider": {"type": "simulated"}}
    config.write_text(json.dumps(a_config(group=group, settings=settings)))
    control_plane.api.create(a_node("one", group="a"), a_pod("db", node="one", cpu=3, owner=None))
    shadow = Replica("shadow", tmp_path, config, grant_chart_rights(control_plane, "dryRun"), "--dry-run")
    try:
        shadow.wait_until(lambda: shadow.logged(event="cycle finished"))
        page = visit(f"http://127.0.0.1:{shadow.logged(event='started')[0]['port']}/")
        assert "A shadow changes nothing" in page.inner_text("#health")
        assert (figures(page)["Nodes"], figures(page)["CPU requested"]) == (("1", "no changes"), ("75%", "3 of 4 cpu"))

        large = queued_pods(2, "large", owner=None, annotations={"poolctl.io/application": MARKUP}, cpu=64)
        control_plane.api.create(*queued_pods(2, "web", cpu=3), *large)
        wait_for(lambda: page.reload() and figures(page)["Waiting pods"][0] == "4", "the new pods")
        assert figures(page)["Cost per hour"][0] == "$0.50 → $1.50"
        assert rows(page, "changes") == [["+ 2 nodes", "a", "WaitingPods", "room for default/web (2 pods)"]]
        assert rows(page, "waiting")[0][0] == f"default/{MARKUP}"

        config.write_text(config.read_text().replace('"interval"', '"<b>intervall"'))
        wait_for(lambda: page.reload() and "<b>intervall" in page.inner_text("#health"), "the config's error")
        assert figures(page)["Nodes"][0] == "1 → 3"
    finally:
        shadow.stop()


def test_a_leader_lists_its_decisions_newest_first(serve, cycle):
    older = [Decision(demo.NOW, Action.EVICTED, "batch-a", "batch-a-2", f"evicted etl-{n}") for n in range(20)]
    page = serve(*older, Decision(demo.NOW + 5, Action.ORDER_FAILED, "gpu-a", "", MARKUP), leading=True, latest=cycle)
    assert not page.is_visible("#health")
    assert rows(page, "decisions")[:2] == [
        ["2026-01-02 09:00:05 UTC", "OrderFailed", "gpu-a", "", MARKUP],
        ["2026-01-02 09:00:00 UTC", "Evicted", "batch-a", "batch-a-2", "evicted etl-19"],
    ]
    page.click("#decisions summary")
    assert len(rows(page, "decisions")) == 21
    assert "could cost less" not in page.inner_text("#changes")


def test_an_old_plan_is_never_passed_off_as_current(serve, cycle):
    page = serve(leading=True, latest=cycle, cycle_error=MARKUP)
    assert "The last cycle failed, so this plan is" in page.inner_text("#health")
    assert MARKUP in page.inner_text("#health")
    page = serve(leading=False, latest=None, holder=lambda: Holder("poolctl-7d9c-x2_0badf00d"))
    assert page.inner_text("main").strip() == "This replica stands by. The leader, poolctl-7d9c-x2, has the dashboard."


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        pytest.param({"synced": False}, "Reading the cluster", id="starting"),
        pytest.param({}, "No replica holds the Lease", id="no-leader"),
        pytest.param({"leading": True}, "The first plan is being made", id="just-elected"),
        pytest.param({"heartbeat": time.monotonic() - 2 * STUCK_AFTER}, "The loop is stuck", id="stuck"),
    ],
)
def test_with_no_plan_it_says_why(serve, fields, expected):
    assert expected in serve(**fields).inner_text("#health")
