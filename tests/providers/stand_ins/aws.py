"""Auto Scaling twice over: moto, and a stand-in for the failures and delays that moto lacks."""

import itertools
from datetime import UTC, datetime
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

import boto3

from tests.providers.stand_ins.web import Relay, WebServer

ZONE = "us-east-1a"
WRITES = "SetDesiredCapacity|TerminateInstance"


def block(name, **options):
    return {"type": "aws", "autoScalingGroup": name, **options}


class Moto(Relay):
    block = staticmethod(block)

    def __init__(self, url):
        super().__init__(url)
        self.autoscaling = boto3.client("autoscaling", endpoint_url=url)
        self.ec2 = boto3.client("ec2", endpoint_url=url)
        self._http.request("POST", f"{url}/moto-api/reset")

    def add_group(self, name, machines=0, minimum=0, maximum=10, instance_type="m6i.2xlarge", **fields):
        data = {"ImageId": "ami-12c6146b", "InstanceType": instance_type}
        self.ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=data)
        if not {"MixedInstancesPolicy", "LaunchConfigurationName"} & set(fields):
            fields["LaunchTemplate"] = {"LaunchTemplateName": name, "Version": "$Latest"}
        self.autoscaling.create_auto_scaling_group(
            AutoScalingGroupName=name,
            MinSize=minimum,
            MaxSize=maximum,
            DesiredCapacity=machines,
            **{"AvailabilityZones": [ZONE], **fields},
        )
        return block(name)

    def _describe(self, name):
        return self.autoscaling.describe_auto_scaling_groups(AutoScalingGroupNames=[name])["AutoScalingGroups"][0]

    def size(self, name):
        return self._describe(name)["DesiredCapacity"]

    def machines(self, name):
        return sorted(f"aws:///{i['AvailabilityZone']}/{i['InstanceId']}" for i in self._describe(name)["Instances"])

    def lose_next_answer(self):
        self.lose_answer_to = WRITES


class Refused(Exception):
    pass


class FakeAutoScaling(WebServer):
    """Like AWS, it enforces bounds, keeps ended instances as Terminating, picks victims, and gives short pages.

    It takes the worst reading of what AWS leaves unsaid: every terminate call decrements.
    """

    block = staticmethod(block)

    def __init__(self):
        super().__init__()
        self.groups = {}
        self.calls = []
        self.errors = {}  # by action, the (status, code) of its next answers
        self.on_call = {}  # by action, something that happens just before its next call
        self.lagging = False  # ended instances stay InService
        self.stale_size = None  # reported in place of every group's size
        self._ids = itertools.count(1)

    def add_group(self, name, machines=0, minimum=0, maximum=10, **fields):
        self.groups[name] = {
            "AutoScalingGroupName": name,
            "MinSize": minimum,
            "MaxSize": maximum,
            "DesiredCapacity": machines,
            "AvailabilityZones": [ZONE],
            "Instances": [],
            "Activities": [],
            "InstanceRefreshes": [],
            "InStock": True,
        }
        self.converge(name)
        self.groups[name] |= fields
        return block(name)

    def size(self, name):
        return self.groups[name]["DesiredCapacity"]

    def machines(self, name):
        return [f"aws:///{ZONE}/{each['InstanceId']}" for each in self._counted(name)]

    def lose_next_answer(self):
        self.lose_answer_to = WRITES

    def run_out_of_stock(self, name):
        self.groups[name]["InStock"] = False

    def launch(self, name, state="InService"):
        instance = {"InstanceId": f"i-{next(self._ids):017x}", "AvailabilityZone": ZONE, "LifecycleState": state}
        self.groups[name]["Instances"].append(instance)

    def record(self, name, code, message="", description="Launching a new EC2 instance.", at=None):
        start = (at or datetime.now(UTC)).isoformat()
        activity = {"StatusCode": code, "StatusMessage": message, "Description": description, "StartTime": start}
        self.groups[name]["Activities"].insert(0, activity)

    def converge(self, name):
        group = self.groups[name]
        for victim in self._counted(name)[: max(0, len(self._counted(name)) - group["DesiredCapacity"])]:
            victim["LifecycleState"] = "Terminating"
        for _ in range(group["DesiredCapacity"] - len(self._counted(name))):
            if group["InStock"]:
                self.launch(name)
                self.record(name, "Successful")
            else:
                self.record(name, "Failed", f"We currently do not have sufficient capacity in {ZONE}.")

    def _counted(self, name):
        return [each for each in self.groups[name]["Instances"] if each["LifecycleState"] in ("InService", "Pending")]

    def answer(self, method, path, headers, body):
        request = dict(parse_qsl(body.decode()))
        action = request["Action"]
        self.calls.append(action)
        self.on_call.pop(action, lambda: None)()
        try:
            if self.errors.get(action):
                raise Refused(*self.errors[action].pop(0))
            if "Credential=testing/" not in headers["Authorization"]:
                raise Refused(403, "InvalidClientTokenId")
            result = getattr(self, action)(request) or {}
        except Refused as refusal:
            status, code = refusal.args
            return status, "text/xml", _xml({"ErrorResponse": {"Error": {"Code": code, "Message": "no"}}}).encode()
        return 200, "text/xml", _xml({f"{action}Response": {f"{action}Result": result}}).encode()

    def DescribeAutoScalingGroups(self, request):
        names = [value for key, value in request.items() if key.startswith("AutoScalingGroupNames.")]
        if not len(names) <= int(request.get("MaxRecords", 50)) <= 100:
            raise Refused(400, "ValidationError")
        found = [self.groups[name] for name in names if name in self.groups]
        if self.stale_size is not None:
            found = [each | {"DesiredCapacity": self.stale_size} for each in found]
        start = int(request.get("NextToken", 0))
        more = {"NextToken": start + 30} if start + 30 < len(found) else {}
        return {"AutoScalingGroups": found[start : start + 30], **more}

    def DescribeScalingActivities(self, request):
        return {"Activities": self.groups[request["AutoScalingGroupName"]]["Activities"]}

    def DescribeInstanceRefreshes(self, request):
        return {"InstanceRefreshes": self.groups.get(request["AutoScalingGroupName"], {}).get("InstanceRefreshes", [])}

    def SetDesiredCapacity(self, request):
        self._resize(request["AutoScalingGroupName"], int(request["DesiredCapacity"]))
        # AWS takes some seconds to act on a surplus.
        if self.size(request["AutoScalingGroupName"]) > len(self._counted(request["AutoScalingGroupName"])):
            self.converge(request["AutoScalingGroupName"])

    def TerminateInstanceInAutoScalingGroup(self, request):
        for name, group in self.groups.items():
            for instance in group["Instances"]:
                if instance["InstanceId"] == request["InstanceId"]:
                    self._resize(name, self.size(name) - (request["ShouldDecrementDesiredCapacity"] == "true"))
                    if not self.lagging:
                        instance["LifecycleState"] = "Terminating"
                        self.converge(name)
                    return
        raise Refused(400, "ValidationError")

    def _resize(self, name, size):
        if not self.groups[name]["MinSize"] <= size <= self.groups[name]["MaxSize"]:
            raise Refused(400, "ValidationError")
        self.groups[name]["DesiredCapacity"] = size


def _xml(value):
    if isinstance(value, dict):
        return "".join(f"<{key}>{_xml(each)}</{key}>" for key, each in value.items())
    if isinstance(value, list):
        return "".join(_xml({"member": each}) for each in value)
    return escape(str(value))
