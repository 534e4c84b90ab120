"""A small cluster with the real scheduler and controllers, in which poolctl acts within seconds."""

import json
from contextlib import contextmanager

from tests.support.control_plane import ControlPlane
from tests.support.installed import Replica, grant_chart_rights

CONFIG = {
    "apiVersion": "poolctl.io/v1",
    "kind": "AutoscalerConfig",
    "settings": {"interval": "2s", "youngPodThreshold": "5s", "scaleDownAfter": "30s"},
    "machineTypes": [
        {"name": "compute", "allocatable": {"cpu": "7910m", "memory": "14Gi"}, "pricePerHour": 0.34},
        {"name": "general", "allocatable": {"cpu": "7910m", "memory": "29Gi"}, "pricePerHour": 0.384},
    ],
    "pools": [
        {
            "name": "main",
            "nodeGroups": [
                {"name": name, "machineType": name, "provider": {"type": "simulated", "bootTime": "10s"}}
                for name in ("compute", "general")
            ],
        }
    ],
}


@contextmanager
def churning_cluster(folder, document=CONFIG):
    """Yields a client of the API server, and the running controller."""
    config = folder / "churn.json"
    config.write_text(json.dumps(document))
    with ControlPlane() as plane:
        plane.start_scheduler()
        plane.start_controller_manager()
        plane.start_kubelet()
        replica = Replica("churn", folder, config, grant_chart_rights(plane), "--allow-simulated")
        try:
            replica.wait_for_cycles(1)
            yield plane.api, replica
        finally:
            replica.stop()
