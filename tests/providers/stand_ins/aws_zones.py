"""Auto Scaling groups over three zones, which fill the emptiest one."""

import re
from collections import Counter

from poolctl.model import keys
from poolctl.testing import a_node
from tests.providers.stand_ins.aws import FakeAutoScaling, Refused

ZONES = ["us-east-1a", "us-east-1b", "us-east-1c"]
MACHINE_TYPE = "m6i.xlarge"
TAG = "k8s.io/cluster-autoscaler/enabled"


class ZonedAutoScaling(FakeAutoScaling):
    """Given a cluster's `api`, its instances register there. Of equally empty zones, it picks the first."""

    def __init__(self, api=None):
        super().__init__()
        self.api = api
        self.knows_launch = False
        self.sold_out = set()  # zones
        self.launched = []  # the zone of each instance that it ever had
        self._by_token = {}

    def add_wide_group(self, name, machines=0, **fields):
        block = self.add_group(name, maximum=30, AvailabilityZones=ZONES)
        self.groups[name] |= {
            "DesiredCapacity": machines,
            "LaunchTemplate": {"LaunchTemplateName": name, "Version": "1"},
            "SuspendedProcesses": [{"ProcessName": "AZRebalance"}],
            "Tags": [{"Key": TAG, "Value": "true"}],
            **fields,
        }
        self.converge(name)
        return block

    def zones(self, name):
        return Counter(each["AvailabilityZone"] for each in self._counted(name))

    def launch(self, name, state="InService", zone=None):
        zone = zone or min((each for each in ZONES if each not in self.sold_out), key=self.zones(name).__getitem__)
        super().launch(name, state)
        instance = self.groups[name]["Instances"][-1]
        instance["AvailabilityZone"] = zone
        self.launched.append(zone)
        if self.api:
            id_ = instance["InstanceId"]
            labels = {keys.ARCH: "amd64"}
            self.api.create(
                a_node(id_, zone=zone, machine_type=MACHINE_TYPE, labels=labels, providerID=f"aws:///{zone}/{id_}")
            )
        return instance["InstanceId"]

    def answer(self, method, path, headers, body):
        # EC2's calls, which would describe the template.
        if re.search(rb"Action=Describe(LaunchTemplateVersions|InstanceTypes)", body):
            return (
                403,
                "text/xml",
                b"<Response><Errors><Error><Code>UnauthorizedOperation</Code></Error></Errors></Response>",
            )
        return super().answer(method, path, headers, body)

    def DescribeAutoScalingGroups(self, request):
        if not any(key.startswith("AutoScalingGroupNames.") for key in request):
            return {"AutoScalingGroups": list(self.groups.values())}
        return super().DescribeAutoScalingGroups(request)

    def TerminateInstanceInAutoScalingGroup(self, request):
        super().TerminateInstanceInAutoScalingGroup(request)
        for name, group in self.groups.items():
            group["Instances"] = self._counted(name)

    def LaunchInstances(self, request):
        if not self.knows_launch:
            raise Refused(500, "InternalFailure")
        name, zone, token = (
            request[key] for key in ("AutoScalingGroupName", "AvailabilityZones.member.1", "ClientToken")
        )
        if zone in self.sold_out:
            return {"Errors": [{"ErrorCode": "InsufficientInstanceCapacity"}]}
        if token not in self._by_token:
            count = int(request["RequestedCapacity"])
            self._resize(name, self.size(name) + count)
            self._by_token[token] = [self.launch(name, zone=zone) for _ in range(count)]
        return {"Instances": [{"AvailabilityZone": zone, "InstanceIds": self._by_token[token]}]}
