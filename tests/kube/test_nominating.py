import pytest

from poolctl.actuator.api import KubeApi
from poolctl.kube.decode import decode_object
from poolctl.kube.errors import ApiError
from poolctl.testing import a_pod
from tests.kube.scripted import refusal


def test_nominating_a_pod_that_was_just_bound_is_no_failure(server, client):
    server.script("/api/v1/namespaces/default/pods/pod/status", refusal(422), refusal(403))
    assert KubeApi(client).nominate(decode_object(a_pod()), "n1") is None
    with pytest.raises(ApiError, match="403"):
        KubeApi(client).nominate(decode_object(a_pod()), "n1")
