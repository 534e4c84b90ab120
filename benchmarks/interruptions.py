"""How long it takes from a spot notice in moto's queue until the group's size has been raised."""

import json
import os
import statistics
import sys
import time
from contextlib import ExitStack, closing
from unittest import mock

from benchmarks.rows import Result, Row, Table
from tests.providers.stand_ins.aws import Moto
from tests.support.control_plane import ControlPlane
from tests.support.installed import Replica, grant_chart_rights
from tests.support.processes import Process, free_port
from tests.support.spot import SpotGroup

TARGET = 5.0
_NOTICES = 10
_BETWEEN = 2.3  # so that the notices meet the 10 s interval at different points
_PATIENCE = 60.0


def _measure(options):
    with ExitStack() as stack:
        port, log = free_port(), options.scratch / "moto.log"
        url = f"http://127.0.0.1:{port}"
        own = {key: value for key, value in os.environ.items() if not key.startswith("AWS_")} | {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
        stack.enter_context(mock.patch.dict(os.environ, own, clear=True))
        server = Process([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], log)
        stack.callback(server.stop)
        server.wait_until(lambda: "Running on" in log.read_text())
        plane = stack.enter_context(ControlPlane())
        spot = SpotGroup(stack.enter_context(closing(Moto(url))), plane.api, _NOTICES)
        config = options.scratch / "interruptions.json"
        config.write_text(json.dumps(spot.config()))
        replica = Replica("interruptions", options.scratch, config, grant_chart_rights(plane))
        stack.callback(replica.stop)
        replica.wait_for_cycles(1)
        seconds = [_time_one(spot, instance, replica) for instance in spot.instances]
        assert spot.moto.size("spot") == 2 * _NOTICES
    cells = [str(len(seconds)), f"{statistics.median(seconds):.1f} s", f"{max(seconds):.1f} s", f"{TARGET:.0f} s"]
    return Result(cells, max(seconds) <= TARGET)


def _time_one(spot, instance, replica):
    time.sleep(_BETWEEN)
    before, start = len(replica.logged(action="Ordered")), time.monotonic()
    spot.warn(instance)
    while len(replica.logged(action="Ordered")) == before:
        assert time.monotonic() < start + _PATIENCE, "no successor was ordered"
        time.sleep(0.05)
    return time.monotonic() - start


TABLES = [Table("Interruptions", ["notices", "median", "slowest", "target"], [Row("notice-to-order", _measure)])]
