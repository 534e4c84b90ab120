from tests.cli.conftest import on

__all__ = ["on"]
