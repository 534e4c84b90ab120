"""What the real kube-scheduler does with a batch of clusters.

It starts only once every object exists and never retries a pod, so each waiting pod is tried once, against a known
state. Its log gives the order of the attempts, the nodes that passed the filters, and every score.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

from msgspec import Struct

from tests.predicates.differential.clusters import SHARED, WITH_DEVICES, random_cluster
from tests.predicates.differential.devices import UNTRIED
from tests.support.processes import wait_for

_LINE = re.compile(
    r'\] "(Attempting to schedule pod|Plugin scored node|AssumePodVolumes|Unable to schedule pod|Error sch)'
)
_FIELD = re.compile(r'(\w+)="?([^" ]*)')
_SETTINGS = {
    "parallelism": 1,
    "percentageOfNodesToScore": 100,
    "podInitialBackoffSeconds": 3600,
    "podMaxBackoffSeconds": 3600,
    "profiles": [{"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
}
_FLAGS = ["--vmodule=server=3,schedule_one=10,binder=4", "--feature-gates=SchedulerPopFromBackoffQ=false"]
_DEVICE_GATES = "--feature-gates=DRAExtendedResource=true,DRADeviceTaints=true"
DEVICE_FLAGS = [_DEVICE_GATES, "--runtime-config=resource.k8s.io/v1alpha3=true"]  # for the API server
# A pod is turned away while another's allocation of their shared claim is being stored, which takes no fixed time.
_TOO_EARLY = "is in the process of being allocated"


class Attempt(Struct):
    pod: str
    node: str = ""  # where it was bound
    scores: dict[str, dict[str, int]] = {}  # by plug-in and node, weighted; empty if fewer than two nodes passed
    refusal: str = ""

    @property
    def passed(self):
        return sorted(next(iter(self.scores.values()), [self.node] if self.node else []))


class Outcome(Struct):
    seed: int
    written: list[dict]  # the manifests
    stored: list[dict]  # the same, as the API server admitted them
    attempts: list[Attempt]  # in the scheduler's order. Pods that it never tried come last


def schedule(plane, seeds, plugin_config=()):
    """An Outcome for each seed. The control plane is left empty."""
    written = [random_cluster(seed) for seed in seeds]
    try:
        shared = plane.api.create(*SHARED)
        with ThreadPoolExecutor(16) as threads:
            stored = list(threads.map(lambda manifests: _create(plane.api, manifests), written))
        waiting = {_key(each): each for objects in stored for each in objects if _waits(each)}
        ungated = {key for key, pod in waiting.items() if _is_tried(pod)}
        profile = _SETTINGS["profiles"][0] | {"pluginConfig": list(plugin_config)}
        flags = [*_FLAGS, _DEVICE_GATES] if max(seeds) >= WITH_DEVICES else _FLAGS
        plane.start_scheduler(flags=flags, **_SETTINGS | {"profiles": [profile]})
        log = _Log(plane.folder / "kube-scheduler.log")
        claims = (each for objects in stored for each in objects if each["kind"] == "PersistentVolumeClaim")
        unbound = {_key(claim) for claim in claims if "volumeName" not in claim["spec"]}
        wait_for(lambda: log.read().keys() >= ungated, "every pod to be tried", 600)
        wait_for(lambda: _settled(plane.api, log.read(), unbound), "the pods that have a node to be bound", 600)
    finally:
        plane.reset()
    attempts = [*log.attempts.values(), *(Attempt(key) for key in waiting if key not in log.attempts)]
    outcomes = []
    for seed, ours, theirs in zip(seeds, written, stored, strict=True):
        own = (each for each in attempts if each.pod.startswith(f"c{seed}-") and _TOO_EARLY not in each.refusal)
        outcomes.append(Outcome(seed, [*SHARED, *ours], [*shared, *theirs], list(_before_races(own, waiting, unbound))))
    return outcomes


def _before_races(attempts, pods, unbound_claims):
    """Two pods that share an unbound claim race to write it. The loser gives up its node at an unknown moment."""
    written = set()
    for attempt in attempts:
        yield attempt
        claims = _claims(pods[attempt.pod]) & unbound_claims if attempt.node else set()
        if claims & written:
            return
        written |= claims


def _key(manifest):
    return f"{manifest['metadata']['namespace']}/{manifest['metadata']['name']}"


def _waits(manifest):
    return manifest["kind"] == "Pod" and "nodeName" not in manifest["spec"]


def _is_tried(pod):
    return not pod["spec"].get("schedulingGates") and UNTRIED not in pod["metadata"].get("annotations", ())


def _create(api, manifests):
    stored, uids = [], {}
    for manifest in deepcopy(manifests):
        metadata = manifest["metadata"]
        uid, deleting = metadata.pop("uid", None), metadata.pop("deletionTimestamp", None)
        for owner in metadata.get("ownerReferences", ()):
            owner["uid"] = uids.get(owner["uid"], owner["uid"])
        (created,) = api.create(manifest)
        if deleting:
            created = api.delete(manifest["kind"], metadata["name"], metadata["namespace"])
        uids[uid] = created["metadata"]["uid"]
        created["metadata"].pop("managedFields", None)
        stored.append(created)
    return stored


class _Log:
    def __init__(self, path):
        self._path, self._position = path, 0
        self.attempts = {}

    def read(self):
        with open(self._path, "rb") as file:
            file.seek(self._position)
            lines = file.read().rpartition(b"\n")[0]
        self._position += len(lines)
        for line in lines.decode().splitlines():
            if event := _LINE.search(line):
                self._note(event[1], dict(_FIELD.findall(line)), line)
        return self.attempts

    def _note(self, event, fields, line):
        pod = fields["pod"]
        if event == "Attempting to schedule pod":
            assert pod not in self.attempts, f"{pod} was tried twice: {self.attempts[pod]}"
            self.attempts[pod] = Attempt(pod)
        elif event == "Plugin scored node":
            self.attempts[pod].scores.setdefault(fields["plugin"], {})[fields["node"]] = int(fields["score"])
        elif event == "AssumePodVolumes":
            self.attempts[pod].node = fields["node"]
        else:
            self.attempts[pod].refusal = line.partition("err=")[2]


def _claims(pod):
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    claims = (
        volume.get("persistentVolumeClaim", {}).get("claimName", f"{name}-{volume['name']}")
        for volume in pod["spec"].get("volumes", ())
    )
    return {f"{namespace}/{claim}" for claim in claims}


def _settled(api, attempts, unbound_claims):
    """Whether each pod is refused or bound. One with an unbound claim gets as far as its node: no volume is made."""
    settled = True
    for pod in api.list("Pod"):
        if attempt := attempts.get(_key(pod)):
            attempt.node = pod["spec"].get("nodeName", attempt.node)
            reserved = attempt.node and _claims(pod) & unbound_claims
            settled &= bool("nodeName" in pod["spec"] or attempt.refusal or reserved)
    return settled
