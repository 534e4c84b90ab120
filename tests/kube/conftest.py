from contextlib import closing

import pytest

from poolctl.kube.client import KubeClient
from tests.kube.scripted import ScriptedServer, kubeconfig


@pytest.fixture
def server():
    with closing(ScriptedServer()) as server:
        yield server


@pytest.fixture
def client(server, tmp_path):
    return KubeClient.connect(kubeconfig(tmp_path / "kubeconfig", server.url))
