"""docs/commands.md and docs/input.md say what the commands do."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from poolctl.cli.app import app
from poolctl.kube import collector, decode, source
from poolctl.kube.kinds import KINDS
from poolctl.model import yaml_documents
from poolctl.testing import a_pod
from tests.cli.running import dump, run

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/commands.md").read_text()
INPUT = (ROOT / "docs/input.md").read_text()
SECTIONS = dict(re.findall(r"^## `?([^`\n]+)`?\n(.*?)(?=^## |\Z)", MANUAL, re.MULTILINE | re.DOTALL))


def leaves(command, name=""):
    if not hasattr(command, "commands"):
        yield name.strip(), command
    for word, each in getattr(command, "commands", {}).items():
        yield from leaves(each, f"{name} {word}")


COMMANDS = dict(leaves(typer.main.get_command(app)))


def documented(section):
    cells = re.findall(r"^\| (`-.*?) \|", SECTIONS[section], re.MULTILINE)
    return {flag for cell in cells for flag in re.findall(r"`(-[-a-z]+)", cell)}


def test_every_command_has_a_section():
    assert SECTIONS.keys() - {"Shared options"} == COMMANDS.keys()


@pytest.mark.parametrize("name", COMMANDS)
def test_a_section_has_the_options_of_its_help(name):
    shown = [each for each in COMMANDS[name].params if not getattr(each, "hidden", False)]
    flags = {flag for each in shown for flag in (*each.opts, *each.secondary_opts) if flag.startswith("-")}
    assert documented(name) == flags - documented("Shared options")
    page = run(*name.split(), "--help").out
    assert all(flag in page for flag in flags)
    assert "Examples:" in page


@pytest.mark.parametrize("name", ["apply", "run", "pause", "resume", "cleanup"])
@pytest.mark.parametrize("option", ["--demo", "--from=dump.json", "--now=2026-01-02T15:04:05Z"])
def test_help_offers_no_option_that_is_refused(name, option):
    flag, refusal = option.partition("=")[0], run(name, option, "--config", ROOT / "config/aws.yaml")
    assert (refusal.code, flag in refusal.err, "No such option" in refusal.err) == (2, True, False)
    assert flag not in run(name, "--help").out


@pytest.mark.parametrize(("command", "shown"), re.findall(r"```console\n\$ poolctl (.*?)\n(.*?)```", MANUAL, re.DOTALL))
def test_the_examples_print_what_is_shown(command, shown, monkeypatch):
    monkeypatch.chdir(ROOT)
    out = run(*shlex.split(command), columns=200).out
    for part in shown.split("...\n"):
        assert part in out


@pytest.mark.parametrize("name", ["plan", "status", "explain pod", "explain node"])
def test_the_demo_examples_in_help_work(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"^ +poolctl (.*--demo.*)$", run(*name.split(), "--help").out, re.MULTILINE)
    assert examples
    assert all(run(*shlex.split(each)).code == 0 for each in examples)


def test_the_input_page_has_every_kind_and_limit():
    assert all(f"`{kind.name}`" in INPUT for kind in KINDS)
    for limit in (
        f"{source.MAX_DUMP_BYTES >> 30} GiB",
        f"{source.MAX_OBJECT_BYTES >> 20} MiB",
        f"{collector.MAX_OBJECTS:,}",
        f"{decode.MAX_LIST_DEPTH} levels",
        f"{yaml_documents.MAX_DEPTH} levels",
        f"{yaml_documents.MAX_ALIASED_VALUES:,} values, and {yaml_documents.ALIASED_PER_VALUE} more",
    ):
        assert f"| {limit} " in INPUT


def test_the_input_page_shows_a_real_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("dump.json").write_text(dump(a_pod("web-1", namespace="shop", memory="1GB")))
    assert f"```text\n{run('plan', '--from', 'dump.json').err}```" in INPUT
