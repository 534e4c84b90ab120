"""What the aws provider says of machines that their group would not launch again."""

import pytest

from poolctl.providers.aws.drift import Drifts
from poolctl.providers.aws.groups import AutoScalingGroup
from poolctl.providers.base import ProviderError
from tests.providers.configs import status

ALIAS = "resolve:ssm:/aws/service/eks/optimized-ami"


class Ec2:
    """One launch template, whose version 1 is the default and 2 the latest."""

    def __init__(self, image="ami-1"):
        self.image, self.behind_alias, self.latest, self.denied, self.calls = image, "ami-new", 2, False, []

    def read(self, service, operation, **request):
        self.calls.append(operation)
        if self.denied:
            raise ProviderError("denied")
        [version] = request["Versions"]
        found = {
            "LaunchTemplateId": "lt-1",
            "LaunchTemplateName": "web",
            "VersionNumber": {"$Latest": self.latest, "$Default": 1}.get(version, version),
            "LaunchTemplateData": {"ImageId": self.behind_alias if request.get("ResolveAlias") else self.image},
        }
        return {"LaunchTemplateVersions": [found]}

    def pages(self, service, operation, key, **request):
        self.calls.append(operation)
        return [{"Instances": [{"InstanceId": each, "ImageId": "ami-old"} for each in request["Filters"][0]["Values"]]}]


def spec(version, template="lt-1"):
    return {"LaunchTemplate": {"LaunchTemplateId": template, "Version": version}}


def mixed(*types):
    shared = {"LaunchTemplateSpecification": spec("2")["LaunchTemplate"]}
    return {"MixedInstancesPolicy": {"LaunchTemplate": shared | {"Overrides": [{"InstanceType": t} for t in types]}}}


def a_group(launches, *instances):
    shared = {"AvailabilityZone": "a", "LifecycleState": "InService"}
    members = [{"InstanceId": f"i-{n}", **shared, **each} for n, each in enumerate(instances)]
    sizes = dict.fromkeys(("DesiredCapacity", "MinSize", "MaxSize"), len(members))
    return AutoScalingGroup({"AutoScalingGroupName": "web", "Instances": members, **sizes, **launches})


@pytest.mark.parametrize(
    ("launches", "instance", "expected"),
    [
        pytest.param(spec("$Latest"), spec("1"), "version 1 of web, and its group now launches version 2", id="latest"),
        pytest.param(spec("$Latest"), spec("2"), "", id="up-to-date"),
        pytest.param(spec("$Default"), spec("1"), "", id="a-newer-version-is-not-the-default"),
        pytest.param(spec("$Default"), spec("2"), "now launches version 1", id="rolled-back"),
        pytest.param(spec("2"), spec("2", "lt-0"), "not launched from the launch template web", id="other-template"),
        pytest.param(spec("2"), {"LaunchConfigurationName": "old"}, "launch template web", id="from-a-configuration"),
        pytest.param({"LaunchConfigurationName": "new"}, {"LaunchConfigurationName": "old"}, "new", id="configuration"),
        pytest.param({"LaunchConfigurationName": "new"}, {"LaunchConfigurationName": "new"}, "", id="same-one"),
        pytest.param(spec("2"), {}, "", id="attached-from-outside"),
        pytest.param(mixed("m6i.large"), spec("2") | {"InstanceType": "m5.large"}, "is a m5.large", id="dropped-type"),
        pytest.param(mixed("m6i.large", "m5.large"), spec("2") | {"InstanceType": "m5.large"}, "", id="listed-type"),
    ],
)
def test_an_instance_drifts_from_what_its_group_launches(launches, instance, expected):
    found = Drifts(Ec2()).of(a_group(launches, instance)).by_machine.get("aws:///a/i-0", "")
    assert (expected in found, bool(found)) == (True, bool(expected))


def test_an_image_behind_a_parameter_changes_within_one_version():
    ec2, group = Ec2(ALIAS), a_group(spec("2"), spec("2"), spec("2") | {"ImageId": "ami-new"})
    drift = Drifts(ec2).of(group)
    assert drift.by_machine == {"aws:///a/i-0": "it runs the image ami-old, and its group now launches ami-new"}
    ec2.behind_alias = "ami-newer"
    assert Drifts(ec2).of(group).revision != drift.revision


def test_a_new_instance_is_never_judged_by_a_remembered_version():
    drifts = Drifts(ec2 := Ec2())
    for _ in range(2):
        drifts.of(a_group(spec("$Latest"), spec("2")))
    assert len(ec2.calls) == 1
    ec2.latest = 3
    assert list(drifts.of(a_group(spec("$Latest"), spec("2"), spec("3"))).by_machine) == ["aws:///a/i-0"]


def test_a_failed_read_keeps_the_revision_and_blames_no_instance():
    drifts = Drifts(ec2 := Ec2())
    before = drifts.of(a_group(spec("$Latest"), spec("1")))
    ec2.denied = True
    after = drifts.of(a_group(spec("$Latest"), spec("1"), spec("3")))
    assert (after.revision, after.by_machine, "cannot tell" in after.warning) == (before.revision, {}, True)


def test_on_moto_a_new_version_of_the_launch_template_shows_on_the_machines(moto, fleet_of):
    block = moto.add_group("web")
    moto.autoscaling.update_auto_scaling_group(
        AutoScalingGroupName="web", LaunchTemplate={"LaunchTemplateName": "web", "Version": "1"}, DesiredCapacity=1
    )
    before = status(fleet_of(web=block))
    data = {"ImageId": "ami-12c6146b", "InstanceType": "m6i.2xlarge", "KeyName": "other"}
    moto.ec2.create_launch_template_version(LaunchTemplateName="web", LaunchTemplateData=data)
    moto.autoscaling.update_auto_scaling_group(
        AutoScalingGroupName="web", LaunchTemplate={"LaunchTemplateName": "web", "Version": "$Latest"}
    )
    after = status(fleet_of(web=block))
    assert [each.drift for each in before.machines] == [""]
    assert [each.drift for each in after.machines] == [
        "it is from version 1 of web, and its group now launches version 2"
    ]
    assert before.revision != after.revision
