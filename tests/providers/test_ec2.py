"""The ec2 provider, beyond what every provider promises."""

import json
import re
import threading
import time
from pathlib import Path
from uuid import uuid4

import pytest
import yaml
from msgspec.structs import replace

from poolctl.config.load import parse_config
from poolctl.kube.decode import cluster_from_objects
from poolctl.model import keys
from poolctl.model.offerings import OfferingKey
from poolctl.planner.planning import plan
from poolctl.prices.services import markets_of
from poolctl.providers.base import Launch, NotNow, ProviderError
from poolctl.providers.ec2 import instances, provider
from poolctl.providers.loading import open_providers
from poolctl.testing import a_node, a_pod
from tests.providers.configs import a_config, alive, config_file, node_of, status
from tests.providers.stand_ins.booting import booted
from tests.providers.stand_ins.ec2 import NODE_CONFIG, A, B, C, encoded, provider_id, tags_of

ANY_TYPE = {"choose": {"capacityTypes": ["on-demand", "spot"]}}
ROOT = Path(__file__).parents[2]


def on_demand(machine_type="m5.large", zone=A):
    return OfferingKey(machine_type, zone, "on-demand")


def spot(machine_type="m5.large", zone=A):
    return OfferingKey(machine_type, zone, "spot")


def launch(fleet, *offerings, count=1):
    [result] = fleet.launch_all("web", status(fleet).target_size, [Launch(uuid4().hex, offerings, count)])
    return result


def short(fleet, *offerings):
    shortages = status(fleet).shortages
    return [next((each.cause for each in shortages if each.covers(offering)), "") for offering in offerings]


def listed(fleet):
    return {each.name: each for each in status(fleet).catalogue.machine_types}


@pytest.fixture
def fleet(fake_ec2, fleet_of):
    return fleet_of(fields=ANY_TYPE, web=fake_ec2.add_group("web"))


def test_the_catalogue_has_ekss_arithmetic_and_karpenters_labels(fake_ec2, fleet_of):
    fake_ec2.not_offered.add(("m5.large", C))
    types = listed(fleet_of(fields=ANY_TYPE, web=fake_ec2.add_group("web")))
    offers = {"cpu": "1930m", "memory": "6903Mi", "pods": "29", "ephemeral-storage": "17Gi"}
    assert (types["m5.large"].allocatable.to_quantities(), types["m5.large"].zones) == (offers, (A, B))
    gpu = {key.removeprefix(keys.INSTANCE_PREFIX): value for key, value in types["g5.xlarge"].labels.items()}
    assert {"gpu-name": "a10g", "gpu-count": "1", "memory": "16384", "cpu": "4"}.items() <= gpu.items()
    assert types["g5.xlarge"].allocatable["nvidia.com/gpu"] == 1


def test_only_what_the_image_can_boot_is_listed(fake_ec2, fleet_of):
    fake_ec2.images["ami-al2023"]["BootMode"] = "uefi"
    fake_ec2.types["c5.large"]["SupportedBootModes"] = ["legacy-bios"]
    x86 = listed(fleet_of(fields=ANY_TYPE, web=fake_ec2.add_group("web")))
    assert [name in x86 for name in ("c5.xlarge", "c5.large", "m6g.large")] == [True, False, False]
    arm = fake_ec2.add_group("arm", ImageId="ami-arm")
    assert {name.partition(".")[0] for name in listed(fleet_of(fields=ANY_TYPE, web=arm))} == {"m6g"}
    assert "its image is for arm64" in status(fleet_of(web=arm)).warnings[0]


@pytest.mark.parametrize(
    ("image", "user_data", "memory"),
    [
        ("ami-al2023", NODE_CONFIG + "  kubelet: {config: {maxPods: 110}}", 6903),
        ("ami-bottlerocket", "settings.kubernetes.max-pods = 110", 6903 - 11 * 81),
    ],
)
def test_the_user_datas_pod_limit_counts(fake_ec2, fleet_of, image, user_data, memory):
    block = fake_ec2.add_group("web", ImageId=image, UserData=encoded(user_data))
    offers = listed(fleet_of(fields=ANY_TYPE, web=block))["m5.large"].allocatable
    assert (offers["pods"], offers["memory"] >> 20) == (110, memory)


def test_a_quiet_cycle_makes_one_call_and_gets_the_same_catalogue(fake_ec2, fleet):
    first = status(fleet)
    fake_ec2.calls.clear()
    assert (status(fleet).catalogue is first.catalogue, fake_ec2.calls) == (True, ["DescribeInstances"])


def test_no_cycle_waits_for_a_slow_catalogue(fake_ec2, client, keep, monkeypatch):
    monkeypatch.setattr(provider, "_FIRST_WAIT", 0.01)
    answer = threading.Event()
    fake_ec2.on_call = lambda action: action == "DescribeInstanceTypes" and answer.wait(60)
    fleet = keep(open_providers(a_config({"web": fake_ec2.add_group("web", 1)}), client, "default", lambda: None))
    assert (status(fleet).target_size, listed(fleet), short(fleet, on_demand())) == (1, {}, ["setup"])
    answer.set()
    fleet.prepare()
    assert (list(listed(fleet)), short(fleet, on_demand())) == (["m6i.2xlarge"], [""])


def test_a_large_fleet_is_listed_off_the_cycles_path(fake_ec2, fleet_of, monkeypatch):
    monkeypatch.setattr(instances, "_FEW", 20)
    fleet = fleet_of(fields=ANY_TYPE, web=fake_ec2.add_group("web", 25))
    first = alive(status(fleet))[0]
    fake_ec2.calls.clear()
    launch(fleet, on_demand(), count=2)
    assert (status(fleet).target_size, "DescribeInstances" in fake_ec2.calls) == (27, False)
    fleet.remove("web", first, node_of(first))
    assert status(fleet).target_size == 26
    monkeypatch.setattr(instances, "_OLDEST", 0)
    fake_ec2.add_instance(fake_ec2.own_tags("web"))
    assert status(fleet).target_size == 27


def test_a_new_version_of_the_template_is_drift(fake_ec2, fleet_of):
    launch(fleet := fleet_of(fields=ANY_TYPE, web=fake_ec2.add_group("web")), on_demand())
    before = status(fleet)
    after = status(fleet_of(fields=ANY_TYPE, web=fake_ec2.add_group("web", ImageId="ami-own")))
    drift = "it was launched from web version 1 with ami-al2023, and its group now has web version 2 with ami-own"
    assert (before.machines[0].drift, after.machines[0].drift, before.revision != after.revision) == ("", drift, True)


def test_a_machine_gets_its_tags_labels_taints_and_hold(fake_ec2, fleet_of):
    copied = [{"Key": "team", "Value": "shop"}, {"Key": "karpenter.sh/nodepool", "Value": "old"}]
    block = fake_ec2.add_group(
        "web",
        TagSpecifications=[{"ResourceType": "instance", "Tags": copied}],
        NetworkInterfaces=[{"DeviceIndex": 0, "SubnetId": "subnet-old", "Groups": ["sg-1"]}],
        MetadataOptions={"State": "applied", "HttpTokens": "required"},
        DisableApiTermination=True,
    )
    fields = ANY_TYPE | {"labels": {"disk": "fast"}, "taints": [{"key": "batch"}]}
    launch(fleet_of(fields=fields, web=block | {"tags": {"cost": "42"}}), spot())
    [instance] = fake_ec2.running()
    tags, data = tags_of(instance), instance["Template"]
    del tags["poolctl.io/launch"], tags["poolctl.io/template"]
    assert tags == fake_ec2.own_tags("web") | {"kubernetes.io/cluster/prod": "owned", "team": "shop", "cost": "42"}
    labels = {"disk": "fast", keys.CAPACITY_TYPE: "spot", keys.POOL: "main", keys.NODE_GROUP: "web"}
    assert booted(data["UserData"])[1:] == (labels, ["batch=:NoSchedule", f"{keys.HOLD}=:NoSchedule"])
    assert (data["NetworkInterfaces"], "DisableApiTermination" in data) == (
        [{"DeviceIndex": 0, "Groups": ["sg-1"]}],
        False,
    )


def test_moto_launches_the_offering_with_the_merged_user_data(moto_ec2, fleet_of):
    fleet = fleet_of(
        fields={"choose": {"machineTypes": "m6i.*", "capacityTypes": "spot"}}, web=moto_ec2.add_group("web")
    )
    wanted = spot("m6i.xlarge", B)
    result = launch(fleet, wanted, count=2)
    assert result.machines == dict.fromkeys(moto_ec2.machines("web"), wanted) != {}
    assert {(each.machine_type, each.zone, each.capacity_type) for each in status(fleet).machines} == {wanted}
    found = moto_ec2.ec2.describe_instance_attribute(
        InstanceId=moto_ec2.running()[0]["InstanceId"], Attribute="userData"
    )
    assert booted(found["UserData"]["Value"])[1][keys.NODE_GROUP] == "web"


def test_a_partial_success_goes_on_to_the_fallbacks_and_refuses_only_what_was_out(fake_ec2, fleet):
    fake_ec2.stock = {spot(): 1, spot(zone=B): 0, spot("m6i.large"): 2}
    result = launch(fleet, spot(), spot(zone=B), spot("m6i.large"), on_demand(), on_demand(zone=B), count=5)
    assert list(result.machines.values()) == [spot(), *[spot("m6i.large")] * 2, *[on_demand()] * 2]
    assert (list(result.refused), result.error) == ([spot(), spot(zone=B), spot("m6i.large")], None)
    assert (status(fleet).target_size, status(fleet).shortages) == (5, ())


def test_a_quota_rules_out_its_families_from_that_size_up_until_it_lapses(fake_ec2, fleet, monkeypatch):
    fake_ec2.quota["on-demand"] = 6
    assert "quota" in launch(fleet, on_demand("m5.2xlarge")).refused[on_demand("m5.2xlarge")]
    asked = (on_demand("c5.4xlarge", B), on_demand("m5.xlarge"), on_demand("g5.2xlarge"), spot("m5.2xlarge"))
    assert short(fleet, *asked) == ["quota", "", "", ""]
    later = time.time() + 181
    monkeypatch.setattr("poolctl.providers.ec2.shortages.time", type("Clock", (), {"time": lambda: later}))
    assert status(fleet).shortages == ()


def test_a_full_subnet_gives_way_to_another_and_then_rules_out_its_zone(fake_ec2, fleet_of):
    second = fake_ec2.add_subnet(A, free=100)
    fake_ec2.subnets["subnet-00000000"]["Full"] = True
    fake_ec2.subnets["subnet-00000002"]["AvailableIpAddressCount"] = 3
    fleet = fleet_of(fields=ANY_TYPE, web=fake_ec2.add_group("web"))
    first = launch(fleet, on_demand())
    assert (first.machines, first.refused, first.error) == ({}, {}, None)
    launch(fleet, on_demand())
    assert [each["SubnetId"] for each in fake_ec2.running()] == [second]
    fake_ec2.subnets[second]["Full"] = True
    launch(fleet, on_demand())
    assert short(fleet, spot(zone=A), spot(zone=B), spot(zone=C)) == ["subnet", "", "subnet"]


def test_an_account_that_cannot_have_spot_falls_back_to_on_demand(fake_ec2, fleet):
    fake_ec2.errors["CreateFleet"] = [(400, "AuthFailure.ServiceLinkedRoleCreationNotPermitted")]
    assert list(launch(fleet, spot(), on_demand()).machines.values()) == [on_demand()]
    assert short(fleet, spot("c5.large", C), on_demand()) == ["setup", ""]


def test_a_fault_that_is_no_shortage_is_an_error(fake_ec2, fleet):
    fake_ec2.override_error = lambda *_: "UnauthorizedOperation"
    assert "UnauthorizedOperation" in str(launch(fleet, on_demand()).error)


def test_a_deleted_copy_of_the_template_is_made_again(fake_ec2, fleet):
    launch(fleet, on_demand())
    fake_ec2.templates = {"web": fake_ec2.templates["web"]}
    assert isinstance(launch(fleet, on_demand()).error, NotNow)
    assert len(launch(fleet, on_demand()).machines) == 1


def test_an_instance_that_ends_as_it_starts_stops_further_launches(fake_ec2, fleet):
    launch(fleet, on_demand())
    fake_ec2.running()[0].update(State={"Name": "terminated"}, StateReason={"Code": "Client.InternalError"})
    assert (status(fleet).target_size, short(fleet, spot(zone=B))) == (0, ["setup"])


def test_an_instance_that_is_not_listed_yet_counts_and_is_ended_later(fake_ec2, fleet):
    fake_ec2.lagging = True
    [machine] = launch(fleet, on_demand()).machines
    assert alive(status(fleet)) == [machine]
    with pytest.raises(NotNow):
        fleet.remove("web", machine, None)
    fake_ec2.catch_up()
    fleet.remove("web", machine, None)
    assert (fake_ec2.running(), status(fleet).machines) == ([], ())


def test_anothers_instances_are_never_counted_or_ended(fake_ec2, fleet):
    changes = [
        {"poolctl.io/cluster": "staging"},
        {"poolctl.io/owner": "another-cluster-of-this-name/default"},
        {"poolctl.io/owner": fake_ec2.owner.replace("default", "other")},
        {"karpenter.sh/nodeclaim": "default-x"},
        {"aws:autoscaling:groupName": "web"},
    ]
    tag_sets = [fake_ec2.own_tags(group) | each for each in changes for group in ("web", "gone")]
    theirs = [fake_ec2.add_instance(tags, age=9999) for tags in (*tag_sets, {"kubernetes.io/cluster/prod": "owned"})]
    assert (status(fleet).machines, "in namespace other" in status(fleet).warnings[0]) == ((), True)
    fleet.catch_up()
    for machine in map(provider_id, theirs):
        with pytest.raises(ProviderError, match="not launched for web"):
            fleet.check_removal("web", machine, None)
        fleet.remove("web", machine, None)
    assert fake_ec2.running() == theirs


def test_what_a_removed_group_leaves_is_ended_unless_it_has_a_node_or_may_yet(fake_ec2, fleet, control_plane):
    _, young, registered = (fake_ec2.add_instance(fake_ec2.own_tags("gone"), age=age) for age in (999, 5, 999))
    control_plane.api.create(a_node("busy", providerID=provider_id(registered)))
    assert "3 instances are of gone" in status(fleet).warnings[0]
    fleet.catch_up()
    assert fake_ec2.running() == [young, registered]


def test_only_its_own_outdated_templates_are_deleted(fake_ec2, fleet_of):
    block = fake_ec2.add_group("web")
    fake_ec2.add_template("poolctl/web/theirs", {}, [{"Key": "poolctl.io/owner", "Value": "another/default"}])
    launch(fleet_of(fields=ANY_TYPE, web=block), on_demand())
    launch(edited := fleet_of(fields=ANY_TYPE | {"labels": {"new": "yes"}}, web=block), on_demand())
    users, theirs, _, current = fake_ec2.templates
    edited.catch_up()
    assert list(fake_ec2.templates) == [users, theirs, current]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"ImageId": ""}, {}, "has no image"),
        ({"ImageId": "ami-deleted"}, {}, "ami-deleted was not found"),
        ({"ImageId": "ami-own", "UserData": ""}, {}, "set imageFamily"),
        ({}, {"cluster": "staging"}, "joins the cluster prod, not staging"),
        ({"UserData": ""}, {"cluster": "staging"}, "nor does EKS"),
        ({}, {"subnetTags": {"nodes": "typo"}}, "no subnet in us-east-1 matches nodes=typo"),
        ({}, {"subnetTags": {"nodes": "*"}}, "several VPCs"),
    ],
)
def test_a_faulty_set_up_is_named(fake_ec2, fleet_of, data, options, message):
    fake_ec2.add_subnet(A, vpc="vpc-2", tags={"nodes": "staging"})
    assert message in status(fleet_of(web=fake_ec2.add_group("web", **data) | options)).error


def test_a_group_whose_template_has_gone_can_still_shrink(fake_ec2, fleet_of):
    block = fake_ec2.add_group("web", 1)
    fake_ec2.templates.clear()
    read = status(fleet := fleet_of(web=block))
    assert (read.error, len(read.machines), short(fleet, on_demand())) == ("", 1, ["setup"])


def test_subnets_by_id_give_the_zones(fake_ec2, fleet_of):
    fake_ec2.add_group("web")
    block = fake_ec2.block("web", subnets=["subnet-00000001", "subnet-deadbeef"])
    [zone] = status(fleet_of(web=block)).catalogue.zones
    assert (zone.name, zone.labels) == (B, {"topology.k8s.aws/zone-id": "use1-azb"})


def test_a_cluster_with_no_node_yet_gets_prices_for_the_region_in_use(fake_ec2, monkeypatch):
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    markets = markets_of([], a_config({"web": fake_ec2.block("web")}, **ANY_TYPE))
    assert markets == [("aws", "eu-west-1"), ("aws-spot", "eu-west-1")]


@pytest.mark.parametrize("machines", [0, 1])
def test_a_waiting_pod_is_told_of_the_fault_in_the_set_up(fake_ec2, fleet_of, machines):
    block = fake_ec2.add_group("web", machines)
    fake_ec2.templates.clear()
    state = replace(cluster_from_objects([a_pod("big", cpu=64)]), groups=fleet_of(fields=ANY_TYPE, web=block).read())
    config = parse_config(config_file({"web": block}, **ANY_TYPE) | {"machineTypes": []})
    assert "launch template web was not found" in plan(state, config, time.time()).unplaced[0].message


def test_the_manuals_config_is_valid_and_its_policy_has_exactly_the_calls_that_are_made():
    manual = (ROOT / "docs/ec2.md").read_text()
    [group] = yaml.safe_load(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])["pools"][0]["nodeGroups"]
    assert a_config({"web": group["provider"]}, choose=group["choose"])
    source = "".join(each.read_text() for each in (ROOT / "poolctl/providers/ec2").glob("*.py"))
    called = {name.replace("_", "") for name in re.findall(r'"((?:describe|create|delete|terminate)_\w+)"', source)}
    policy = json.loads(re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1])
    granted = {action.partition(":")[2].lower() for each in policy["Statement"] for action in each["Action"]}
    # A fleet uses these on its caller's behalf.
    assert granted == called | {"runinstances", "createtags", "passrole"}
