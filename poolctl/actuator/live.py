"""The actuator's environment in a real cluster."""

import time

from poolctl.actuator.api import KubeApi
from poolctl.actuator.events import EventSender
from poolctl.actuator.interfaces import Environment
from poolctl.actuator.parallel import Threads
from poolctl.actuator.peers import LeasePeers
from poolctl.actuator.store import LedgerStore, PauseStore, Report, report_nothing
from poolctl.kube.cache import ClusterCache


def live_environment(api: KubeApi, cache: ClusterCache, namespace: str, report: Report = report_nothing) -> Environment:
    return Environment(
        clock=time,
        watch=cache,
        cluster=api,
        store=LedgerStore(api, namespace, report),
        pauses=PauseStore(api, namespace, report),
        events=EventSender(api),
        workers=Threads(),
        peers=LeasePeers(api, namespace),
    )
