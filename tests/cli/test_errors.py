import json

import pytest

from poolctl.testing import a_node, a_pod
from tests.cli.running import dump, run

FORGED = ["a\nerror: forged", "a\rerror: forged", "a\x85error: forged", "a\u2028error: forged", "a\x1b[Eerror: forged"]


@pytest.mark.parametrize("command", ["plan", "status", "snapshot", "validate", "apply", "run", "init", "explain pod a"])
def test_a_second_config_is_an_error(command):
    result = run("--config", "a.yaml", *command.split(), "--config=b.yaml")
    assert (result.code, "--config is given 2 times" in result.err) == (2, True)


def forged_lines(result):
    assert "forged" in result.out + result.err
    assert "\x1b" not in result.out + result.err
    return [line for line in (result.out + result.err).splitlines() if line.startswith(("error: forged", "forged"))]


@pytest.mark.parametrize("name", FORGED)
def test_a_name_never_starts_a_line(tmp_path, name):
    config = tmp_path / "config.yaml"
    config.write_text(json.dumps({"apiVersion": "poolctl.io/v1", name: 1, "pools": [{"name": name}]}))
    cluster = dump(a_node(name, labels={"eks.amazonaws.com/nodegroup": name}), a_pod(name, cpu=999))
    for result in (
        run("plan", "--from", "-", stdin=dump(a_pod(name, memory="1GB"))),
        run("plan", "--from", tmp_path / name),
        run("plan", "--from", "-", stdin=cluster, columns=500),
        run("status", "--from", "-", stdin=cluster, columns=500),
        run("init", "--from", "-", stdin=cluster),
        run("explain", "node", f"{name}2", "--from", "-", stdin=cluster),
        run("validate", config),
        run("validate", tmp_path / name),
        run("plan", name.replace("\u2028", "\n")),  # typer's own errors escape what a terminal obeys
    ):
        assert forged_lines(result) == []
