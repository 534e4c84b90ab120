import math
import random
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from poolctl.config.load import parse_config
from poolctl.config.policy import pool_policy
from poolctl.model.times import parse_time


def config_with(settings=None, **pool):
    pools = [{"name": "main", "nodeGroups": [{"name": "a"}], **pool}]
    return parse_config(
        {"apiVersion": "poolctl.io/v1", "kind": "AutoscalerConfig", "settings": settings, "pools": pools}
    )


def policy_at(time="2026-01-02T00:00Z", settings=None, **pool):
    config = config_with(settings, **pool)
    return pool_policy(config, config.pools[0], parse_time(time))


def test_defaults():
    policy = policy_at()
    assert (policy.min_size, policy.max_size, policy.headroom, policy.changes_at) == (0, None, None, math.inf)
    assert (policy.scale_down, policy.scale_down_after, policy.drain_timeout) == ("replace", 600, 900)
    assert (policy.auto_scaling_enabled, policy.minimum_scale_up_step, policy.minimum_saving) == (True, 1, 0.15)


def test_a_pool_overrides_settings_and_later_open_schedules_override_both():
    always = {"start": "@daily", "duration": "24h"}
    policy = policy_at(
        settings={"scaleDown": "empty", "scaleDownAfter": "1m", "drainTimeout": "2m", "evictableLocalVolumes": ["x"]},
        scaleDownAfter="0s",
        drainTimeout="3m",
        evictableLocalVolumes=[],
        schedules=[
            {**always, "drainTimeout": "4m", "minSize": 9},
            {**always, "drainTimeout": "5m", "maxSize": 4, "autoScalingEnabled": False},
            {"start": "0 12 * * *", "duration": "1h", "scaleDown": "never"},
        ],
    )
    assert (policy.scale_down, policy.scale_down_after, policy.drain_timeout) == ("empty", 0, 300)
    assert (policy.min_size, policy.max_size) == (4, 4)
    assert (policy.evictable_local_volumes, policy.auto_scaling_enabled) == ((), False)
    assert policy.changes_at == parse_time("2026-01-02T12:00Z")


@pytest.mark.parametrize(
    ("setting", "size", "limit"),
    [
        (None, 1, 1),
        (None, 30, 3),
        (None, 31, 4),
        (None, 5000, 10),
        ("10%", 5000, 500),
        ("7%", 100, 7),
        (3, 1, 3),
        (0, 9, 0),
    ],
)
def test_drain_limit(setting, size, limit):
    assert policy_at(maxConcurrentDrains=setting).drain_limit(size) == limit


def is_open(start, duration, time, zone="UTC"):
    return bool(policy_at(time, schedules=[{"start": start, "duration": duration, "timeZone": zone}]).open_schedules)


@pytest.mark.parametrize(
    ("start", "time", "expected"),
    [
        pytest.param("0 8 * * 1-5", "2026-01-05T08:00Z", True, id="opens-on-the-minute-on-monday"),
        pytest.param("0 8 * * 1-5", "2026-01-05T07:59:59.5Z", False, id="not-before"),
        pytest.param("0 8 * * 1-5", "2026-01-05T09:00Z", False, id="closes-on-the-minute"),
        pytest.param("0 8 * * 1-5", "2026-01-03T08:30Z", False, id="saturday-is-not-a-weekday"),
        pytest.param("0 8 * * 7", "2026-01-04T08:30Z", True, id="seven-is-sunday"),
        pytest.param("0 8 * * 0", "2026-01-04T08:30Z", True, id="zero-is-sunday"),
        pytest.param("0 8 * * sun-thu", "2026-01-04T08:30Z", True, id="names"),
        pytest.param("0 8 * * sun-thu", "2026-01-02T08:30Z", False, id="names-leave-out-friday"),
        pytest.param("0 8 * * fri-sun", "2026-01-04T08:30Z", True, id="a-range-may-end-on-sunday"),
        pytest.param("0 8 13 * 5", "2026-01-13T08:30Z", True, id="day-of-month-or"),
        pytest.param("0 8 13 * 5", "2026-01-02T08:30Z", True, id="or-day-of-week"),
        pytest.param("@daily", "2026-01-02T00:30Z", True, id="nickname"),
        pytest.param("30 23 31 12 *", "2026-01-01T00:15Z", True, id="open-across-the-new-year"),
    ],
)
def test_windows_follow_crontab(start, time, expected):
    assert is_open(start, "1h", time) == expected


@pytest.mark.parametrize(
    ("start", "time", "expected"),
    [
        pytest.param("0 8 * * *", "2026-03-07T08:05-05:00", True, id="before-the-change"),
        pytest.param("0 8 * * *", "2026-03-08T08:05-04:00", True, id="after-the-change"),
        pytest.param("30 2 * * *", "2026-03-08T03:05-04:00", True, id="a-skipped-time-starts-at-the-jump"),
        pytest.param("30 2 * * *", "2026-03-08T03:35-04:00", False, id="and-not-an-hour-late"),
        pytest.param("30 1 * * *", "2026-11-01T01:35-04:00", True, id="a-repeated-time-starts"),
        pytest.param("30 1 * * *", "2026-11-01T01:35-05:00", False, id="but-only-once"),
        pytest.param("30 * * * *", "2026-11-01T01:35-05:00", True, id="an-hourly-start-does-repeat"),
    ],
)
def test_windows_across_daylight_saving(start, time, expected):
    assert is_open(start, "20m", time, "America/New_York") == expected


@pytest.mark.parametrize("day", ["2026-03-28", "2026-10-24"])
@pytest.mark.parametrize("seed", range(8))
def test_nothing_changes_before_changes_at(day, seed):
    rng = random.Random(seed)
    start = f"{rng.choice(['0', '30', '*/20'])} {rng.choice(['1', '2', '3', '*', '2,14'])} * * *"
    schedule = {"start": start, "duration": f"{rng.choice([10, 90, 600])}m", "timeZone": "Europe/Berlin"}
    config = config_with(schedules=[schedule])
    midnight = datetime.fromisoformat(day).replace(tzinfo=ZoneInfo("Europe/Berlin")).timestamp()
    before = pool_policy(config, config.pools[0], midnight)
    for step in range(1, 2 * 24 * 6):
        now = midnight + step * 600
        policy = pool_policy(config, config.pools[0], now)
        assert policy.changes_at > now
        assert policy.open_schedules == before.open_schedules or before.changes_at == now
        before = policy
