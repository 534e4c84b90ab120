"""ProvisioningRequests and PodGroups on a real API server, with the chart's rights and no others."""

import json

from tests.controller.rig import CREATE_NODE, a_group
from tests.providers.stand_ins.cluster_api import definition
from tests.support.gangs import REQUESTS, VOLCANO, a_gang, a_pod_template, a_request, members
from tests.support.installed import NAMESPACE
from tests.support.processes import wait_for

ANSWER = r"^PATCH \S+/provisioningrequests/\S+/status"


def install(rig, mode="allowSimulated"):
    rig.install(f"provisioningRequests=true,podGroups=true,{mode}")
    for kind, api_version in (("ProvisioningRequest", REQUESTS), ("PodGroup", VOLCANO)):
        group, _, version = api_version.partition("/")
        manifest = definition(kind, [version], group)
        manifest["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, for tests"}
        rig.api.create(manifest)


def conditions(rig, name="train"):
    found = rig.api.get("ProvisioningRequest", name).get("status", {}).get("conditions", ())
    return {each["type"]: each for each in found}


def provisioned(rig):
    return conditions(rig).get("Provisioned", {})


def set_ready(rig, name, status):
    rig.api.patch("Node", name, {"status": {"conditions": [{"type": "Ready", "status": status}]}}, subresource="status")


def test_a_request_is_provisioned_once_all_of_its_nodes_are_ready(rig):
    install(rig)
    rig.plane.start_scheduler()
    rig.api.create(a_pod_template(), a_request("train", 8), a_request("theirs", 8, "queued-provisioning.gke.io"))
    slow = []

    def delay_the_first_node(request):
        if request.matches(CREATE_NODE) and not slow:
            slow.append(json.loads(request.body)["metadata"]["name"])
            set_ready(rig, slow[0], "False")

    rig.proxy.after.append(delay_the_first_node)
    first = rig.run()
    wait_for(lambda: "room for 7 of its 8" in provisioned(rig).get("message", ""), "seven nodes")
    first.stop()
    rig.api.patch("Lease", "poolctl", {"spec": {"holderIdentity": ""}}, NAMESPACE)
    rig.run().wait_for_cycles(4)
    assert provisioned(rig)["status"] == "False"
    set_ready(rig, slow[0], "True")
    wait_for(lambda: provisioned(rig)["status"] == "True", "the request to be provisioned")
    assert provisioned(rig)["reason"] == "CapacityIsProvisioned"
    rig.settle(nodes=8, running=0, bought=8)

    rig.api.create(*members("train", 8, REQUESTS, owner=None))
    wait_for(lambda: "BookingExpired" in conditions(rig), "the booking to be used up")
    assert {each["status"] for each in conditions(rig).values()} == {"True"}
    assert (rig.bought(), conditions(rig, "theirs")) == (8, {})


def test_with_stock_for_five_of_eight_no_node_is_left(rig):
    install(rig)
    rig.configure(a_group(stock=5))
    rig.api.create(a_pod_template(), a_request("train", 8))
    rig.run()
    wait_for(lambda: "given back" in provisioned(rig).get("message", ""), "the attempt to be given up")
    rig.settle(nodes=0, running=0, bought=5)
    assert provisioned(rig)["status"] == "False"
    assert not rig.proxy.sent(ANSWER + ".*CapacityIs(Provisioned|Found)")
    assert "given back" in rig.succeed("status")


def test_a_shadow_plans_for_gangs_and_writes_nothing(rig):
    install(rig, "dryRun")
    rig.configure(a_group() | {"maxSize": 3})
    rig.api.create(a_pod_template(), a_request("train", 2), *a_gang("large", 4, VOLCANO, owner=None))
    shadow = rig.run("--dry-run")
    shadow.wait_for_cycles(2)
    printed = rig.succeed("plan")
    assert "2 in small" in printed
    assert "PodGroup default/large needs room for 4 pods at once" in printed
    assert {each.method for each in rig.proxy.requests} == {"GET"}
