"""Providers as plug-ins, and how the fleet keeps them apart."""

import re
import sys
import threading

import pytest

from poolctl.model.errors import InputError, PoolctlError
from poolctl.model.groups import GroupStatus
from poolctl.providers.base import OutcomeUnknown, ProviderError
from poolctl.providers.loading import provider_class
from poolctl.providers.provider_set import ProviderSet
from tests.providers.configs import a_config, status
from tests.support.processes import wait_for


@pytest.mark.parametrize(("kind", "library", "extra"), [("aws", "boto3", "aws"), ("externalgrpc", "grpc", "grpc")])
def test_a_missing_extra_gives_the_install_command(monkeypatch, kind, library, extra):
    for name in [each for each in sys.modules if each.startswith(f"poolctl.providers.{kind}.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(PoolctlError, match=re.escape(f'pip install "poolctl[{extra}]"')):
        provider_class(kind)


def test_an_unknown_provider_is_a_mistake_in_the_config():
    with pytest.raises(InputError, match="did you mean 'clusterapi'"):
        a_config({"web": {"type": "cluster-api"}})


class Stub:
    def __init__(self, name, read):
        self.groups, self.read = {name: None}, read


def test_a_provider_that_hangs_or_crashes_stops_no_other():
    release, calls = threading.Event(), []

    def hang():
        calls.append(1)
        release.wait()
        return [GroupStatus("slow")]

    providers = [Stub("slow", hang), Stub("broken", lambda: 1 / 0), Stub("web", lambda: [GroupStatus("web", 2)])]
    fleet = ProviderSet(providers, read_timeout=2)
    for _ in range(2):
        broken, slow, web = fleet.read()
        assert ("ZeroDivisionError" in broken.error, "did not answer" in slow.error, web.target_size) == (True, True, 2)
    assert len(calls) == 1
    release.set()
    wait_for(lambda: not status(fleet, "slow").error)


@pytest.mark.parametrize(
    ("call", "arguments", "failure"),
    [
        ("grow", (0, 1), OutcomeUnknown),
        ("cancel", (1, 0), OutcomeUnknown),
        ("remove", ("rack://1", None), OutcomeUnknown),
        ("check_removal", ("rack://1", None), ProviderError),
    ],
)
def test_a_crash_in_a_provider_is_a_failure_of_its_group(call, arguments, failure):
    provider = Stub("web", list)
    setattr(provider, call, lambda *_: 1 / 0)
    with pytest.raises(failure, match="ZeroDivisionError"):
        getattr(ProviderSet([provider]), call)("web", *arguments)
