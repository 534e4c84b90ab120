import os
import signal
import subprocess
import sys

import pytest

from poolctl.testing import a_deployment, a_namespace, a_node, a_pod
from tests.support.processes import wait_for


def test_a_deployment_runs_and_its_deleted_pod_is_replaced(control_plane):
    api = control_plane.api
    control_plane.start_scheduler()
    control_plane.start_controller_manager()
    control_plane.start_kubelet()
    api.create(a_node(), a_deployment("web", 1, cpu=1))

    def running():
        return [pod["metadata"]["name"] for pod in api.list("Pod", fieldSelector="status.phase=Running")]

    (first,) = wait_for(running)
    api.delete("Pod", first)
    assert wait_for(lambda: running() not in ([], [first]) and not api.get("Pod", first))


def test_objects_survive_a_restart_but_not_a_reset(control_plane):
    api = control_plane.api
    api.create(a_namespace("shop"), a_pod(namespace="shop", node="node"))
    control_plane.start_api_server()
    assert api.get("Pod", "pod", "shop")["status"]["phase"] == "Running"
    control_plane.reset()
    assert api.list("Pod") == []
    assert "shop" not in control_plane.kubectl("get", "namespaces")


def test_a_service_account_has_no_rights_of_its_own(control_plane):
    kubeconfig = control_plane.service_account_kubeconfig("nobody")
    with pytest.raises(ChildProcessError, match='"system:serviceaccount:default:nobody" cannot list'):
        control_plane.kubectl("get", "pods", f"--kubeconfig={kubeconfig}")


def test_a_process_ends_when_its_parent_is_killed(tmp_path):
    # The reader of a FIFO sees its end only once the last process that writes to it is gone.
    fifo = tmp_path / "log"
    os.mkfifo(fifo)
    script = (
        "import sys; from tests.support.processes import Process;"
        "child = Process(['sh', '-c', 'echo started; sleep 60; echo survived'], sys.argv[1]); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script, fifo], stdin=subprocess.PIPE) as parent, open(fifo) as output:
        assert output.readline() == "started\n"
        parent.send_signal(signal.SIGKILL)
        assert output.read() == ""
