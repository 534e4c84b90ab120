"""The process itself: its probes, logs, config, signals and shadow mode."""

import socket
import time
from contextlib import closing

import urllib3

from poolctl.controller.config_file import ConfigFile
from poolctl.controller.metrics import Metrics
from poolctl.controller.server import Server
from poolctl.controller.status import STUCK_AFTER, Status
from poolctl.model.errors import InputError
from tests.controller.rig import a_group
from tests.support.installed import NAMESPACE
from tests.support.processes import wait_for


def test_a_shadow_says_what_it_would_do_and_writes_nothing(rig):
    rig.install("dryRun")
    rig.add_nodes("cordoned", unschedulable=True)
    rig.add_waiting(2)
    replica = rig.run("--dry-run")
    wait_for(lambda: replica.logged(event="would remove a node", detail="cordoned: Empty"))
    replica.wait_for_cycles(2)
    assert len(replica.logged(event="would grow a group", detail="from 1 to 3")) == 1
    assert (replica.metric("poolctl_dry_run"), replica.metric("poolctl_leader")) == (1, 0)
    assert replica.terminate() == 0
    assert [each for each in rig.proxy.requests if each.is_write] == []


def test_it_is_ready_once_it_has_read_the_cluster_and_a_failed_cycle_is_followed_by_the_next(rig):
    broken = ["^GET /api/v1/pods"]
    rig.install().before.append(lambda request: request.matches(broken[0]) and 500)
    rig.add_waiting(1)
    rig.add_waiting(1, "huge", cpu=96)
    replica = rig.run()
    wait_for(lambda: replica.logged(event="cannot follow the cluster"))
    assert (replica.get("/healthz").status, replica.get("/readyz").status) == (200, 503)
    assert rig.api.get("Lease", "poolctl", NAMESPACE) is None

    broken[0] = "poolctl-pauses"
    wait_for(lambda: replica.metric("poolctl_cycles_total", result="failed") >= 2)
    assert (replica.get("/readyz").status, rig.bought()) == (200, 0)

    broken[0] = "nothing"
    rig.settle(nodes=1, running=0, bought=1)
    assert replica.metric("poolctl_cost_per_hour", kind="current") == 0.2
    assert replica.metric("poolctl_waiting_pods", reason="InsufficientResource") == 1
    assert replica.logged(action="Ordered", added=1)[0]["cycle"]
    assert len(wait_for(lambda: rig.events("NotTriggerScaleUp"))) == 1
    assert (replica.get("/").status, replica.get("/other").status) == (200, 404)


def test_a_bad_config_leaves_the_last_good_one_running(rig):
    replica = rig.run()
    replica.wait_for_cycles(1)
    rig.write_config("pools: [")
    wait_for(lambda: replica.metric("poolctl_config_valid") == 0)
    rig.add_waiting(1)
    rig.settle(nodes=1, running=0, bought=1)
    rig.configure(a_group(), a_group("new") | {"minSize": 1}, scaleDown="never")
    rig.settle(nodes=2, running=0, bought=2)
    assert (replica.metric("poolctl_config_valid"), len(replica.logged(level="error"))) == (1, 1)


def test_sigterm_hands_the_lease_to_the_standby_which_wrote_nothing_before(rig):
    rig.add_waiting(1)
    replicas = [rig.run("--lease-duration", "20s"), rig.run("--lease-duration", "20s")]
    rig.settle(nodes=1, running=0, bought=1)
    leader = rig.leader()
    (standby,) = (each for each in replicas if each is not leader)
    wait_for(lambda: standby.get("/readyz").status == 200)
    assert [each for each in rig.proxy.sent("^(?!GET)") if each.sender == standby.name] == []
    assert leader.terminate() == 0
    assert rig.proxy.sent('"holderIdentity":""')
    assert rig.leader() is standby
    rig.settle(nodes=1, running=0, bought=1)


def test_a_port_in_use_is_named(rig):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = rig.command("run", "--allow-simulated", "--listen", f"127.0.0.1:{taken.getsockname()[1]}")
    assert (done.returncode, "choose another with --listen" in done.stderr) == (1, True)


def test_healthz_fails_when_the_loop_is_stuck():
    status = Status()
    with closing(Server(("127.0.0.1", 0), status, Metrics(status).registry, None)) as server:
        url = f"http://127.0.0.1:{server.server_address[1]}/healthz"
        assert urllib3.request("GET", url).status == 200
        status.heartbeat = time.monotonic() - STUCK_AFTER - 1
        assert urllib3.request("GET", url).status == 503


def test_a_config_that_its_providers_refuse_is_not_used(tmp_path):
    def refuse(_):
        raise InputError("no such provider")

    path = tmp_path / "config"
    path.write_text("good")
    file = ConfigFile(path, path.read_text)
    path.write_text("refused")
    file.reload(refuse)
    assert (file.config, file.error) == ("good", "no such provider")
    path.write_text("good")
    file.reload(refuse)
    assert (file.config, file.error) == ("good", "")


def test_a_quiet_cycle_lists_no_nodes_and_a_change_is_still_seen(rig):
    rig.configure(scaleDown="never")
    rig.add_nodes("first")
    replica = rig.run()
    replica.wait_for_cycles(4)
    lists = r"^GET /api/v1/nodes\?(?!.*watch=true)"
    before = len(rig.proxy.sent(lists))
    replica.wait_for_cycles(4)
    assert len(rig.proxy.sent(lists)) == before > 0
    rig.api.delete("Node", "first")
    wait_for(lambda: replica.metric("poolctl_group_size", kind="current") == 0)
