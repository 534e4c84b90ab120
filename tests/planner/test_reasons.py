"""docs/reasons.md and docs/concepts.md list what the planner can say."""

import re
from pathlib import Path
from typing import get_args

from poolctl.planner.result import Why, WhyRemoved
from tests.planner.plans import planned

ROOT = Path(__file__).parents[2]


def first_column(page):
    cells = re.findall(r"^\| (`.*?`) \|", (ROOT / "docs" / page).read_text(), re.MULTILINE)
    return set(re.findall(r"`(\w+)`", " ".join(cells)))


def test_the_listed_reasons_are_those_in_the_planner():
    source = "".join(path.read_text() for path in (ROOT / "poolctl" / "planner").rglob("*.py"))
    words = {*re.findall(r'(?:Obstacle\(|_held_by\(pod,)\s*"(\w+)"', source), *get_args(Why), *get_args(WhyRemoved)}
    assert first_column("reasons.md") == words | {"NotModelled"}


def test_the_listed_keys_are_those_of_a_plan():
    assert first_column("concepts.md") == planned([]).model_dump().keys()
