"""Choosing predicates by name."""

import pytest

from poolctl import InputError, NodePlugin, PluginError, Registry
from poolctl.config.schema import Predicates
from poolctl.predicates import builtin
from poolctl.testing import a_node, a_pod
from tests.predicates.tables import refusals

DEFAULTS = [each.name for each in (*builtin.DEFAULT_FILTERS, *builtin.DEFAULT_SCORES)]


class NeedsLabel(NodePlugin):
    def __init__(self, label_key: str = "ready"):
        self._key = label_key

    def check(self, pod, node):
        return None if self._key in node.labels else f"needs {self._key}"


def names(**settings):
    return [each.name for each in Registry.default().build(Predicates.model_validate(settings))]


def test_the_default_is_todays_scheduler():
    assert names() == DEFAULTS


def test_enabling_adds_and_disabling_removes():
    assert names(enable=["PodIsADuplicate"], disable=["SchedulingGates"]) == [*DEFAULTS[1:], "PodIsADuplicate"]


@pytest.mark.parametrize("name", builtin.SETS)
def test_a_set_stands_for_its_members(name):
    assert set(DEFAULTS) - set(names(disable=[name])) == {each.name for each in builtin.SETS[name]}
    assert names(enable=[name]) == DEFAULTS


def test_a_disabled_filter_refuses_nothing():
    assert refusals(a_pod(cpu=99), [a_node()], disable=["PodFitsResources"]) == {}


def with_args(name, **args):
    return {"enable": [{"name": name, "args": args}]}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"enable": ["PodIsDuplicate"]}, "enable: unknown predicate 'PodIsDuplicate'; did you mean 'PodIsADuplicate'"),
        ({"disable": ["podaffinity"]}, "disable: unknown predicate 'podaffinity'; did you mean 'PodAffinity'"),
        ({"enable": ["MaxVolumeCount"] * 2}, "'MaxVolumeCount' is listed twice"),
        ({"enable": ["HostName"], "disable": ["HostName"]}, "'HostName' is also under disable"),
        ({"enable": ["CheckNodeLabelPresence"]}, r"enable\[CheckNodeLabelPresence\].args.labels: .*required"),
        (with_args("CheckNodeLabelPresence", labels=[]), r"args.labels: "),
        (with_args("MaxVolumeCount", gcepd=1), "unknown key 'gcepd'; did you mean 'gcePd'"),
        (with_args("MaxVolumeCount", ebs=-1), "args.ebs: "),
        (with_args("MaxVolumeCount", ebs="many"), "args.ebs: "),
        (with_args("PodIsADuplicate", x=1), "unknown key 'x'"),
        (with_args("GeneralPredicates", x=1), "give them to one of HostName"),
    ],
)
def test_a_mistake_is_named(settings, message):
    with pytest.raises(InputError, match=f"^settings.predicates.*{message}"):
        names(**settings)


def test_all_mistakes_are_reported_at_once():
    with pytest.raises(InputError) as error:
        names(enable=["Nope", "CheckServiceAffinity"], disable=["Nada"])
    assert len(str(error.value).splitlines()) == 3


def test_a_users_registry_merges_in_and_takes_arguments():
    registry = Registry.default()
    registry.merge(Registry({"NeedsLabel": NeedsLabel}))
    nodes = [a_node("a", labels={"warm": ""}), a_node("b")]
    assert refusals(a_pod(), nodes, registry=registry) == {}
    assert refusals(a_pod(), nodes, registry=registry, **with_args("NeedsLabel", labelKey="warm")) == {
        "b": "RefusedByPlugin"
    }
    assert "NeedsLabel" not in Registry.default().names


@pytest.mark.parametrize("taken", ["PodFitsResources", "GeneralPredicates"])
def test_a_taken_name_is_refused_and_nothing_is_merged(taken):
    registry = Registry.default()
    with pytest.raises(PluginError, match=f"already registered as {taken}"):
        registry.merge(Registry({"Fresh": NeedsLabel, taken: NeedsLabel}))
    assert "Fresh" not in registry.names
