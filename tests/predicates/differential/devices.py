"""The devices and claims of one random cluster.

The scheduler takes pools and slices in no fixed order. So the devices that one request can get on a node are in one
slice, or else all alike, and which of them it picks is known.
"""

from poolctl.testing.devices import a_device, a_device_claim, a_device_class, a_device_request, a_slice
from tests.predicates.differential.dice import ZONES

THEMES = ("counts", "selectors", "matching", "fallbacks", "all", "sharing", "network", "extended", "taints")
UNTRIED = "example.com/untried"  # marks a pod that the scheduler keeps out of its queue
_TAINT = {"key": "example.com/health", "value": "poor"}


class Devices:
    def __init__(self, dice, cluster, zone_label):
        self._dice, self._cluster, self._zone = dice, cluster, zone_label
        self._gpu, self._nic, self._fabric = (f"{each}.{cluster}.example.com" for each in ("gpu", "nic", "fabric"))
        self._resource = f"{cluster}.example.com/accelerator"
        # Beside an incomplete pool, a request for all devices makes the scheduler give up on every node.
        self._incomplete = not dice.leans("all") and dice.chance(0.3)
        self._free = {}  # by node, the GPUs that no claim holds
        self._advertising = set()
        self._shared = {}  # by namespace, the claims that another pod may use too
        self._workloads = {}
        large = f'device.attributes["{self._gpu}"].model == "large"'
        self.manifests = [
            a_device_class(f"{cluster}-gpu", driver=self._gpu, extendedResourceName=self._resource),
            a_device_class(f"{cluster}-large", large, driver=self._gpu),
            a_device_class(f"{cluster}-nic", driver=self._nic),
            a_device_class(f"{cluster}-fabric", driver=self._fabric),
        ]
        if dice.leans("network") or dice.chance(0.2):
            self._attach_fabric()

    def equip(self, node):
        dice, name = self._dice, node["metadata"]["name"]
        self._free[name] = []
        if dice.often("extended", 0.35):
            self._advertising.add(name)
            for amounts in ("capacity", "allocatable"):
                node["status"][amounts][self._resource] = "2"
        if dice.chance(0.9):
            gpus = [self._a_gpu(f"gpu-{n}") for n in range(dice.between(1, 6))]
            self._free[name] = [each["name"] for each in gpus]
            pool = {"name": name, "generation": 2, "resourceSliceCount": 1 + (self._incomplete and dice.chance(0.5))}
            self.manifests.append(a_slice(name, gpus, driver=self._gpu, pool=pool))
            if dice.chance(0.15):
                old = [self._a_gpu(f"old-{n}") for n in range(2)]
                self._add_slice(a_slice(name, old, driver=self._gpu), "old")
        numa, slices = dice.between(0, 1), dice.pick(0, 1, 1, 2)
        for number in range(slices):
            nic = a_device(f"nic-{number}", **{"example.com/numa": numa})
            pool = {"name": name, "generation": 1, "resourceSliceCount": slices}
            self._add_slice(a_slice(name, [nic], driver=self._nic, pool=pool), number)

    def claim(self, pod):
        """Give the pod its claims, if it is to have any."""
        if "nodeName" in pod["spec"]:
            self._hold(pod)
        elif not pod["metadata"]["name"].startswith("with-nomination"):
            self._ask(pod)

    def _add_slice(self, manifest, suffix):
        manifest["metadata"]["name"] += f"-{suffix}"
        self.manifests.append(manifest)

    def _attach_fabric(self):
        dice = self._dice
        links = [a_device(f"link-{n}", **{"example.com/numa": dice.between(0, 1)}) for n in range(dice.between(1, 3))]
        zones = {"matchExpressions": [{"key": self._zone, "operator": "In", "values": dice.some(ZONES, 1)}]}
        reach = dice.pick({"allNodes": True}, {"nodeSelector": {"nodeSelectorTerms": [zones]}})
        manifest = a_slice(self._cluster, links, driver=self._fabric, **reach)
        del manifest["spec"]["nodeName"]
        self.manifests.append(manifest)

    def _a_gpu(self, name):
        dice = self._dice
        attributes = {
            "model": dice.pick("small", "large"),
            "cores": dice.pick(1, 8, 16),
            "firmware": {"version": dice.pick("1.2.0", "1.10.0", "1.10.0-rc.1", "2.0.0")},
        }
        attributes |= dice.maybe(0.9, {"example.com/numa": dice.between(0, 1)})
        attributes |= dice.maybe(0.5, {"linked": dice.pick(True, False)})
        device = a_device(name, {"memory": dice.pick("16Gi", "40G", "40Gi", "81920Mi")}, **attributes)
        if dice.often("taints", 0.4):
            device["taints"] = [_TAINT | {"effect": dice.pick("NoSchedule", "NoExecute")}]
        return device

    def _selector(self):
        dice = self._dice
        own, memory = f'device.attributes["{self._gpu}"]', f'device.capacity["{self._gpu}"].memory'
        size = f'quantity("{dice.pick("16Gi", "40Gi", "80Gi")}")'
        version = f'semver("{dice.pick("1.3.0", "1.10.0")}")'
        return dice.pick(
            f'{own}.model {dice.pick("==", "!=")} "small"',
            f"{own}.cores == 8 && {own}['model'] == 'large'",
            f"{own}.cores >= 8",
            f"{memory}.compareTo({size}) >= 0",
            f"{memory}.{dice.pick('isGreaterThan', 'isLessThan')}({size})",
            f"{memory} == {size}",
            f"{own}.firmware.{dice.pick('isGreaterThan', 'isLessThan')}({version})",
            f"{own}.firmware.minor() == 10",
            f"has({own}.linked) && {own}.linked",
            f"{own}.?linked.orValue(true)",
            f"cel.bind(gpu, {own}, gpu.model.upperAscii().startsWith('L') || gpu.cores in [1, 2])",
            '!("speed" in device.attributes["other.example.com"])',
        )

    def _option(self):
        dice = self._dice
        kind = "fabric" if dice.often("network", 0.6) else dice.pick("gpu", "gpu", "gpu", "gpu", "large", "nic")
        is_gpu = kind in ("gpu", "large")
        selectors = [self._selector() for _ in range(2) if is_gpu and dice.often("selectors", 0.6)]
        fields = {
            "count": dice.pick(1, 1, 2, 2, 3) if is_gpu and dice.leans("counts", "matching") else dice.pick(1, 1, 1, 2)
        }
        if not self._incomplete and dice.often("all", 0.5):
            fields = {"allocationMode": "All"}
        if dice.often("taints", 0.4):
            fields["tolerations"] = [_TAINT | {"operator": "Equal"} | dice.maybe(0.5, {"effect": "NoSchedule"})]
        return a_device_request(f"{self._cluster}-{'unknown' if dice.chance(0.01) else kind}", *selectors, **fields)

    def _requests(self):
        """With their constraints."""
        dice, requests = self._dice, []
        for _ in range(dice.pick(1, 2, 2) if dice.leans("matching", "counts") else dice.pick(1, 1, 1, 2)):
            if dice.often("fallbacks", 0.8):
                requests.append([self._option() for _ in range(dice.between(2, 3))])
                # After the first device of a later option of mode All, the scheduler goes on with the first option's.
                for later in requests[-1][1:]:
                    later.pop("allocationMode", None)
            else:
                requests.append(self._option() | dice.maybe(0.05, {"adminAccess": True}))
        if dice.chance(0.01):
            requests = [a_device_request(f"{self._cluster}-gpu", f'device.attributes["{self._gpu}"].absent == 1')]
        names = [f"r{n}" for n in range(len(requests))]
        names += [f"r{n}/s0" for n, each in enumerate(requests) if isinstance(each, list)]
        constraints = [
            {"matchAttribute": attribute} | dice.maybe(0.4, {"requests": dice.some(names, 1)})
            for attribute in ("example.com/numa", f"{self._gpu}/{dice.pick('model', 'linked')}")
            if dice.often("matching", 0.5)
        ]
        return requests, constraints

    def _new_claim(self, pod, requests, constraints=(), **options):
        name, namespace = f"claim-{len(self.manifests)}", pod["metadata"]["namespace"]
        claim = a_device_claim(name, *requests, namespace=namespace, constraints=constraints, **options)
        self.manifests.append(claim)
        return claim

    def _refer(self, pod, name, template=None):
        entries = pod["spec"].setdefault("resourceClaims", [])
        entry = {"name": f"entry-{len(entries)}"}
        if template:
            entries.append(entry | {"resourceClaimTemplateName": template["metadata"]["name"]})
            made = pod.setdefault("status", {}).setdefault("resourceClaimStatuses", [])
            made.append(entry | {"resourceClaimName": name})
        else:
            entries.append(entry | {"resourceClaimName": name})

    def _own(self, pod, claim, *, foreign=False):
        metadata = pod["metadata"]
        uid = metadata.setdefault("uid", f"{metadata['namespace']}-{metadata['name']}")
        owner = {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "controller": True}
        claim["metadata"]["ownerReferences"] = [owner | {"uid": "another" if foreign else uid}]

    def _ask(self, pod):
        dice, metadata = self._dice, pod["metadata"]
        workload = metadata["name"].rpartition("-")[0]
        if workload not in self._workloads:
            specs = [self._requests() for _ in range(dice.pick(0, 1, 1, 1, 1, 1, 2))]
            templates = [self._new_claim(pod, *spec, template=True) if dice.chance(0.6) else None for spec in specs]
            extended = dice.between(1, 2) if dice.often("extended", 0.8) else 0
            self._workloads[workload] = list(zip(specs, templates, strict=True))[: 2 - extended], extended
        asks, extended = self._workloads[workload]
        # For a pod with claims too, version 1.34 takes devices even on a node that advertises the resource.
        if extended and not (asks and self._advertising):
            self._request_resource(pod, extended)
        shared, untried = self._shared.setdefault(metadata["namespace"], []), False
        for spec, template in asks:
            if dice.often("sharing", 0.7) and shared:
                self._refer(pod, dice.pick(*shared))
                continue
            claim = self._new_claim(pod, *spec)
            name, fault = claim["metadata"]["name"], dice.chance(0.03) and dice.pick("missing", "deleting", "foreign")
            template = None if dice.leans("sharing") else template
            self._refer(pod, name, template)
            if template:
                self._own(pod, claim, foreign=fault == "foreign")
            if fault == "deleting":
                claim["metadata"] |= {"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["example.com/hold"]}
            elif fault == "missing" and not template:
                claim["metadata"]["name"] += "-renamed"
            elif not (fault == "foreign" and template):
                shared += [] if template else [name]
                continue
            untried = True
        names = [each.get("resourceClaimName") for each in pod["spec"].get("resourceClaims", ())]
        if len(names) == 2 and names[0] and names[0] == names[1]:
            pod["spec"]["resourceClaims"].pop()  # the scheduler would allocate it twice
        if untried:
            metadata.setdefault("annotations", {})[UNTRIED] = "true"

    def _request_resource(self, pod, count):
        first, *rest = pod["spec"]["containers"]
        limits = first["resources"].get("limits", {}) | {self._resource: str(count)}
        pod["spec"]["containers"] = [first | {"resources": first["resources"] | {"limits": limits}}, *rest]

    def _hold(self, pod):
        dice, metadata, node = self._dice, pod["metadata"], pod["spec"]["nodeName"]
        free = self._free[node]
        if not free or dice.chance(0.55):
            return
        held = dice.some(free, 1)[: dice.pick(1, 1, 2)]
        admin = dice.chance(0.1)
        request = a_device_request(f"{self._cluster}-gpu", count=len(held), **({"adminAccess": True} if admin else {}))
        claim = self._new_claim(pod, [request], allocated=(node, held))
        for result in claim["status"]["allocation"]["devices"]["results"]:
            result |= {"driver": self._gpu} | ({"adminAccess": True} if admin else {})
        self._free[node] = free if admin else [each for each in free if each not in held]
        name = claim["metadata"]["name"]
        if not admin and node not in self._advertising and dice.often("extended", 0.6):
            self._request_resource(pod, len(held))
            mapping = {"containerName": "main-0", "resourceName": self._resource, "requestName": "r0"}
            made = {"resourceClaimName": name, "requestMappings": [mapping]}
            pod.setdefault("status", {})["extendedResourceClaimStatus"] = made
        elif dice.chance(0.4):
            self._own(pod, claim)
            self._refer(pod, name, self._new_claim(pod, [request], template=True))
        elif dice.chance(0.85):  # otherwise no pod uses it
            self._refer(pod, name)
            # poolctl takes the successor of a pod that is ending to get other devices.
            if "deletionTimestamp" not in metadata:
                self._shared.setdefault(metadata["namespace"], []).append(name)
