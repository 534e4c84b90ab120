"""Reservations that teams own, and pods that draw on a reservation by selector. A small node has 4 cpu."""

from collections import Counter
from random import Random

import pytest

from poolctl.config.load import parse_config
from poolctl.kube.wire.reservations import status_document
from poolctl.model.errors import InputError
from poolctl.snapshot import admission
from poolctl.testing import a_pod, with_capacity_group
from tests.planner.plans import (
    LONG_AGO,
    NOW,
    a_config,
    a_group,
    a_reservation,
    added,
    kept,
    member,
    planned,
    removed,
)
from tests.support.reservations import a_capacity_group

EVERY_POD = {"podSelector": {}}
MORNING = {"start": "0 8 * * *", "duration": "2h"}


def open_config(*groups, ceiling=None, **options):
    return a_config(*groups, teamReservations={"maxPerNamespace": ceiling or {"cpu": 16}}, **options)


def reasons(plan):
    return {key: each.reason for key, each in plan.notes.team_statuses.items()}


def counts(plan):
    return {each.name: each.count for each in plan.capacity_groups}


def used(plan):
    return {each.name: each.used["cpu"] for each in plan.capacity_groups if each.used["cpu"] != "0"}


def answered(manifests, plan):
    statuses = plan.notes.team_statuses
    return [
        each | {"status": status_document(statuses["{namespace}/{name}".format(**each["metadata"])])}
        for each in manifests
    ]


def edited(manifest, **spec):
    return manifest | {"spec": manifest["spec"] | spec}


def running(name="web", namespace="shop", node="n1", **options):
    return a_pod(name, **{"cpu": 2, "memory": "1Mi", "namespace": namespace, "node": node, **options})


def test_a_reservation_buys_its_nodes_and_is_ready_only_once_they_are():
    waiting = planned([a_capacity_group(count=4)], open_config())
    assert (added(waiting), reasons(waiting)) == ({"small": 2}, {"shop/pay": "Provisioning"})
    met = planned([a_capacity_group(count=4), member("n1"), member("n2")], open_config())
    status = met.notes.team_statuses["shop/pay"]
    assert (status.ready, status.missing, status.idle_cost_per_hour) == (True, 0, 0.4)
    assert kept(met) == {"n1": "Reservation", "n2": "Reservation"}


def test_the_status_counts_used_and_lent_slots():
    borrower = running("batch", "ml", "n2", cpu=3, priority=-100)
    objects = [a_capacity_group(count=4, **EVERY_POD), member("n1"), member("n2"), running(cpu=3), borrower]
    status = planned(objects, open_config()).notes.team_statuses["shop/pay"]
    assert (status.reserved, status.used, status.lent, status.missing) == (4, 2, 2, 0)


@pytest.mark.parametrize(
    ("spec", "reason", "words"),
    [
        pytest.param({"count": 9}, "OverCeiling", "asks for 18 cpu, and a namespace may reserve 16", id="ceiling"),
        pytest.param({"schedules": [MORNING | {"count": 9}]}, "OverCeiling", "at its peak", id="closed-schedule"),
        pytest.param({"count": 10_001, "resources": {"cpu": "1m"}}, "OverCeiling", "10,000 slots", id="crumbs"),
        pytest.param({"pool": "mian"}, "UnknownPool", "did you mean 'main'", id="pool"),
        pytest.param({"pool": "closed"}, "NotAllowed", "no teamReservations", id="closed-pool"),
        pytest.param({"count": -1}, "Invalid", "spec.count: must be at least 0", id="negative"),
        pytest.param({"resources": {"memory": "4GB"}}, "Invalid", "'4GB' is not a quantity", id="quantity"),
        pytest.param({"podSelecter": {}}, "Invalid", "did you mean 'podSelector'", id="misspelt"),
        pytest.param({"namespaces": ["ml"]}, "Invalid", "spec.namespaces: unknown key", id="others-pods"),
        pytest.param({"buffer": True}, "Invalid", "spec.buffer: unknown key", id="the-buffer"),
        pytest.param(
            {"schedules": [MORNING | {"count": 1, "timeZone": "Europe/Berlim"}]}, "Invalid", "Europe/Berlin", id="zone"
        ),
        pytest.param({"resources": {"cpu": 8}, "count": 1}, "NoRoom", "cpu", id="larger-than-any-node"),
        pytest.param({"nodeSelector": {"disk": "ssd"}}, "NoRoom", "disk", id="no-such-node"),
    ],
)
def test_a_bad_reservation_says_why_and_affects_nothing(spec, reason, words):
    config = open_config(other_pools=[{"name": "closed", "nodeGroups": [a_group("large")]}])
    bad = edited(a_capacity_group("bad", created=LONG_AGO), **spec)
    plan = planned([bad, a_capacity_group(created=NOW), member("n1"), member("n2")], config)
    assert reasons(plan) == {"shop/bad": reason, "shop/pay": "Reserved"}
    assert words in plan.notes.team_statuses["shop/bad"].message
    assert (added(plan), len(removed(plan))) == ({}, 1)
    assert any("shop/bad" in each for each in plan.warnings)


@pytest.mark.parametrize("broken", [{"spec": None}, {"spec": [1]}, {"metadata": {"name": "bad", "generation": "x"}}])
def test_an_object_of_the_wrong_form_is_only_refused(broken):
    plan = planned([a_capacity_group("bad") | broken, a_capacity_group() | {"status": 7}], open_config())
    assert (sorted(reasons(plan).values()), added(plan)) == (["Invalid", "Provisioning"], {"small": 1})


def test_the_newest_is_refused_whole_and_each_namespace_has_its_own_ceiling():
    objects = [
        a_capacity_group("z-old", count=6, created=LONG_AGO),
        a_capacity_group("a-new", count=3, created=LONG_AGO + 1),
        a_capacity_group("fits", count=2, created=LONG_AGO + 2),
        a_capacity_group("a-new", "ml", count=8, created=NOW),
    ]
    assert counts(planned(objects, open_config())) == {"shop/z-old": 6, "shop/fits": 2, "ml/a-new": 8}


def test_of_two_made_in_one_second_the_later_is_refused():
    objects = [a_capacity_group(name, count=6, created=NOW) for name in ("a-second", "z-first")]
    for each, version in zip(objects, ("100", "99"), strict=True):
        each["metadata"]["resourceVersion"] = version
    assert counts(planned(objects, open_config())) == {"shop/z-first": 6}


def test_a_ceiling_on_pods_counts_slots():
    assert counts(planned([a_capacity_group(count=3)], open_config(ceiling={"pods": 2}))) == {}


@pytest.mark.parametrize("edit", [{"count": 6}, {"count": 500}, {"pool": "mian"}, {"zoneBalance": "perhaps"}])
def test_a_refused_edit_pushes_nobody_out_and_leaves_the_earlier_spec(edit):
    objects = [a_capacity_group("old", count=4, created=LONG_AGO), a_capacity_group("new", count=4, created=NOW)]
    old, new = answered(objects, planned(objects, open_config()))
    plan = planned([edited(old, **edit), new], open_config())
    assert counts(plan) == {"shop/old": 4, "shop/new": 4}
    assert "last accepted stays in force" in plan.notes.team_statuses["shop/old"].message


def test_two_edits_can_move_room_between_reservations_at_once():
    objects = [a_capacity_group("old", count=4, created=LONG_AGO), a_capacity_group("new", count=4, created=NOW)]
    old, new = answered(objects, planned(objects, open_config()))
    assert counts(planned([edited(old, count=6), edited(new, count=2)], open_config())) == {
        "shop/old": 6,
        "shop/new": 2,
    }


def test_a_lower_ceiling_refuses_the_newest_whatever_its_status_says():
    objects = [a_capacity_group("old", count=4, created=LONG_AGO), a_capacity_group("new", count=4, created=NOW)]
    objects = answered(objects, planned(objects, open_config()))
    assert counts(planned(objects, open_config(ceiling={"cpu": 10}))) == {"shop/old": 4}
    assert counts(planned(objects, a_config())) == {}


@pytest.mark.parametrize("seed", range(5))
def test_under_any_edits_ceilings_hold_and_no_untouched_reservation_is_lost(seed):
    random, objects, before = Random(seed), {}, {}
    for step in range(15):
        namespace, name = random.choice("ab"), random.choice("wxyz")
        key, count = f"{namespace}/{name}", random.randint(0, 9)
        fresh = a_capacity_group(name, namespace, created=LONG_AGO + step)
        objects[key] = edited(objects.get(key, fresh), count=count)
        plan = planned(random.sample(list(objects.values()), len(objects)), open_config(a_group("small", maxSize=0)))
        objects, after = dict(zip(objects, answered(objects.values(), plan), strict=True)), counts(plan)
        totals = Counter()
        for each, slots in after.items():
            totals[each[0]] += slots
        assert max(totals.values(), default=0) <= 8
        assert all(after.get(each) in (slots, objects[each]["spec"]["count"]) for each, slots in before.items())
        before = after


def test_one_namespace_has_only_so_many_reservations(monkeypatch):
    monkeypatch.setattr(admission, "MAX_PER_NAMESPACE", 1)
    objects = [a_capacity_group("a"), a_capacity_group("b"), a_capacity_group("b", "ml")]
    assert counts(planned(objects, open_config())).keys() == {"shop/a", "ml/b"}


@pytest.mark.parametrize("owner", ["team", "config"])
def test_a_schedule_changes_the_count_and_ends_the_plans_validity(owner):
    spec = {"count": 0, "schedules": [MORNING | {"count": 4, "timeZone": "Europe/Berlin"}]}
    objects = [a_capacity_group(**spec)] * (owner == "team")
    config, opens = open_config(reservations=[a_reservation(**spec)] * (owner == "config")), NOW + 7 * 3600
    before, during = planned(objects, config, opens - 1), planned(objects, config, opens)
    assert (added(before), before.notes.valid_until) == ({}, opens)
    assert (added(during), added(planned(objects, config, opens + 7200))) == ({"small": 2}, {})


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        pytest.param(running(labels={"app": "pay"}), {"shop/pay": "2"}, id="selected"),
        pytest.param(running(labels={"app": "other"}), {}, id="not-selected"),
        pytest.param(running(namespace="ml", labels={"app": "pay"}), {"ml/pay": "2"}, id="its-own-namespace"),
        pytest.param(running(namespace="x", labels={"app": "pay"}), {}, id="another-namespace"),
        pytest.param(with_capacity_group(running(), "pay"), {"shop/pay": "2"}, id="labelled"),
        pytest.param(with_capacity_group(running(namespace="x"), "pay"), {}, id="labelled-elsewhere"),
        pytest.param(running(namespace="x", annotations={"poolctl.io/capacity-group": "shop/pay"}), {}, id="full-name"),
        pytest.param(with_capacity_group(running(), "base"), {"base": "2"}, id="the-configs-is-not-hidden"),
        pytest.param(running(labels={"app": "pay", "tier": "1"}), {"base": "2"}, id="the-configs-selector-first"),
        pytest.param(with_capacity_group(running(labels={"app": "pay"}), "base"), {"base": "2"}, id="label-first"),
        pytest.param(with_capacity_group(running(labels={"app": "pay"}), "gone"), {"shop/pay": "2"}, id="stale-label"),
        pytest.param(running(labels={"app": "pay"}, owner="DaemonSet/agent"), {}, id="daemon"),
        pytest.param(running(labels={"app": "pay"}, priority=-100), {}, id="trough"),
        pytest.param(running(labels={"app": "pay", "poolctl.io/resource-pools": "x"}), {}, id="for-another-pool"),
    ],
)
def test_who_draws_on_what(pod, expected):
    selector = {"podSelector": {"matchLabels": {"app": "pay"}}}
    teams = [a_capacity_group(**selector), a_capacity_group(namespace="ml", **selector), a_capacity_group("base")]
    tiered = {"matchExpressions": [{"key": "tier", "operator": "Exists"}]}
    config = open_config(reservations=[a_reservation("base", podSelector=tiered)])
    assert used(planned([*teams, member("n1"), pod], config)) == expected


def test_pods_fill_one_selecting_reservation_and_then_the_next():
    teams = [a_capacity_group(name, count=1, **EVERY_POD) for name in "ab"]
    plan = planned([*teams, member("n1"), running("one"), running("two")], open_config())
    assert (used(plan), added(plan)) == ({"shop/a": "2", "shop/b": "2"}, {})


def test_waiting_pods_that_are_selected_are_not_paid_for_twice():
    pods = [running(name, node=None) for name in "ab"]
    assert added(planned([a_capacity_group(**EVERY_POD), *pods], open_config())) == {"small": 1}


@pytest.mark.parametrize(("namespaces", "in_buffer"), [([], "0"), (["shop"], "2")])
def test_a_team_overflows_into_the_buffer_only_if_that_lists_it(namespaces, in_buffer):
    config = open_config(reservations=[a_reservation("spare", buffer=True, namespaces=namespaces)])
    plan = planned([a_capacity_group(count=0, **EVERY_POD), member("n1"), running()], config)
    assert plan.capacity_groups[0].in_buffer == {"cpu": in_buffer}


def test_a_name_in_the_config_cannot_be_taken():
    plan = planned([a_capacity_group(count=8)], open_config(reservations=[a_reservation("shop/pay", 1)]))
    assert (counts(plan), reasons(plan)) == ({"shop/pay": 1}, {"shop/pay": "NameTaken"})


@pytest.mark.parametrize("most", [2, 10])
def test_a_newcomer_with_larger_slots_never_makes_its_seniors_short(most):
    objects = [
        a_capacity_group("old", "shop", count=4, cpu=1, created=LONG_AGO),
        a_capacity_group("new", "ml", count=2, cpu=4, created=NOW),
        member("n1"),
        member("n2"),
    ]
    plan = planned(objects, open_config(a_group("small", maxSize=most), reservations=[a_reservation("base", 4, 1)]))
    assert reasons(plan) == {"shop/old": "Reserved", "ml/new": "NoRoom" if most == 2 else "Provisioning"}
    assert {each.name for each in plan.capacity_groups if each.missing_slots} == ({"ml/new"} if most == 2 else set())


def test_the_last_node_is_bought_for_the_configs_reservation():
    groups = a_group("small", labels={"for": "base"}), a_group("large", labels={"for": "teams"})
    base = a_reservation("base", 1, 1, nodeSelector={"for": "base"})
    team = a_capacity_group(count=1, cpu=12, nodeSelector={"for": "teams"})
    assert added(planned([team], open_config(*groups, reservations=[base], maxSize=1))) == {"small": 1}


def test_tolerations_never_take_a_slot_out_of_its_pool():
    config = open_config(
        a_group("small", maxSize=0), other_pools=[{"name": "closed", "nodeGroups": [a_group("large")]}]
    )
    team = a_capacity_group(tolerations=[{"operator": "Exists"}], nodeSelector={"poolctl.io/pool": "closed"})
    plan = planned([team, member("n1", "large", pool="closed")], config)
    assert (reasons(plan), added(plan), list(removed(plan))) == ({"shop/pay": "NoRoom"}, {}, ["n1"])


def test_one_that_is_being_deleted_holds_nothing():
    team = a_capacity_group()
    team["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    assert list(removed(planned([team, member("n1")], open_config()))) == ["n1"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"podSelector": {"app": "pay"}}, "podSelector.app: unknown key; known: matchExpressions, matchLabels"),
        ({"podSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}, "the operator In needs values"),
        ({"schedules": [MORNING | {"cuont": 1}]}, "did you mean 'count'"),
        ({"schedules": [MORNING | {"count": 200_000}]}, "above the limit of 150,000"),
    ],
)
def test_mistakes_in_the_config_are_named(fields, words):
    with pytest.raises(InputError, match=words):
        parse_config(a_config(reservations=[a_reservation(**fields)]))


@pytest.mark.parametrize(
    ("pod", "draws"),
    [
        pytest.param({"cpu": 2, "nodeSelector": {"poolctl.io/pool": "other"}}, False, id="selects-another-pool"),
        pytest.param({"cpu": 6}, False, id="too-large-for-the-pool"),
        pytest.param({"cpu": 2}, True, id="could-have-used-either"),
    ],
)
def test_a_pod_that_could_not_run_in_the_pool_uses_up_no_slot(pod, draws):
    other = {"name": "other", "nodeGroups": [a_group("large")]}
    config = a_config(other_pools=[other], reservations=[a_reservation(count=4, **EVERY_POD)])
    plan = planned([member("n", "large", pool="other"), a_pod("web", node="n", **pod)], config)
    assert bool(used(plan)) == draws


def test_a_waiting_pod_draws_on_a_slot_if_only_a_node_that_exists_suits_it():
    config = a_config(reservations=[a_reservation(**EVERY_POD)])
    plan = planned([member("n", labels={"rack": "7"}), a_pod("web", cpu=2, nodeSelector={"rack": "7"})], config)
    assert added(plan) == {}
