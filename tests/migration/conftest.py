from tests.providers.conftest import grpc_server, keep

__all__ = ["grpc_server", "keep"]
