from tests.providers.conftest import eks, grpc_server, keep, moto_url

__all__ = ["eks", "grpc_server", "keep", "moto_url"]
