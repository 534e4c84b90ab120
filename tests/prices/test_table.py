"""`--prices FILE`."""

import pytest

from poolctl.model.errors import InputError
from poolctl.prices.table import read_price_table
from poolctl.testing import a_node
from tests.cli.running import run


@pytest.fixture
def read(tmp_path):
    def written(text):
        (tmp_path / "prices.csv").write_text(text, newline="")
        return [
            (q.name, q.per_hour, q.capacity_type, q.place) for q in read_price_table(tmp_path / "prices.csv").quotes
        ]

    return written


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("name,usd_per_hour\nm6i.8xlarge,1.536\n", id="clean"),
        pytest.param("\ufeffname;usd_per_hour\r\nm6i.8xlarge;1,536\r\n;\r\n", id="european"),
        pytest.param("name,usd_per_hour\nm6i.8xlarge,1.536\nTotal,1.536\n", id="total"),
        pytest.param("name;usd_per_hour;allocatable_cpu_milli\nm6i.8xlarge;1,536;31.850\n", id="thousands"),
        pytest.param("name;usd_per_hour\nm6i.8xlarge;1.536\n", id="semicolons-and-points"),
        pytest.param('Our prices,,\n\nInstance Type,Note,USD per hour\n m6i.8xlarge ,"a, b", $1.5360 \n', id="titled"),
        pytest.param("name\tusd_per_hour\nm6i.8xlarge\t1,536 USD\nm6i.8xlarge\t1.536E+00\n", id="repeated"),
    ],
)
def test_a_table_as_people_save_it(read, text):
    assert read(text) == [("m6i.8xlarge", 1.536, "on-demand", "")]


def test_places_and_spot_prices(read):
    text = "name,usd_per_hour,Capacity type,zone,region,spot_usd_per_hour\n"
    text += "a,1,,,eu-west-1,0.4\na,0.3,SPOT,eu-west-1a,eu-west-1,\n"
    assert read(text) == [
        ("a", 1, "on-demand", "eu-west-1"),
        ("a", 0.4, "spot", "eu-west-1"),
        ("a", 0.3, "spot", "eu-west-1a"),
    ]


@pytest.mark.parametrize("cell", ["", "#N/A", "n/a", "-", "-0.1", "nan", "inf", "1e99", "€0.30", "free", "2"])
def test_a_row_that_cannot_be_read_is_named(read, cell):
    with pytest.raises(InputError, match=r"prices\.csv:4: b: "):
        read(f"name,usd_per_hour\na,1\nb,1\nb,{cell}\n")


def test_every_bad_row_is_counted(read):
    with pytest.raises(InputError) as caught:
        read("name,usd_per_hour\n" + "".join(f"m{n},?\n" for n in range(25)))
    assert (len(caught.value.lines), caught.value.lines[-1][-16:]) == (11, "and 15 more rows")


def test_every_command_that_plans_takes_it(on, tmp_path):
    (table := tmp_path / "prices.csv").write_text("name,usd_per_hour\nm,0.25\n")
    poolctl = on(None, [a_node("n", machine_type="m")])
    assert poolctl("--prices", table, "plan", "-o", "json").json["cost"]["currentPerHour"] == 0.25
    assert poolctl("status", "--prices", table, "-o", "json").json["costPerHour"] == 0.25
    assert poolctl("explain", "node", "n", "--prices", table, "-o", "json").json["pricePerHour"] == 0.25
    assert run("prices", "--prices", table, "-o", "json").json["prices"][0]["perHour"] == 0.25
    assert "also an input" in poolctl("cost", "--prices", table, "--html", table).err


def test_a_replay_is_billed_by_it(tmp_path):
    (tmp_path / "prices.csv").write_text("name,usd_per_hour\nm,2\n")
    (tmp_path / "pods.csv").write_text("start,duration,cpu,memory\n0,2h,1,1Gi\n")
    (tmp_path / "pools.yaml").write_text(
        "{apiVersion: poolctl.io/v1, kind: AutoscalerConfig,"
        " machineTypes: [{name: m, allocatable: {cpu: 4, memory: 8Gi}}],"
        " pools: [{name: p, nodeGroups: [{name: g, machineType: m, minSize: 1}]}]}"
    )
    given = [tmp_path / "pods.csv", "--config", tmp_path / "pools.yaml", "--prices", tmp_path / "prices.csv"]
    cost = run("simulate", *given, "--for", "1h", "--discount", "25%", "-o", "json").json["runs"][0]["cost"]
    assert cost["total"] == pytest.approx(1.5, rel=0.01)
