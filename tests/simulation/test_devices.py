"""A replay of a cluster whose pods claim devices."""

import json

from poolctl.model.times import format_time
from poolctl.testing.devices import a_device_class, a_slice
from tests.cli.running import dump, run
from tests.planner.test_devices import holder, pods, template
from tests.simulation.recordings import LONG_AGO, START, a_small_node
from tests.simulation.replays import a_config


def replayed(folder, objects):
    (folder / "pools.json").write_text(json.dumps(a_config()))
    (folder / "dump.json").write_text(dump(a_device_class(), template(), *objects))
    files = ("--from", str(folder / "dump.json"), "--config", str(folder / "pools.json"))
    return run("simulate", *files, "--now", format_time(START), "-o", "json").json["runs"][0]


def half_used(name):
    return [a_small_node(name), a_slice(name, 2), *holder(f"on-{name}", name, "gpu-1", created=LONG_AGO)]


def test_new_nodes_come_with_their_groups_devices(tmp_path):
    result = replayed(tmp_path, [*half_used("a"), *pods(4, created=LONG_AGO)])
    assert (result["nodes"]["bought"], result["pods"]["ran"]) == (2, 5)


def test_a_moved_pod_gets_a_device_on_its_new_node(tmp_path):
    result = replayed(tmp_path, [*half_used("a"), *half_used("b")])
    assert (result["nodes"]["removed"], result["nodes"]["bought"], result["restartWaits"]["count"]) == (
        {"Underused": 1},
        0,
        1,
    )
