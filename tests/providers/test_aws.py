from datetime import UTC, datetime, timedelta

import pytest

from poolctl.model.resources import Resources
from poolctl.model.taints import Taint
from poolctl.providers.aws.api import Denied
from poolctl.providers.aws.discovery import discover
from poolctl.providers.aws.templates import TAG_PREFIX
from poolctl.providers.base import NotNow, OutcomeUnknown, ProviderError
from tests.providers.configs import alive, status

TERMINATE = "TerminateInstanceInAutoScalingGroup"


def tags(entries, prefix=TAG_PREFIX):
    return [{"Key": prefix + key, "Value": value} for key, value in entries.items()]


def mixed(*overrides, **distribution):
    template = {
        "LaunchTemplateSpecification": {"LaunchTemplateName": "web", "Version": "$Latest"},
        "Overrides": list(overrides),
    }
    return {"MixedInstancesPolicy": {"LaunchTemplate": template, "InstancesDistribution": distribution}}


def test_many_groups_are_read_in_batches_through_short_pages(fake_aws, fleet_of):
    fleet = fleet_of(**{f"g{i}": fake_aws.add_group(f"g{i}") for i in range(130)})
    assert [each.error for each in fleet.read()] == [""] * 130
    assert fake_aws.calls == ["DescribeAutoScalingGroups"] * 5


def test_a_quiet_read_is_one_call(fake_aws, fleet_of):
    fleet = fleet_of(web=fake_aws.add_group("web", 2), jobs=fake_aws.add_group("jobs", 2))
    fleet.read()
    fake_aws.calls.clear()
    fleet.read()
    assert fake_aws.calls == ["DescribeAutoScalingGroups"]


def test_throttled_calls_are_tried_again_and_the_lease_is_checked_each_time(fake_aws, fleet_of):
    checks = []
    fleet = fleet_of(lambda: checks.append(1), web=fake_aws.add_group("web"))
    fake_aws.errors = {action: [(400, "Throttling")] for action in ("DescribeAutoScalingGroups", "SetDesiredCapacity")}
    fleet.grow("web", 0, 1)
    assert (fake_aws.size("web"), len(checks)) == (1, 2)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        pytest.param((500, "InternalFailure"), OutcomeUnknown, id="server-error"),
        pytest.param((500, "ResourceContention"), NotNow, id="contention"),
        pytest.param((400, "ScalingActivityInProgress"), NotNow, id="activity"),
        pytest.param((403, "AccessDenied"), Denied, id="denied"),
    ],
)
def test_a_failed_termination_is_sent_once(fake_aws, fleet_of, answer, expected):
    fleet = fleet_of(web=fake_aws.add_group("web", 2))
    fake_aws.errors[TERMINATE] = [answer]
    with pytest.raises(expected) as raised:
        fleet.remove("web", fake_aws.machines("web")[0], None)
    assert (raised.type, fake_aws.calls.count(TERMINATE)) == (expected, 1)


def test_a_lagging_description_does_not_cause_a_second_decrement(fake_aws, fleet_of):
    block = fake_aws.add_group("web", 3)
    fleet, chosen = fleet_of(web=block), fake_aws.machines("web")[2]
    fake_aws.lagging = True
    fake_aws.lose_next_answer()
    with pytest.raises(OutcomeUnknown):
        fleet.remove("web", chosen, None)
    with pytest.raises(NotNow, match="unanswered"):
        fleet.remove("web", chosen, None)
    fleet_of(web=block).remove("web", chosen, None)
    assert fake_aws.size("web") == 2


def test_a_lagging_description_does_not_lose_the_next_decrement(fake_aws, fleet_of):
    fleet = fleet_of(web=fake_aws.add_group("web", 3))
    fake_aws.lagging = True
    kept, *chosen = fake_aws.machines("web")
    for each in chosen:
        fleet.remove("web", each, None)
    assert (fake_aws.size("web"), alive(status(fleet))) == (1, [kept])


def test_an_instance_that_launches_during_a_cancel_is_kept(fake_aws, fleet_of):
    fleet = fleet_of(web=fake_aws.add_group("web", 1, DesiredCapacity=3))
    fake_aws.on_call["SetDesiredCapacity"] = lambda: fake_aws.launch("web", "Pending")
    assert fleet.cancel("web", 3, 1) == fake_aws.size("web") == 2


def test_only_the_latest_launch_for_this_order_shows_a_stock_out(fake_aws, fleet_of):
    fleet = fleet_of(web=fake_aws.add_group("web", DesiredCapacity=1))
    now = datetime.now(UTC)
    fake_aws.record("web", "Failed", "long ago", at=now - timedelta(hours=1))
    assert status(fleet).out_of_stock == ""
    fake_aws.record("web", "Cancelled", "no spot capacity", at=now - timedelta(minutes=3))
    fake_aws.record("web", "Successful", description="Terminating EC2 instance: i-1", at=now - timedelta(minutes=2))
    assert status(fleet).out_of_stock == "no spot capacity"
    fake_aws.converge = lambda name: None
    fleet.grow("web", 1, 2)
    assert status(fleet).out_of_stock == ""


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"DesiredCapacityType": "vcpu"}, "DesiredCapacityType"),
        (mixed({"InstanceType": "m5.large", "WeightedCapacity": "2"}), "WeightedCapacity"),
        ({"Status": "Delete in progress"}, "being deleted"),
    ],
)
def test_groups_that_cannot_be_sized_by_count_are_refused(fake_aws, fleet_of, fields, cause):
    fleet = fleet_of(web=fake_aws.add_group("web", **fields))
    assert cause in status(fleet).error
    with pytest.raises(ProviderError, match=cause):
        fleet.grow("web", 0, 1)


def test_rebalancing_is_warned_of_until_it_is_suspended(fake_aws, fleet_of):
    fleet = fleet_of(web=fake_aws.add_group("web", AvailabilityZones=["us-east-1a", "us-east-1b"]))
    assert "AZRebalance" in status(fleet).warnings[0]
    fake_aws.groups["web"]["SuspendedProcesses"] = [{"ProcessName": "AZRebalance"}]
    assert status(fleet).warnings == ()


def test_nothing_is_removed_or_cancelled_during_an_instance_refresh(fake_aws, fleet_of):
    fleet = fleet_of(web=fake_aws.add_group("web", 2, DesiredCapacity=3))
    assert status(fleet).rolling == ""
    fake_aws.groups["web"]["InstanceRefreshes"] = [{"InstanceRefreshId": "r-1", "Status": "Baking"}]
    for call in (fleet.check_removal, fleet.remove):
        with pytest.raises(NotNow, match="instance refresh r-1"):
            call("web", fake_aws.machines("web")[0], None)
    with pytest.raises(NotNow):
        fleet.cancel("web", 3, 2)
    assert (fake_aws.size("web"), status(fleet).rolling) == (3, "instance refresh r-1 (Baking)")


def test_standby_instances_count_and_warm_ones_do_not(fake_aws, fleet_of):
    fleet = fleet_of(web=fake_aws.add_group("web", 1))
    for state in ("Standby", "Warmed:Stopped", "Terminating:Wait"):
        fake_aws.launch("web", state)
    read = status(fleet)
    assert (read.target_size, [each.state for each in read.machines]) == (2, ["running", "running", "deleting"])
    with pytest.raises(NotNow, match="standby"):
        fleet.remove("web", read.machines[1].provider_id, None)
    fleet.grow("web", 2, 3)
    assert fake_aws.size("web") == 2


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("AWS_ACCESS_KEY_ID", "wrong", "refused the credentials"),
        ("AWS_ACCESS_KEY_ID", "", "no AWS credentials"),
        ("AWS_PROFILE", "typo", "typo"),
        ("AWS_DEFAULT_REGION", "", "no AWS region"),
    ],
)
def test_a_bad_account_is_named_and_stops_no_other_provider(
    fake_aws, grpc_server, fleet_of, monkeypatch, variable, value, message
):
    monkeypatch.setenv(variable, value)
    jobs, web = fleet_of(web=fake_aws.add_group("web"), jobs=grpc_server.add_group("jobs")).read()
    assert message in web.error
    assert jobs.error == ""


def test_a_template_comes_from_the_instance_type_and_tags(moto, fleet_of):
    entries = {
        "label/team": "shop",
        "taint/dedicated": "shop:NoExecute",
        "taint/broken": "shop",
        "resources/ephemeral-storage": "50Gi",
    }
    read = status(fleet_of(web=moto.add_group("web", Tags=tags(entries))))
    expected = {"cpu": "7910m", "memory": "29317Mi", "pods": "58", "ephemeral-storage": "50Gi"}
    assert read.template.allocatable == Resources.from_quantities(expected)
    assert read.template.labels == {
        "team": "shop",
        "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": "m6i.2xlarge",
        "topology.kubernetes.io/zone": "us-east-1a",
        "topology.kubernetes.io/region": "us-east-1",
    }
    assert read.template.taints == (Taint("dedicated", "shop", "NoExecute"),)
    assert ["taint/broken" in each for each in read.warnings] == [True]


def test_a_launch_configuration_gives_its_gpus(moto, fleet_of):
    moto.autoscaling.create_launch_configuration(
        LaunchConfigurationName="old", ImageId="ami-12c6146b", InstanceType="g4dn.12xlarge"
    )
    read = status(fleet_of(web=moto.add_group("web", LaunchConfigurationName="old")))
    assert read.template.allocatable["nvidia.com/gpu"] == 4
    assert "may launch g4dn.12xlarge" in read.warnings[0]


def test_discovery_by_tag_finds_what_all_of_a_mixed_spot_groups_types_offer(moto):
    types = ({"InstanceType": name} for name in ("g4dn.xlarge", "c6i.2xlarge"))
    marks = tags({"enabled": "true", "shop": "owned"}, "k8s.io/cluster-autoscaler/")
    options = tags({"autoscaling-options/scaledownunneededtime": "5m"})
    moto.add_group("web", Tags=marks + options, **mixed(*types, OnDemandPercentageAboveBaseCapacity=0))
    moto.add_group("other", Tags=marks[:1])
    missing, web = discover(
        ["gone"], [{"k8s.io/cluster-autoscaler/enabled": "", "k8s.io/cluster-autoscaler/shop": "owned"}]
    )
    assert "not found" in missing.status.error
    assert web.provider == {"type": "aws", "autoScalingGroup": "web"}
    assert (web.machine_types, web.capacity_type) == (("c6i.2xlarge", "g4dn.xlarge"), "spot")
    assert web.options == {"scaledownunneededtime": "5m"}
    assert web.status.template.allocatable.keys() == {"cpu", "memory", "pods"}
    assert web.status.template.allocatable["cpu"] == 3920
    assert "node.kubernetes.io/instance-type" not in web.status.template.labels


def test_a_template_outlasts_a_failed_reading(moto, fleet_of, monkeypatch):
    monkeypatch.setattr("poolctl.providers.aws.templates.TEMPLATE_LIFETIME", 0.0)
    fleet = fleet_of(web=moto.add_group("web"))
    known = status(fleet).template
    moto.ec2.delete_launch_template(LaunchTemplateName="web")
    later = status(fleet)
    assert (later.template, known.allocatable["cpu"]) == (known, 7910)
    assert "cannot learn the instance types" in later.warnings[0]
