"""`plan --html`, read in a browser."""

import json
import random
import re

import pytest

from poolctl.testing import a_node, a_pod, a_taint, queued_pods
from tests.cli.running import dump, run
from tests.pages.browser import figures, hidden_columns, is_in_view, rows, search, spills_sideways
from tests.pages.picture import take_picture
from tests.pages.samples import MARKUP, a_config
from tests.support.gangs import a_gang, a_pod_template, a_request
from tests.support.processes import wait_for
from tests.support.reservations import a_capacity_group

NOW = "2026-01-02T00:00:00Z"


@pytest.fixture
def plan(tmp_path, visit):
    """Plans these objects, and returns the page and the JSON."""

    def planned(*objects, config=None, **options):
        flags = ["--from", "-", "--now", NOW, "-o", "json", "--html", tmp_path / "plan.html"]
        if config:
            (tmp_path / "pools.yaml").write_text(json.dumps(config))
            flags += "--config", tmp_path / "pools.yaml"
        result = run("plan", *flags, stdin=dump(*objects)).json
        return visit((tmp_path / "plan.html").as_uri(), **options), result

    return planned


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "plan.html"
    assert run("plan", "--demo", "--html", path).out == run("plan", "--demo").out
    return path


def tiles(page):
    return page.locator(".tiles > *").evaluate_all("all => all.map(each => [each.className, each.title])")


def test_the_demo_shows_what_its_json_says(demo, visit):
    page, result = visit(demo.as_uri()), run("plan", "--demo", "-o", "json").json
    before, after = (sum(group[size] for group in result["nodeGroups"]) for size in ("current", "target"))
    added, removed = len(result["newNodes"]), len(result["removeNodes"])
    assert figures(page)["Nodes"] == (f"{before} → {after}", f"{added} to add, {removed} to remove")
    costs = [float(each) for each in re.findall(r"[\d.]+", figures(page)["Cost per hour"][0])]
    assert costs == [result["cost"]["currentPerHour"], result["cost"]["targetPerHour"]]
    (stuck,) = result["unplaced"]
    page.click("#waiting >> text=2 other ways")
    first, *others = run("explain", "pod", stuck["pod"], "--demo", "-o", "json").json["changes"]
    changes = f"{first} 2 other ways or {' or '.join(others)}"
    assert rows(page, "waiting")[0][::4] == [stuck["pod"], f"{stuck['reason']} {stuck['message']} {changes}"]
    assert rows(page, "changes")[1][:4] == ["+ 1 node", "gpu-a", "on-demand g4dn.xlarge in us-east-1a", "$0.526"]
    assert [row[0] for row in rows(page, "pools") if not row[1]] == ["general", "batch", "gpu"]
    assert [kind for kind, _ in tiles(page)].count("new") == added

    for summary in page.locator(".node-lists > details > summary").all():
        summary.click()
    fates = {
        each["name"]: f"{each['reason']} {each['message']}" for each in result["keptNodes"] + result["removeNodes"]
    }
    shown = {row[0]: row[-1] for row in rows(page, "nodes")}
    assert {name: text[: len(fates[name])] for name, text in shown.items()} == fates
    (hold,) = run("explain", "node", "batch-a-1", "--demo", "-o", "json").json["holds"]
    assert hold["change"] in shown["batch-a-1"]


def test_the_same_input_gives_the_same_bytes(demo, tmp_path):
    run("plan", "--demo", "--html", tmp_path / "again.html")
    assert (tmp_path / "again.html").read_bytes() == demo.read_bytes()


_WORST_CONTRAST = """() => {
  const canvas = document.createElement('canvas').getContext('2d', {willReadFrequently: true});
  const pixel = colour => {
    canvas.clearRect(0, 0, 1, 1); canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1);
    return [...canvas.getImageData(0, 0, 1, 1).data];
  };
  const linear = v => (v /= 255) <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4;
  const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
  const behind = e => (c => c[3] ? c : behind(e.parentElement))(pixel(getComputedStyle(e).backgroundColor));
  const written = [...document.body.querySelectorAll('*')].filter(e => e.firstChild?.nodeValue?.trim());
  const ratios = written.map(e => light(pixel(getComputedStyle(e).color)) / light(behind(e)));
  return [Math.min(...ratios.map(r => Math.max(r, 1 / r))), light(behind(document.body)) < 0.5];
}"""


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 390), ("light", 920)])
def test_text_is_legible_in_light_and_dark_and_fits_the_window(demo, visit, scheme, width):
    page = visit(demo.as_uri(), color_scheme=scheme, width=width)
    contrast, is_dark = page.evaluate(_WORST_CONTRAST)
    assert contrast >= 4.5
    assert is_dark == (scheme == "dark")
    page.click("#nodes summary")
    assert not spills_sideways(page)
    assert hidden_columns(page) == []


def test_on_a_phone_each_cell_is_labelled_with_its_column(demo, visit):
    page = visit(demo.as_uri(), width=390)
    labels = "cells => cells.map(cell => [getComputedStyle(cell, '::before').content, cell.innerText]).slice(1)"
    assert dict(page.locator("#changes tbody tr").first.locator("td").evaluate_all(labels))['"Per hour"'] == "$0.68"
    assert dict(page.locator("#pools .group").first.locator("td").evaluate_all(labels))['"Per node"'] == "$0.384"


def test_among_200_nodes_a_node_and_a_waiting_pod_are_found_by_name(plan):
    page, _ = plan(
        *(a_node(f"node-{n}", group="a") for n in range(200)),
        *(a_pod(f"app-{n}-{copy}", node=f"node-{n}", cpu=2) for n in range(200) for copy in "ab"),
        *queued_pods(21, "late", cpu=3),
        config=a_config(group={"maxSize": 200}),
    )
    (node,) = search(page, "node/NODE-117")
    assert node[-1].endswith("2 pods default/app-117-a default/app-117-b")
    assert search(page, "app-117-b")[0][0] == "node-117"
    (waiting,) = search(page, "late-20")
    assert waiting[0].startswith("default/late 21 pods default/late-20 ")
    assert waiting[-1].startswith("MaxSize")
    assert "raise the maxSize of node group a from 200 to at least 201" in waiting[-1]
    assert (search(page, "nothing-like-it"), page.inner_text("#found")) == ([], "No node or pod matches.")


def test_a_link_to_a_node_outlasts_the_arrival_of_others(plan, tmp_path):
    nodes = [a_node(f"node-{n}", group="a") for n in range(10, 70)]
    page, _ = plan(*nodes, config=a_config())
    page.click('.tiles a[title^="node-42:"]')
    page.wait_for_selector("tr:target")
    plan(*(a_node(f"node-0{n}", group="a") for n in range(10)), *nodes, config=a_config())
    page.reload()
    wait_for(lambda: is_in_view(page, "tr:target"), "the node's row")
    assert (page.inner_text("tr:target td"), len(tiles(page))) == ("node-42", 70)


def test_long_names_are_whole_and_long_lists_open(plan):
    names = [f"gke-production-europe-west4-general-purpose-pool-7f3a9c1e-{end}" for end in ("x1zq", "x1zr")]
    page, _ = plan(
        *(a_node(name, group="a", unschedulable=True) for name in names),
        *(a_pod(f"{name}-0", owner=f"StatefulSet/{name}") for name in ("api", "bus", "cdn", "dns", "etl", "ftp")),
        config=a_config(),
    )
    whole = "all => all.filter(name => name.scrollWidth <= name.clientWidth).map(name => name.innerText)"
    assert page.locator(".tiles a b").evaluate_all(whole) == names
    assert "default/ftp" not in page.inner_text("#changes")
    page.click("#changes >> text=and 3 more")
    assert "default/ftp (1 pod)" in page.inner_text("#changes")


@pytest.mark.parametrize("count", [2, 60])
def test_in_the_dark_even_an_empty_nodes_tile_has_its_legends_colour(plan, count):
    nodes = (a_node(f"node-{n}", group="a") for n in range(count))
    page, _ = plan(*nodes, a_pod(node="node-0", owner=None), config=a_config(), color_scheme="dark")
    outline = "each => [getComputedStyle(each).borderTopColor, getComputedStyle(each).borderTopWidth]"
    tile, key = (
        [page.locator(f"{where} .{kind}").first.evaluate(outline) for kind in ("stays", "unneeded")]
        for where in (".tiles", ".legend")
    )
    assert tile == key
    assert tile[0] != tile[1]


def test_nodes_are_ordered_by_their_fullest_resource_and_coloured_by_their_fate(plan):
    page, _ = plan(
        *(a_node(name, group="a") for name in ("empty", "half", "memory")),
        a_node("retired", group="a", labels={"poolctl.io/removable": "true"}),
        a_node("sick", group="a", ready=False, ready_changed="2026-01-01T23:59:00Z"),
        a_node("foreign", taints=[a_taint("other")]),
        a_pod("one", node="half", cpu=2, owner=None),
        a_pod("two", node="memory", cpu=1, memory="12Gi", owner=None),
        a_pod("done", node="half", cpu=2, phase="Succeeded"),
        config=a_config(group={"provider": {"type": "simulated", "targetSize": 6}}, pool={"maxConcurrentDrains": 5}),
    )
    assert [(kind, title.partition(";")[0]) for kind, title in tiles(page)] == [
        ("stays", "memory: 12Gi of 16Gi memory"),
        ("stays", "half: 2 of 4 cpu"),
        ("unneeded", "empty: 0 of 4 cpu"),
        ("leaving", "retired: 0 of 4 cpu"),
        ("broken", "sick: 0 of 4 cpu"),
        ("ordered", "ordered, and not registered yet"),
        ("stays", "foreign: 0 of 4 cpu"),
    ]
    assert figures(page)["Nodes"] == ("6 → 5", "1 ordered, 1 to remove; 1 more in no group")
    assert figures(page)["Estimated cost per hour"][0].startswith("$")


def test_reservations_show_use_borrowing_overflow_and_what_they_lack(plan):
    groups = [
        {"name": "checkout", "pool": "main", "count": 3, "resources": {"cpu": 1}},
        {"name": "huge", "pool": "main", "count": 2, "resources": {"cpu": 64}},
        {"name": "tight", "pool": "main", "count": 1, "resources": {"cpu": "500m"}},
    ]
    page, _ = plan(
        a_node("one", group="a"),
        a_pod("member", node="one", cpu=1, labels={"poolctl.io/capacity-group": "checkout"}),
        *queued_pods(2, "extra", node="one", cpu="500m", labels={"poolctl.io/capacity-group": "tight"}),
        a_pod("borrower", node="one", cpu="1500m", priority=-100),
        config=a_config(machine={"pricePerHour": 1}, capacityGroups=groups),
    )
    huge, checkout, tight = rows(page, "reservations")
    assert huge[0].startswith("huge lacks 2 slots needs 64 cpu")
    assert checkout == ["checkout", "main", "1 of 3 cpu", "1.5 cpu", "-", "2 of 3", "$0.50/h"]
    assert tight[2:5] == ["0.5 of 0.5 cpu", "-", "0.5 cpu in elastic room"]
    assert "huge cannot be met" in page.inner_text("#warnings")


def test_gangs_teams_reservations_and_device_claims_are_shown(plan):
    page, _ = plan(
        a_pod_template(),
        a_request("train", 2),
        *a_gang("huge", 9),
        a_capacity_group(),
        a_capacity_group("greedy", count=500),
        a_pod("infer", cpu=1, resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}]),
        config=a_config(group={"maxSize": 5}, pool={"teamReservations": {"maxPerNamespace": {"cpu": 16}}}),
    )
    gangs = {row[0]: (row[2], row[3].split()[0]) for row in rows(page, "gangs")}
    assert gangs == {"default/train": ("0 of 2", "Provisioning"), "default/huge": ("0 of 9", "Waiting")}
    assert "room for ProvisioningRequest default/train" in page.inner_text("#changes")
    kept, refused = rows(page, "reservations")
    assert (kept[0].split()[0], refused[0], refused[1].split()[0]) == ("shop/pay", "shop/greedy", "OverCeiling")
    assert search(page, "infer")[0][2] == "1 cpu device claim one-gpu"


def test_markup_in_names_labels_and_messages_stays_text(plan):
    labels = {"topology.kubernetes.io/zone": MARKUP, "node.kubernetes.io/instance-type": MARKUP}
    page, result = plan(
        a_node(f"node{MARKUP}", pool=MARKUP, group=MARKUP, labels=labels, allocatable={f"x/gpu{MARKUP}": 1}),
        a_pod(f"bare{MARKUP}", node=f"node{MARKUP}", owner=None, requests={f"x/gpu{MARKUP}": 1}),
        a_pod("picky", namespace=MARKUP, nodeSelector={"disk": MARKUP}),
        a_pod("mirrored\u202e\x00" + "w" * 200, owner=None, cpu=1),
        width=400,
    )
    page.click(".tiles a")
    page.wait_for_selector("tr:target .names")
    (node,) = rows(page, "nodes")
    assert node[0] == f"node{MARKUP}"
    assert node[-1].startswith("{reason} {message}".format(**result["keptNodes"][0]))
    assert node[-1].endswith(f"1 pod default/bare{MARKUP}")
    assert search(page, f"bare{MARKUP}") == [node]
    assert (page.locator("img, [onerror]").count(), page.locator("script").count()) == (0, 1)
    assert tiles(page)[0][1].startswith(f"node{MARKUP}: 1 of 1 x/gpu{MARKUP}")
    picky, mirrored = rows(page, "waiting")
    assert picky[0] == f"{MARKUP}/picky"
    assert mirrored[0].startswith("default/mirrored\\u202e\\x00w")
    assert MARKUP in page.inner_text("#pools")
    assert not spills_sideways(page)


def test_an_empty_cluster_says_so(plan):
    page, _ = plan(config=a_config() | {"pools": []})
    for sentence in ("There are no nodes.", "No pod is waiting.", "poolctl manages no node."):
        assert sentence in page.inner_text("main")


def test_any_of_five_thousand_nodes_is_one_click_away(plan):
    sizes = random.Random(0).choices(range(100, 4000, 100), k=5000)
    config = a_config(pool={"scaleDown": "never"})
    config["pools"][0]["nodeGroups"] += [{"name": f"unused-{n}", "machineType": "small"} for n in range(100)]
    page, _ = plan(
        *(a_node(f"node-{n}", group="a") for n in range(5000)),
        *(a_pod(f"pod-{n}", node=f"node-{n}", cpu=f"{size}m") for n, size in enumerate(sizes)),
        *(a_pod(f"job-{n}", owner=f"Job/team-{n}-job", cpu=64) for n in range(2100)),
        config=config,
    )
    assert page.evaluate("document.documentElement.scrollHeight") < 3 * page.viewport_size["height"]
    assert len(tiles(page)) == 5000
    assert "InsufficientResource · 2,100" in page.inner_text("#waiting")
    assert "lower its cpu request to 4" in search(page, "job-2099")[0][-1]
    assert rows(page, "pools")[-1] == ["100 empty node groups"]

    page.keyboard.press("Escape")
    page.click('.tiles a[title^="node-4321:"]')
    page.wait_for_function("() => document.querySelector('tr:target')?.checkVisibility()")
    assert page.inner_text("tr:target").split()[:4] == ["node-4321", "active", "1", f"{sizes[4321] / 4000:.0%}"]


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        pytest.param("missing/plan.html", "there is no folder", id="no-folder"),
        pytest.param(".", "is not a file", id="a-folder"),
        pytest.param("dump.json", "is also an input", id="the-dump"),
        pytest.param("x" * 300, "name too long", id="too-long"),
    ],
)
def test_a_bad_path_is_refused_and_nothing_is_lost(tmp_path, target, cause):
    (tmp_path / "dump.json").write_text(dump(a_node()))
    result = run("plan", "--from", tmp_path / "dump.json", "--html", tmp_path / target)
    assert (result.code, result.out) == (2, "")
    assert cause in result.err
    assert (tmp_path / "dump.json").read_text() == dump(a_node())


def test_the_readmes_picture_can_be_remade(browser, tmp_path):
    take_picture(browser, tmp_path / "plan.png")
    assert 10_000 < (tmp_path / "plan.png").stat().st_size < 200_000
