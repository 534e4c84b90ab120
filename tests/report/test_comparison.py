"""The table that compares two replays."""

import json
import re

import pytest

from tests.cli.running import run
from tests.cli.samples import SMALL, a_config


@pytest.fixture
def compare(tmp_path):
    def compare(*machines):
        (tmp_path / "pods.csv").write_text("start,duration,cpu,memory\n0,10h,2,1Gi\n")
        configs = []
        for number, changes in enumerate(machines):
            (path := tmp_path / f"{number}.yaml").write_text(json.dumps(a_config(machineTypes=[SMALL | changes])))
            configs += "--config", path
        return run("simulate", tmp_path / "pods.csv", *configs, columns=200).out

    return compare


def test_a_change_is_the_difference_of_the_figures_shown(compare):
    out = compare({"pricePerHour": 0.2013}, {"pricePerHour": 0.2371})
    rows = re.findall(r"\$([0-9.]+) +\$([0-9.]+) +\+\$([0-9.]+)", out)
    assert len(rows) == 3
    assert all(round(float(after) - float(before), 4) == float(change) for before, after, change in rows)


def test_node_groups_with_no_price_get_a_marked_estimate(compare):
    out = compare({"pricePerHour": None}, {"pricePerHour": None})
    assert ("estimate" in out, "Node groups" in out) == (True, True)
    assert not re.search(r"\$0\.00\b", out)
