import sys
from contextlib import ExitStack, closing
from functools import cache

import pytest

from poolctl.kube.client import KubeClient
from poolctl.providers.aws import api
from poolctl.providers.loading import open_providers
from tests.providers.configs import a_config
from tests.providers.stand_ins.aws import FakeAutoScaling, Moto
from tests.providers.stand_ins.cluster_api import ManagementCluster
from tests.providers.stand_ins.ec2 import FakeEc2, MotoEc2
from tests.providers.stand_ins.eks import Eks
from tests.providers.stand_ins.grpc_server import Certificates, ProviderServer
from tests.providers.stand_ins.simulated import SimulatedCloud
from tests.support.processes import Process, free_port


@pytest.fixture
def keep():
    """Closes what it is given when the test ends."""
    with ExitStack() as stack:
        yield lambda resource: stack.enter_context(closing(resource))


@pytest.fixture(scope="session")
def moto_url(tmp_path_factory):
    port = free_port()
    log = tmp_path_factory.mktemp("moto") / "moto.log"
    process = Process([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], log)
    process.wait_until(lambda: "Running on" in log.read_text())
    yield f"http://127.0.0.1:{port}"
    process.stop()


@pytest.fixture
def moto(moto_url, keep, monkeypatch):
    cloud = keep(Moto(moto_url))
    monkeypatch.setenv("AWS_ENDPOINT_URL", cloud.url)
    return cloud


@pytest.fixture
def eks(moto_url, keep, monkeypatch):
    cloud = keep(Eks(moto_url))
    monkeypatch.setenv("AWS_ENDPOINT_URL", cloud.url)
    return cloud


@pytest.fixture
def fake_aws(keep, monkeypatch):
    cloud = keep(FakeAutoScaling())
    monkeypatch.setenv("AWS_ENDPOINT_URL", cloud.url)
    return cloud


# Each session would load EC2's model again, which takes half a second.
_shared_session = cache(api._open_session)


def _as_ec2(cloud, control_plane, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", cloud.url)
    monkeypatch.setattr(api, "_open_session", _shared_session)
    # The next stand-in may get the same port.
    monkeypatch.setattr("poolctl.providers.ec2.provider._instance_types", {})
    cloud.owner = f"{control_plane.api.get('Namespace', 'kube-system')['metadata']['uid']}/default"
    return cloud


@pytest.fixture
def moto_ec2(moto_url, control_plane, keep, monkeypatch):
    return _as_ec2(keep(MotoEc2(moto_url)), control_plane, monkeypatch)


@pytest.fixture
def fake_ec2(control_plane, keep, monkeypatch):
    return _as_ec2(keep(FakeEc2()), control_plane, monkeypatch)


@pytest.fixture
def grpc_server(keep):
    return keep(ProviderServer())


@pytest.fixture
def grpc_mutual_tls(keep, tmp_path):
    return keep(ProviderServer(Certificates(tmp_path)))


@pytest.fixture
def management(control_plane, keep, tmp_path):
    return keep(ManagementCluster(control_plane, tmp_path))


@pytest.fixture
def simulated(control_plane, keep):
    return keep(SimulatedCloud(control_plane))


@pytest.fixture
def cloud(request):
    """The fixture that the test's parameter names."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def kubeconfig(request, control_plane, tmp_path):
    """Of the cluster that the nodes join."""
    if "cloud" in request.fixturenames:
        request.getfixturevalue("cloud")
    if "simulated" in request.fixturenames:
        return request.getfixturevalue("simulated").write_kubeconfig(tmp_path / "relay.kubeconfig")
    return control_plane.kubeconfig


@pytest.fixture
def client(kubeconfig):
    return KubeClient.connect(kubeconfig)


@pytest.fixture
def fleet_of(client, keep):
    """Each fleet is like a new process: it shares nothing with the last but the outside world."""

    def build(before_write=lambda: None, fields=None, **blocks):
        providers = keep(open_providers(a_config(blocks, **fields or {}), client, "default", before_write))
        providers.prepare()
        return providers

    return build
