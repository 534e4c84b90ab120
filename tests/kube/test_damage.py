"""Whatever one value of a dump is replaced with, it is planned or refused with a message."""

import json
from random import Random

import pytest

from poolctl.config.load import parse_config
from poolctl.kube.dump import read_dumps
from poolctl.kube.snapshot import snapshot_document
from poolctl.model.errors import InputError
from poolctl.planner.planning import plan
from tests.cli.samples import NOW, mixed_cluster, mixed_config

ROUNDS = 120
VALUES = [
    None,
    "",
    "x",
    "-1",
    -1,
    0,
    1.5,
    2**70,
    1e308,
    True,
    [],
    [None],
    [{}],
    {},
    {"a": None},
    "9999-12-31T23:59:59Z",
]


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places(value[key])


def damage(text, random, path):
    document = json.loads(text)
    holder, key = random.choice(list(places(document)))
    holder[key] = random.choice(VALUES)
    path.write_text(json.dumps(document))


@pytest.mark.parametrize("as_snapshot", [False, True])
def test_one_wrong_value_is_never_a_traceback(tmp_path, as_snapshot):
    random, path, config, refusals = Random(0), tmp_path / "dump.json", parse_config(mixed_config(), "config"), []
    distinct = {each["metadata"]["name"].split("-")[0] + each["kind"]: each for each in mixed_cluster(random)}
    path.write_text(json.dumps(list(distinct.values())))
    text = json.dumps(snapshot_document(read_dumps([path]), NOW)) if as_snapshot else path.read_text()
    for number in range(ROUNDS):
        damage(text, random, path)
        try:
            state = read_dumps([path])
        except InputError as error:
            refusals.append(str(error))
        else:
            if number % 4 == 0:
                plan(state, config, NOW)
    assert 0 < len(refusals) < ROUNDS
    assert all("dump.json" in message for message in refusals)
