"""When a CapacityGroup's status is written, and by which instance."""

from msgspec.structs import replace

from poolctl.actuator.observation import Observation
from poolctl.actuator.reservations import ReservationStatuses
from poolctl.config.load import parse_config
from poolctl.controller import metrics
from poolctl.planner.planning import plan
from poolctl.simulation.clock import Clock
from poolctl.simulation.cluster import Cluster
from poolctl.simulation.environment import fake_environment
from poolctl.testing import a_pod
from tests.planner.plans import NOW, a_config, member, planned, state_of
from tests.support.reservations import a_capacity_group


class Instances:
    """Instances of poolctl in one cluster, each of which runs the pool that it is named after."""

    def __init__(self, **spec):
        self.cluster = Cluster(Clock(NOW), 0)
        self.cluster.declare(state_of([a_capacity_group(podSelector={}, **spec)]))
        self._env, self.writers = fake_environment(Clock(NOW), self.cluster), {}

    @property
    def status(self):
        return self.cluster.declared.team_reservations[0].status

    def wrote(self, at, *objects, instance="main", pool=None, **fields):
        seen, before = state_of([member("n1"), *objects]), self.cluster.version
        state = replace(self.cluster.declared, nodes=seen.nodes, pods=seen.pods, **fields)
        config = parse_config(a_config(name=pool or instance, teamReservations={}))
        writer = self.writers.setdefault(instance, ReservationStatuses(self._env, instance))
        writer.write(Observation(config, state, NOW + at), plan(state, config, NOW + at))
        return self.cluster.version != before


def running(namespace):
    return a_pod(namespace=namespace, cpu=2, node="n1")


def test_figures_wait_and_a_new_reason_does_not():
    it = Instances()
    assert [it.wrote(0), it.wrote(1), it.wrote(2, running("shop"))] == [True, False, False]
    assert it.writers["main"].due == NOW + 30
    assert it.wrote(30, running("shop"))
    assert (it.status.used, it.status.since) == (1, NOW)
    assert it.wrote(31, running("ml"))
    assert (it.status.reason, it.status.since) == ("Provisioning", NOW + 31)


def test_nothing_is_written_again_after_a_restart_or_while_the_watch_lags():
    it = Instances()
    unanswered = it.cluster.declared.team_reservations
    assert [it.wrote(0), it.wrote(1, team_reservations=unanswered)] == [True, False]
    it.writers.clear()
    assert not it.wrote(100)


def test_nothing_is_written_from_a_state_in_doubt():
    assert not Instances().wrote(0, stale="the watch is behind")


def test_only_the_instance_that_runs_its_pool_has_the_last_word():
    it = Instances()
    assert [it.wrote(0, instance="other"), it.wrote(1), it.wrote(100, instance="other")] == [True, True, False]
    assert it.wrote(101, pool="renamed")
    assert it.status.reason == "UnknownPool"


def test_teams_cannot_add_series_without_bound(monkeypatch):
    monkeypatch.setattr(metrics, "MAX_TEAM_GROUPS", 1)
    teams = [a_capacity_group(f"g{count}", count=count) for count in (1, 2, 3)]
    slots, reasons = metrics._reservation_gauges(planned(teams, a_config(teamReservations={})))
    reserved = {
        each.labels["capacity_group"]: each.value for each in slots.samples if each.labels["kind"] == "reserved"
    }
    assert reserved == {"shop/g3": 3, "(other)": 3}
    assert [(each.labels, each.value) for each in reasons.samples] == [({"reason": "Provisioning"}, 3)]
