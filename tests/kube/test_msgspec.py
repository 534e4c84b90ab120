"""The JSON reader takes a value's end from the text of msgspec's error. These fail if a release rewords it."""

import tomllib
from importlib.metadata import version
from pathlib import Path

import msgspec
import pytest


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (b'{"a": 1}{"b": 2}', "JSON is malformed: trailing characters (byte 9)"),
        (b'{"a": 1}  \n, {', "JSON is malformed: trailing characters (byte 12)"),
        ('"é"]'.encode(), "JSON is malformed: trailing characters (byte 5)"),
        (b'{"a": [1', "Input data was truncated"),
    ],
)
def test_msgspec_says_where_a_value_ends(text, complaint):
    with pytest.raises(msgspec.DecodeError) as raised:
        msgspec.json.decode(text, type=msgspec.Raw)
    assert str(raised.value) == complaint


def test_only_the_tested_release_of_msgspec_can_be_installed():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert f"msgspec=={version('msgspec')}" in project["dependencies"]
