"""docs/predicates.md and docs/python.md say what the code does."""

import doctest
import inspect
import json
import re
from pathlib import Path

import pytest
import yaml
from pydantic.alias_generators import to_camel

import poolctl
from poolctl import Cluster, Reason, testing
from poolctl.predicates import builtin
from poolctl.predicates.arguments import parameters_of
from tests.predicates.differential.comparison import SCORES
from tests.predicates.tables import a_config

ROOT = Path(__file__).parents[2]
PREDICATES, PYTHON = ((ROOT / "docs" / name).read_text() for name in ("predicates.md", "python.md"))


def rows(page, *heading):
    """Those of the table whose heading begins with these cells."""
    table = page.partition(f"\n| {' | '.join(heading)} |")[2].partition("\n\n")[0]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


def names(cell):
    return re.findall(r"`(\w+)[^`]*`", cell)


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PREDICATES, re.DOTALL)


@pytest.mark.parametrize("page", ["predicates.md", "python.md"])
def test_the_examples_run(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    failed, attempted = doctest.testfile(f"docs/{page}", module_relative=False, encoding="utf-8")
    assert (failed, attempted > 0) == (0, True)


def test_the_yaml_examples_work():
    settings, policy = map(yaml.safe_load, blocks("yaml"))
    settings["settings"]["predicates"]["enable"].append("TopologyScheduling")
    labels = {"app": "web", re.search(r"`(topology-scheduling-policy[^`]+)`", PREDICATES)[1]: "web"}
    nodes = [testing.a_node(zone, zone=f"us-east-1{zone}") for zone in "ac"]
    nodes.append(testing.a_node("b", zone="us-east-1b", labels={"retiring": ""}))
    objects = [policy, *nodes, testing.a_pod(namespace="shop", labels=labels)]
    assert list(Cluster.from_objects(objects, config=a_config(pools=[], **settings)).scores("shop/pod")) == ["a"]


def test_the_plugin_is_quoted_from_the_example():
    for language, file in (("python", "poolctl_example_plugin.py"), ("toml", "pyproject.toml")):
        (block,) = blocks(language)
        assert block in (ROOT / "examples" / "plugin" / file).read_text()


def test_every_predicate_is_listed():
    expected = [[f"`{each.name}`", "on"] for each in builtin.DEFAULT_FILTERS]
    expected += [[f"`{each.name}`", "off"] for each in builtin.OPT_IN]
    assert [row[:2] for row in rows(PREDICATES, "name", "default")] == expected
    theirs = {name: plugin for plugin, name in SCORES.items()} | {"MostAllocated": "NodeResourcesFit"}
    scores = [[f"`{each.name}`", str(each.weight), theirs[each.name]] for each in builtin.DEFAULT_SCORES]
    assert [row[:3] for row in rows(PREDICATES, "name", "weight")] == scores
    sets = {name: [each.name for each in members] for name, members in builtin.SETS.items()}
    assert {names(name)[0]: names(members) for name, members in rows(PREDICATES, "set")} == sets


def test_every_argument_is_listed():
    expected = [
        [f"`{each.name}`", f"`{to_camel(name)}`", "required" if default is ... else f"`{json.dumps(default)}`"]
        for each in (*builtin.DEFAULT_FILTERS, *builtin.DEFAULT_SCORES, *builtin.OPT_IN)
        for name, (_, default) in parameters_of(each).items()
    ]
    assert [row[:3] for row in rows(PREDICATES, "predicate", "argument")] == expected


def test_every_reason_is_listed_with_its_facts():
    reasons = (each for each in Reason.__subclasses__() if each.__module__.startswith("poolctl.predicates."))
    expected = {each.__name__: list(each.__struct_fields__) for each in reasons}
    assert {names(code)[0]: names(facts) for code, facts, _ in rows(PREDICATES, "code")} == expected
    of_filters = {name for row in rows(PREDICATES, "name", "default") for name in names(row[3])}
    assert of_filters == expected.keys() - {"UndecidedDomain", "RefusedByPlugin"}


def test_the_public_names_are_those_on_the_pages():
    assert [name for name in poolctl.__all__ if not re.search(rf"`(poolctl\.)?{name}\b", PYTHON + PREDICATES)] == []
    members = {name for row in rows(PYTHON, "on a cluster") for name in names(row[0])}
    members |= {re.search(r"\.(\w+)", row[0])[1] for row in rows(PYTHON, "call")}
    assert members == {name for name in vars(Cluster) if not name.startswith("_")}
    assert {name for row in rows(PYTHON, "for") for name in names(row[1])} == set(testing.__all__)


@pytest.mark.parametrize("module", ["traits", "resource_names"])
def test_the_listed_functions_take_those_parameters(module):
    calls = [call for row in rows(PYTHON, f"in `poolctl.{module}`") for call in re.findall(r"(\w+)\((.*?)\)", row[0])]
    assert calls
    for name, parameters in calls:
        actual = inspect.signature(getattr(getattr(poolctl, module), name)).parameters
        assert [each.partition("=")[0] for each in parameters.split(", ")] == list(actual)


def test_the_listed_attributes_exist():
    cluster = Cluster.from_objects([testing.a_pod(), testing.a_node(), testing.a_claim("c"), testing.a_volume("v")])
    pod = cluster.pod("pod")
    values = (pod, pod.spec, cluster.node("node"), cluster.claim("c"), cluster.volume("v"))
    for value, row in zip(values, rows(PYTHON, "value"), strict=True):
        assert [name for name in names(row[1]) if not hasattr(value, name)] == []
