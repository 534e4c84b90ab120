"""EC2 twice over: moto, and a stand-in with what moto lacks: tokens, priorities, shortages and listings that lag."""

import base64
import itertools
import json
import threading
import time
from collections import Counter
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import cache
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

import boto3
import botocore.session

from tests.providers.stand_ins.aws import Refused
from tests.providers.stand_ins.web import Relay, WebServer

ZONES = ["us-east-1a", "us-east-1b", "us-east-1c"]
A, B, C = ZONES
CLUSTER = "prod"
WRITES = "CreateFleet|TerminateInstances"
NODE_CONFIG = f"""apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  cluster: {{name: {CLUSTER}, apiServerEndpoint: "https://prod.example", certificateAuthority: Y2E=, cidr: 10.1.0.0/16}}
"""
# For each family: GiB and dollars an hour for a core.
FAMILIES = {
    **{"c5": (2, 0.0425), "c6i": (2, 0.043), "c6a": (2, 0.038), "m5": (4, 0.048), "m6i": (4, 0.049)},
    **{"m6a": (4, 0.0432), "r5": (8, 0.063), "r6i": (8, 0.064), "m6g": (4, 0.0385), "g5": (4, 0.25)},
}
SIZES = {"large": (2, 3, 10), "xlarge": (4, 4, 15), "2xlarge": (8, 4, 15), "4xlarge": (16, 8, 30)}


def encoded(text):
    return base64.b64encode(text if isinstance(text, bytes) else text.encode()).decode()


def instance_type(family, size):
    cores, interfaces, addresses = SIZES[size]
    gpus = [{"Name": "A10G", "Manufacturer": "NVIDIA", "Count": 1, "MemoryInfo": {"SizeInMiB": 22888}}]
    return {
        "InstanceType": f"{family}.{size}",
        "SupportedUsageClasses": ["on-demand", "spot"],
        "SupportedBootModes": ["uefi"] if family == "m6g" else ["legacy-bios", "uefi"],
        "Hypervisor": "nitro",
        "ProcessorInfo": {"SupportedArchitectures": ["arm64" if family == "m6g" else "x86_64"]},
        "VCpuInfo": {"DefaultVCpus": cores},
        "MemoryInfo": {"SizeInMiB": cores * FAMILIES[family][0] * 1024},
        "NetworkInfo": {"MaximumNetworkInterfaces": interfaces, "Ipv4AddressesPerInterface": addresses},
        **({"GpuInfo": {"Gpus": gpus}} if family == "g5" else {}),
    }


def price_of(machine_type, zone=A, capacity_type="on-demand"):
    family, size = machine_type.split(".")
    share = 0.3 + 0.02 * ZONES.index(zone) if capacity_type == "spot" else 1
    return round(FAMILIES[family][1] * SIZES[size][0] * share, 6)


def _product(machine_type):
    term = {"priceDimensions": {"hour": {"pricePerUnit": {"USD": str(price_of(machine_type))}}}}
    return json.dumps({"product": {"attributes": {"instanceType": machine_type}}, "terms": {"OnDemand": {"a": term}}})


def _tags(pairs):
    return [{"Key": key, "Value": value} for key, value in pairs.items()]


def tags_of(record):
    return {each["Key"]: each.get("Value", "") for each in record.get("Tags", ())}


def provider_id(instance):
    return f"aws:///{instance['Placement']['AvailabilityZone']}/{instance['InstanceId']}"


class _Groups:
    """What the conformance suite asks of a cloud. `owner` is the tag of the poolctl under test."""

    owner = ""

    def block(self, name, **options):
        chosen = {"subnetTags": {"nodes": CLUSTER}} if "subnets" not in options else {}
        return {"type": "ec2", "cluster": CLUSTER, "launchTemplate": name, **chosen, **options}

    def own_tags(self, group):
        return {"poolctl.io/cluster": CLUSTER, "poolctl.io/owner": self.owner, "poolctl.io/node-group": group}

    def add_group(self, name, machines=0, **data):
        self.add_template(name, {"ImageId": self.image, "UserData": encoded(NODE_CONFIG), **data})
        for _ in range(machines):
            self.add_instance(self.own_tags(name))
        return self.block(name)

    def running(self):
        return [each for each in self.all_instances() if each["State"]["Name"] in ("pending", "running")]

    def machines(self, name):
        own = self.own_tags(name).items()
        return sorted(provider_id(each) for each in self.running() if own <= tags_of(each).items())

    def size(self, name):
        return len(self.machines(name))

    def lose_next_answer(self):
        self.lose_answer_to = WRITES


class MotoEc2(_Groups, Relay):
    def __init__(self, url):
        super().__init__(url)
        self._http.request("POST", f"{url}/moto-api/reset")
        self.ec2 = boto3.client("ec2", endpoint_url=url)
        self.image = self.ec2.describe_images(ImageIds=["ami-12c6146b"])["Images"][0]["ImageId"]
        self.subnets = self.ec2.describe_subnets(Filters=[{"Name": "availability-zone", "Values": ZONES}])["Subnets"]
        self.ec2.create_tags(Resources=[each["SubnetId"] for each in self.subnets], Tags=_tags({"nodes": CLUSTER}))

    def add_template(self, name, data):
        self.ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=data)

    def add_instance(self, tags):
        tagging = [{"ResourceType": "instance", "Tags": _tags(tags)}]
        self.ec2.run_instances(ImageId=self.image, MinCount=1, MaxCount=1, TagSpecifications=tagging)

    def all_instances(self):
        return [each for found in self.ec2.describe_instances()["Reservations"] for each in found["Instances"]]


class FakeEc2(_Groups, WebServer):
    """Requests and answers are read and written by botocore's own model of the API."""

    image = "ami-al2023"

    def __init__(self):
        super().__init__()
        self.types = {each["InstanceType"]: each for each in itertools.starmap(instance_type, _every_type())}
        self.not_offered = set()  # of (type, zone)
        self.images = {
            "ami-al2023": _image("amazon-eks-node-al2023-x86_64-standard-1.34", "x86_64"),
            "ami-arm": _image("amazon-eks-node-al2023-arm64-standard-1.34", "arm64"),
            "ami-bottlerocket": _image("bottlerocket-aws-k8s-1.34-x86_64", "x86_64"),
            "ami-own": _image("golden", "x86_64"),
        }
        self.subnets, self.templates, self.instances = {}, {}, {}
        self.stock = {}  # how many are left, by (type, zone, capacity type); the rest never run out
        self.quota = {}  # cores, by capacity type
        self.override_error = lambda machine_type, zone, capacity_type: ""
        self.lagging = False  # what is launched now is not listed, nor known by its id, until `catch_up`
        self.calls, self.fleets = [], {}
        self.errors = {}  # by action, the (status, code) of its next answers
        self.on_call = lambda action: None
        self.on_launch = lambda instance: None
        self._unlisted, self._ids, self._lock = set(), itertools.count(1), threading.RLock()
        for zone in ZONES:
            self.add_subnet(zone)

    def add_subnet(self, zone, free=4000, vpc="vpc-1", tags=None):
        name = f"subnet-{len(self.subnets):08x}"
        self.subnets[name] = {
            **{"SubnetId": name, "VpcId": vpc, "AvailabilityZone": zone, "AvailabilityZoneId": f"use1-az{zone[-1]}"},
            **{"AvailableIpAddressCount": free, "Tags": _tags({"nodes": CLUSTER} if tags is None else tags)},
        }
        return name

    def add_template(self, name, data, tags=()):
        version = self.templates.get(name, {}).get("VersionNumber", 0) + 1
        self.templates[name] = {
            "LaunchTemplateName": name,
            "VersionNumber": version,
            "LaunchTemplateData": data,
            "Tags": list(tags),
        }

    def add_instance(self, tags, machine_type="m5.large", zone=A, capacity_type="on-demand", age=0, **fields):
        name = f"i-{next(self._ids):017x}"
        self.instances[name] = instance = {
            **{"InstanceId": name, "InstanceType": machine_type, "Placement": {"AvailabilityZone": zone}},
            **{"State": {"Name": "running"}, "LaunchTime": datetime.fromtimestamp(time.time() - age, UTC)},
            **({"InstanceLifecycle": "spot"} if capacity_type == "spot" else {}),
            **{"Tags": _tags(tags), **fields},
        }
        return instance

    def all_instances(self):
        return list(self.instances.values())

    def offerings(self):
        return Counter(
            (each["InstanceType"], each["Placement"]["AvailabilityZone"], each.get("InstanceLifecycle", "on-demand"))
            for each in self.running()
        )

    def catch_up(self):
        self.lagging = False
        self._unlisted.clear()

    def answer(self, method, path, headers, body):
        if path == f"/clusters/{CLUSTER}":
            self.calls.append("DescribeCluster")
            cluster = {"endpoint": "https://eks.example", "certificateAuthority": {"data": "ZWtz"}}
            cluster["kubernetesNetworkConfig"] = {"serviceIpv4Cidr": "172.20.0.0/16"}
            return 200, "application/json", json.dumps({"cluster": cluster}).encode()
        if headers.get("X-Amz-Target", "").endswith(".GetProducts"):
            return 200, "application/json", json.dumps({"PriceList": list(map(_product, self.types))}).encode()
        fields = dict(parse_qsl(body.decode(), keep_blank_values=True))
        if not hasattr(self, action := fields.get("Action", "")):
            return 404, "application/json", b"{}"
        operation = _model().operation_model(action)
        self.calls.append(action)
        self.on_call(action)
        try:
            if self.errors.get(action):
                raise Refused(*self.errors[action].pop(0))
            with self._lock:
                result = _xml(getattr(self, action)(_read(fields, operation.input_shape)), operation.output_shape)
        except Refused as refusal:
            status, code = refusal.args
            error = f"<Response><Errors><Error><Code>{code}</Code><Message>no</Message></Error></Errors></Response>"
            return status, "text/xml", error.encode()
        return 200, "text/xml", f"<{action}Response>{result}</{action}Response>".encode()

    def DescribeInstanceTypes(self, request):
        return _page(request, "InstanceTypes", self.types.values(), 15)

    def DescribeInstanceTypeOfferings(self, request):
        pairs = sorted(set(itertools.product(self.types, ZONES)) - self.not_offered)
        return _page(request, "InstanceTypeOfferings", [{"InstanceType": a, "Location": b} for a, b in pairs], 100)

    def DescribeSpotPriceHistory(self, request):
        prices = [
            {
                "InstanceType": a,
                "AvailabilityZone": b,
                "SpotPrice": price_of(a, b, "spot"),
                "Timestamp": datetime.now(UTC),
            }
            for a, b in itertools.product(self.types, ZONES)
        ]
        return {"SpotPriceHistory": prices}

    def DescribeSubnets(self, request):
        return _page(request, "Subnets", self.subnets.values())

    def DescribeImages(self, request):
        return {"Images": [self.images[each] for each in request["ImageIds"] if each in self.images]}

    def DescribeLaunchTemplates(self, request):
        return _page(request, "LaunchTemplates", self.templates.values())

    def DescribeLaunchTemplateVersions(self, request):
        return {"LaunchTemplateVersions": [self._template(request)]}

    def CreateLaunchTemplate(self, request):
        if request["LaunchTemplateName"] in self.templates:
            raise Refused(400, "InvalidLaunchTemplateName.AlreadyExistsException")
        tags = [tag for each in request.get("TagSpecifications", ()) for tag in each["Tags"]]
        self.add_template(request["LaunchTemplateName"], request["LaunchTemplateData"], tags)
        return {}

    def DeleteLaunchTemplate(self, request):
        del self.templates[self._template(request)["LaunchTemplateName"]]
        return {}

    def DescribeInstances(self, request):
        page = _page(request, "Instances", [v for k, v in self.instances.items() if k not in self._unlisted], 20)
        return page | {"Reservations": [{"Instances": [each]} for each in page["Instances"]]}

    def TerminateInstances(self, request):
        for name in request["InstanceIds"]:
            if name in self._unlisted or name not in self.instances:
                raise Refused(400, "InvalidInstanceID.NotFound")
            self.instances[name]["State"] = {"Name": "terminated"}
        return {}

    def CreateFleet(self, request):
        if earlier := self.fleets.get(request["ClientToken"]):
            if earlier[0] != request:
                raise Refused(400, "IdempotentParameterMismatch")
            return earlier[1]
        [config], target = request["LaunchTemplateConfigs"], request["TargetCapacitySpecification"]
        data = self._template(config["LaunchTemplateSpecification"])["LaunchTemplateData"]
        specs = (*data.get("TagSpecifications", ()), *request["TagSpecifications"])
        tags = {k: v for each in specs if each["ResourceType"] == "instance" for k, v in tags_of(each).items()}
        kind, wanted, answer = target["DefaultTargetCapacityType"], target["TotalTargetCapacity"], {}
        for override in sorted(config["Overrides"], key=lambda each: each["Priority"]):
            subnet, named = self.subnets[override["SubnetId"]], {"LaunchTemplateAndOverrides": {"Overrides": override}}
            offering, ids = (override["InstanceType"], subnet["AvailabilityZone"], kind), []
            while wanted and not (code := self._refusal(offering, subnet, data)):
                instance = self.add_instance(tags, *offering, SubnetId=subnet["SubnetId"], Template=data)
                ids.append(instance["InstanceId"])
                self._unlisted.update(ids * self.lagging)
                self.on_launch(instance)
                wanted -= 1
            if ids:
                answer.setdefault("Instances", []).append({"InstanceIds": ids, "InstanceType": offering[0], **named})
            if wanted:
                answer.setdefault("Errors", []).append({"ErrorCode": code, "ErrorMessage": "no", **named})
        self.fleets[request["ClientToken"]] = request, answer
        return answer

    def _refusal(self, offering, subnet, data):
        """With none, the machine is taken from the stock."""
        record, kind = self.types[offering[0]], offering[2]
        cores = record["VCpuInfo"]["DefaultVCpus"]
        if self.images[data["ImageId"]]["Architecture"] not in record["ProcessorInfo"]["SupportedArchitectures"]:
            return "InvalidParameterValue"
        if code := self.override_error(*offering):
            return code
        if subnet.get("Full"):
            return "InsufficientFreeAddressesInSubnet"
        if self.quota.get(kind, cores) < cores:
            return "MaxSpotInstanceCountExceeded" if kind == "spot" else "VcpuLimitExceeded"
        if self.stock.get(offering) == 0:
            return "InsufficientInstanceCapacity"
        for left, key, taken in ((self.stock, offering, 1), (self.quota, kind, cores)):
            if key in left:
                left[key] -= taken
        return ""

    def _template(self, request):
        if request.get("LaunchTemplateName") not in self.templates:
            raise Refused(400, "InvalidLaunchTemplateName.NotFoundException")
        return self.templates[request["LaunchTemplateName"]]


def _every_type():
    return itertools.product(FAMILIES, SIZES)


def _image(name, architecture):
    disks = [{"DeviceName": f"/dev/xvd{each}", "Ebs": {"VolumeSize": 20}} for each in "ab"]
    return {"Name": name, "Architecture": architecture, "RootDeviceName": "/dev/xvda", "BlockDeviceMappings": disks}


def _page(request, key, records, size=1000):
    def passes(record, name, patterns):
        tags = tags_of(record)
        if name == "tag-key":
            values = list(tags)
        elif name.startswith("tag:"):
            values = [tags[name[4:]]] if name[4:] in tags else []
        else:
            values = [record[name.title().replace("-", "")]]
        return any(fnmatchcase(value, pattern) for value in values for pattern in patterns)

    found = [r for r in records if all(passes(r, each["Name"], each["Values"]) for each in request.get("Filters", ()))]
    start = int(request.get("NextToken", 0))
    return {key: found[start : start + size], **({"NextToken": start + size} if start + size < len(found) else {})}


@cache
def _model():
    return botocore.session.get_session().get_service_model("ec2")


def _read(fields, shape, prefix=""):
    if not any(key == prefix or key.startswith(f"{prefix}.") for key in fields) and prefix:
        return None
    if shape.type_name == "structure":
        found = {}
        for name, member in shape.members.items():
            wire = member.serialization.get("queryName") or member.serialization.get("name", name)
            found[name] = _read(fields, member, f"{prefix}.{wire[0].upper()}{wire[1:]}".lstrip("."))
        return {name: value for name, value in found.items() if value is not None}
    if shape.type_name == "list":
        mine = {key: value for key, value in fields.items() if key.startswith(f"{prefix}.")}
        entries = (_read(mine, shape.member, f"{prefix}.{number}") for number in itertools.count(1))
        return list(itertools.takewhile(lambda each: each is not None, entries))
    return fields[prefix] if shape.type_name in ("string", "timestamp") else json.loads(fields[prefix])


def _xml(value, shape):
    if shape.type_name == "structure":
        members = ((each.serialization.get("name", name), name, each) for name, each in shape.members.items())
        return "".join(f"<{tag}>{_xml(value[name], each)}</{tag}>" for tag, name, each in members if name in value)
    if shape.type_name == "list":
        return "".join(f"<item>{_xml(each, shape.member)}</item>" for each in value)
    return escape(
        value.isoformat()
        if isinstance(value, datetime)
        else str(value).lower()
        if isinstance(value, bool)
        else str(value)
    )
