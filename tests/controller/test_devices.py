"""Device claims, with the real scheduler and the real controller of claims."""

import json

from poolctl.testing.devices import GPU_DRIVER, a_device_claim, a_device_class, a_device_request
from tests.controller.rig import EVICT, a_config, a_group
from tests.support.control_plane import CONTROLLERS
from tests.support.processes import wait_for


def test_claims_buy_nodes_bind_and_are_consolidated(rig):
    rig.start_cluster()
    rig.plane.start_controller_manager((*CONTROLLERS, "resourceclaim-controller"))
    config = a_config(a_group(), a_group("gpus", "dear", steered=True))
    config["machineTypes"][1]["devices"] = [{"driver": GPU_DRIVER, "count": 2, "capacity": {"memory": "80Gi"}}]
    rig.write_config(json.dumps(config))
    roomy = f'device.capacity["{GPU_DRIVER}"].memory.isGreaterThan(quantity("40Gi"))'
    rig.api.create(a_device_class(), a_device_claim("gpu", a_device_request("gpu", roomy), template=True))
    for name in ("one", "two", "three", "four"):
        rig.deploy(name, 1, cpu="100m", resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gpu"}])
    rig.run()
    rig.settle(nodes=2, running=4, bought=2)
    assert len(rig.nodes("gpus")) == 2

    for app in {pod["spec"]["nodeName"]: pod["metadata"]["labels"]["app"] for pod in rig.pods()}.values():
        rig.scale(app, 0)
    rig.settle(nodes=1, running=2, bought=2)
    assert len(rig.proxy.sent(EVICT)) == 1
    wait_for(lambda: [each["spec"]["nodeName"] for each in rig.api.list("ResourceSlice")] == list(rig.nodes()))
    results = (
        each["status"]["allocation"]["devices"]["results"] for each in rig.api.list("ResourceClaim") if each["status"]
    )
    assert {(each["pool"], each["device"]) for (each,) in results} == {(*rig.nodes(), f"device-{n}") for n in range(2)}
