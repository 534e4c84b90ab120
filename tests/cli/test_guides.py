"""The examples in docs/choosing.md and docs/rollouts.md do what those pages say."""

import json
import re
import textwrap
from pathlib import Path

import pytest

from poolctl.model import keys
from poolctl.testing import a_pod
from tests.cli.running import dump, run
from tests.planner.plans import a_config, a_group, member

DOCS = Path(__file__).parents[2] / "docs"


def first_block(page, language):
    return textwrap.dedent(re.search(rf"```{language}\n(.*?) *```", (DOCS / page).read_text(), re.DOTALL)[1])


@pytest.mark.parametrize(("memory", "chosen"), [("1Gi", "c6i.xlarge"), ("4Gi", "m6i.xlarge")])
def test_a_group_chooses_by_its_pods_with_no_warning(memory, chosen, tmp_path):
    (config := tmp_path / "pools.yaml").write_text(first_block("choosing.md", "yaml"))
    pods = dump(*(a_pod(f"p{number}", cpu=1, memory=memory) for number in range(6)))
    plan = run("plan", "--config", config, "--from", "-", "-o", "json", stdin=pods).json
    assert ([each["machineType"] for each in plan["newNodes"]], plan["warnings"]) == ([chosen] * 2, [])


def test_a_new_image_is_reported_as_shown(tmp_path):
    group = a_group("small", provider={"type": "simulated", "image": "v2"})
    (config := tmp_path / "pools.json").write_text(json.dumps(a_config(group)))
    nodes = [member(f"node-{number}", annotations={keys.SIMULATED_IMAGE: "v1"}) for number in range(1, 5)]
    pods = [a_pod(f"p{number}", cpu=3, node=f"node-{number}") for number in range(1, 5)]
    out = run("plan", "--config", config, "--from", "-", stdin=dump(*nodes, *pods), columns=200).out
    assert first_block("rollouts.md", "text") in out
