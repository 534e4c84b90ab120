"""Kinds that a cluster may lack, gain, lose or forbid."""

from dataclasses import replace
from queue import Queue

import pytest

from poolctl.kube.cache import ClusterCache
from poolctl.kube.decode import cluster_from_objects
from poolctl.kube.kinds import CAPACITY_GROUP
from poolctl.kube.live import read_cluster
from poolctl.kube.mirror import Timing
from poolctl.model.errors import InputError
from tests.kube.scripted import page, refusal
from tests.support.processes import wait_for
from tests.support.reservations import a_buffer, a_capacity_group

GROUPS, DISCOVERY = CAPACITY_GROUP.path, "/apis/poolctl.io/v1"
SERVED = 200, {"resources": [{"name": "capacitygroups"}]}
REQUIRED = ["teamReservations"]
TIMING = Timing(watch=600, first_retry=0.01, last_retry=0.05, absent_retry=0.05)


@pytest.mark.parametrize(
    ("answer", "discovery", "settings", "in_doubt"),
    [
        pytest.param(404, refusal(404), REQUIRED, False, id="not-installed"),
        pytest.param(403, refusal(404), REQUIRED, False, id="older-role-and-not-installed"),
        pytest.param(403, SERVED, [], False, id="older-role-and-not-used"),
        pytest.param(403, SERVED, REQUIRED, True, id="forbidden-and-used"),
        pytest.param(500, SERVED, [], True, id="failing"),
    ],
)
def test_a_list_that_fails_never_stops_growth(server, client, answer, discovery, settings, in_doubt):
    server.script(GROUPS, refusal(answer))
    server.script(DISCOVERY, discovery)
    assert bool(read_cluster(client, settings).stale) == in_doubt
    with ClusterCache(client, settings, TIMING) as cache:
        assert cache.wait_until_synced(60)
        assert bool(cache.stale) == in_doubt


@pytest.mark.parametrize("code", [403, 404, 500])
def test_objects_that_can_no_longer_be_read_stay_and_nothing_is_removed(server, client, code):
    server.events[GROUPS] = Queue()
    server.script(GROUPS, page(a_capacity_group()), refusal(code, "trouble"))
    server.script(DISCOVERY, SERVED)
    with ClusterCache(client, timing=replace(TIMING, absent_retry=600)) as cache:
        assert cache.wait_until_synced(60)
        server.events[GROUPS].put(("ERROR", refusal(410)[1]))
        wait_for(lambda: "trouble" in cache.stale)
        assert len(cache.state().team_reservations) == 1
        server.script(GROUPS, page())
        wait_for(lambda: not cache.stale and not cache.state().team_reservations)


def test_a_definition_comes_and_goes(server, client):
    server.events[GROUPS] = Queue()
    server.script(GROUPS, refusal(404), page(a_capacity_group()), refusal(404))
    with ClusterCache(client, REQUIRED, TIMING) as cache:
        wait_for(lambda: cache.state().team_reservations)
        server.events[GROUPS].put(("ERROR", refusal(404)[1]))
        wait_for(lambda: not cache.stale and not cache.state().team_reservations)


def test_an_older_version_is_read_where_the_newer_is_not_served(server, client):
    path = "/apis/autoscaling.x-k8s.io/{}/capacitybuffers".format
    server.script(path("v1beta1"), refusal(404))
    server.script(path("v1alpha1"), page(a_buffer(replicas="many")))
    state = read_cluster(client)
    assert (len(state.capacity_buffers), state.stale) == (1, "")


def test_a_kind_of_the_same_name_in_another_group_is_skipped():
    assert not cluster_from_objects([a_capacity_group() | {"apiVersion": "titus.netflix.com/v1"}]).team_reservations


@pytest.mark.parametrize(
    ("api_version", "typed", "meant"),
    [
        ("scheduling.volcano.sh/v1beta1", "PODGROUP", "PodGroup"),
        ("scheduling.x-k8s.io/v1alpha1", "Podgroup", "PodGroup"),
        ("autoscaling.x-k8s.io/v1", "provisioningrequests", "ProvisioningRequest"),
        ("autoscaling.x-k8s.io/v1alpha1", "capacityBuffer", "CapacityBuffer"),
    ],
)
def test_another_projects_kind_in_the_wrong_case_is_named(api_version, typed, meant):
    with pytest.raises(InputError, match=f"did you mean {meant}"):
        cluster_from_objects([{"apiVersion": api_version, "kind": typed, "metadata": {"name": "a"}}])


def test_a_slip_in_poolctls_own_kind_is_named():
    with pytest.raises(InputError, match="did you mean CapacityGroup"):
        cluster_from_objects([a_capacity_group() | {"kind": "CapacityGroups"}])
