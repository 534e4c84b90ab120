import pytest

from poolctl.model.times import format_duration, parse_duration


@pytest.mark.parametrize(("text", "seconds"), [("0", 0), ("90s", 90), ("1h 30m", 5400), ("1.5h", 5400), ("500ms", 0.5)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "10", "-1s", "1M", "1h30", "soon"])
def test_a_duration_needs_its_units(text):
    with pytest.raises(ValueError, match="is not a duration"):
        parse_duration(text)


@pytest.mark.parametrize("seconds", [0, 59, 60, 3601, 90061])
def test_a_written_duration_reads_back(seconds):
    assert parse_duration(format_duration(seconds)) == seconds
