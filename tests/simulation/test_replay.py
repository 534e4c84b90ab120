import pytest

from poolctl.predicates.fit import Fit
from poolctl.simulation.cloud import BootTime
from poolctl.simulation.figures import waits
from tests.simulation.replays import SMALL, a_config, a_group, a_row, bought, placements, replayed

TROUGH = {"priorityClass": "best-effort-evictable"}
RESERVED = {"name": "pay", "pool": "main", "count": 2, "resources": {"cpu": 2, "memory": "1Gi"}}


def test_one_job_from_order_to_removal():
    run = replayed([a_row(cpu=2, duration=1000)])
    # Ordered at 10, once it is no longer young; Ready at 70; done at 1070; due at 1670; ended 2 s later.
    assert (run.waits.count, run.waits.max) == (1, 70)
    assert run.cost.total == pytest.approx(1.662)
    assert run.cost.per_hour == pytest.approx(1.662 * 3600 / 4600, abs=1e-4)
    assert run.use == {"cpu": round(2 * 1000 / (4 * 1662), 4), "memory": round(1000 / (16 * 1662), 4)}
    assert (run.nodes.bought, run.nodes.most, run.nodes.never_used, run.nodes.removed) == (1, 1, 0, {"Empty": 1})
    assert sum(run.timeline.cost_per_hour) * run.timeline.step / 3600 == pytest.approx(1.662, abs=1e-3)
    assert run.timeline.waiting[:5] == [1, 1, 1, 1, 0]
    assert max(run.timeline.requested["cpu"]) == 2
    assert run.warnings == []


def test_a_pod_waits_for_the_next_cycle():
    run = replayed([a_row(start=3, duration=10)], a_config(settings={"interval": "1m"}))
    assert run.waits.max == 57 + 60


def test_a_pod_that_finds_room_starts_at_once_and_restarts_the_cool_down():
    run = replayed([a_row(duration=100), a_row(start=500, duration=100)])
    assert (run.waits.p50, run.waits.max, run.nodes.bought) == (0, 70, 1)
    assert run.cost.total == pytest.approx((600 + 600 + 2 - 10) / 1000)


def test_waiting_jobs_of_one_size_are_refused_together(monkeypatch):
    tried, mask = [], Fit.mask
    monkeypatch.setattr(Fit, "mask", lambda *args, **options: tried.append(args) or mask(*args, **options))

    def tries(jobs):
        tried.clear()
        run = replayed([a_row(cpu=3) for _ in range(jobs)], a_config(a_group(maxSize=1)), length=600)
        assert run.pods.ran == 1
        return len(tried)

    assert 0 < tries(60) == tries(30)


def test_jobs_are_told_apart_for_a_predicate_that_reads_their_owner():
    config = a_config(a_group(maxSize=1), settings={"predicates": {"enable": ["PodIsADuplicate"]}})
    assert placements([a_row(name=name, count=2) for name in "ab"], config) == [["a", "b"]]


def test_idle_time_takes_no_plans():
    rows = [a_row(), a_row(start="1d", cpu=4, duration=100)]
    assert replayed(rows, length=900 * 86400).plans == replayed(rows, length=2 * 86400).plans < 20


def test_machines_on_their_way_are_not_bought_again():
    run = replayed([a_row(cpu=3, count=5), a_row(cpu=1, count=5)], boot_time=BootTime(100, 800))
    assert (run.nodes.bought, run.pods.ran) == (5, 10)


def test_an_underused_node_is_drained_and_its_job_runs_only_the_rest():
    rows = [a_row(cpu=3, duration=100, count=2), a_row(duration=2000, count=2)]
    run = replayed(rows, stop_time=30)
    # One node is due at 770, is evicted at 772 and is empty at 802. The other is due 600 s after 2070.
    assert (run.evictions.drained, run.restart_waits.max) == (1, 0)
    assert run.nodes.removed == {"Empty": 1, "Underused": 1}
    assert run.cost.total == pytest.approx((792 + 2662) / 1000)


def test_pods_that_may_not_be_evicted_hold_their_nodes():
    run = replayed([a_row(cpu=3, duration=100, count=2), a_row(count=2, evictable="no")])
    assert (run.nodes.bought, run.nodes.removed, run.evictions.drained) == (2, {}, 0)


def test_a_pod_within_its_grace_period_does_not_time_a_drain_out():
    rows = [a_row(cpu=3, duration=100, count=2), a_row(count=2)]
    run = replayed(rows, a_config(drainTimeout="1m"), stop_time=300, length=1100)
    assert (run.nodes.removed, run.evictions.drained, run.warnings) == ({"Underused": 1}, 1, [])


def test_a_drain_is_undone_when_its_node_turns_out_to_be_needed():
    # The node is tainted at 770, and rechecked at 772.
    run = replayed([a_row(cpu=4, duration=100), a_row(start=771, cpu=4)])
    assert (run.nodes.bought, run.nodes.removed, run.waits.p50) == (1, {}, 1)


@pytest.mark.parametrize(
    ("scale_down", "groups", "removed"),
    [("replace", {"large": 1, "small": 1}, {"Replaced": 1}), ("underused", {"large": 1}, {})],
)
def test_a_cheaper_node_is_ready_before_the_one_that_it_replaces_drains(scale_down, groups, removed):
    config = a_config(a_group(), a_group("large"), scaleDown=scale_down)
    run = replayed([a_row(cpu=14, duration=100), a_row(cpu=2)], config)
    assert (bought(run), run.nodes.removed) == (groups, removed)
    assert run.restart_waits.max == (0 if removed else None)


def test_the_scheduler_spreads_by_its_scores():
    rows = [a_row(start=100, name="web", count=3)]
    assert placements(rows, a_config(minSize=3)) == [["web"]] * 3


def test_placement_rules_are_kept():
    config = a_config(a_group("small-a"), a_group("small-b", zone="b", labels={"disk": "ssd"}))
    assert bought(replayed([a_row(count=2, apart="zone")], config)) == {"small-a": 1, "small-b": 1}
    assert bought(replayed([a_row(count=3, apart="host", nodeSelector="disk=ssd")], config)) == {"small-b": 3}


def test_a_tainted_pool_takes_only_pods_that_tolerate_it():
    config = a_config(taints=[{"key": "team", "effect": "NoSchedule"}])
    rows = [a_row(name="ours", tolerates="team", pool="main"), a_row(name="theirs"), a_row(tolerates="team", pool="x")]
    assert placements(rows, config) == [["ours"]]


def test_a_steered_fleet_holds_the_pods_that_it_was_bought_for():
    # Left to the scheduler, the small pods, which come first, spread out and leave no room for the large.
    rows = [a_row(cpu=2, count=4), a_row(cpu=4, count=2)]
    together = BootTime(60, 60)
    steered = replayed(rows, a_config(a_group(steered=True)), boot_time=together, length=600)
    assert (steered.nodes.bought, steered.pods.ran, steered.waits.max) == (4, 6, 70)
    assert replayed(rows, boot_time=together, length=600).nodes.bought > 4


def test_preemption_takes_the_least_important_pods_and_waits_for_them_to_stop():
    rows = [
        a_row(name="low", cpu=2, priority=1),
        a_row(name="mid", cpu=2, priority=2),
        a_row(start=100, name="top", cpu=2, priority=3),
    ]
    config = a_config(maxSize=1)
    assert placements(rows, config) == [["mid", "top"]]
    run = replayed(rows, config, stop_time=25)
    assert (run.evictions.preempted, run.waits.mean) == (1, (70 + 70 + 25) / 3)
    assert run.warnings == ["Evicted and still waiting at the end: 1, such as default/low."]


def test_equal_priorities_do_not_preempt():
    run = replayed([a_row(cpu=4, duration=1000), a_row(start=100, cpu=4)], a_config(maxSize=1))
    assert (run.evictions.preempted, run.waits.max) == (0, 970)


def test_trough_pods_buy_nothing():
    run = replayed([a_row(name="spare", **TROUGH)])
    assert (run.cost.total, run.use) == (0, {})
    assert [(each.reason, each.count, each.example) for each in run.never_ran] == [("Trough", 1, "default/spare")]


def test_a_member_reclaims_the_reservation_that_trough_pods_borrowed():
    rows = [a_row(cpu=2, count=2, **TROUGH), a_row(start=1000, cpu=2, capacityGroup="pay")]
    run = replayed(rows, a_config(reserve=[RESERVED]))
    [pay] = run.reservations
    assert (run.nodes.bought, run.evictions.preempted, pay.member_waits.max) == (1, 1, 10)
    assert (pay.unmet_seconds, pay.most_missing, pay.missing_slot_hours) == (60, 2, round(120 / 3600, 3))
    assert (run.waits.count, run.trough_waits.count) == (1, 2)


@pytest.mark.parametrize(("most", "unmet"), [(2, 60 + 60), (1, 60 + 1000)])
def test_a_reservation_is_unmet_until_room_is_really_there_again(most, unmet):
    run = replayed([a_row(start=500, cpu=2, duration=1000)], a_config(reserve=[RESERVED], maxSize=most))
    assert run.reservations[0].unmet_seconds == unmet


def test_a_schedule_opens_while_nothing_else_happens():
    config = a_config(schedules=[{"start": "0 8 * * 1", "duration": "1h", "minSize": 1}], scaleDownAfter="0s")
    run = replayed([a_row(count=0)], config, length=14 * 86400)
    assert (run.nodes.bought, run.nodes.never_used) == (2, 2)
    assert run.cost.total == pytest.approx(2 * 3.602)


def test_a_group_that_is_out_of_stock_gives_way_to_another():
    config = a_config(a_group(provider={"type": "simulated", "stock": 1}), a_group("large"))
    run = replayed([a_row(cpu=4, count=2)], config, length=600)
    assert (bought(run), run.pods.ran, run.waits.max) == ({"small": 1, "large": 1}, 2, 80)
    assert "its stock is 1 nodes" in run.warnings[1]


def test_a_machine_that_boots_too_slowly_is_cancelled_and_its_group_rests():
    run = replayed([a_row()], a_config(settings={"provisionTimeout": "5m"}), boot_time=BootTime(400, 400), length=700)
    # Ordered at 10 and cancelled at 310; then at 370 and 670.
    assert (run.nodes.bought, run.pods.ran, run.cost.total) == (2, 0, pytest.approx(0.6))
    assert run.never_ran[0].reason == "GroupBackoff"


def test_boot_time_comes_from_the_option_then_the_provider_then_the_default():
    config = a_config(a_group(provider={"type": "simulated", "bootTime": "5s"}))
    assert replayed([a_row()], config).waits.max == 70
    assert 10 <= replayed([a_row()], config, boot_time=None).waits.max <= 15
    assert 70 <= replayed([a_row()], boot_time=None).waits.max <= 130


def test_pods_that_never_ran_are_counted_by_cause():
    run = replayed(
        [a_row(cpu=99), a_row(end=30, count=2), a_row(start=3595), a_row(start=40, duration="2h")], length=3600
    )
    assert {each.reason: each.count for each in run.never_ran} == {"InsufficientResource": 1, "DeletedFirst": 2}
    assert run.pods.model_dump() == {"arrived": 5, "ran": 2, "neverRan": 3, "unfinished": 1}


def test_a_missing_price_makes_the_cost_unknown():
    run = replayed([a_row()], a_config(machines=[{**SMALL, "pricePerHour": None}]))
    assert (run.cost.total, run.timeline.cost_per_hour, run.nodes.hours) == (None, None, round(3590 / 3600, 3))


def test_a_group_price_replaces_its_machine_types():
    assert replayed([a_row()], a_config(a_group(pricePerHour=0.36))).cost.total == pytest.approx(0.359)


def test_percentiles_are_by_nearest_rank():
    assert waits(range(200, 0, -1)).model_dump() == {
        "count": 200,
        "mean": 100.5,
        "p50": 100,
        "p90": 180,
        "p99": 198,
        "max": 200,
    }
