"""docs/walkthrough.md and the README show what their commands print."""

import re
import shlex
from pathlib import Path

import pytest

from tests.cli.running import run

ROOT = Path(__file__).parents[2]
SHOP = ROOT / "examples" / "shop"
PAGE = (ROOT / "docs/walkthrough.md").read_text()
SESSION = re.compile(r"```console\n\$ poolctl (.*?)\n(.*?)```", re.DOTALL)
STEPS = SESSION.findall(PAGE)


def test_the_page_goes_from_the_bill_to_the_saving():
    assert [command.split()[0] for command, _ in STEPS] == ["cost", "explain", "init", "plan", "plan", "simulate"]


def assert_prints(command, shown):
    """The parts of `shown` between each `...` appear in that order."""
    result = run(*shlex.split(command), columns=200)
    assert result.code == 0, result.err
    # As a terminal shows it: the log, and then the result.
    rest = result.err + result.out
    for part in filter(None, (each.strip("\n") for each in re.split(r"\.\.\.(?!\.)", shown))):
        assert part in rest
        rest = rest.partition(part)[2]


@pytest.mark.parametrize(("command", "shown"), STEPS, ids=[command for command, _ in STEPS])
def test_a_step_prints_what_is_shown(command, shown, monkeypatch):
    monkeypatch.chdir(SHOP)
    assert_prints(command, shown)


def test_the_readme_shows_a_real_report(monkeypatch):
    monkeypatch.chdir(ROOT)
    [session] = SESSION.findall((ROOT / "README.md").read_text())
    assert_prints(*session)


def test_the_config_is_the_examples():
    assert re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL) == [(SHOP / "pools.yaml").read_text()]
