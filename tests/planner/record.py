"""Write down plans, so that `diff -r` can show that a refactoring changes none.

usage: python -m tests.planner.record DIR [CASE_FILE...]

It plans the seeded worlds, and each case: a YAML file with a `config` and a list of `objects`. Beside each plan it
writes what `explain` says of every node.
"""

import sys
from pathlib import Path

import msgspec
import yaml

from poolctl.config.load import parse_config
from poolctl.explain.nodes import NodeExplainer
from poolctl.planner.planning import plan
from tests.planner.plans import NOW, state_of
from tests.planner.worlds import a_world

WORLDS = 200


def record(stem, objects, config):
    given = state_of(objects), parse_config(config), NOW
    stem.with_name(f"{stem.name}.plan.json").write_text(plan(*given).model_dump_json(indent=1))
    explainer = NodeExplainer(*given)
    nodes = msgspec.json.encode([explainer.explain(name) for name in explainer.names()])
    stem.with_name(f"{stem.name}.nodes.json").write_bytes(msgspec.json.format(nodes))


def main(folder, *cases):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(WORLDS):
        world = a_world(seed)
        record(folder / f"world-{seed}", world.objects(), world.config())
    for path in cases:
        case = yaml.safe_load(path.read_text())
        record(folder / path.stem, case["objects"], case["config"])
    print(f"Recorded {WORLDS} worlds and {len(cases)} cases in {folder}.")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
