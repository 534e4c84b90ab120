import logging
import os

import pytest

from poolctl.cli.logs import configure_logging
from tests.support.control_plane import ControlPlane

pytest.register_assert_rewrite("tests.controller.rig")


@pytest.fixture(scope="session", autouse=True)
def _no_real_accounts(tmp_path_factory):
    """No test, and no program that it starts, can find the developer's cluster or cloud account."""
    nothing = str(tmp_path_factory.mktemp("accounts") / "absent")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "POOLCTL_AZURE", "POOLCTL_GOOGLE", "KUBERNETES_", "HELM_KUBE")):
                patch.delenv(name)
        for name in ("KUBECONFIG", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            patch.setenv(name, nothing)
        patch.setenv("AWS_ACCESS_KEY_ID", "testing")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("POOLCTL_OFFLINE", "true")
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


def pytest_configure():
    # The kubernetes package reads this once, on import, which may be before any fixture runs.
    os.environ["KUBECONFIG"] = os.devnull
    # By default a server's thread would log to standard output, where a later test may be reading a command's JSON.
    configure_logging(logging.INFO)


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no worker is left with one of them when the others have finished."""
    slowest = ("tests/seeded/test_seeds.py", "tests/controller/", "tests/pages/", "tests/providers/", "tests/seeded/")
    items.sort(key=lambda item: [*map(item.nodeid.startswith, slowest), True].index(True))


@pytest.fixture(scope="session")
def shared_control_plane():
    """One per worker. A module-scoped fixture that uses it calls `reset()` when it is done."""
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def control_plane(shared_control_plane):
    """An empty cluster. Start the scheduler, controllers and kubelet that the test needs."""
    yield shared_control_plane
    shared_control_plane.reset()
