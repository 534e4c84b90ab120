import pytest

from poolctl.kube.cache import ClusterCache
from poolctl.kube.mirror import Timing
from poolctl.testing import a_node, a_pod
from tests.kube.scripted import HANG_UP, page, refusal
from tests.support.processes import wait_for

PODS, NODES = "/api/v1/pods", "/api/v1/nodes"
TIMING = Timing(watch=600, first_retry=0.01, last_retry=0.05)


def at(version, manifest):
    return manifest | {"metadata": manifest["metadata"] | {"resourceVersion": str(version)}}


def names(cache):
    return sorted(pod.name for pod in cache.state().pods)


def send(server, cache, kind, manifest):
    server.events[PODS if manifest["kind"] == "Pod" else NODES].put((kind, manifest))
    assert cache.wait_until_seen(manifest, 60)


@pytest.fixture
def cache(server, client):
    server.script(PODS, page(a_pod("a"), version="10"))
    server.script(NODES, page(a_node("n1")))
    with ClusterCache(client, timing=TIMING) as cache:
        assert cache.wait_until_synced(60)
        yield cache


def test_events_change_the_state(server, cache):
    send(server, cache, "ADDED", at(11, a_pod("b")))
    send(server, cache, "MODIFIED", at(12, a_pod("b", node="n1")))
    send(server, cache, "DELETED", at(13, a_pod("a")))
    assert (names(cache), cache.pod("default", "b").node_name, cache.stale) == (["b"], "n1", "")


def test_a_quiet_cycle_reads_nothing_and_gets_the_same_state(server, cache):
    before, version, calls = cache.state(), cache.version, len(server.calls_to(PODS))
    send(server, cache, "MODIFIED", at(11, a_node("n1", annotations={"heartbeat": "now"})))
    send(server, cache, "BOOKMARK", at(12, {"kind": "Pod", "metadata": {}}))
    assert cache.state() is before
    assert (cache.version, len(server.calls_to(PODS))) == (version, calls)


def test_a_watch_that_ends_resumes_where_it_was(server, cache):
    send(server, cache, "BOOKMARK", at(25, {"kind": "Pod", "metadata": {}}))
    server.events[PODS].put(HANG_UP)
    send(server, cache, "ADDED", at(26, a_pod("b")))
    assert [call.query.get("resourceVersion") for call in server.calls_to(PODS)] == [None, "10", "25"]


def test_an_expired_watch_is_stale_until_a_new_list_arrives(server, cache):
    server.script(PODS, refusal(403))
    server.events[PODS].put(("ERROR", refusal(410)[1]))
    wait_for(lambda: "needs the right to list pods" in cache.state().stale)
    assert names(cache) == ["a"]
    server.script(PODS, page(a_pod("b"), version="50"))
    wait_for(lambda: not cache.state().stale)
    assert names(cache) == ["b"]


def test_an_unreadable_change_keeps_the_last_copy_and_is_stale_until_mended(server, cache):
    send(server, cache, "MODIFIED", at(11, a_pod("a", cpu="lots")))
    assert (names(cache), "cannot read Pod default/a" in cache.stale) == (["a"], True)
    send(server, cache, "DELETED", at(12, a_pod("a", cpu="lots")))
    assert (names(cache), cache.stale) == ([], "")


def test_a_silent_watch_is_noticed(server, client):
    with ClusterCache(client, timing=Timing(watch=1, grace=0)) as cache:
        assert cache.wait_until_synced(60)
        assert "watch" in wait_for(lambda: cache.stale)


def test_a_kind_that_was_never_listed_leaves_it_unsynced(server, client):
    server.script("/apis/policy/v1/poddisruptionbudgets", refusal(403))
    with ClusterCache(client, timing=TIMING) as cache:
        wait_for(lambda: "right to list poddisruptionbudgets.policy" in cache.stale)
        assert not cache.synced


def test_an_opt_in_kind_is_followed_only_while_its_predicate_is_on(server, cache):
    server.script("/api/v1/services", page({"metadata": {"name": "web"}}))
    assert not server.calls_to("/api/v1/services")
    cache.set_predicates(["CheckServiceAffinity"])
    wait_for(lambda: cache.state().services)
    cache.set_predicates([])
    assert not cache.state().services
