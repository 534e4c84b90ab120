import json

import pytest

from poolctl.model.times import format_time
from tests.cli.running import dump, run
from tests.cli.samples import NOW


@pytest.fixture
def on(tmp_path):
    """`on(config, objects)` gives a function that runs commands on that dump at NOW. The config may be None."""

    def prepare(config, objects):
        (tmp_path / "dump.json").write_text(dump(*objects))
        (tmp_path / "pools.yaml").write_text(json.dumps(config))
        given = ["--from", tmp_path / "dump.json", "--now", format_time(NOW)]
        given += ["--config", tmp_path / "pools.yaml"] if config else []
        return lambda *arguments, **options: run(*arguments, *given, **options)

    return prepare
