"""The dashboard of real replicas on a real API server, read in a browser."""

import json
from contextlib import ExitStack

import pytest

from poolctl.testing import a_node, a_pod, a_taint, queued_pods
from tests.cli.running import run
from tests.pages.browser import figures, rows
from tests.pages.samples import MARKUP, a_config
from tests.pages.serving import refresh
from tests.support.installed import NAMESPACE, Replica, grant_chart_rights
from tests.support.processes import wait_for

SETTINGS = {"interval": "500ms", "youngPodThreshold": "0s"}


@pytest.fixture
def config(tmp_path):
    group = {"pricePerHour": 0.5, "provider": {"type": "simulated", "bootTime": "1h"}}
    (tmp_path / "pools.yaml").write_text(json.dumps(a_config(group=group, settings=SETTINGS)))
    return tmp_path / "pools.yaml"


@pytest.fixture
def start(control_plane, tmp_path, config, visit):
    """Returns each replica's page."""
    with ExitStack() as running:

        def started(count, mode, *flags):
            kubeconfig = grant_chart_rights(control_plane, mode)
            replicas = [Replica(f"replica-{n}", tmp_path, config, kubeconfig, *flags) for n in range(count)]
            for each in replicas:
                running.callback(each.stop)
            assert all(each.get("/healthz").status == 200 for each in replicas)
            return [visit(f"http://127.0.0.1:{each.logged(event='started')[0]['port']}/") for each in replicas]

        yield started


def reload_until(page, selector, text):
    wait_for(lambda: page.reload() and text in " ".join(page.locator(selector).all_inner_texts()), text)


def test_both_replicas_show_the_leaders_view_and_say_when_nobody_is_scaling(control_plane, config, start):
    pages = start(2, "allowSimulated", "--allow-simulated", "--lease-duration", "5s")
    control_plane.api.create(*queued_pods(2, "web", cpu=3))

    def wait_until_scaling():
        for page in pages:
            reload_until(page, "#changes", "room for default/web (2 pods)")
            reload_until(page, "#state .badge.good", "leader")

    def wait_until_nobody_scales():
        for page in pages:
            reload_until(page, "#health .notice.bad", "Nobody is scaling.")
            assert page.inner_text("#state .badge.bad") == "no leader"
            assert "stands by" not in page.inner_text("body")
            assert page.inner_text("main") == ""

    wait_until_scaling()
    for page in pages:
        reload_until(page, "#decisions", "for default/web (2 pods)")
    assert sorted("through a standby" in page.inner_text("#state") for page in pages) == [False, True]
    spec = control_plane.api.get("Lease", "poolctl", NAMESPACE)["spec"]
    assert set(spec) == {"holderIdentity", "leaseDurationSeconds", "renewTime", "acquireTime", "leaseTransitions"}

    with control_plane.frozen("kube-apiserver"):
        wait_until_nobody_scales()
    wait_until_scaling()
    flags = "--config", config, "--kubeconfig", control_plane.kubeconfig, "--namespace", NAMESPACE
    assert run("pause", "--pool", "main", *flags).code == 0
    for page in pages:
        reload_until(page, "#pools .pool", "paused")
        assert "An operator paused all changes in pool main." in page.inner_text("#health")
    control_plane.stop("kube-apiserver")
    wait_until_nobody_scales()


def test_a_shadow_shows_its_plan_and_where_the_autoscaler_in_charge_differs(control_plane, config, start):
    api = control_plane.api
    api.create(a_node("one", group="a"), a_pod("db", node="one", cpu=3, owner=None))
    (page,) = start(1, "dryRun", "--dry-run")
    reload_until(page, "#compared", "No difference so far")
    assert "A shadow changes nothing" in page.inner_text("#health")
    assert (figures(page)["Nodes"], figures(page)["CPU requested"]) == (("1", "no changes"), ("75%", "3 of 4 cpu"))

    large = queued_pods(2, "large", owner=None, annotations={"poolctl.io/application": MARKUP}, cpu=64)
    api.create(*queued_pods(2, "web", cpu=3), *large)
    wait_for(lambda: refresh(page) or figures(page)["Waiting pods"][0] == "4", "the new pods")
    assert figures(page)["Cost per hour"][0] == "$0.50 → $1.50"
    assert rows(page, "waiting")[0][0].startswith(f"default/{MARKUP}")
    assert rows(page, "compared")[0][1:] == ["has not ordered them", "would add 2 nodes in a"]

    api.patch("Node", "one", {"spec": {"taints": [a_taint("ToBeDeletedByClusterAutoscaler")]}})
    reload_until(page, "#compared", "would have kept it")
    assert rows(page, "compared")[-1][1] == "began to remove one, or lost it"
    assert "Cost" in page.inner_text("#time .chart")

    config.write_text(config.read_text().replace('"interval"', '"<b>intervall"'))
    reload_until(page, "#health", "<b>intervall")
