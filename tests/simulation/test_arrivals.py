import pytest

from poolctl.model.errors import InputError
from poolctl.model.times import parse_time
from poolctl.simulation.arrivals import reading
from poolctl.simulation.workload import DEFAULT_ORIGIN
from poolctl.tables import table
from tests.simulation.replays import a_row, as_csv, read

CLEAN = "name,start,duration,cpu,memory\nweb,0,90,0.5,1Gi\njob,5400,600,2,1536Mi\n"


def facts(workload):
    return [
        (each.pod.name, each.start - workload.start, each.duration, dict(each.pod.spec.requests))
        for each in workload.arrivals
    ]


def refusal(content, origin=None):
    with pytest.raises(InputError) as caught:
        read(content, origin)
    return str(caught.value)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param("\ufeff" + CLEAN.replace("\n", "\r\n"), id="windows"),
        pytest.param(CLEAN.replace("\n", "\r"), id="old-mac"),
        pytest.param(CLEAN.replace(",", ";").replace(".", ","), id="semicolons-and-decimal-commas"),
        pytest.param(CLEAN.replace(",", "\t"), id="tabs"),
        pytest.param(CLEAN.replace(",", " | "), id="bars"),
        pytest.param("sep=;\n" + CLEAN.replace(",", ";"), id="separator-hint"),
        pytest.param("Pods by start time, March,,,\n\n" + CLEAN, id="title"),
        pytest.param(CLEAN.replace("\n", "\n\n,,,,\n# note\n"), id="empty-rows-and-comments"),
        pytest.param(CLEAN.replace("\n", ",,\n"), id="empty-columns"),
        pytest.param(CLEAN.replace("job", CLEAN.split()[0] + "\njob"), id="joined-files"),
        pytest.param(
            'Pod Name, Start Time, DURATION, CPUs, "Memory"\n'
            "web, 0s, 1m30s, 500m, 1 GiB\njob, 1:30:00, 10 min, 2 cores, 1.5gi",
            id="typed",
        ),
        pytest.param(
            "name,start (h),Duration (min),cpu_milli,memory_mib\nweb,0,1.5,500,1024\njob,1.5,10,2000,1536",
            id="units-in-headings",
        ),
        pytest.param(
            "name,start,scheduled,end,cpu,memory\nweb,0,,90,0.5,1Gi\njob,5400,5500,6100,2,1536Mi", id="a-trace"
        ),
    ],
)
def test_a_file_as_people_save_it(content):
    assert facts(read(content)) == [
        ("web", 0, 90, {"cpu": 500, "memory": 2**30}),
        ("job", 5400, 600, {"cpu": 2000, "memory": 1536 * 2**20}),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-25T14:30:00Z",
        "2026-03-25 14:30",
        "2026-03-25t16:30:00+02:00",
        "2026-03-25 14:30:00 +0000 UTC",
        "2026/3/25 14:30",
        "25/03/2026 14:30",
        "3/25/26 2:30 PM",
        "25.03.2026 14:30:00",
        "25-Mar-2026 14:30",
        "March 25, 2026 2:30 pm",
        "Wed, 25 Mar 2026 16:30:00 GMT+2",
        "1774449000",
    ],
)
def test_dates(text):
    assert read(as_csv([a_row(start=text)])).start == parse_time("2026-03-25T14:30:00Z")


@pytest.mark.parametrize(("other", "first"), [("13/02/2026", "2026-02-01"), ("02/13/2026", "2026-01-02")])
def test_one_date_shows_the_order_of_all(other, first):
    assert read(as_csv([a_row(start="01/02/2026"), a_row(start=other)])).start == parse_time(first)


def test_times_without_a_date_count_from_the_origin():
    assert read(as_csv([a_row(start="1h")])).arrivals[0].start == DEFAULT_ORIGIN + 3600
    assert read(as_csv([a_row(start="1h")]), 1000.0).arrivals[0].start == 4600
    assert "--now does not apply" in refusal(as_csv([a_row(start="2026-01-01")]), 1000.0)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"start": "01/02/2026"}, "start: '01/02/2026': the file does not show whether the day or the month"),
        ({"start": "2026-01-02 10:00 CST"}, "write an offset"),
        ({"start": "March 5"}, "lacks a day, month or year"),
        ({"start": "8:30"}, "could be hours or minutes"),
        ({"start": "#N/A"}, "is not a time"),
        ({"duration": "NaN"}, "not a duration"),
        ({"start": "soon"}, "is not a time"),
        ({"start": -5}, "below zero"),
        ({"start": 1774449000000}, "end the heading in _ms"),
        ({"start": ""}, "start: has no value"),
        ({"start": 100, "end": 50}, "before the pod's start"),
        ({"end": 50, "duration": 50}, "give only one"),
        ({"end": "2026-01-01"}, "is a date, but"),
        ({"duration": "1,500"}, "could be 1.5 or 1500"),
        ({"duration": "inf"}, "not a duration"),
        ({"cpu": "lots"}, "cpu: 'lots' is not an amount of cpu"),
        ({"cpu": "-1"}, "not an amount of cpu"),
        ({"cpu": "1e99"}, "cpu: "),
        ({"memory": 4}, "write a unit, like 4Gi"),
        ({"memory": "512m"}, "write Mi or M"),
        ({"gpu": 0.5}, "not a whole number"),
        ({"count": "1.000"}, "could be 1 or 1000"),
        ({"count": 10**9}, "not a whole number from 0 to 500,000"),
        ({"spread": "rack"}, "neither zone nor host"),
        ({"evictable": "maybe"}, "neither true nor false"),
        ({"nodeSelector": "ssd"}, "not a list of labels"),
        ({"app": "x" * 2000}, "limit of 1,000 characters"),
    ],
)
def test_a_bad_cell_is_named_with_its_line(cells, message):
    found = refusal(as_csv([a_row(**cells)]))
    assert "pods.csv:2: " in found
    assert message in found


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("start,cpu,memory\n", "a header but no rows"),
        ("0,1,1Gi\n", "have no header such as"),
        ("start,cpu,memroy\n0,1,1Gi", "there is no column memory; it has 'start', 'cpu', 'memroy'"),
        ("start,cpu,cores,memory\n0,1,1,1Gi", "'cpu' and 'cores' both give the cpu"),
        ("start,cpu,memory\n0,0,5,1Gi", ":2: has more cells than the header's 3"),
        ("start,cpu,memory,count\n0,1,1Gi,5\n0,1,1Gi", ":3: has only 3 of the header's 4 cells"),
        ('start,cpu,memory\n0,1,1Gi\n0,"1,1Gi\n0,1,1Gi', ":3: is not CSV from here on"),
        ("start,cpu,memory\n0,1,1Gi\nTotal,1,1Gi", ":3: start: 'Total' is not a time"),
        ("start;cpu;memory\n1.500;1;1Gi", "could be 1.5 or 1500"),
        ("start,cpu,memory\n46027.375,1,1Gi", "a spreadsheet's day numbers"),
        (CLEAN.encode("utf-16"), "save it as 'CSV UTF-8'"),
        ("start,cpu,memory\n2000d,1,1Gi", "past the limit of 1,000"),
        ("start,cpu,memory,count\n" + "0,1,1Gi,300000\n" * 2, ":3: passes the limit of 500,000 pods"),
        ("start,cpu,memory" + ",x" * 200, "the limit of 200"),
        ("start,cpu,memory\n" + "x,1,1Gi\n" * 50, "the rows after line 11 were not read"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(content, message):
    assert message in refusal(content)


@pytest.mark.parametrize(
    ("module", "limit", "value", "rest", "message"),
    [
        (table, "MAX_BYTES", 2**20, "\n" * 2**20, "larger than the limit of 1 MiB"),
        (table, "MAX_LINES", 100, "\r" * 100, "more lines than the limit of 100"),
        (reading, "MAX_PODS", 20, "x,1,1Gi\n" * 21, ":22: passes the limit of 20 rows"),
    ],
    ids=["bytes", "lines", "rows"],
)
def test_a_file_past_a_limit_is_refused_before_its_cells_are_read(monkeypatch, module, limit, value, rest, message):
    monkeypatch.setattr(module, limit, value)
    assert message in refusal("start,cpu,memory\n" + rest)


def test_unknown_columns_are_noted_with_the_likely_meaning():
    assert read("start,cpu,memory,durtion,team\n0,1,1Gi,5,a").notes == (
        "Columns that were not read: durtion (did you mean 'duration'?), team.",
    )


def test_thousands_separators_that_have_one_reading():
    [arrival] = read("start;cpu;memory_mib\n1.234.567;0,25;16 384").arrivals
    assert arrival.start - DEFAULT_ORIGIN == 1234567
    assert arrival.pod.spec.requests == {"cpu": 250, "memory": 16 * 2**30}
