"""Stored state that is damaged, full or of a later version."""

import base64
import json

import pytest

from poolctl.actuator import ledger as ledger_format
from poolctl.actuator.api import KubeApi
from poolctl.actuator.ledger import Ending, Ledger, Penalty, Purchase
from poolctl.actuator.store import PAUSES, STATE, LedgerStore, PauseStore, read_memory
from poolctl.controller import status as status_module
from poolctl.controller.status import Status
from poolctl.kube.client import KubeClient
from poolctl.kube.errors import ApiError
from poolctl.model.errors import PoolctlError
from poolctl.model.groups import Pause
from tests.support.installed import NAMESPACE
from tests.support.processes import wait_for

SOUND = {"version": 1, "purchases": {"a": {"seen": 1, "target": 3, "at": 10}}}
KEPT = Ledger(purchases={"a": Purchase(1, 3, 10)})


def put(api, name, text, namespace="default", **more):
    fields = {"data": {"state.json": text if isinstance(text, str) else json.dumps(text)}, **more}
    if api.get("ConfigMap", name, namespace):
        api.patch("ConfigMap", name, fields, namespace)
    else:
        api.create(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}} | fields
        )
    return fields["data"]


def copies(api, namespace="default"):
    return [each["data"] for each in api.list("ConfigMap", namespace) if "-damaged-" in each["metadata"]["name"]]


@pytest.fixture
def kube(control_plane):
    return KubeApi(KubeClient.connect(control_plane.kubeconfig))


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("", Ledger()),
        ('{"version": 1, "orders": [', Ledger()),
        ("[" * 100_000, Ledger()),
        (SOUND | {"orders": 7, "firstSeen": [1]}, KEPT),
        (SOUND | {"version": None}, KEPT),
        (SOUND | {"purchases": SOUND["purchases"] | {"b": {"seen": "x"}}}, KEPT),
        (SOUND | {"orders": [{"group": "a", "at": 1, "unregistered": 10**12}]}, KEPT),
        (SOUND | {"groupBackoffs": {"a": {"until": 1e300, "failures": 1, "message": ""}}}, KEPT),
    ],
    ids=["empty", "cut-off", "deep", "wrong-type", "no-version", "one-record", "vast-order", "vast-time"],
)
def test_damaged_state_is_copied_and_what_can_be_read_is_kept(control_plane, kube, text, left):
    damaged, status = put(control_plane.api, STATE, text), Status()
    read_memory(KubeClient.connect(control_plane.kubeconfig, read_only=True), "default")
    store = LedgerStore(kube, "default", status.report)
    assert store.ledger == left
    store.save()
    assert ledger_format.decode(control_plane.api.get("ConfigMap", STATE)["data"]["state.json"]) == left
    assert (copies(control_plane.api), list(status.problems)) == ([damaged], ["state_repaired"])


def test_a_running_process_goes_on_with_what_it_last_stored(control_plane, kube):
    put(control_plane.api, STATE, SOUND)
    store = LedgerStore(kube, "default")
    store.ledger.first_seen["x"] = 1
    put(control_plane.api, STATE, "{")
    with pytest.raises(ApiError, match="409"):
        store.save()
    assert store.ledger == KEPT


@pytest.mark.parametrize(
    "text", ['{"version": 2, "orders": 7}', '{"orders": [], "version": 2, "cut', '{"version": "2"}']
)
def test_a_later_version_is_never_overwritten(control_plane, kube, monkeypatch, text):
    newer, status = [put(control_plane.api, name, text) for name in (STATE, PAUSES)], Status()
    for write in (LedgerStore(kube, "default", status.report).save, lambda: PauseStore(kube, "default").change(tuple)):
        with pytest.raises(PoolctlError, match="upgrade poolctl"):
            write()
    assert [control_plane.api.get("ConfigMap", name)["data"] for name in (STATE, PAUSES)] == newer
    assert not status.failing
    monkeypatch.setattr(status_module, "FAILING_AFTER", 0)
    assert status.failing


def test_a_full_config_map_keeps_the_calls_in_doubt(control_plane, kube):
    put(control_plane.api, STATE, SOUND, binaryData={"junk": base64.b64encode(bytes(2**20 - 200)).decode()})
    store, ending = LedgerStore(kube, "default"), Ending("a", "x://1", 5)
    store.ledger.endings["n1"] = ending
    store.ledger.class_backoffs = {f"class-{n}": Penalty(70, 1, "é" * 300) for n in range(5000)}
    store.ledger.first_seen = {f"x://{n:060}": 1.0 for n in range(20_000)}
    store.save()
    stored = LedgerStore(kube, "default").ledger
    assert (stored.purchases, stored.endings) == (KEPT.purchases, {"n1": ending})
    assert 0 < len(stored.class_backoffs) < len(store.ledger.class_backoffs) == 5000
    assert len(copies(control_plane.api)) == 1


def test_damaged_pauses_hold_removals_until_an_operator_rewrites_them(control_plane, kube):
    status, pool = Status(), Pause("pool", "gpu")
    pauses = PauseStore(kube, "default", status.report)
    pauses.change(lambda _: (pool,))
    assert pauses.read() == (pool,)
    damaged = put(control_plane.api, PAUSES, {"version": 1, "pauses": [{"scope": "planet"}]})
    assert (pauses.read(), list(status.problems)) == ((pool, Pause(only_removals=True, assumed=True)), ["pauses"])
    PauseStore(kube, "default").change(lambda before: (*before, pool))
    assert (pauses.read(), status.problems) == ((Pause(only_removals=True), pool), {})
    assert copies(control_plane.api) == [damaged]


def test_the_controller_grows_through_damage_and_says_so(rig):
    rig.start_cluster()
    for name in (STATE, PAUSES):
        put(rig.api, name, "{", NAMESPACE)
    rig.add_nodes("idle", "busy")
    rig.deploy("web", 3, cpu=3)
    replica = rig.run()
    rig.settle(nodes=3, running=3, bought=1)
    rig.scale("web", 1)
    wait_for(lambda: 'poolctl_kept_nodes{reason="Paused"} 3' in replica.get("/metrics").data.decode())
    metrics, health = replica.get("/metrics").data.decode(), replica.get("/healthz").data.decode()
    for part in ("state_repaired", "pauses"):
        assert f'poolctl_degraded{{part="{part}"}} 1' in metrics
        assert f"\n{part}: " in health
    assert len(copies(rig.api, NAMESPACE)) == 1
    rig.succeed("resume")
    rig.settle(nodes=1, running=1, bought=1)


def test_healthz_fails_while_the_lease_cannot_be_used(rig):
    proxy, replica = rig.install(), rig.run()
    rig.leader()
    proxy.before.append(fault := lambda request: request.matches("/leases") and 401)
    wait_for(lambda: replica.get("/healthz").status == 503)
    assert "lease: " in replica.get("/healthz").data.decode()
    proxy.before.remove(fault)
    wait_for(lambda: replica.get("/healthz").data == b"ok\n")
