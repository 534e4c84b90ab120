from contextlib import closing

import pytest

from tests.cli.conftest import on
from tests.prices.services import Services

__all__ = ["on"]


@pytest.fixture
def services(monkeypatch, tmp_path):
    """Stand-ins for all the price services, and an empty cache."""
    with closing(Services()) as server:
        for name, value in server.environment(tmp_path / "cache").items():
            monkeypatch.setenv(name, value)
        yield server
