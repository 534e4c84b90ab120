"""`poolctl prices` against stand-ins for the services, and what later commands make of its cache."""

import json
import time
from types import SimpleNamespace

import pytest

from poolctl.prices import cache, fetching
from poolctl.prices.services import Market
from tests.cli.running import run
from tests.cost.clouds import aks, eks, gke
from tests.prices.services import KEY

MARKETS = [
    Market("aws", "us-east-1"),
    Market("aws-spot", "us-east-1"),
    Market("azure", "westeurope"),
    Market("google", "us-central1"),
]
each_market = pytest.mark.parametrize("market", MARKETS, ids=lambda each: each.service)


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    for module in ("botocore.endpoint", "urllib3.util.retry"):
        monkeypatch.setattr(f"{module}.time", SimpleNamespace(sleep=lambda _: None, time=time.time))


def shown(result):
    return {(each["name"], each["place"]): (each["perHour"], each["source"]) for each in result.json["prices"]}


def test_aws_prices_by_region_and_spot_by_zone(services, on):
    prices = shown(on(None, eks())("prices", "-o", "json"))
    assert prices["m6i.2xlarge", "us-east-1c"] == (0.384, "aws")
    assert prices["c6i.xlarge", "us-east-1a"] == (0.061, "aws-spot")
    assert prices["c6i.xlarge", "us-east-1b"] == (0.074, "aws-spot")
    region = shown(run("prices", "--cloud", "aws", "--region", "us-east-1", "-o", "json"))
    assert region["m6i.metal", "us-east-1"] == (6.144, "aws")
    assert ("p5e.48xlarge", "us-east-1") not in region


def test_azure_prices_are_the_latest_for_linux(services, on):
    prices = shown(on(None, aks())("prices", "-o", "json"))
    assert prices["Standard_D8s_v5", "westeurope-1"] == (0.46, "azure")
    assert prices["Standard_D4s_v5", "westeurope-2"] == (0.041, "azure")


def test_google_prices_are_summed_from_cores_memory_and_whole_gpus(services, on):
    prices = shown(on(None, gke())("prices", "-o", "json"))
    assert prices["n2-standard-8", "us-central1-f"] == (0.388472, "google")
    assert prices["e2-standard-4", "us-central1-a"] == (0.044, "google")
    assert prices["n1-standard-4", "us-central1-a"] == (0.539999, "google")
    parts = cache.load(MARKETS[3])
    quotes = {
        each.name: each.per_hour for each in cache.for_planning([parts], ["n2-custom-6-20480", "z9-odd"])[0].quotes
    }
    assert (quotes["n2-custom-6-20480"], quotes["nvidia-tesla-a100"]) == (0.286, pytest.approx(2.933908))
    assert "z9-odd" not in quotes


@each_market
@pytest.mark.parametrize("fault", ["throttle", "fail"])
def test_a_refused_page_is_asked_for_again(services, market, fault):
    whole, pages = market.fetch(30).quotes, len(services.calls)
    assert pages > 1
    services.fault = lambda number: fault if number in (pages + 2, pages + 3) else None
    assert market.fetch(30).quotes == whole
    assert len(services.calls) == 2 * pages + 2


@each_market
@pytest.mark.parametrize("fault", ["throttle", "fail", "deny", "garble", "hang"])
def test_a_list_that_breaks_off_is_not_used(services, market, fault):
    services.fault = lambda number: fault if number > 1 else None
    with pytest.raises(fetching.PriceError) as caught:
        market.fetch(0.1 if fault == "hang" else 30)
    assert KEY not in str(caught.value)
    assert len(services.calls) <= 6


@each_market
def test_endless_pages_end(services, market, monkeypatch):
    monkeypatch.setattr(fetching, "MAX_PAGES", 9)
    services.fault = lambda _: "repeat"
    with pytest.raises(fetching.PriceError, match="more pages than the limit"):
        market.fetch(30)


@each_market
def test_progress_counts_pages(services, market):
    pages = []
    market.fetch(30, pages.append)
    assert (pages[:2], len(pages)) == ([1, 2], len(services.calls))


def test_other_commands_read_the_cache_and_contact_nothing(services, on):
    poolctl = on(None, aks())
    assert poolctl("plan", "-o", "json").json["cost"]["currentPerHour"] is None
    assert poolctl("cost", "-o", "json").json["estimatedPerHour"] > 0
    assert services.calls == []
    assert poolctl("prices").code == 0
    services.calls.clear()
    assert poolctl("plan", "-o", "json").json["cost"]["currentPerHour"] == 2.842
    assert poolctl("cost", "--discount", "10%", "-o", "json").json["totalPerHour"] == 2.566
    assert poolctl("prices").code == 0
    assert services.calls == []


@pytest.mark.parametrize(("flags", "variable"), [(["--offline"], ""), ([], "true")])
def test_prices_says_why_it_fetched_nothing(services, on, monkeypatch, flags, variable):
    monkeypatch.setenv("POOLCTL_OFFLINE", variable)
    notes = on(None, aks())("prices", *flags, "-o", "json").json["notes"]
    assert (notes[0].startswith("Nothing was fetched"), services.calls) == (True, [])


def test_a_service_that_is_down_leaves_the_last_prices(services, on):
    poolctl = on(None, aks())
    before = poolctl("prices", "-o", "json").json
    services.fault = lambda _: "fail"
    result = poolctl("prices", "--refresh", "-o", "json")
    assert (result.code, json.loads(result.out)) == (1, before)
    assert "azure in westeurope" in result.err
    assert "answered 500" in result.err


def test_spot_prices_that_are_denied_cost_no_on_demand_ones(services, on):
    services.fault = lambda number: "deny" if services.calls[number - 1] == "ec2" else None
    poolctl = on(None, eks())
    assert "DescribeSpotPriceHistory" in poolctl("prices").err
    cost = poolctl("cost", "-o", "json")
    assert shown(cost)["m6i.2xlarge", "us-east-1a"] == (0.384, "aws")
    assert shown(cost)["c6i.xlarge", "us-east-1a"] == (0.068, "estimate")
    assert any("40% of the on-demand" in note for note in cost.json["notes"])


@pytest.mark.parametrize("content", ["", '{"formatVersion": 2, "prices": 1}', '{"formatVersion": 1, "prices": {"sou'])
def test_a_cache_that_cannot_be_read_is_named_and_replaced(services, on, content):
    poolctl = on(None, aks())
    poolctl("prices")
    (file,) = cache.cache_folder().iterdir()
    file.write_text(content)
    result = poolctl("plan", "-o", "json")
    assert (result.json["cost"]["estimated"], file.name in result.err) == (True, True)
    poolctl("prices")
    assert not poolctl("plan", "-o", "json").json["cost"]["estimated"]


def test_a_snapshot_keeps_its_prices(services, on, tmp_path):
    poolctl = on(None, gke())
    poolctl("prices")
    wanted = poolctl("cost", "--discount", "5%", "-o", "json").json
    (tmp_path / "snapshot.yaml").write_text(poolctl("snapshot", "--discount", "5%", "-o", "yaml").out)
    next(cache.cache_folder().iterdir()).unlink()
    assert run("cost", "--from", tmp_path / "snapshot.yaml", "-o", "json").json == wanted
    assert not wanted["estimated"]


def test_fetched_sizes_suggest_a_type_of_the_same_architecture_that_is_not_burstable(services, on):
    poolctl = on(None, [each for each in eks() if not each["metadata"]["name"].startswith("web-7d9f8b6c5-5")])
    poolctl("prices")
    savings = [each for each in poolctl("cost", "-o", "json").json["savings"] if each["kind"] == "MachineType"]
    assert [(each["machineType"], each["perHour"]) for each in savings] == [("m6a.2xlarge", 0.084)]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["--cloud", "aws"], 2, "together"),
        (["--cloud", "azure", "--region", "../x' or '"], 2, "not a region's name"),
        (["--cloud", "azure", "--region", "nowhere"], 1, "lists no prices"),
        (["--cloud", "aws", "--region", "cn-north-1"], 1, "--prices"),
        (["--cloud", "google", "--region", "us-central1"], 1, "POOLCTL_GOOGLE_API_KEY"),
    ],
)
def test_mistakes_are_named(services, monkeypatch, arguments, code, words):
    monkeypatch.delenv("POOLCTL_GOOGLE_API_KEY")
    result = run("prices", *arguments)
    assert (result.code, words in result.err) == (code, True), result.err
