"""A group that chooses, under the real scheduler."""

import json

from poolctl.model import keys
from poolctl.testing import a_spread
from tests.planner.catalogues import ZONES, choosing
from tests.support.processes import wait_for

FAMILY = keys.INSTANCE_PREFIX + "family"


def test_pods_that_select_karpenters_labels_and_spread_over_zones_run(rig):
    group = {"provider": {"type": "simulated"}, "steered": True}
    settings = {"interval": "500ms", "youngPodThreshold": "0s", "scaleDown": "never"}
    rig.write_config(json.dumps(choosing(capacityTypes=["on-demand", "spot"], group=group, settings=settings)))
    rig.start_cluster()
    on_demand = {keys.CAPACITY_TYPE: "on-demand"}
    rig.deploy("web", 3, cpu=3, nodeSelector=on_demand, topologySpreadConstraints=[a_spread({"app": "web"})])
    rig.deploy("cache", 1, cpu=3, nodeSelector={FAMILY: "r6i", keys.CAPACITY_TYPE: "spot"})
    wait_for(lambda: len(rig.pods()) == 4, "the pods")
    rig.run()
    wait_for(lambda: rig.running() == 4, "the pods to run")
    labels = [each["metadata"]["labels"] for each in rig.api.list("Node")]
    assert sorted((each[keys.INSTANCE_TYPE], each[keys.CAPACITY_TYPE]) for each in labels) == [
        *[("c6i.xlarge", "on-demand")] * 3,
        ("r6i.xlarge", "spot"),
    ]
    assert sorted(each[keys.ZONE] for each in labels if each[FAMILY] == "c6i") == ZONES
