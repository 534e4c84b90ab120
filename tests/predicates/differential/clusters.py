"""Random small clusters that mix every constraint, each made from a seed.

Many share one control plane without meeting: each has its own namespaces, topology keys and storage classes, and its
waiting pods ask for a resource that only its own nodes have.
"""

from random import Random

from poolctl.model import keys
from poolctl.testing import a_namespace, a_node, a_pod, a_priority_class, a_service, a_taint
from poolctl.testing.pods import REQUIRED
from tests.predicates.differential import devices
from tests.predicates.differential.dice import ZONES, Dice
from tests.predicates.differential.volumes import Volumes

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
OVERHEAD = {"cpu": "250m", "memory": "120Mi"}
# What all clusters have in common.
SHARED = [
    a_priority_class("low", -5),
    a_priority_class("high", 100),
    {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "sandbox"},
        "handler": "sandbox",
        "overhead": {"podFixed": OVERHEAD},
    },
]

# A cluster leans on one or two of these, and has a little of the others. With all at full strength, nothing fits.
THEMES = (
    *("resources", "nodes", "taints", "ports", "affinity", "anti-affinity", "preferences"),
    *("spread",) * 3,
    *("disks", "bound claims", "unbound claims", "attachments"),
)
WITH_DEVICES = 1_000_000  # the clusters from this seed on have device claims as well
_APPS = ("web", "db", "cache")
_EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")


def random_cluster(seed):
    """Its manifests, in an order in which they can be created."""
    return _Cluster(seed).manifests()


class _Cluster:
    def __init__(self, seed):
        random = Random(seed)
        self.dice = Dice(random, random.sample(THEMES, random.randint(1, 2)))
        self.name = f"c{seed}"
        self.namespaces = [f"{self.name}-{n}" for n in "ab"]
        self.nodes = [f"{self.name}-n{n}" for n in range(random.randint(1, 5))]
        self.ticket = f"example.com/{self.name}"
        self.zone, self.rack, self.host = (f"{self.name}.example.com/{each}" for each in ("zone", "rack", "host"))
        self.volumes = Volumes(self.dice, self.name, self.nodes)
        self.devices = None
        if seed >= WITH_DEVICES:
            themes = random.sample(devices.THEMES, random.randint(1, 3))
            self.devices = devices.Devices(Dice(random, themes), self.name, self.zone)

    def manifests(self):
        dice = self.dice
        namespaces = [a_namespace(name, {"team": dice.pick("red", "blue")}) for name in self.namespaces]
        nodes = [self._node(name) for name in self.nodes]
        pods = [self._bound_pod(f"bound-{n}") for n in range(dice.between(0, 2 * len(nodes) + 1))]
        for workload in range(dice.between(2, 3)):
            pods += self._replicas(f"waiting-{workload}")
        if dice.often("resources", 0.4) or dice.chance(0.1):
            pods.append(self._nominated_pod())
        claims = self._with_devices(namespaces, nodes, pods) if self.devices else []
        return [*namespaces, *nodes, *self._controllers(pods), *pods, *self.volumes.manifests, *claims]

    def _with_devices(self, namespaces, nodes, pods):
        for namespace in namespaces:
            namespace["metadata"]["labels"]["resource.kubernetes.io/admin-access"] = "true"
        for node in nodes:
            self.devices.equip(node)
        for pod in pods:
            self.devices.claim(pod)
        return self.devices.manifests

    def _node(self, name):
        dice, zone = self.dice, self.dice.pick(*ZONES)
        labels = {self.host: name}
        labels |= dice.maybe(0.9, {self.zone: zone}) | dice.maybe(0.7, {self.rack: dice.pick("r1", "r2", "")})
        labels |= dice.maybe(0.9, {dice.pick(keys.ZONE, keys.ZONE, keys.ZONE, *keys.ZONES): zone})
        labels |= dice.maybe(0.3, {keys.REGION: dice.pick("east", "west")})
        labels |= dice.maybe(0.7, {"disk": dice.pick("ssd", "hdd")})
        labels |= dice.maybe(0.7, {"cores": dice.pick("2", "8", "016", "many")})
        taints = {
            (dice.pick("gpu", "team"), dice.pick(*_EFFECTS))
            for _ in range(2)
            if dice.often("taints", 0.6) or (dice.leans("spread", "preferences") and dice.chance(0.15))
        }
        tight = dice.leans("resources")
        extra = {"example.com/gpu": dice.between(0, 2), "hugepages-2Mi": "4Mi", "ephemeral-storage": "2Gi"}
        return a_node(
            name,
            cpu=dice.pick(1, "1500m", 2, 3) if tight else dice.pick(4, 6, 8),
            memory=dice.pick("2Gi", "3G", "4Gi") if tight else dice.pick("8Gi", "16Gi"),
            pods=dice.between(1, 5) if dice.often("resources", 0.3) else 110,
            allocatable={self.ticket: 100} | {key: amount for key, amount in extra.items() if dice.chance(0.8)},
            labels=labels,
            taints=[a_taint(key, dice.pick(None, "a", "b"), effect) for key, effect in sorted(taints)],
            unschedulable=dice.often("taints", 0.25),
        )

    def _labels(self):
        dice = self.dice
        return dice.maybe(0.95, {"app": dice.pick("web", *_APPS)}) | dice.maybe(0.7, {"rev": dice.pick("1", "2")})

    def _namespace(self):
        return self.namespaces[self.dice.chance(0.25)]

    def _bound_pod(self, name):
        dice, labels, namespace = self.dice, self._labels(), self._namespace()
        spec = self._size() | {"affinity": self._pod_affinity(labels, 0.3)}
        pod = a_pod(name, namespace=namespace, labels=labels, owner=None, deleting=dice.chance(0.15), **spec)
        pod["spec"]["nodeName"] = dice.pick(*self.nodes)
        self.volumes.mount(pod)
        if dice.chance(0.07) and "deletionTimestamp" not in pod["metadata"]:
            pod["status"] = {"phase": dice.pick("Succeeded", "Failed")}
        elif dice.often("resources", 0.4):
            pod["status"] = self._resizing(pod["spec"])
        return pod

    def _replicas(self, name):
        dice, labels, namespace = self.dice, self._labels(), self._namespace()
        spec = self._size() | {"affinity": self._node_affinity() | self._pod_affinity(labels, 0.8)}
        spec["containers"][0]["resources"].setdefault("limits", {})[self.ticket] = "1"
        spec["tolerations"] = [self._toleration() for _ in range(2) if dice.often("taints", 0.7)]
        if dice.often("nodes", 0.3) or (dice.leans("spread") and dice.chance(0.3)):
            spec["nodeSelector"] = {"disk": dice.pick("ssd", "hdd")}
        if dice.chance(0.02):
            spec["schedulingGates"] = [{"name": "example.com/quota"}]
        if dice.chance(0.3):
            spec["priorityClassName"] = dice.pick("low", "high")
        owner = f"ReplicaSet/{name}" if dice.often("preferences", 0.4) else None
        options = {"namespace": namespace, "labels": labels | ({"set": name} if owner else {}), "owner": owner}
        spread = self._spread(labels)
        pods = [a_pod(f"{name}-{n}", spread=spread, **options, **spec) for n in range(dice.pick(1, 1, 2, 3))]
        for pod in pods:
            self.volumes.mount(pod)
        return pods

    def _nominated_pod(self):
        dice = self.dice
        options = {"namespace": self.namespaces[0], "owner": None, "nominated": dice.pick(*self.nodes)}
        options |= dice.maybe(0.4, {"priorityClassName": dice.pick("low", "high")})
        # It has no anti-affinity: the scheduler heeds a nominee's only at times, and poolctl always.
        options |= {"labels": self._labels(), "host_ports": [80] if dice.leans("ports") else []}
        return a_pod("with-nomination", cpu=dice.pick("500m", 1), requests={self.ticket: 1}, **options)

    def _controllers(self, pods):
        """What the scheduler's default spread reads."""
        owned = {pod["metadata"]["labels"].get("set"): pod for pod in pods if "ownerReferences" in pod["metadata"]}
        for name, pod in owned.items():
            template = {"metadata": {"labels": {"set": name}}, "spec": a_pod()["spec"]}
            yield {
                "apiVersion": "apps/v1",
                "kind": "ReplicaSet",
                "metadata": {"name": name, "namespace": pod["metadata"]["namespace"]},
                "spec": {"selector": {"matchLabels": {"set": name}}, "template": template},
            }
        if self.dice.often("preferences", 0.6):
            yield a_service("front", {"app": "web"}, namespace=self.namespaces[0])

    def _size(self):
        dice = self.dice
        spec = {"containers": [self._container(f"main-{n}") for n in range(1 + dice.often("resources", 0.3))]}
        if dice.often("resources", 0.5) or dice.often("ports", 0.4):
            spec["initContainers"] = [
                self._container(f"init-{n}") | dice.maybe(0.5, {"restartPolicy": "Always"})
                for n in range(dice.between(1, 3))
            ]
        containers = [*spec["containers"], *spec.get("initContainers", ())]
        if dice.often("resources", 0.2):
            # The containers may not ask for more than their pod.
            for container in containers:
                container["resources"] = dice.maybe(0.5, {"requests": {"cpu": "100m"}})
            amounts = {"cpu": dice.pick("500m", "1", "2")} | dice.maybe(0.5, {"memory": dice.pick("1Gi", "2Gi")})
            spec["resources"] = {dice.pick("requests", "requests", "limits"): amounts}
        if dice.often("resources", 0.2):
            spec |= {"runtimeClassName": "sandbox", "overhead": OVERHEAD}
        if dice.often("ports", 0.9):
            self._open_ports(spec, containers)
        return spec

    def _container(self, name):
        dice = self.dice
        amounts = dice.maybe(0.8, {"cpu": dice.pick("0", "100m", "250m", "0.5", "500m", "500001u", "1")})
        amounts |= dice.maybe(0.7, {"memory": dice.pick("0", "128Mi", "512Mi", "1G", "1Gi", "1e9")})
        resources = {dice.pick("requests", "requests", "limits"): amounts}
        if dice.often("resources", 0.3):
            scarce = dice.pick({"example.com/gpu": "1"}, {"ephemeral-storage": "1Gi"}, {"hugepages-2Mi": "2Mi"})
            if amounts or "hugepages-2Mi" not in scarce:
                resources["limits"] = resources.get("limits", {}) | scarce
        return {"name": name, "image": "example.com/app:1", "resources": resources}

    def _open_ports(self, spec, containers):
        dice, spec["hostNetwork"] = self.dice, self.dice.chance(0.2)
        for number in dice.some((80, 443), 1):
            port = {"containerPort": number} | dice.maybe(0.3, {"protocol": dice.pick("TCP", "UDP")})
            port |= dice.maybe(0.3 if spec["hostNetwork"] else 0.9, {"hostPort": number})
            port |= dice.maybe(0.5, {"hostIP": dice.pick("0.0.0.0", "10.0.0.1", "10.0.0.2", "::")})
            dice.pick(*containers).setdefault("ports", []).append(port)

    def _resizing(self, spec):
        dice = self.dice

        def statuses(containers):
            return [
                {"name": each["name"], "image": each["image"], "imageID": "", "ready": True, "restartCount": 0}
                | dice.maybe(0.8, {"resources": {"requests": {"cpu": dice.pick("100m", "500m", "1500m")}}})
                | dice.maybe(0.6, {"allocatedResources": {"cpu": dice.pick("100m", "500m", "1500m")}})
                for each in containers
            ]

        pending = {"type": "PodResizePending", "status": "True", "reason": dice.pick("Infeasible", "Deferred")}
        return {
            "phase": "Running",
            "containerStatuses": statuses(spec["containers"]),
            "initContainerStatuses": statuses(spec.get("initContainers", ())),
            "conditions": [pending] if dice.chance(0.6) else [],
        }

    def _toleration(self):
        dice = self.dice
        key = dice.pick("gpu", "gpu", "team", "team", keys.UNSCHEDULABLE, "")
        match = dice.pick({"operator": "Exists"}, {"value": "a"}, {"operator": "Equal", "value": "b"}, {})
        effect = dice.maybe(0.5, {"effect": dice.pick(*_EFFECTS)})
        return {"key": key} | (match if key else {"operator": "Exists"}) | effect

    def _node_term(self):
        dice = self.dice

        def expression():
            key, operator, *values = dice.pick(
                ("disk", dice.pick("In", "NotIn"), dice.pick("ssd", "hdd")),
                (self.zone, dice.pick("In", "NotIn"), *dice.some(ZONES, 1)),
                (dice.pick("disk", self.rack), dice.pick("Exists", "DoesNotExist")),
                ("cores", dice.pick("Gt", "Lt"), dice.pick("2", "8", "10", "few")),
            )
            return {"key": key, "operator": operator, "values": values}

        name = {"key": "metadata.name", "operator": dice.pick("In", "NotIn"), "values": [dice.pick(*self.nodes)]}
        expressions = [expression() for _ in range(dice.pick(0, 1, 1, 1, 2))]
        return {"matchExpressions": expressions} | dice.maybe(0.25, {"matchFields": [name]})

    def _node_affinity(self):
        dice, rules = self.dice, {}
        if dice.often("nodes", 0.8) or (dice.leans("spread") and dice.chance(0.2)):
            rules[REQUIRED] = {"nodeSelectorTerms": [self._node_term() for _ in range(dice.between(1, 2))]}
        if dice.often("preferences", 0.5):
            # The scheduler gives up on a pod with a preference that it cannot parse.
            terms = [term for term in (self._node_term() for _ in range(3)) if "few" not in str(term)]
            rules[PREFERRED] = [{"weight": dice.between(1, 100), "preference": term} for term in terms]
        return {"nodeAffinity": rules} if rules else {}

    def _selector(self, labels):
        dice = self.dice
        own, other = ({"matchLabels": {"app": app}} for app in (labels.get("app", "web"), dice.pick(*_APPS)))
        listed = {"key": "app", "operator": dice.pick("In", "NotIn"), "values": dice.some(_APPS, 1)}
        present = {"key": "app", "operator": dice.pick("Exists", "Exists", "DoesNotExist")}
        expressions = ({"matchExpressions": [each]} for each in (listed, present))
        return dice.maybe(0.96, {"labelSelector": dice.pick(*[own] * 5, other, other, *expressions, {})})

    def _pod_term(self, labels):
        dice = self.dice
        term = self._selector(labels) | {"topologyKey": dice.pick(self.host, self.zone, self.rack)}
        term |= dice.maybe(0.2, {"namespaces": dice.some(self.namespaces, 1)})
        by_name = {"kubernetes.io/metadata.name": self.namespaces[1]}
        selector = dice.pick({}, {"matchLabels": {"team": "red"}}, {"matchLabels": by_name})
        term |= dice.maybe(0.25, {"namespaceSelector": selector})
        if "labelSelector" in term:
            term |= dice.maybe(0.25, {dice.pick("matchLabelKeys", "mismatchLabelKeys"): ["rev"]})
        return term

    def _pod_affinity(self, labels, share):
        dice, affinity = self.dice, {}
        for kind, theme in (("podAffinity", "affinity"), ("podAntiAffinity", "anti-affinity")):
            if dice.often(theme, share):
                affinity[kind] = {REQUIRED: [self._pod_term(labels) for _ in range(dice.pick(1, 1, 2))]}
            if dice.often("preferences", share / 2):
                preference = {"weight": dice.between(1, 100), "podAffinityTerm": self._pod_term(labels)}
                affinity.setdefault(kind, {})[PREFERRED] = [preference]
        return affinity

    def _spread(self, labels):
        dice, constraints = self.dice, []
        for when, theme, share, choices in (
            ("DoNotSchedule", "spread", 0.9, (self.host, self.zone, self.rack)),
            ("ScheduleAnyway", "preferences", 0.4, (keys.HOSTNAME, self.zone, self.rack)),
        ):
            for key in dice.some(choices, 1)[:2] if dice.often(theme, share) else ():
                each = self._selector(labels) | {"topologyKey": key, "whenUnsatisfiable": when}
                each |= {"maxSkew": dice.pick(1, 1, 1, 2)}
                for policy in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
                    each |= dice.maybe(0.5, {policy: dice.pick("Honor", "Ignore")})
                each |= dice.maybe(0.3 * ("labelSelector" in each), {"matchLabelKeys": ["rev"]})
                each |= dice.maybe(0.3 * (when == "DoNotSchedule"), {"minDomains": dice.between(2, 4)})
                constraints.append(each)
        return constraints
