from tests.providers.conftest import eks, fake_ec2, grpc_server, keep, moto_url

__all__ = ["eks", "fake_ec2", "grpc_server", "keep", "moto_url"]
