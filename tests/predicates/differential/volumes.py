"""The storage of one random cluster."""

from poolctl.model import keys
from poolctl.testing import a_claim, a_csi_node, a_storage_class, a_volume
from poolctl.testing.storage import DRIVER
from tests.predicates.differential.dice import ZONES

_THEMES = ("bound claims", "unbound claims", "attachments")


class Volumes:
    def __init__(self, dice, cluster, nodes):
        self._dice, self._cluster, self._nodes = dice, cluster, nodes
        self._drivers = (DRIVER, f"{cluster}.csi.example.com")
        self._claims = {}  # by namespace, those that another pod may use too
        self._classes = set()
        self._stocked = set()  # the classes that have free volumes
        self.manifests = []
        for node in nodes:
            if dice.often("attachments", 0.9) or (dice.leans("disks", *_THEMES) and dice.chance(0.2)):
                self._limit(node)

    def mount(self, pod):
        """Give the pod its volumes, if it is to have any."""
        dice, volumes = self._dice, []
        if dice.often("disks", 0.8) or dice.often("attachments", 0.15):
            volumes.append({"name": "disk", **self._inline_disk()})
        for name in ("data", "logs"):
            if any(dice.often(theme, 0.5) for theme in _THEMES):
                source = self._claim_source(pod, name)
                # The scheduler would look for two volumes for an unbound claim that a pod lists twice.
                if not any(source.items() <= each.items() for each in volumes):
                    volumes.append({"name": name, **source})
        if volumes:
            pod["spec"]["volumes"] = volumes

    def _name(self, stem):
        return f"{self._cluster}-{stem}-{len(self.manifests)}"

    def _limit(self, node):
        dice = self._dice
        self.manifests.append(a_csi_node(node, {each: dice.between(0, 3) for each in dice.some(self._drivers, 1)}))
        if dice.chance(0.25):
            name, driver = self._name("stray"), dice.pick(*self._drivers)
            spec = {"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": name}}
            attachment = {"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": name}}
            self.manifests += [a_volume(name, driver=driver, claim="gone/gone"), attachment | {"spec": spec}]

    def _inline_disk(self):
        dice = self._dice
        name, mode = dice.pick("one", "one", "two"), {"readOnly": dice.chance(0.5)}
        monitors = dice.some(("10.0.0.1:6789", "10.0.0.2:6789"), 1)
        iscsi = {"targetPortal": "10.0.0.1:3260", "iqn": f"iqn.2001-04.com.example:{name}", "lun": dice.between(0, 1)}
        sources = [
            {"awsElasticBlockStore": {"volumeID": f"vol-{name}"} | mode},
            {"gcePersistentDisk": {"pdName": name} | mode},
            {"iscsi": iscsi | mode},
            {"rbd": {"monitors": monitors, "image": name} | dice.maybe(0.3, {"pool": dice.pick("rbd", "fast")}) | mode},
        ]
        # Mostly one kind, so that pods meet on a disk.
        usual = sources[0 if dice.leans("attachments") else int(self._cluster[1:]) % len(sources)]
        return usual if dice.chance(0.8) else dice.pick(*sources)

    def _claim_source(self, pod, volume):
        dice, metadata = self._dice, pod["metadata"]
        namespace, name = metadata["namespace"], f"{metadata['name']}-{volume}"
        known = self._claims.setdefault(namespace, [])
        if known and dice.chance(0.3):
            return {"persistentVolumeClaim": {"claimName": dice.pick(*known)}}
        waiting = "nodeName" not in pod["spec"]
        unbound = waiting and (dice.often("unbound claims", 0.9) or dice.chance(0.15))
        claim = self._unbound_claim(name, namespace) if unbound else self._bound_claim(name, namespace, waiting)
        if not (waiting and dice.chance(0.02)):
            self.manifests.append(claim)
        if dice.chance(0.15):
            owner = {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "controller": True}
            metadata["uid"] = f"{namespace}.{metadata['name']}"
            uid = "of-an-earlier-pod" if waiting and dice.chance(0.15) else metadata["uid"]
            claim["metadata"]["ownerReferences"] = [owner | {"uid": uid}]
            template = {key: claim["spec"][key] for key in ("accessModes", "resources")}
            return {"ephemeral": {"volumeClaimTemplate": {"spec": template}}}
        # poolctl keeps all users of an unbound claim on one node. With an existing volume, the scheduler need not.
        if claim in self.manifests and claim["spec"]["storageClassName"] not in self._stocked:
            known.append(name)
        return {"persistentVolumeClaim": {"claimName": name}}

    def _reach(self, share):
        dice = self._dice
        return dice.maybe(share, dice.pick({"zone": dice.pick(*ZONES)}, {"node": dice.pick(*self._nodes)}))

    def _bound_claim(self, name, namespace, may_be_faulty):
        dice, volume = self._dice, self._name("volume")
        share = 0.4 if dice.leans("bound claims") else 0.05
        labels = dice.maybe(share, {dice.pick(*keys.ZONES): "__".join(dice.some(ZONES, 1)[:2])})
        labels |= dice.maybe(share / 4, {dice.pick(*keys.REGIONS): dice.pick("east", "west")})
        access = dice.pick("ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod")
        options = {"claim": f"{namespace}/{name}", "driver": dice.pick(*self._drivers), "access": access}
        faults = ("no volume", "lost", "deleting", "half bound")
        fault = dice.pick(*faults) if may_be_faulty and dice.chance(share / 4) else None
        if fault != "no volume":
            self.manifests.append(a_volume(volume, labels=labels, **options, **self._reach(share)))
            del self.manifests[-1]["status"]
        claim = a_claim(name, namespace=namespace, volume=volume, access=access)
        del claim["status"]
        if fault == "lost":
            claim["status"] = {"phase": "Lost"}
        elif fault == "deleting":
            claim["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
        elif fault == "half bound":
            del claim["metadata"]["annotations"]
        return claim

    def _unbound_claim(self, name, namespace):
        dice = self._dice
        kind = dice.pick(*["zonal", "local", "local", "tracked"] * 4, "immediate", "absent")
        storage_class = f"{self._cluster}-{kind}"
        if kind not in self._classes:
            self._classes.add(kind)
            self._add_class(kind, storage_class)
        options = {"namespace": namespace, "storage_class": storage_class, "size": dice.pick("1Gi", "1Gi", "5Gi")}
        options |= dice.maybe(0.1, {"access": "ReadWriteMany"}) | dice.maybe(0.1, {"volumeMode": "Block"})
        options |= dice.maybe(0.15, {"selector": {"matchLabels": {"speed": "fast"}}})
        selected = {"volume.kubernetes.io/selected-node": dice.pick(*self._nodes)}
        if dice.chance(0.1):
            self._free_volume(storage_class, claim=f"{namespace}/{name}")
        return a_claim(name, annotations=dice.maybe(0.1, selected), **options)

    def _add_class(self, kind, name):
        dice, own_driver = self._dice, self._drivers[1]
        if kind == "immediate":
            self.manifests.append(a_storage_class(name, volumeBindingMode="Immediate"))
        elif kind == "zonal":
            provisioner = dice.pick(DRIVER, DRIVER, "kubernetes.io/aws-ebs")
            self.manifests.append(a_storage_class(name, zones=dice.some(ZONES, 0), provisioner=provisioner))
        elif kind == "local":
            self.manifests.append(a_storage_class(name, provisioner="kubernetes.io/no-provisioner"))
        elif kind == "tracked":
            self.manifests.append(a_storage_class(name, provisioner=own_driver))
            self._track_capacity(name, own_driver)
        for _ in range(dice.between(2, 6) if kind == "local" else dice.pick(0, 0, 1)):
            self._free_volume(name)

    def _free_volume(self, storage_class, **options):
        dice = self._dice
        self._stocked.add(storage_class)
        # No two are of one size, since the scheduler picks among equals at random.
        size = f"{dice.pick(1024, 5120, 5120) + len(self.manifests)}Mi"
        options |= dice.maybe(0.15, {"access": "ReadWriteMany"}) | dice.maybe(0.1, {"volumeMode": "Block"})
        options |= dice.maybe(0.5, {"labels": {"speed": "fast"}}) | self._reach(0.9)
        volume = a_volume(self._name("free"), storage_class=storage_class, size=size, **options)
        self.manifests.append(volume | {"status": {"phase": "Released" if dice.chance(0.1) else "Available"}})

    def _track_capacity(self, storage_class, driver):
        dice, version = self._dice, {"apiVersion": "storage.k8s.io/v1"}
        spec = {"storageCapacity": dice.chance(0.85)}
        self.manifests.append(version | {"kind": "CSIDriver", "metadata": {"name": driver}, "spec": spec})
        for zone in dice.some(ZONES, 1):
            capacity = {"kind": "CSIStorageCapacity", "metadata": {"name": self._name("room"), "namespace": "default"}}
            capacity |= {"storageClassName": storage_class, "capacity": dice.pick("1Gi", "10Gi")}
            capacity |= dice.maybe(0.9, {"nodeTopology": dice.pick({}, *[{"matchLabels": {keys.ZONE: zone}}] * 4)})
            self.manifests.append(version | capacity | dice.maybe(0.3, {"maximumVolumeSize": "2Gi"}))
