"""CEL selectors, with and without the library, and the search for devices."""

from itertools import combinations, product
from random import Random

import pytest

from poolctl.kube.decode import decode_object
from poolctl.snapshot.devices import cel, selectors
from poolctl.snapshot.devices.search import Option, Problem, Request, allocate
from poolctl.testing import a_pod
from poolctl.testing.devices import GPU_DRIVER, a_device, a_device_claim, a_device_class, a_device_request, a_slice
from tests.planner.plans import LONG_AGO, added, kept, member, planned, removed

OWN = f'device.attributes["{GPU_DRIVER}"]'
DEVICES = [
    a_device("a", model="x", n=1, on=True),
    a_device("b", model="y", n=True),
    a_device("c", model={"version": "1.0.0"}),
]
CONTENT = decode_object(a_slice("node", DEVICES), "ResourceSlice.resource.k8s.io").content


def test_plain_comparisons_are_read_as_the_library_reads_them():
    names = ["device.driver", f"{OWN}.model", f"{OWN}['n']", f"{OWN}.on", "device.attributes['other'].model"]
    constants = [f"'{GPU_DRIVER}'", '"x"', '"1.0.0"', "1", "true", "false"]
    comparisons = [" ".join(each) for each in product(names, ("==", "!="), constants)]
    random = Random(0)
    for expression in (*comparisons, *(" &&\n".join(random.sample(comparisons, 2)) for _ in range(150))):
        ours, theirs = selectors._plain(expression), cel.compiled(expression)
        for device in CONTENT.devices:
            answers = [each(GPU_DRIVER, device) for each in (ours, theirs)]
            assert len({"error" if isinstance(each, str) else each for each in answers}) == 1, expression


def plan_with(selector, **device):
    def pod(name, **options):
        return a_pod(
            name, created=LONG_AGO, resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "t"}], **options
        )

    nodes = [each for name in "ab" for each in (member(name), a_slice(name, [a_device("d", model="x") | device]))]
    claim = a_device_claim("t", a_device_request("gpu", selector), template=True)
    return planned([a_device_class(), claim, *nodes, pod("running", node="a"), pod("first"), pod("second")])


@pytest.fixture
def plain_install(monkeypatch):
    monkeypatch.setattr(selectors, "find_spec", lambda name: None)
    selectors._compiled.cache_clear()
    yield
    selectors._compiled.cache_clear()


@pytest.mark.usefixtures("plain_install")
def test_without_the_extra_only_plain_comparisons_buy():
    assert added(plan_with(f"device.driver == '{GPU_DRIVER}' && {OWN}.model == 'x'")) == {"small": 1}
    plan = plan_with(f"{OWN}.model.startsWith('x')")
    assert (added(plan), kept(plan)["a"]) == ({}, "NotModelled")
    assert "pip install 'poolctl[cel]'" in plan.unplaced[0].message


DOUBLING = "".join(f"cel.bind(v{n + 1}, v{n} + v{n}, " for n in range(25))
REFUSED = {
    "long": (f"{OWN}.model == '{'x' * 11_000}'", "more than 10,240 characters"),
    "loops": ("[1,2].all(a, [1,2].all(b, [1,2].all(c, [1,2].all(d, true))))", "too long"),
    "loops behind comments": (
        "[1,2].all//\n(a, [1,2].all//\n(b, [1,2].all//\n(c, [1,2].all//\n(d, true))))",
        "too long",
    ),
    "doubling": (f"cel.bind(v0, 'x', {DOUBLING} v25 == ''{')' * 26}", "too long"),
    "squaring": ("'aaaa'" + ".replace('a', 'aaaaaaaa')" * 12 + " == ''", "too long"),
    "deep": ("(" * 500 + "true" + ")" * 500, "cannot compile"),
    "unknown function": ("isURL('x')", "undeclared reference to 'isURL'"),
    "broken": ("device.driver ==", "cannot compile"),
}


@pytest.mark.parametrize(("selector", "words"), REFUSED.values(), ids=list(REFUSED))
def test_a_selector_that_cannot_be_evaluated_buys_nothing_and_keeps_its_node(selector, words):
    plan = plan_with(selector)
    assert (added(plan), "a" in removed(plan), {each.reason for each in plan.unplaced}) == ({}, False, {"NotModelled"})
    assert words in plan.unplaced[0].message


@pytest.mark.parametrize("feature", [{"allowMultipleAllocations": True}, {"consumesCounters": [{"counterSet": "a"}]}])
def test_a_device_feature_that_is_not_modelled_is_named(feature):
    plan = plan_with("true", **feature)
    assert (added(plan), kept(plan)["a"]) == ({}, "NotModelled")
    assert next(iter(feature)) in plan.unplaced[0].message


def first_by_brute_force(problem, taken):
    def ways(option):
        bits = [1 << n for n in range(6) if option.candidates >> n & 1]
        return [(option, sum(each)) for each in combinations(bits, option.amount)]

    for choice in product(*([way for option in each.options for way in ways(option)] for each in problem.requests)):
        masks = [mask for _, mask in choice]
        matched = sum(mask for option, mask in choice if option.matches)
        apart = sum(each.bit_count() for each in (taken, *masks)) == (taken + sum(masks)).bit_count()
        if apart and any(not matched & ~each for each in problem.matches[0]):
            return (sum(masks),)
    return None


def test_the_search_finds_the_first_solution_that_there_is():
    random, solved = Random(0), 0
    for _ in range(400):

        def option():
            return Option(
                random.getrandbits(6) | random.getrandbits(6), random.randint(1, 2), False, (0,) * random.randint(0, 1)
            )

        requests = tuple(Request(0, (option(), option())[: random.randint(1, 2)]) for _ in range(random.randint(1, 3)))
        half, taken = random.getrandbits(6), random.getrandbits(6) & random.getrandbits(6)
        problem = Problem(1, requests, ((half, 0b11111 & ~half),))
        assert allocate(problem, taken) == first_by_brute_force(problem, taken)
        solved += allocate(problem, taken) is not None
    assert 100 < solved < 350


def test_a_search_with_no_end_in_sight_gives_up():
    random = Random(0)
    requests = tuple(
        Request(n, (Option(random.getrandbits(31) | random.getrandbits(31), 1, False, ()),)) for n in range(32)
    )
    assert allocate(Problem(32, requests, ()), 0) is None
