"""The actuator's environment in a real cluster."""

import time

from poolctl.actuator.api import KubeApi
from poolctl.actuator.events import EventSender
from poolctl.actuator.interfaces import Environment
from poolctl.actuator.parallel import Threads
from poolctl.actuator.peers import LeasePeers
from poolctl.actuator.store import LedgerStore, PauseStore
from poolctl.kube.cache import ClusterCache


def live_environment(api: KubeApi, cache: ClusterCache, namespace: str) -> Environment:
    return Environment(
        clock=time,
        watch=cache,
        cluster=api,
        store=LedgerStore(api, namespace),
        pauses=PauseStore(api, namespace),
        events=EventSender(api),
        workers=Threads(),
        peers=LeasePeers(api, namespace),
    )
